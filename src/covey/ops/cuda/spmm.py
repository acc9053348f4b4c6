"""Sparse times dense. Each program computes a few rows and a few columns of the product."""

from typing import NamedTuple

import triton.language as tl
from triton.language import constexpr, tensor

from covey.ops.arrays import Array
from covey.ops.contracts.spmm import COLUMN_STEP
from covey.ops.cuda.reductions import block_range
from covey.ops.cuda.runtime.launch import Kernel, blocks_of

_ROWS, _COLUMNS = constexpr(32), constexpr(COLUMN_STEP)


class Matrix(NamedTuple):
    starts: Array
    columns: Array
    entries: Array


def sparse_matrix(starts: Array, columns: Array, values: Array) -> Matrix:
    return Matrix(starts, columns, values)


def multiply_sparse(
    matrix: Matrix, X: Array, Y: Array, out: Array, scale: float, shift: float, carry: float
) -> None:
    n, width = out.shape
    programs = blocks_of(n, _ROWS.value) * (width // COLUMN_STEP)
    _multiply(programs, matrix, X, Y, out, n, width, float(scale), float(shift), float(carry))


@Kernel
def _multiply(
    matrix: Matrix,
    X: tensor,
    Y: tensor,
    out: tensor,
    n: tensor,
    width: tensor,
    scale: tensor,
    shift: tensor,
    carry: tensor,
) -> None:
    across = width // _COLUMNS
    rows = block_range(tl.program_id(0) // across, _ROWS)
    columns = block_range(tl.program_id(0) % across, _COLUMNS)[None, :]
    firsts = tl.load(matrix.starts + rows, rows < n, 0)
    lengths = (tl.load(matrix.starts + rows + 1, rows < n, 0) - firsts).to(tl.int32)
    sums = tl.zeros((_ROWS, _COLUMNS), tl.float64)
    for step in range(tl.max(lengths, 0)):
        live = step < lengths
        others = tl.load(matrix.columns + firsts + step, live, 0).to(tl.int64)
        weights = tl.load(matrix.entries + firsts + step, live, 0.0)
        sums += weights[:, None] * tl.load(
            X + others[:, None] * width + columns, live[:, None], 0.0
        )
    places, inside = rows[:, None] * width + columns, (rows < n)[:, None]
    own, before = tl.load(Y + places, inside, 0.0), tl.load(out + places, inside, 0.0)
    tl.store(out + places, scale * sums + (shift * own + carry * before), inside)
