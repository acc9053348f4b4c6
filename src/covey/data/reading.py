"""The one door through which a user's rows come in."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import Any

import array_api_compat as compat
import numpy as np
from scipy import sparse

from covey.config import get_config
from covey.data.blocks import Blocks, Source
from covey.data.containers import as_array, as_floats
from covey.data.rows import (
    LARGEST,
    SMALLEST,
    Rows,
    attach_weights,
    check_shape,
    check_values,
)
from covey.data.sparse_rows import read_sparse
from covey.data.stream import Stream
from covey.ops import backend_for, namespace
from covey.ops.arrays import (
    check_device,
    check_float64,
    current_device,
    fits_on_gpu,
    to_working_device,
)


@contextmanager
def read_rows(
    X: Any,
    sample_weight: Any = None,
    *,
    device: Any = None,
    in_blocks: bool = False,
    takes_sparse: bool = False,
    takes_infinity: bool = False,
) -> Iterator[Rows]:
    """Check a user's rows and weights, and work on them inside a ``with`` block.

    A caller that never reads `Rows.X` itself says `in_blocks`, and may then be given rows that
    stay on disk or on Dask's workers.
    """
    device = check_device(device)
    with ExitStack() as stack:
        if takes_sparse and sparse.issparse(X):
            rows: Rows = read_sparse(X, device)
        elif in_blocks and (source := _source_of(X, device)):
            stack.enter_context(closing(source))
            first = _read_whole(source.read(np.zeros(1, np.int64)), device, stack)
            fields = first.X[:0, :], first.value_range, first.dense_ops, first.home, first.single
            rows = Blocks(*fields, source=source, target=device).checked("X")
        else:
            rows = _read_whole(X, device, stack, takes_infinity)
        if 0 < rows.value_range.largest < SMALLEST:
            raise ValueError(f"All of X is below {SMALLEST:g} in size. Rescale it.")
        if compat.is_dask_array(sample_weight):
            sample_weight = sample_weight.compute()
        yield rows if sample_weight is None else attach_weights(rows, sample_weight)


def _read_whole(
    X: Any,
    device: str | None,
    stack: ExitStack,
    takes_infinity: bool = False,
) -> Rows:
    # A store goes to a GPU in pieces, and is never whole on the host.
    in_pieces = device not in (None, "cpu") and _is_sliceable(X)
    array = X if in_pieces else as_array(X, "X")
    check_shape(tuple(array.shape), "X")
    home = (np, "cpu") if in_pieces else (namespace(array), compat.device(array))
    single = array.dtype == home[0].float32
    if not in_pieces:
        check_float64(array)  # whatever `device` is, since the results go back to this one
    array = to_working_device(array, device)
    stack.enter_context(current_device(array))
    array = as_floats(array)
    ops = backend_for(array)
    rows = Rows(array, ops.value_range(array), ops, home, single)
    if takes_infinity and not rows.value_range.largest <= LARGEST:
        array = rows.xp.where(array == math.inf, 0.0, array)
        rows = replace(rows, value_range=ops.value_range(array))
    check_values(array, rows.value_range, "X", getattr(X, "columns", None))
    return rows


def _source_of(X: Any, device: str | None) -> Source | None:
    """A source of blocks, or None if `X` is better held whole."""
    if compat.is_dask_array(X):
        from covey.data.dask_source import Cluster

        if X.ndim != 2:
            check_shape(X.shape, "X")
        cluster = Cluster(X)
        check_shape(cluster.array.shape, "X")
        return cluster
    if not _is_sliceable(X):
        return None
    check_shape(tuple(X.shape), "X")
    size = X.shape[0] * X.shape[1] * as_floats(np.empty(0, X.dtype)).itemsize
    if device not in (None, "cpu"):
        whole = fits_on_gpu(X.shape[0], size, device)
    else:
        # A copy of wide data in memory costs no more than the user has already spent.
        in_memory = type(X) is np.ndarray and not isinstance(X.base, np.memmap)
        whole = size <= get_config().memory_budget or (in_memory and X.dtype.itemsize > 2)
    return None if whole else Stream(X)


def _is_sliceable(X: Any) -> bool:
    """Whether `X` is a table of numbers on the host or on disk, which gives slices of its rows."""
    is_store = not compat.is_array_api_obj(X) and not sparse.issparse(X)
    dtype = getattr(X, "dtype", None)
    if not (type(X) in (np.ndarray, np.memmap) or is_store) or not isinstance(dtype, np.dtype):
        return False
    return dtype.kind in "biuf" and len(X.shape) == 2
