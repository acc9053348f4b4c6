"""The cheapest rows in other groups: the search under Borůvka's rounds and Ward's."""

import math
import sys
from typing import Any, NamedTuple

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from covey.ops import portable
from covey.ops.arrays import Array, namespace
from covey.ops.cuda.reductions import INFINITY, any_of, first_of
from covey.ops.cuda.runtime.launch import Kernel
from covey.ops.cuda.search.box_tree import summarize
from covey.ops.cuda.search.index import SearchIndex
from covey.ops.cuda.search.neighbors import EMPTY, Best, ceiling_of, precedes, ranked, replace_worst
from covey.ops.cuda.search.pairs import (
    Search,
    own_points,
    paired_rdists,
    run_from,
    run_search,
    tile_rdists,
    tile_scores,
)
from covey.ops.cuda.search.traversal import SLACK, walk
from covey.ops.distance import Distance, Term

_SLOTS = constexpr(8)


class _Traits(NamedTuple):
    """The first four go by point, and the next three by node."""

    groups: Any
    floors: Any
    spreads: Any
    limits: Any
    low_groups: Any
    high_groups: Any
    low_floors: Any
    widest: Any  # the greatest spread


def nearest_other_cluster(
    points: Any,
    distance: Distance,
    k: int,
    groups: Array,
    floors: Array,
    spreads: Array,
    limits: Array,
) -> tuple[Array, Array]:
    # Portable points mean that the search kernels failed their own trial.
    if distance.term != Term.SQUARED or not isinstance(points, SearchIndex):
        return portable.nearest_other_cluster(points, distance, k, groups, floors, spreads, limits)
    xp, n, tile = namespace(groups), groups.shape[0], points.frame.tile
    by_row = xp.astype(groups, xp.int32), floors, spreads, xp.minimum(limits, sys.float_info.max)
    lanes = [xp.take(values, points.tiles.rows) for values in by_row]
    summaries = (0, "min"), (0, "max"), (1, "min")
    nodes = [summarize(lanes[i], tile, how) for i, how in summaries]
    traits = _Traits._make([*lanes, *nodes, xp.max(spreads)])
    # By group, a cost that is known to be enough. Costs are in the order of their bit patterns.
    enough = xp.full(n, math.inf, dtype=xp.float64).view(xp.int64)
    costs, rows = xp.full((n, k), math.inf, dtype=xp.float64), xp.full((n, k), -1, dtype=xp.int64)
    for done in range(0, min(k, n), _SLOTS.value):
        run_search(_other_clusters, points, points, 0.0, traits, enough, costs, rows, k, done)
    return costs, rows


@Kernel
def _other_clusters(
    search: Search,
    traits: _Traits,
    enough: tensor,
    costs: tensor,
    rows: tensor,
    k: tensor,
    done: tensor,
) -> None:
    """Find the rows that follow each query's first `done`."""
    own = own_points(search)
    live, count = own < search.queries.n, tl.minimum(k - done, _SLOTS)
    places = tl.load(search.queries.rows + own).to(tl.int64) * k + done
    last_cost = tl.load(costs + places - 1, live & (done > 0), -1.0)
    last_row = tl.load(rows + places - 1, live & (done > 0), 0).to(tl.int32)
    limit, shared = tl.load(traits.limits + own), enough + tl.load(traits.groups + own)
    bound = _first_bound(search, traits, done + count)
    tl.atomic_min(shared, bound.to(tl.int64, bitcast=True), live & (k == 1) & (bound <= limit))
    bound = tl.minimum(tl.minimum(bound, limit), tl.load(shared).to(tl.float64, bitcast=True))
    slots = tl.broadcast_to(tl.arange(0, _SLOTS)[:, None], (_SLOTS, search.tile))
    best = ranked(
        tl.where(live & (last_row >= 0), bound, -1.0),
        tl.where(slots < count, INFINITY, -1.0).to(tl.float64),
        EMPTY + slots,
    )
    job = traits, last_cost, last_row
    _, best = walk(search, job, _with_reach(search, traits, best), _screen, _visit)
    # Loading these again spares the registers that would hold them during the walk.
    shared = enough + tl.load(traits.groups + own, volatile=True)
    places = tl.load(search.queries.rows + own, volatile=True).to(tl.int64) * k + done
    tl.atomic_min(shared, best.worst_rdist.to(tl.int64, bitcast=True), live & (k == 1))
    for step in range(count):
        found = live & (best.worst_row < EMPTY)
        tl.store(costs + places + (count - 1 - step), best.worst_rdist, found)
        tl.store(rows + places + (count - 1 - step), best.worst_row, found)
        best = replace_worst(best, live, tl.full((search.tile,), -1, tl.float64), best.worst_row)


@triton.jit
def _first_bound(search: Search, traits: _Traits, count: tensor) -> tensor:
    """A cost within which `count` rows lie, if those next along the curve are in other groups."""
    own, n = own_points(search), search.targets.n
    bound = tl.zeros((search.tile,), tl.float64)
    starts = tl.where(own + count < n, own + 1, own - count)
    for step in range(count):
        others = tl.minimum(tl.maximum(starts + step, 0), n - 1)
        costs = _costs(search, traits, paired_rdists(search, others, own < n), others)
        is_outside = tl.load(traits.groups + others) != tl.load(traits.groups + own)
        bound = tl.maximum(bound, tl.where(is_outside & (starts >= 0), costs, INFINITY))
    return bound


@triton.jit
def _costs(search: Search, traits: _Traits, rdists: tensor, others: tensor) -> tensor:
    own = own_points(search)
    floors = tl.maximum(tl.load(traits.floors + own), tl.load(traits.floors + others))
    spreads = tl.load(traits.spreads + own) + tl.load(traits.spreads + others)
    return tl.maximum(rdists / spreads, floors)


@triton.jit
def _with_reach(search: Search, traits: _Traits, best: Best) -> tl.tuple:
    """The walk's state. An rdist beyond its reach costs too much even at the greatest spread."""
    spreads = tl.load(traits.spreads + own_points(search)) + tl.load(traits.widest)
    return best.reach * spreads * (1 + SLACK), best


@triton.jit
def _screen(
    search: Search, job: tl.tuple, state: tl.tuple, nodes: tensor, whole: tensor, new: tensor
) -> tl.tuple:
    traits, own, nodes = job[0], own_points(search)[None, :], nodes[:, None]
    low, high = tl.load(traits.low_groups + nodes), tl.load(traits.high_groups + nodes)
    floors = tl.maximum(tl.load(traits.low_floors + nodes), tl.load(traits.floors + own))
    has_others = (low != high) | (low != tl.load(traits.groups + own))
    return state, has_others & (floors <= state[1].reach[None, :])


@triton.jit
def _visit(search: Search, job: tl.tuple, state: tl.tuple, first: tensor) -> tl.tuple:
    traits, last_cost, last_row = job
    best = state[1]
    lanes, places = tl.arange(0, search.depth)[:, None], run_from(search, first)
    if search.filtered:
        scores, error = tile_scores(search, first)
    else:
        scores, error = tile_rdists(search, first), None
    # Computed again after the scores, so that it takes no registers during their product.
    reach, best = _with_reach(search, traits, best)
    rivals = tl.load(traits.groups + places) != tl.load(traits.groups + own_points(search))[None, :]
    rivals &= (places < search.targets.n) & (scores <= ceiling_of(search, reach, error)[None, :])
    while any_of(first_of(rivals) < search.depth):
        rdists = tl.min(tl.where(rivals, scores, INFINITY), 0)
        pick = first_of(rivals & (scores == rdists[None, :]))
        live = pick < search.depth
        picked = first + tl.where(live, pick, 0)
        if search.filtered:
            rdists = paired_rdists(search, picked, live)
        costs, rows = _costs(search, traits, rdists, picked), tl.load(search.targets.rows + picked)
        wins = live & (costs <= best.reach) & precedes(last_cost, last_row, costs, rows)
        wins &= precedes(costs, rows, best.worst_rdist, best.worst_row)
        reach, best = _with_reach(search, traits, replace_worst(best, wins, costs, rows))
        rivals &= (lanes != pick[None, :]) & (scores <= ceiling_of(search, reach, error)[None, :])
    return reach, best
