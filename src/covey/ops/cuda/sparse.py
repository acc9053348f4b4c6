"""Sparse times dense. A program walks the entries of a few rows in step, for a few columns."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import triton.language as tl
from scipy import sparse
from triton.language import constexpr, tensor

from covey.ops.arrays import Array, namespace
from covey.ops.contracts.sparse import COLUMN_STEP
from covey.ops.cuda.blocks import block_range
from covey.ops.cuda.launch import Kernel, blocks_of

_ROWS, _COLUMNS = constexpr(32), constexpr(COLUMN_STEP)


class Matrix(NamedTuple):
    starts: Any
    columns: Any
    entries: Any


def matrix(starts: Array, columns: Array, values: Array) -> Matrix:
    return Matrix(starts, columns, values)


def multiply(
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


def trial(ops: Any, asarray: Callable[[Any], Array]) -> list[Array]:
    random = np.random.default_rng(0)
    links = sparse.csr_array(np.eye(40) + random.random((40, 40)).round(1) * np.tri(40))
    parts = links.indptr.astype(np.int64), links.indices.astype(np.int32), links.data
    X = asarray(random.random((40, 2 * COLUMN_STEP)))
    out = namespace(X).ones_like(X)
    ops.multiply(ops.matrix(*map(asarray, parts)), X, X * X, out, 2.0, 0.5, 3.0)
    return [out]
