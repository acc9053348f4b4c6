"""The one place that picks a backend."""

import itertools
from collections.abc import Iterator
from importlib import import_module
from types import ModuleType
from typing import Any, cast

import array_api_compat as compat
import numpy as np

from covey.config import get_config
from covey.ops import portable
from covey.ops.arrays import Array, contiguous, namespace
from covey.ops.contract import Backend

# Inputs this small finish on the portable path sooner than a kernel compiles.
_TINY_ROWS, _TINY_NUMBERS = 2048, 2**20
# A program that makes more tiny calls than this is better off with the kernels.
_PATIENCE = 32
_FEWEST_COPIED = 2**12  # NumPy copies fewer numbers sooner than a kernel starts
_tiny_calls = itertools.count()


def backend_for(X: Array, job: str, other_rows: int = 0) -> Backend:
    """The backend for the rows `X`.

    Parameters
    ----------
    X : array
        Rows on their working device.
    job : {"centres", "searches", "matrices", "given"}, or the name of a `family`
        The family of kernels that the caller needs most. "given" is for a caller that needs none.
    other_rows : int
        The size of any second set of rows that `X` will be compared with.
    """
    chosen = "portable" if job == "given" else get_config().backend
    module: Any = portable
    if chosen != "portable" and compat.is_cupy_array(X):
        from covey.ops import cuda

        module = cuda.backend_for(X)
    elif chosen != "portable" and isinstance(X, np.ndarray):
        from covey.ops import cpu

        module = _unless_tiny(cpu, job, max(X.shape[0], other_rows), X.shape[1])
    return cast(Backend, module)


def backend_for_distances(X: Array, job: str) -> Backend:
    """The backend for a matrix of given distances. It is also a `GivenBackend`."""
    if get_config().backend == "portable" or not isinstance(X, np.ndarray):
        return cast(Backend, portable)
    from covey.ops import given

    return cast(Backend, _unless_tiny(given, job, *X.shape))


def _unless_tiny(kernels: Any, job: str, rows: int, columns: int) -> Any:
    tiny = get_config().backend == "auto" and _is_tiny(rows, columns)
    worth_it = not tiny or kernels.is_compiled(job) or next(_tiny_calls) >= _PATIENCE
    return kernels if worth_it else portable


def _is_tiny(rows: int, columns: int) -> bool:
    return rows <= _TINY_ROWS and rows * columns <= _TINY_NUMBERS


def family(name: str, ops: Backend, X: Array) -> Any:
    """The primitives of `covey.ops.contracts.<name>`, from the same backend as `ops`."""
    if isinstance(ops, ModuleType):
        return import_module(f"{getattr(ops, 'FAMILIES', ops).__name__}.{name}")
    from covey.ops.cuda.families import family_for

    return family_for(name, X)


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
    from covey.ops.cuda.transfer import uploading

    return uploading(chunks)
