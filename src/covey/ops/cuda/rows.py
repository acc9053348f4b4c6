"""Single passes over the rows: magnitudes, distances to given centers, and exact sums."""

from typing import NamedTuple

import triton.language as tl
from triton.language import constexpr, tensor

from covey.config import get_config
from covey.ops.arrays import Array, contiguous, namespace, to_host
from covey.ops.cuda.reductions import INFINITY, append, block_range
from covey.ops.cuda.runtime.launch import MAX_PROGRAMS, Kernel, blocks_of
from covey.ops.cuda.terms import row_squares
from covey.ops.exact_sums import SumGrid, ValueRange

_BLOCK = constexpr(1024)
_PAIRED_ROWS = constexpr(128)
# Copies of the sums spread the atomic adds, but all of them should stay in the L2 cache.
_MAX_COPIES, _COPIES_BYTES, _ROWS_PER_COPY = 256, 16 * 2**20, 64


def value_range(X: Array) -> ValueRange:
    xp = namespace(X)
    blocks = blocks_of(X.size, _BLOCK.value)
    found = xp.empty((min(blocks, MAX_PROGRAMS), 2), dtype=X.dtype)
    _value_range(found.shape[0], contiguous(X, X.dtype), *X.shape, found)
    largest, smallest = to_host(found).T
    return ValueRange(
        float(largest.max()), float(smallest.min()), 24 if X.dtype == xp.float32 else 53
    )


@Kernel
def _value_range(X: tensor, n: tensor, d: tensor, found: tensor) -> None:
    size = n.to(tl.int64) * d
    largest = tl.zeros((_BLOCK,), X.dtype.element_ty)
    smallest = largest + INFINITY
    for block in range(tl.program_id(0), tl.cdiv(size, _BLOCK), tl.num_programs(0)):
        places = block_range(block, _BLOCK)
        sizes = tl.abs(tl.load(X + places, places < size, 0.0))
        largest = tl.maximum(largest, tl.where(sizes == sizes, sizes, INFINITY))
        smallest = tl.minimum(smallest, tl.where(sizes > 0, sizes, INFINITY))
    tl.store(found + 2 * tl.program_id(0), tl.max(largest, 0))
    tl.store(found + 2 * tl.program_id(0) + 1, tl.min(smallest, 0))


def paired_squares(X: Array, centers: Array, labels: Array) -> Array:
    xp, (n, d) = namespace(X), X.shape
    result = xp.empty(n, dtype=xp.float64)
    centers, labels = contiguous(centers, xp.float64), contiguous(labels, xp.int32)
    _paired_squares(blocks_of(n, _PAIRED_ROWS.value), X, centers, labels, result, n, d)
    return result


@Kernel
def _paired_squares(
    X: tensor, centers: tensor, labels: tensor, result: tensor, n: tensor, d: tensor
) -> None:
    rows = block_range(tl.program_id(0), _PAIRED_ROWS)
    own = tl.load(labels + rows, rows < n, 0).to(tl.int64)
    tl.store(result + rows, row_squares(X + rows * d, centers + own * d, d, rows < n), rows < n)


class _Grid(NamedTuple):
    """A `SumGrid`, whose rounders fall by one ratio until they reach the last."""

    parts: int
    first: float
    ratio: float
    last: float
    unit: float


class _Moves(NamedTuple):
    """The rows that change group, and the groups that they leave."""

    rows: Array
    length: Array
    old: Array


def move_rows(
    sums: Array, grid: SumGrid, X: Array, weights: Array | None, old: Array | None, new: Array
) -> Array:
    xp, (n, d), (parts, k, _) = namespace(X), X.shape, sums.shape
    moves = None
    if old is not None:
        moves = _Moves(xp.empty(n, dtype=xp.int32), xp.zeros(1, dtype=xp.int32), old)
        _list_moves(blocks_of(n, _BLOCK.value), moves, new, n)
    room = min(_COPIES_BYTES, get_config().memory_budget) // sums.nbytes
    n_copies = max(1, min(_MAX_COPIES, room, n // (k * _ROWS_PER_COPY)))
    copies = sums if n_copies == 1 else xp.zeros((n_copies, *sums.shape), dtype=xp.float64)
    first, last = grid.rounders[0], grid.rounders[-1]
    steps = _Grid(parts, first, grid.rounders[min(1, parts - 1)] / first, last, grid.unit)
    batch = max(1, _BLOCK.value // (d + 1))
    programs = min(blocks_of(n, batch), MAX_PROGRAMS)
    _move_rows(programs, copies, n_copies, steps, X, weights, moves, new, n, d, k, batch, warps=8)
    return sums if n_copies == 1 else sums + xp.sum(copies, axis=0)


@Kernel
def _list_moves(moves: _Moves, new: tensor, n: tensor) -> None:
    rows = block_range(tl.program_id(0), _BLOCK)
    moved = tl.load(moves.old + rows, rows < n, 0) != tl.load(new + rows, rows < n, 0)
    append(moves.rows, moves.length, rows, moved)


@Kernel
def _move_rows(
    copies: tensor,
    n_copies: tensor,
    grid: _Grid,
    X: tensor,
    weights: tensor,
    moves: _Moves,
    new: tensor,
    n: tensor,
    d: tensor,
    k: tensor,
    batch: tensor,
) -> None:
    """Every add is exact, so the order of the atomics cannot show in the sums."""
    if moves is not None:
        n = tl.load(moves.length)
    width = d.to(tl.int64) + 1
    sums = copies + (tl.program_id(0) % n_copies) * width * k * grid.parts
    for block in range(tl.program_id(0), tl.cdiv(n, batch), tl.num_programs(0)):
        # A batch of rows is one flat run of numbers, so that any width fills the threads.
        for start in range(0, batch * (d + 1), _BLOCK):
            places = start + tl.arange(0, _BLOCK)
            rows, columns = tl.cast(block, tl.int64) * batch + places // (d + 1), places % (d + 1)
            live = (places < batch * (d + 1)) & (rows < n)
            if moves is not None:
                rows = tl.load(moves.rows + rows, live, 0).to(tl.int64)
                leaving = tl.load(moves.old + rows, live, 0) * width + columns
            joining = tl.load(new + rows, live, 0) * width + columns
            values = tl.load(X + rows * d + columns, live & (columns < d), 0.0).to(tl.float64)
            values = tl.where(columns < d, values, grid.unit)
            if weights is not None:
                values *= tl.load(weights + rows, live, 0.0)
            rounder = grid.first
            for part in range(grid.parts):
                rounded = (values + rounder) - rounder
                values -= rounded
                rounder = tl.maximum(rounder * grid.ratio, grid.last)
                adds, layer = live & (rounded != 0), sums + part * width * k
                tl.atomic_add(layer + joining, rounded, adds, sem="relaxed")
                if moves is not None:
                    tl.atomic_add(layer + leaving, -rounded, adds, sem="relaxed")
