"""Narrow numbers as float32, on all the threads. NumPy converts float16 one number at a time."""

from typing import Any

import numpy as np

from covey.ops.cpu.jit import frozen, kernel
from covey.ops.cpu.pool import chunks, claimed, run, span

_NUMBERS_PER_TASK = 2**16


def widen(X: np.ndarray) -> np.ndarray:
    """For a C-ordered array of float16, or of 8- or 16-bit integers."""
    result = np.empty(X.shape, np.float32)
    convert, flat = (_widen_halves, X.view(np.uint16)) if X.dtype.kind == "f" else (_widen, X)
    args = frozen(flat.reshape(-1)), result.reshape(-1)
    run(convert, chunks(X.size, _NUMBERS_PER_TASK), X.size / 4, *args)
    return result


@kernel
def _widen(tasks: Any, narrow: Any, wide: Any) -> None:
    for task in claimed(tasks):
        start, stop = span(task, _NUMBERS_PER_TASK, len(wide))
        for i in range(np.uint64(start), np.uint64(stop)):
            wide[i] = narrow[i]


@kernel
def _widen_halves(tasks: Any, patterns: Any, wide: Any) -> None:
    for task in claimed(tasks):
        start, stop = span(task, _NUMBERS_PER_TASK, len(wide))
        for i in range(np.uint64(start), np.uint64(stop)):
            size = np.int32(patterns[i] & 0x7FFF)
            # The exponent's bias goes from 15 to 127, and its top value from 31 to 255.
            bias = 224 << 23 if size >= 0x7C00 else 112 << 23
            value = np.int32((size << 13) + bias).view(np.float32)
            value = np.float32(size) * np.float32(2.0**-24) if size < 0x400 else value
            wide[i] = -value if patterns[i] & 0x8000 else value
