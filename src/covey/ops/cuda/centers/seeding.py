"""k-means++ costs. Every sum has a fixed order, and no step synchronizes with the host."""

from typing import NamedTuple

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from covey.ops.arrays import Array, contiguous, namespace
from covey.ops.cuda.reductions import block_range
from covey.ops.cuda.runtime.launch import Kernel, blocks_of
from covey.ops.cuda.terms import row_squares
from covey.ops.exact_sums import ValueRange

BLOCK_ROWS, _SCANNED = constexpr(128), constexpr(2048)


class Costs(NamedTuple):
    closest: Array  # each row's squared distance to its nearest seed
    weights: Array
    totals: Array  # the cost of each block of rows
    n: int


class Seeder:
    def __init__(
        self, X: Array, weights: Array | None, first: int, value_range: ValueRange, k: int
    ) -> None:
        self._xp = xp = namespace(X)
        self._X, n = X, X.shape[0]
        self._blocks = blocks_of(n, BLOCK_ROWS.value)
        closest = xp.full(n, xp.inf, dtype=xp.float64)
        self._costs = Costs(closest, weights, xp.empty(self._blocks, dtype=xp.float64), n)
        self._candidates = xp.full(1, first, dtype=xp.int64)
        self._accept_first(value_range)

    def _accept_first(self, value_range: ValueRange) -> None:
        self.accept(self._xp.zeros((), dtype=self._xp.int64))

    def draw(self, uniforms: Array) -> Array:
        xp = self._xp
        rows = xp.empty(uniforms.shape[0], dtype=xp.int64)
        _draw(rows.shape[0], self._costs, contiguous(uniforms, xp.float64), rows, warps=8)
        return rows

    def gains(self, candidates: Array) -> Array:
        xp, n_candidates = self._xp, candidates.shape[0]
        self._candidates = contiguous(candidates, xp.int64)
        gains = xp.empty((n_candidates, self._blocks), dtype=xp.float64)
        _gains(
            self._blocks,
            self._costs,
            self._X,
            self._X.shape[1],
            self._candidates,
            n_candidates,
            gains,
        )
        return xp.sum(gains, axis=1)

    def accept(self, position: Array) -> None:
        position = contiguous(position, self._xp.int64)
        _accept(self._blocks, self._costs, self._X, self._X.shape[1], self._candidates, position)


@Kernel
def _gains(
    costs: Costs, X: tensor, d: tensor, candidates: tensor, n_candidates: tensor, gains: tensor
) -> None:
    rows = block_range(tl.program_id(0), BLOCK_ROWS)
    closest = tl.load(costs.closest + rows, rows < costs.n, 0.0)
    # After the first candidate the block's rows come from the cache.
    for candidate in range(n_candidates):
        squares = squares_to(X, d, rows, tl.load(candidates + candidate), closest > 0)
        saved = weighted(tl.maximum(closest - squares, 0.0), costs, rows)
        tl.store(gains + candidate * tl.num_programs(0) + tl.program_id(0), tl.sum(saved, 0))


@Kernel
def _accept(costs: Costs, X: tensor, d: tensor, candidates: tensor, position: tensor) -> None:
    rows = block_range(tl.program_id(0), BLOCK_ROWS)
    closest = tl.load(costs.closest + rows, rows < costs.n, 0.0)
    seed = tl.load(candidates + tl.load(position))
    closest = tl.minimum(closest, squares_to(X, d, rows, seed, closest > 0))
    tl.store(costs.closest + rows, closest, rows < costs.n)
    tl.store(costs.totals + tl.program_id(0), tl.sum(weighted(closest, costs, rows), 0))


@Kernel
def _draw(costs: Costs, uniforms: tensor, drawn: tensor) -> None:
    """Find the block, and then the row. CuPy's own running sum rounds differently in each run."""
    blocks = tl.cdiv(costs.n, BLOCK_ROWS)
    lanes = tl.arange(0, _SCANNED)
    totals = tl.zeros((_SCANNED,), tl.float64)
    for start in range(0, blocks, _SCANNED):
        totals += tl.load(costs.totals + start + lanes, start + lanes < blocks, 0.0)
    left = tl.load(uniforms + tl.program_id(0)) * tl.sum(totals, 0)
    block, inside, start = 0, left, 0
    while (start < blocks) & (left >= 0):
        totals = tl.load(costs.totals + start + lanes, start + lanes < blocks, 0.0)
        place, rest = _locate(totals, left)
        block, inside = tl.where(place < 0, block, start + place), tl.where(place < 0, inside, rest)
        left -= tl.sum(totals, 0)
        start += _SCANNED
    rows = block_range(block, BLOCK_ROWS)
    closest = tl.load(costs.closest + rows, rows < costs.n, 0.0)
    place, _ = _locate(weighted(closest, costs, rows), inside)
    tl.store(drawn + tl.program_id(0), block * BLOCK_ROWS + tl.maximum(place, 0))


@triton.jit
def _locate(costs: tensor, target: tensor) -> tuple[tensor, tensor]:
    """Where the running cost passes `target` (-1 if all costs are 0), and the remainder there.

    This is the last positive cost that starts at or before `target`, so rounding can never pick
    a row that costs nothing.
    """
    lanes = tl.arange(0, costs.shape[0])
    left = target - (tl.cumsum(costs, 0) - costs)
    first = tl.min(tl.where(costs > 0, lanes, costs.shape[0]), 0)
    place = tl.max(tl.where(((costs > 0) & (left >= 0)) | (lanes == first), lanes, -1), 0)
    return place, tl.sum(tl.where(lanes == place, left, 0.0), 0)


@triton.jit
def squares_to(X: tensor, d: tensor, rows: tensor, seed: tensor, live: tensor) -> tensor:
    return row_squares(X + rows * d, X + seed * d + tl.zeros_like(rows), d, live)


@triton.jit
def weighted(values: tensor, costs: Costs, rows: tensor) -> tensor:
    if costs.weights is not None:
        values *= tl.load(costs.weights + rows, rows < costs.n, 0.0)
    return values
