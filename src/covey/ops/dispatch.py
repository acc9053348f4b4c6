"""The one place that picks a backend."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import array_api_compat as compat
import numpy as np
from scipy import sparse

from covey.config import get_config
from covey.ops import portable
from covey.ops.arrays import Array, contiguous, namespace
from covey.ops.contracts import DenseBackend, PrecomputedBackend
from covey.ops.jobs import Job

# Inputs this small finish on the portable path sooner than a kernel compiles.
_TINY_ROWS, _TINY_NUMBERS = 2048, 2**20
# A program that makes more tiny calls than this is better off with the kernels.
_PATIENCE = 32
_FEWEST_COPIED = 2**12  # NumPy copies fewer numbers sooner than a kernel starts
_tiny_calls = itertools.count()


def backend_for(X: Array, job: Job, other_rows: int = 0) -> DenseBackend:
    """The backend for rows on their working device, to be compared with `other_rows` more."""
    if job == Job.NONE or get_config().backend == "portable":
        return portable
    if compat.is_cupy_array(X):
        from covey.ops import cuda

        return cuda.backend_for(X)
    if isinstance(X, np.ndarray):
        from covey.ops import cpu

        if _kernels_pay(cpu.is_compiled, job, max(X.shape[0], other_rows), X.shape[1]):
            return cpu
    return portable


def backend_for_distances(X: Array, job: Job) -> PrecomputedBackend:
    """The backend for a precomputed matrix or sparse graph of distances."""
    is_graph = sparse.issparse(X)
    if is_graph or (isinstance(X, np.ndarray) and get_config().backend != "portable"):
        from covey.ops.cpu import precomputed

        if is_graph or _kernels_pay(precomputed.is_compiled, job, *X.shape):
            return precomputed
    return portable


def _kernels_pay(is_compiled: Callable[[Job], bool], job: Job, rows: int, columns: int) -> bool:
    tiny = get_config().backend == "auto" and _is_tiny(rows, columns)
    return not tiny or is_compiled(job) or next(_tiny_calls) >= _PATIENCE


def _is_tiny(rows: int, columns: int) -> bool:
    return rows <= _TINY_ROWS and rows * columns <= _TINY_NUMBERS


def converted(array: Array, dtype: Any) -> Array:
    """`contiguous`, for an array of real numbers and a float type, by a kernel where that pays."""
    if _is_worth_a_kernel(array, array) and array.itemsize <= 8 and array.dtype.isnative:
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
    is_large = copied.shape[0] * (X.shape[1] + 4) >= _FEWEST_COPIED and not _is_tiny(*X.shape)
    return is_large and get_config().backend != "portable"


def sent_ahead(chunks: Iterator[np.ndarray], device: str | None) -> Iterator[Array]:
    """Host `chunks` where they will be worked on."""
    if device in (None, "cpu"):
        return chunks
    from covey.ops.cuda.runtime.transfer import uploading

    return uploading(chunks)
