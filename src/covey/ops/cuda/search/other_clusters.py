"""Each row's cheapest rows in other clusters, for Borůvka's algorithm and Ward's linkage."""

import math
import sys
from typing import NamedTuple

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from covey.ops import portable
from covey.ops.arrays import Array, namespace
from covey.ops.cuda.reductions import INFINITY, any_of, block_range, first_of
from covey.ops.cuda.runtime.launch import Kernel
from covey.ops.cuda.search.box_tree import summarize
from covey.ops.cuda.search.index import SearchIndex
from covey.ops.cuda.search.pairs import (
    Search,
    paired_rdists,
    query_positions,
    run_search,
    score_limit,
    target_positions,
    tile_rdists,
    tile_scores,
)
from covey.ops.cuda.search.top_k import (
    Entry,
    TopK,
    best_candidate,
    empty_top_k,
    insert,
    last_entry,
    store_sorted,
)
from covey.ops.cuda.search.traversal import BOX_ERROR, traverse
from covey.ops.distance import Distance, Term

_SLOTS = constexpr(8)


class _Clusters(NamedTuple):
    # By position in k-d order:
    groups: Array
    core_distances: Array
    half_inverse_sizes: Array
    limits: Array
    # By node of the tree:
    min_groups: Array
    max_groups: Array
    min_core_distances: Array
    max_half_inverse_size: Array  # one number for all


class _Job(NamedTuple):
    """`costs` and `rows` are the lists of `k` entries, of which earlier passes found `done`."""

    clusters: _Clusters
    costs: tensor
    rows: tensor
    k: tensor
    done: tensor


class _State(NamedTuple):
    bound: tensor  # as an rdist, where `top.bound` is a cost
    top: TopK


def nearest_other_cluster(
    index: SearchIndex,
    distance: Distance,
    k: int,
    groups: Array,
    core_distances: Array,
    half_inverse_sizes: Array,
    limits: Array,
) -> tuple[Array, Array]:
    if distance.term != Term.SQUARED:
        return portable.nearest_other_cluster(
            index.portable(), distance, k, groups, core_distances, half_inverse_sizes, limits
        )
    xp, n, tile = namespace(groups), groups.shape[0], index.frame.tile
    groups, core_distances, half_inverse_sizes, limits = (
        xp.take(values, index.tiles.rows)
        for values in (xp.astype(groups, xp.int32), core_distances, half_inverse_sizes, limits)
    )
    clusters = _Clusters(
        groups=groups,
        core_distances=core_distances,
        half_inverse_sizes=half_inverse_sizes,
        limits=xp.minimum(limits, sys.float_info.max),
        min_groups=summarize(groups, tile, "min"),
        max_groups=summarize(groups, tile, "max"),
        min_core_distances=summarize(core_distances, tile, "min"),
        max_half_inverse_size=xp.max(half_inverse_sizes),
    )
    # An upper bound on each group's least cost. As int64 bits, it can take an atomic minimum.
    group_bounds = xp.full(n, math.inf, dtype=xp.float64).view(xp.int64)
    costs, rows = xp.full((n, k), math.inf, dtype=xp.float64), xp.full((n, k), -1, dtype=xp.int64)
    for done in range(0, min(k, n), _SLOTS.value):
        run_search(_other_clusters, index, index, 0.0, clusters, group_bounds, costs, rows, k, done)
    return costs, rows


@Kernel
def _other_clusters(
    search: Search,
    clusters: _Clusters,
    group_bounds: tensor,
    costs: tensor,
    rows: tensor,
    k: tensor,
    done: tensor,
) -> None:
    """Find the rows that follow each query's first `done`."""
    own = query_positions(search)
    live, count = own < search.queries.n, tl.minimum(k - done, _SLOTS)
    job = _Job(clusters, costs, rows, k, done)
    limit, shared = tl.load(clusters.limits + own), group_bounds + tl.load(clusters.groups + own)
    bound = _first_bound(search, clusters, done + count)
    tl.atomic_min(shared, bound.to(tl.int64, bitcast=True), live & (k == 1) & (bound <= limit))
    bound = tl.minimum(tl.minimum(bound, limit), tl.load(shared).to(tl.float64, bitcast=True))
    top = empty_top_k(
        tl.where(live & (_last_found(search, job).row >= 0), bound, -1.0), count, _SLOTS
    )
    top = traverse(search, job, _state_of(search, clusters, top), _screen, _visit).top
    # Computing these again frees their registers during the traversal. The zero, which the
    # compiler cannot know, stops it from reusing the earlier values.
    zero = tl.load(search.queries.rows, volatile=True) >> 31
    own = block_range(tl.program_id(0) + zero, search.tile)
    live, count = own < search.queries.n, tl.minimum(k - done + zero, _SLOTS)
    shared = group_bounds + tl.load(clusters.groups + own)
    places = tl.load(search.queries.rows + own).to(tl.int64) * k + done
    tl.atomic_min(shared, top.worst_cost.to(tl.int64, bitcast=True), live & (k == 1))
    store_sorted(top, count, costs + places, rows + places, live)


@triton.jit
def _last_found(search: Search, job: _Job) -> Entry:
    """Loaded at each use, since holding it through the traversal would spill registers."""
    own = query_positions(search)
    places = tl.load(search.queries.rows + own, volatile=True).to(tl.int64) * job.k + job.done
    return last_entry(
        job.costs + places, job.rows + places, (own < search.queries.n) & (job.done > 0)
    )


@triton.jit
def _first_bound(search: Search, clusters: _Clusters, count: tensor) -> tensor:
    """A cost within which `count` rows lie, if those next in k-d order are in other groups."""
    own, n = query_positions(search), search.targets.n
    bound = tl.zeros((search.tile,), tl.float64)
    starts = tl.where(own + count < n, own + 1, own - count)
    for step in range(count):
        others = tl.minimum(tl.maximum(starts + step, 0), n - 1)
        costs = _costs(search, clusters, paired_rdists(search, others, own < n), others)
        is_outside = tl.load(clusters.groups + others) != tl.load(clusters.groups + own)
        bound = tl.maximum(bound, tl.where(is_outside & (starts >= 0), costs, INFINITY))
    return bound


@triton.jit
def _costs(search: Search, clusters: _Clusters, rdists: tensor, others: tensor) -> tensor:
    own = query_positions(search)
    core_distances = tl.maximum(
        tl.load(clusters.core_distances + own), tl.load(clusters.core_distances + others)
    )
    half_inverse_sizes = tl.load(clusters.half_inverse_sizes + own) + tl.load(
        clusters.half_inverse_sizes + others
    )
    return tl.maximum(rdists / half_inverse_sizes, core_distances)


@triton.jit
def _state_of(search: Search, clusters: _Clusters, top: TopK) -> _State:
    """An rdist beyond the state's bound costs too much even with the greatest divisor."""
    divisors = tl.load(clusters.half_inverse_sizes + query_positions(search))
    divisors += tl.load(clusters.max_half_inverse_size)
    return _State(top.bound * divisors * (1 + BOX_ERROR), top)


@triton.jit
def _screen(
    search: Search, job: _Job, state: _State, nodes: tensor, whole: tensor, new: tensor
) -> tuple[_State, tensor]:
    clusters, own, nodes = job.clusters, query_positions(search)[None, :], nodes[:, None]
    low, high = tl.load(clusters.min_groups + nodes), tl.load(clusters.max_groups + nodes)
    core_distances = tl.maximum(
        tl.load(clusters.min_core_distances + nodes), tl.load(clusters.core_distances + own)
    )
    has_others = (low != high) | (low != tl.load(clusters.groups + own))
    return state, has_others & (core_distances <= state.top.bound[None, :])


@triton.jit
def _visit(search: Search, job: _Job, state: _State, first: tensor) -> _State:
    clusters = job.clusters
    if search.filtered:
        scores, error = tile_scores(search, first)
    else:
        scores, error = tile_rdists(search, first), None
    # Computed after the scores, so that they take no registers during their product.
    lanes, places = tl.arange(0, search.depth)[:, None], target_positions(search, first)
    state = _state_of(search, clusters, state.top)
    candidates = (
        tl.load(clusters.groups + places)
        != tl.load(clusters.groups + query_positions(search))[None, :]
    )
    candidates &= lanes < (search.targets.n - first).to(tl.int32)
    candidates &= scores <= score_limit(search, state.bound, error)[None, :]
    while any_of(first_of(candidates) < search.depth):
        pick, rdists = best_candidate(search, first, scores, candidates)
        live = pick < search.depth
        picked = first + tl.where(live, pick, 0)
        costs, rows = (
            _costs(search, clusters, rdists, picked),
            tl.load(search.targets.rows + picked),
        )
        state = _state_of(
            search, clusters, insert(state.top, _last_found(search, job), costs, rows, live)
        )
        candidates &= lanes != pick[None, :]
        candidates &= scores <= score_limit(search, state.bound, error)[None, :]
    return state
