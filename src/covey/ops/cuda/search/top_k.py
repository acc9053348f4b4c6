"""Each query's k best targets so far, held in registers. Ties go to the lowest row."""

from typing import NamedTuple

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from covey.ops.cuda.reductions import INFINITY, first_of
from covey.ops.cuda.search.pairs import Search, paired_rdists

# Empty slots have distinct row numbers from here up, which no real row can have.
_EMPTY = constexpr(2**31 - 2**16)


class TopK(NamedTuple):
    bound: tensor  # no greater cost can enter
    costs: tensor  # by slot and query, in no order; -1 in a slot that is not in use
    rows: tensor
    worst_cost: tensor
    worst_row: tensor


class Entry(NamedTuple):
    cost: tensor
    row: tensor


@triton.jit
def last_entry(costs: tensor, rows: tensor, exists: tensor) -> Entry:
    """The entry before these pointers, found by an earlier pass, or one that precedes all."""
    return Entry(tl.load(costs - 1, exists, -1.0), tl.load(rows - 1, exists, 0).to(tl.int32))


@triton.jit
def empty_top_k(bound: tensor, count: tensor, SLOTS: constexpr) -> TopK:
    slots = tl.broadcast_to(tl.arange(0, SLOTS)[:, None], (SLOTS, bound.shape[0]))
    return _with_worst(
        bound, tl.where(slots < count, INFINITY, -1.0).to(tl.float64), _EMPTY + slots
    )


@triton.jit
def best_candidate(
    search: Search, first: tensor, scores: tensor, candidates: tensor
) -> tuple[tensor, tensor]:
    """Each query's candidate of least score, or `search.depth` if it has none, and its rdist."""
    rdists = tl.min(tl.where(candidates, scores, INFINITY), 0)
    pick = first_of(candidates & (scores == rdists[None, :]))
    if search.filtered:
        rdists = paired_rdists(search, first + pick, pick < search.depth)
    return pick, rdists


@triton.jit
def insert(top: TopK, last: Entry, costs: tensor, rows: tensor, live: tensor) -> TopK:
    """`top` with one more entry for each query, if that follows `last` and beats the worst."""
    wins = live & (costs <= top.bound) & _precedes(last.cost, last.row, costs, rows)
    wins &= _precedes(costs, rows, top.worst_cost, top.worst_row)
    return _replace_worst(top, wins, costs, rows)


@triton.jit
def store_sorted(top: TopK, count: tensor, costs: tensor, rows: tensor, live: tensor) -> None:
    """Write each query's `count` entries from these pointers on, best first."""
    for step in range(count):
        found = live & (top.worst_row < _EMPTY)
        tl.store(costs + (count - 1 - step), top.worst_cost, found)
        tl.store(rows + (count - 1 - step), top.worst_row, found)
        top = _replace_worst(top, live, tl.full(live.shape, -1, tl.float64), top.worst_row)


@triton.jit
def _precedes(cost: tensor, row: tensor, other_cost: tensor, other_row: tensor) -> tensor:
    return (cost < other_cost) | ((cost == other_cost) & (row < other_row))


@triton.jit
def _replace_worst(top: TopK, chosen: tensor, costs: tensor, rows: tensor) -> TopK:
    slot = top.rows == tl.where(chosen, top.worst_row, -1)[None, :]
    costs = tl.where(slot, costs[None, :], top.costs)
    return _with_worst(top.bound, costs, tl.where(slot, rows[None, :], top.rows))


@triton.jit
def _with_worst(bound: tensor, costs: tensor, rows: tensor) -> TopK:
    worst_cost = tl.max(costs, 0)
    worst_row = tl.max(tl.where(costs == worst_cost[None, :], rows, -1), 0)
    return TopK(tl.minimum(bound, worst_cost), costs, rows, worst_cost, worst_row)
