"""The nearest targets, found a few at a time so that each query's best stay in registers."""

import math
from typing import NamedTuple

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from covey.ops import reference
from covey.ops.arrays import Array, namespace
from covey.ops.core_distances import CoreNeighbors, by_lists
from covey.ops.cuda.error_bounds import scaled_distance, score_above
from covey.ops.cuda.reductions import INFINITY, any_of, first_of
from covey.ops.cuda.runtime.launch import Kernel
from covey.ops.cuda.search.box_tree import summarize
from covey.ops.cuda.search.index import SearchIndex, index_queries
from covey.ops.cuda.search.pairs import (
    Search,
    own_points,
    paired_rdists,
    run_from,
    run_search,
    tile_rdists,
    tile_scores,
)
from covey.ops.cuda.search.traversal import walk

_SLOTS = constexpr(16)
_SORTING_COST = 64  # of a pair by array operations and a sort, in visits of a pair by the kernel
# Empty slots have row numbers from here up, each its own, which no real row can have.
EMPTY = constexpr(2**31 - 2**16)


class Best(NamedTuple):
    reach: tensor
    rdists: tensor  # by slot and query, in no order; -1 in a slot that is not in use
    rows: tensor
    worst_rdist: tensor
    worst_row: tensor


def nearest(
    queries: SearchIndex, targets: SearchIndex, k: int, limit: float = math.inf
) -> tuple[Array, Array]:
    if min(k, targets.tiles.n) ** 2 > _SLOTS.value * _SORTING_COST * targets.tiles.n:
        # Each pass finds `_SLOTS` more and meets the earlier ones again, which is quadratic in k.
        return reference.nearest(_unsorted(queries), _unsorted(targets), k, limit)
    xp, shape = namespace(queries.X), (queries.tiles.n, k)
    rdists, rows = xp.full(shape, math.inf, dtype=xp.float64), xp.full(shape, -1, dtype=xp.int64)
    homes = xp.searchsorted(targets.codes, queries.codes)
    least_rows = summarize(targets.tiles.rows, targets.frame.tile, "min")
    for done in range(0, min(k, targets.tiles.n), _SLOTS.value):
        run_search(_nearest, queries, targets, limit, homes, least_rows, rdists, rows, k, done)
    return rdists, rows


def core_neighbors(
    queries: SearchIndex, targets: SearchIndex, k: int, enough: int, weights: Array | None = None
) -> CoreNeighbors:
    m = targets.tiles.n
    return by_lists(nearest, index_queries, queries.X, targets, m, k, enough, weights)


def _unsorted(points: SearchIndex) -> reference.searches.SearchIndex:
    rows = namespace(points.X).sort(points.rows)
    return reference.searches.SearchIndex(points.X, rows, points.frame.distance)


@Kernel
def _nearest(
    search: Search,
    homes: tensor,
    least_rows: tensor,
    rdists: tensor,
    rows: tensor,
    k: tensor,
    done: tensor,
) -> None:
    """Find the neighbors that follow each query's first `done`."""
    own = own_points(search)
    live, count = own < search.queries.n, tl.minimum(k - done, _SLOTS)
    places = tl.load(search.queries.rows + own).to(tl.int64) * k + done
    last_rdist = tl.load(rdists + places - 1, live & (done > 0), -1.0)
    last_row = tl.load(rows + places - 1, live & (done > 0), 0).to(tl.int32)
    reach = _first_reach(search, tl.load(homes + own, live, 0), done + count)
    slots = tl.broadcast_to(tl.arange(0, _SLOTS)[:, None], (_SLOTS, search.tile))
    best = ranked(
        tl.where(live & (last_row >= 0), reach, -1.0),
        tl.where(slots < count, INFINITY, -1.0).to(tl.float64),
        EMPTY + slots,
    )
    best = walk(search, (least_rows, last_rdist, last_row), best, _screen, _visit)
    for step in range(count):
        found = live & (best.worst_row < EMPTY)
        tl.store(rdists + places + (count - 1 - step), best.worst_rdist, found)
        tl.store(rows + places + (count - 1 - step), best.worst_row, found)
        best = replace_worst(best, live, tl.full((search.tile,), -1, tl.float64), best.worst_row)


@triton.jit
def _first_reach(search: Search, homes: tensor, count: tensor) -> tensor:
    """An rdist within which `count` targets lie: those just before a query, or else just after."""
    reach = tl.zeros((search.tile,), tl.float64) + search.limit
    if count <= search.targets.n:
        for side in range(2):
            starts = tl.minimum(tl.maximum(homes - side * count, 0), search.targets.n - count)
            farthest = tl.zeros((search.tile,), tl.float64)
            for step in range(count):
                farthest = tl.maximum(farthest, paired_rdists(search, starts + step, starts >= 0))
            reach = tl.minimum(reach, farthest)
    return reach


@triton.jit
def _screen(
    search: Search, job: tl.tuple, best: Best, nodes: tensor, whole: tensor, new: tensor
) -> tl.tuple:
    return best, _may_win(best, tl.load(job[0] + nodes[:, None]))


@triton.jit
def _visit(search: Search, job: tl.tuple, best: Best, first: tensor) -> Best:
    _, last_rdist, last_row = job
    lanes, places = tl.arange(0, search.depth)[:, None], run_from(search, first)
    if search.filtered:
        scores, error = tile_scores(search, first)
    else:
        scores, error = tile_rdists(search, first), None
    rivals = (places < search.targets.n) & _may_win(best, tl.load(search.targets.rows + places))
    rivals &= scores <= ceiling_of(search, best.reach, error)[None, :]
    # Each query takes its most promising rival first, which may rule out the others.
    while any_of(first_of(rivals) < search.depth):
        rdists = tl.min(tl.where(rivals, scores, INFINITY), 0)
        pick = first_of(rivals & (scores == rdists[None, :]))
        live, picked = pick < search.depth, first + pick
        if search.filtered:
            rdists = paired_rdists(search, picked, live)
        rows = tl.load(search.targets.rows + picked, live, 0)
        wins = live & (rdists <= best.reach) & precedes(last_rdist, last_row, rdists, rows)
        wins &= precedes(rdists, rows, best.worst_rdist, best.worst_row)
        best = replace_worst(best, wins, rdists.to(tl.float64), rows)
        rivals &= lanes != pick[None, :]
        rivals &= scores <= ceiling_of(search, best.reach, error)[None, :]
    return best


@triton.jit
def ceiling_of(search: Search, reach: tensor, error: tl.tuple) -> tensor:
    if search.filtered:
        ceiling = score_above(scaled_distance(reach, search.scale), error)
        reach = tl.where(reach >= 0, ceiling, -INFINITY)
    return reach


@triton.jit
def _may_win(best: Best, rows: tensor) -> tensor:
    """Among duplicates only a lower row can, and without this they would all be searched."""
    return (best.worst_rdist > 0)[None, :] | (rows < best.worst_row[None, :])


@triton.jit
def precedes(rdist: tensor, row: tensor, other_rdist: tensor, other_row: tensor) -> tensor:
    return (rdist < other_rdist) | ((rdist == other_rdist) & (row < other_row))


@triton.jit
def replace_worst(best: Best, chosen: tensor, rdists: tensor, rows: tensor) -> Best:
    slot = best.rows == tl.where(chosen, best.worst_row, -1)[None, :]
    rdists, rows = (
        tl.where(slot, rdists[None, :], best.rdists),
        tl.where(slot, rows[None, :], best.rows),
    )
    return ranked(best.reach, rdists, rows)


@triton.jit
def ranked(reach: tensor, rdists: tensor, rows: tensor) -> Best:
    worst_rdist = tl.max(rdists, 0)
    worst_row = tl.max(tl.where(rdists == worst_rdist[None, :], rows, -1), 0)
    return Best(tl.minimum(reach, worst_rdist), rdists, rows, worst_rdist, worst_row)
