"""k-means++ costs on cards with slow float64.

A float32 filter lists the rows that a candidate may bring closer, and only those are measured in
float64. Each program lists a span of rows in order, so the sums still have a fixed order.
"""

from typing import NamedTuple

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from covey.ops.arrays import Array, contiguous
from covey.ops.cuda.centers.scores import Rounded, round_rows, row_error_bound
from covey.ops.cuda.centers.seeding import BLOCK_ROWS, Costs, Seeder, squares_to, weighted
from covey.ops.cuda.error_bounds import WIDE, scale_for, scaled_distance, score_above
from covey.ops.cuda.reductions import INFINITY, block_range
from covey.ops.cuda.runtime.card import card_of
from covey.ops.cuda.runtime.launch import Constant, Fixed, Kernel, blocks_of
from covey.ops.exact_sums import ValueRange

_SPAN = constexpr(2048)


class _Filter(NamedTuple):
    rows: Rounded
    limits: Array  # for each row, the greatest score of a candidate that may bring it closer
    scale: float
    width: int  # of a rounded row
    columns: Constant  # how many of them are read at once


class _Lists(NamedTuple):
    """For each candidate and span, the rows that passed the filter."""

    offsets: Array  # from the start of the span
    lengths: Array
    spans: int


def seeder(X: Array, weights: Array | None, first: int, value_range: ValueRange, k: int) -> Seeder:
    kind = Seeder if card_of(X).has_fast_float64 else FilteredSeeder
    return kind(X, weights, first, value_range, k)


class FilteredSeeder(Seeder):
    def _accept_first(self, value_range: ValueRange) -> None:
        xp, (n, d), scale = self._xp, self._X.shape, scale_for(value_range)
        origin = xp.astype(xp.take(self._X, self._candidates, axis=0)[0, :], xp.float64)
        rows, limits = round_rows(self._X, origin, scale), xp.full(n, xp.inf, dtype=xp.float32)
        width = rows.data.array.shape[1]
        self._filter = _Filter(rows, limits, scale, width, Fixed(1 if d < WIDE else 32))
        self.gains(self._candidates)
        super()._accept_first(value_range)

    def gains(self, candidates: Array) -> Array:
        xp, (n, d) = self._xp, self._X.shape
        self._candidates = contiguous(candidates, xp.int64)
        shape = candidates.shape[0], blocks_of(n, _SPAN.value)
        offsets = xp.empty((*shape, _SPAN.value), dtype=xp.int16)
        self._lists = _Lists(offsets, xp.empty(shape, dtype=xp.int32), shape[1])
        gains = xp.empty(shape, dtype=xp.float64)
        _filtered_gains(
            gains.size, self._costs, self._filter, self._lists, self._X, d, self._candidates, gains
        )
        return xp.sum(gains, axis=1)

    def accept(self, position: Array) -> None:
        position, lists, d = contiguous(position, self._xp.int64), self._lists, self._X.shape[1]
        _accept_listed(
            lists.spans, self._costs, self._filter, lists, self._X, d, self._candidates, position
        )


@Kernel
def _filtered_gains(
    costs: Costs,
    screen: _Filter,
    lists: _Lists,
    X: tensor,
    d: tensor,
    candidates: tensor,
    gains: tensor,
) -> None:
    # Consecutive programs take the same span, so that they share its rows in the cache.
    n_candidates = tl.num_programs(0) // lists.spans
    candidate, span = (
        tl.program_id(0) % n_candidates,
        (tl.program_id(0) // n_candidates).to(tl.int64),
    )
    seed, own = tl.load(candidates + candidate), candidate * lists.spans + span
    length = tl.zeros((), tl.int32)
    for start in range(0, tl.minimum(costs.n - span * _SPAN, _SPAN).to(tl.int32), BLOCK_ROWS):
        offsets = start + tl.arange(0, BLOCK_ROWS)
        rows = tl.minimum(span * _SPAN + offsets, costs.n - 1)
        passed = _scores(screen, rows, seed) <= tl.load(screen.limits + rows)
        ones = (passed & (span * _SPAN + offsets < costs.n)).to(tl.int32)
        slots = own * _SPAN + (length + tl.cumsum(ones, 0) - 1)
        tl.store(lists.offsets + slots, offsets.to(tl.int16), ones > 0)
        length += tl.sum(ones, 0)
    tl.store(lists.lengths + own, length)
    tl.debug_barrier()  # the list is read by other threads than those that wrote it
    total = tl.zeros((BLOCK_ROWS,), tl.float64)
    for start in range(0, length, BLOCK_ROWS):
        rows, live = _listed(lists, own, span, start, length)
        closest = tl.load(costs.closest + rows, live, 0.0)
        total += weighted(
            tl.maximum(closest - squares_to(X, d, rows, seed, live), 0.0), costs, rows
        )
    tl.store(gains + own, tl.sum(total, 0))


@Kernel
def _accept_listed(
    costs: Costs,
    screen: _Filter,
    lists: _Lists,
    X: tensor,
    d: tensor,
    candidates: tensor,
    position: tensor,
) -> None:
    span, candidate = tl.program_id(0).to(tl.int64), tl.load(position)
    seed, own = tl.load(candidates + candidate), candidate * lists.spans + span
    length = tl.load(lists.lengths + own)
    for start in range(0, length, BLOCK_ROWS):
        rows, live = _listed(lists, own, span, start, length)
        closest = tl.minimum(
            tl.load(costs.closest + rows, live, 0.0), squares_to(X, d, rows, seed, live)
        )
        error = row_error_bound(screen.rows, tl.load(screen.rows.norms + rows), d)
        limits = score_above(scaled_distance(closest, screen.scale), error)
        tl.store(costs.closest + rows, closest, live)
        tl.store(screen.limits + rows, tl.where(closest > 0, limits, -INFINITY), live)
    tl.debug_barrier()  # the costs are summed by other threads than those that wrote them
    first = tl.program_id(0) * (_SPAN // BLOCK_ROWS)
    for block in range(
        first, tl.minimum(first + _SPAN // BLOCK_ROWS, tl.cdiv(costs.n, BLOCK_ROWS))
    ):
        rows = block_range(block, BLOCK_ROWS)
        closest = tl.load(costs.closest + rows, rows < costs.n, 0.0)
        tl.store(costs.totals + block, tl.sum(weighted(closest, costs, rows), 0))


@triton.jit
def _scores(screen: _Filter, rows: tensor, seed: tensor) -> tensor:
    x, y = screen.rows.data + rows[:, None] * screen.width, screen.rows.data + seed * screen.width
    squares = tl.zeros((BLOCK_ROWS, screen.columns), tl.float32)
    for start in range(0, screen.width, screen.columns):
        columns = start + tl.arange(0, screen.columns)[None, :]
        gaps = tl.load(x + columns).to(tl.float32) - tl.load(y + columns).to(tl.float32)
        squares = tl.fma(gaps, gaps, squares)
    return tl.sum(squares, 1)


@triton.jit
def _listed(
    lists: _Lists, own: tensor, span: tensor, start: tensor, length: tensor
) -> tuple[tensor, tensor]:
    """A block of a list's rows, and which of them exist."""
    slots = start + tl.arange(0, BLOCK_ROWS)
    offsets = tl.load(lists.offsets + own * _SPAN + slots, slots < length, 0)
    return span * _SPAN + offsets.to(tl.int64), slots < length
