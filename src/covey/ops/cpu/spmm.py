"""Sparse times dense, with a row's sums held in registers."""

from typing import NamedTuple

import numpy as np

from covey.ops.cpu.runtime.jit import Floats, inline, kernel
from covey.ops.cpu.runtime.pool import Tasks, claimed, run
from covey.ops.cpu.simd.vector import Vector, fma, full_like, load, store

_ROWS_PER_TASK = 512
# Rows are padded to a multiple of this. Most then have one length, which the CPU learns to predict.
_STEP = 4


type _Factors = tuple[float, float, float]  # scale, shift and carry


class Matrix(NamedTuple):
    # Unsigned, which spares the check for a negative index.
    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray


def sparse_matrix(starts: np.ndarray, columns: np.ndarray, values: np.ndarray) -> Matrix:
    lengths = np.diff(starts)
    padded = -(-lengths // _STEP) * _STEP
    ends = np.cumsum(padded)
    places = np.repeat(ends - padded - starts[:-1], lengths) + np.arange(len(values))
    all_columns, all_values = np.repeat(columns[starts[:-1]], padded), np.zeros(ends[-1])
    all_columns[places], all_values[places] = columns, values
    return Matrix(np.r_[0, ends].view(np.uint64), all_columns.view(np.uint32), all_values)


def multiply_sparse(
    matrix: Matrix,
    X: np.ndarray,
    Y: np.ndarray,
    out: np.ndarray,
    scale: float,
    shift: float,
    carry: float,
) -> None:
    work = len(matrix.values) * (1 + X.shape[1] / 16)
    factors = float(scale), float(shift), float(carry)
    run(multiply_rows, len(out), work, matrix, X, Y, out, factors, per_task=_ROWS_PER_TASK)


@kernel
def multiply_rows(
    tasks: Tasks, matrix: Matrix, X: Floats, Y: Floats, out: Floats, factors: _Factors
) -> None:
    width = X.shape[1]
    for i in claimed(tasks):
        for c in range(0, width - 31, 32):
            _multiply_part(matrix, X, out, factors, i, c, load(Y, (i, c), 32))
        c = width - width % 32
        if width & 16:
            _multiply_part(matrix, X, out, factors, i, c, load(Y, (i, c), 16))
        if width & 8:
            _multiply_part(matrix, X, out, factors, i, width - 8, load(Y, (i, width - 8), 8))


@inline
def _multiply_part(
    matrix: Matrix, X: Floats, out: Floats, factors: _Factors, i: int, c: int, own: Vector
) -> None:
    """Row `i` of the result, for the columns from `c` that `own` holds of `Y`."""
    scale, shift, carry = factors
    sums = full_like(own, 0.0)
    first, end = matrix.starts[i], matrix.starts[i + 1]
    while first < end:
        for step in range(_STEP):
            entry = first + np.uint64(step)
            sums = fma(load(X, (matrix.columns[entry], c), own), matrix.values[entry], sums)
        first += np.uint64(_STEP)
    store(out, (i, c), fma(sums, scale, fma(own, shift, load(out, (i, c), own) * carry)))
