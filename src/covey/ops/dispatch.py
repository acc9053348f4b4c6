"""The one place that picks a backend."""

from collections.abc import Iterator
from typing import Any

import array_api_compat as compat
import numpy as np
from scipy import sparse

from covey.config import get_config
from covey.ops import portable
from covey.ops.arrays import Array, contiguous, namespace
from covey.ops.contracts import DenseBackend, PrecomputedBackend

_FEWEST_COPIED = 2**12  # NumPy copies fewer numbers sooner than a kernel starts
# Each has kernels of its own, so rarer types are left to NumPy.
CONVERTED_TYPES = (np.float16, np.float32, np.float64, np.uint8, np.int64)


def backend_for(X: Array) -> DenseBackend:
    """The backend for rows on their working device."""
    if get_config().backend == "portable":
        return portable
    if compat.is_cupy_array(X):
        from covey.ops import cuda

        return cuda.backend_for(X)
    if isinstance(X, np.ndarray):
        from covey.ops import cpu

        return cpu
    return portable


def backend_for_distances(X: Array) -> PrecomputedBackend:
    """The backend for a precomputed matrix or sparse graph of distances."""
    if sparse.issparse(X) or (isinstance(X, np.ndarray) and get_config().backend != "portable"):
        from covey.ops.cpu import precomputed

        return precomputed
    return portable


def is_sound_graph(graph: sparse.csr_array) -> bool:
    """Whether every entry is a distance or infinite, and no pair is stored twice."""
    from covey.ops.cpu import precomputed

    return precomputed.is_sound(graph)


def converted(array: Array, dtype: Any) -> Array:
    """`contiguous`, for an array of real numbers and a float type, by a kernel where that pays."""
    if _is_worth_a_kernel(array, array) and array.dtype in CONVERTED_TYPES:
        from covey.ops.cpu.copies import as_floats

        if array.dtype != dtype or not array.flags.c_contiguous:
            return as_floats(np.asarray(array), dtype)
    return contiguous(array, dtype)


def take_rows(X: Array, indices: Array) -> Array:
    """``X[indices]``, for checked rows and indices that are in range."""
    if _is_worth_a_kernel(X, indices) and X.flags.c_contiguous:
        from covey.ops.cpu import copies

        return copies.take_rows(X, indices)
    return namespace(X).take(X, indices, axis=0)


def _is_worth_a_kernel(X: Array, copied: Array) -> bool:
    if not isinstance(X, np.ndarray) or X.ndim != 2 or not X.flags.aligned:
        return False
    is_large = copied.shape[0] * (X.shape[1] + 4) >= _FEWEST_COPIED
    return is_large and get_config().backend != "portable"


def sent_ahead(chunks: Iterator[np.ndarray], device: str | None) -> Iterator[Array]:
    """Host `chunks` where they will be worked on."""
    if device in (None, "cpu"):
        return chunks
    from covey.ops.cuda.runtime.transfer import uploading

    return uploading(chunks)
