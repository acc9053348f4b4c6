"""The classes that a classifier learns from, which may be text and so stay on the host."""

from typing import Any

import array_api_compat as compat
import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, column_or_1d

from covey.data.containers import refuse_masked
from covey.ops import to_host


def read_classes(values: Any, name: str, n: int) -> np.ndarray:
    """Check a user's `n` classes."""
    if values is None:
        raise ValueError(f"This estimator requires {name} to be passed, but the target y is None.")
    refuse_masked(values, name)
    array = column_or_1d(to_host(values) if compat.is_array_api_obj(values) else values, warn=True)
    if len(array) != n:
        raise ValueError(f"{name} must have {n} entries, but has {len(array)}.")
    assert_all_finite(array, input_name=name)
    check_classification_targets(array)
    return array


def class_codes(*arrays: np.ndarray) -> tuple[np.ndarray, ...]:
    """All the classes in order, followed by each array as int64 places among them."""
    classes, codes = np.unique(np.concatenate(arrays), return_inverse=True)
    ends = np.cumsum([len(array) for array in arrays])
    return classes, *np.split(codes.astype(np.int64), ends[:-1])
