"""The nearest targets, found a few at a time so that each query's best stay in registers."""

import math
from typing import NamedTuple

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from covey.ops import portable
from covey.ops.arrays import Array, namespace
from covey.ops.core_distances import CoreNeighbors, by_lists
from covey.ops.cuda.reductions import any_of, first_of
from covey.ops.cuda.runtime.launch import Kernel
from covey.ops.cuda.search.box_tree import summarize
from covey.ops.cuda.search.index import SearchIndex, index_queries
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
from covey.ops.cuda.search.traversal import traverse

_SLOTS = constexpr(16)
_SORTING_COST = 64  # of a pair by array operations and a sort, in visits of a pair by the kernel


class _Job(NamedTuple):
    least_rows: tensor  # the least row number under each node
    last: Entry


def nearest(
    queries: SearchIndex, targets: SearchIndex, k: int, limit: float = math.inf
) -> tuple[Array, Array]:
    if min(k, targets.tiles.n) ** 2 > _SLOTS.value * _SORTING_COST * targets.tiles.n:
        # Each pass finds `_SLOTS` more and meets the earlier ones again, which is quadratic in k.
        index, rows = targets.portable(), namespace(targets.rows).sort(targets.rows)
        return portable.nearest(
            portable.index_queries(queries.X, index), portable.subset(index, rows), k, limit
        )
    xp, shape = namespace(queries.X), (queries.tiles.n, k)
    rdists, rows = xp.full(shape, math.inf, dtype=xp.float64), xp.full(shape, -1, dtype=xp.int64)
    positions = xp.searchsorted(targets.leaves, queries.leaves)
    least_rows = summarize(targets.tiles.rows, targets.frame.tile, "min")
    for done in range(0, min(k, targets.tiles.n), _SLOTS.value):
        run_search(_nearest, queries, targets, limit, positions, least_rows, rdists, rows, k, done)
    return rdists, rows


def core_neighbors(
    queries: SearchIndex, targets: SearchIndex, k: int, enough: int, weights: Array | None = None
) -> CoreNeighbors:
    m = targets.tiles.n
    return by_lists(nearest, index_queries, queries.X, targets, m, k, enough, weights)


@Kernel
def _nearest(
    search: Search,
    positions: tensor,
    least_rows: tensor,
    rdists: tensor,
    rows: tensor,
    k: tensor,
    done: tensor,
) -> None:
    """Find the neighbors that follow each query's first `done`."""
    own = query_positions(search)
    live, count = own < search.queries.n, tl.minimum(k - done, _SLOTS)
    places = tl.load(search.queries.rows + own).to(tl.int64) * k + done
    last = last_entry(rdists + places, rows + places, live & (done > 0))
    bound = _first_bound(search, tl.load(positions + own, live, 0), done + count)
    top = empty_top_k(tl.where(live & (last.row >= 0), bound, -1.0), count, _SLOTS)
    top = traverse(search, _Job(least_rows, last), top, _screen, _visit)
    store_sorted(top, count, rdists + places, rows + places, live)


@triton.jit
def _first_bound(search: Search, positions: tensor, count: tensor) -> tensor:
    """An rdist within which a query has `count` targets: those next to it in k-d order."""
    bound = tl.zeros((search.tile,), tl.float64) + search.limit
    if count <= search.targets.n:
        for side in range(2):
            starts = tl.minimum(tl.maximum(positions - side * count, 0), search.targets.n - count)
            farthest = tl.zeros((search.tile,), tl.float64)
            for step in range(count):
                farthest = tl.maximum(farthest, paired_rdists(search, starts + step, starts >= 0))
            bound = tl.minimum(bound, farthest)
    return bound


@triton.jit
def _screen(
    search: Search, job: _Job, top: TopK, nodes: tensor, whole: tensor, new: tensor
) -> tuple[TopK, tensor]:
    return top, _may_win(top, tl.load(job.least_rows + nodes[:, None]))


@triton.jit
def _visit(search: Search, job: _Job, top: TopK, first: tensor) -> TopK:
    lanes, places = tl.arange(0, search.depth)[:, None], target_positions(search, first)
    if search.filtered:
        scores, error = tile_scores(search, first)
    else:
        scores, error = tile_rdists(search, first), None
    candidates = (places < search.targets.n) & _may_win(top, tl.load(search.targets.rows + places))
    candidates &= scores <= score_limit(search, top.bound, error)[None, :]
    # Taking the best candidate first tightens the bound, which may rule out the others.
    while any_of(first_of(candidates) < search.depth):
        pick, rdists = best_candidate(search, first, scores, candidates)
        live = pick < search.depth
        top = insert(
            top, job.last, rdists, tl.load(search.targets.rows + first + pick, live, 0), live
        )
        candidates &= lanes != pick[None, :]
        candidates &= scores <= score_limit(search, top.bound, error)[None, :]
    return top


@triton.jit
def _may_win(top: TopK, rows: tensor) -> tensor:
    """In a list full of zeros only a lower row can enter, so most duplicates need no visit."""
    return (top.worst_cost > 0)[None, :] | (rows < top.worst_row[None, :])
