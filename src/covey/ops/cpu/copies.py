"""Copies of rows on all the threads. NumPy has one, and converts float16 a number at a time."""

from typing import Any

import numpy as np

from covey.ops.cpu.runtime.jit import Floats, Ints, frozen, kernel
from covey.ops.cpu.runtime.pool import Tasks, chunks, claimed, claimed_spans, run
from covey.ops.cpu.simd.tiles import prefetch_row, rows_ahead

_NUMBERS_PER_TASK = 2**16
# Whatever the layout, the cache holds all the lines that a patch of this size touches.
_PATCH_ROWS, _PATCH_COLUMNS = 256, 16


def as_floats(X: np.ndarray, dtype: Any) -> np.ndarray:
    """A matrix as `dtype`, in C order."""
    result = np.empty(X.shape, dtype)
    if X.dtype == np.float16:
        convert, X = _widen_halves, np.ascontiguousarray(X).view(np.uint16)
    elif X.flags.c_contiguous:
        convert = _widen
    else:
        run(_reorder, len(X), X.size, frozen(X), result, per_task=_PATCH_ROWS)
        return result
    args = frozen(X.reshape(-1)), result.reshape(-1)
    run(convert, X.size, X.size / 4, *args, per_task=_NUMBERS_PER_TASK)
    return result


def take_rows(X: np.ndarray, indices: np.ndarray) -> np.ndarray:
    result, size = np.empty((len(indices), X.shape[1]), X.dtype), chunks(2**14, X.shape[1])
    args = frozen(X), frozen(np.ascontiguousarray(indices, np.int64)), result
    run(_take, len(result), 4 * len(result) + result.nbytes / 10, *args, per_task=size)
    return result


@kernel
def _take(tasks: Tasks, X: Floats, indices: Ints, result: Floats) -> None:
    for i in claimed(tasks):
        prefetch_row(X, indices[min(i + rows_ahead(X), len(indices) - 1)])
        row, copy = X[indices[i]], result[i]
        for c in range(len(row)):
            copy[c] = row[c]


@kernel
def _reorder(tasks: Tasks, X: np.ndarray, result: Floats) -> None:
    for start, stop in claimed_spans(tasks):
        for first in range(0, X.shape[1], _PATCH_COLUMNS):
            last = min(first + _PATCH_COLUMNS, X.shape[1])
            for i in range(np.uint64(start), np.uint64(stop)):
                for c in range(np.uint64(first), np.uint64(last)):
                    result[i, c] = X[i, c]


@kernel
def _widen(tasks: Tasks, narrow: np.ndarray, wide: Floats) -> None:
    for start, stop in claimed_spans(tasks):
        for i in range(np.uint64(start), np.uint64(stop)):
            wide[i] = narrow[i]


@kernel
def _widen_halves(tasks: Tasks, patterns: Ints, wide: Floats) -> None:
    for start, stop in claimed_spans(tasks):
        for i in range(np.uint64(start), np.uint64(stop)):
            size = np.int32(patterns[i] & 0x7FFF)
            # The exponent's bias goes from 15 to 127, and its top value from 31 to 255.
            bias = 224 << 23 if size >= 0x7C00 else 112 << 23
            value = np.int32((size << 13) + bias).view(np.float32)
            value = np.float32(size) * np.float32(2.0**-24) if size < 0x400 else value
            wide[i] = -value if patterns[i] & 0x8000 else value
