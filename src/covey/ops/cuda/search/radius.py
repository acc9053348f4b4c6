"""Searches within a radius: counts and connected components."""

import math
from typing import NamedTuple

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from covey.ops.arrays import Array, namespace
from covey.ops.cuda.reductions import any_of, block_range
from covey.ops.cuda.runtime.launch import Aligned, AlignedArray, Kernel, blocks_of
from covey.ops.cuda.search.box_tree import summarize
from covey.ops.cuda.search.index import SearchIndex
from covey.ops.cuda.search.pairs import (
    Search,
    query_positions,
    run_search,
    target_positions,
    within_limit,
)
from covey.ops.cuda.search.traversal import traverse

_BLOCK, _NO_LABEL = constexpr(512), constexpr(2**31 - 1)


class _Weights(NamedTuple):
    targets: AlignedArray
    nodes: Array
    enough: float
    all_ones: int


class _Counts(NamedTuple):
    bound: tensor
    counts: tensor


class _Labels(NamedTuple):
    targets: Array
    nodes: Array  # the least under each


class _LeastLabels(NamedTuple):
    bound: tensor
    labels: tensor


def radius_counts(
    queries: SearchIndex,
    targets: SearchIndex,
    limit: float,
    weights: Array | None = None,
    enough: float = math.inf,
) -> Array:
    xp, m, tile = namespace(queries.X), targets.tiles.n, targets.frame.tile
    padded = xp.zeros(targets.tiles.n_tiles * tile, dtype=xp.float64)
    padded[:m] = 1.0 if weights is None else xp.take(weights, targets.rows)
    counts = xp.empty(queries.tiles.n, dtype=xp.float64)
    job = _Weights(Aligned(padded), summarize(padded, tile, "sum"), float(enough), weights is None)
    run_search(_count, queries, targets, limit, job, counts, light=True)
    return counts


@Kernel
def _count(search: Search, job: _Weights, result: tensor) -> None:
    state = _counted(search, job, tl.zeros((search.tile,), tl.float64))
    counts = traverse(search, job, state, _count_nodes, _count_tile).counts
    own = query_positions(search)
    rows = tl.load(search.queries.rows + own)
    tl.store(result + rows, tl.minimum(counts, job.enough), own < search.queries.n)


@triton.jit
def _count_nodes(
    search: Search, job: _Weights, state: _Counts, nodes: tensor, whole: tensor, new: tensor
) -> tuple[_Counts, tensor]:
    found = tl.sum(tl.load(job.nodes + nodes, whole & new, 0.0), 0)
    return _counted(search, job, state.counts + found), ~whole[:, None]


@triton.jit
def _count_tile(search: Search, job: _Weights, state: _Counts, first: tensor) -> _Counts:
    near = within_limit(search, first, (state.bound >= 0)[None, :])
    if job.all_ones:  # float32 counts a tile exactly, and spares a float64 addition for each pair
        real = tl.arange(0, search.depth)[:, None] < (search.targets.n - first).to(tl.int32)
        found = tl.sum((near & real).to(tl.float32), 0).to(tl.float64)
    else:
        found = tl.sum(
            tl.where(near, tl.load(job.targets + target_positions(search, first)), 0.0), 0
        )
    return _counted(search, job, state.counts + found)


@triton.jit
def _counted(search: Search, job: _Weights, counts: tensor) -> _Counts:
    return _Counts(tl.where(counts < job.enough, search.limit, -1.0), counts)


def radius_components(points: SearchIndex, limit: float) -> Array:
    """Shiloach-Vishkin rounds of hooking and pointer jumping.

    Labels are positions in k-d order, so a compact subtree soon has one label and is skipped.
    """
    xp, n, tile = namespace(points.X), points.tiles.n, points.frame.tile
    padded = points.tiles.n_tiles * tile
    labels = xp.arange(padded, dtype=xp.int32)
    while True:
        job, hooked = _Labels(labels, summarize(labels, tile, "min")), xp.zeros((), dtype=xp.int32)
        labels = labels.copy()
        run_search(_hook, points, points, limit, job, labels, hooked, light=True)
        _jump_to_roots(blocks_of(padded, _BLOCK.value), labels, padded)
        if not hooked:
            break
    firsts = xp.full(n, n, dtype=xp.int32)
    _least_by_label(blocks_of(n, _BLOCK.value), firsts, labels, points.ranks, n)
    result = xp.empty(n, dtype=xp.int64)
    result[points.ranks] = xp.astype(xp.take(firsts, labels[:n]), xp.int64)
    return result


@Kernel
def _hook(search: Search, job: _Labels, parents: tensor, hooked: tensor) -> None:
    """Hook each label onto the least one that a neighbor of any of its points has."""
    labels = tl.load(job.targets + query_positions(search))
    bound = tl.zeros((search.tile,), tl.float64) + search.limit
    least = traverse(
        search, job, _LeastLabels(bound, labels), _least_of_nodes, _least_of_tile
    ).labels
    if any_of(least < labels):
        _atomic_min(parents + labels, least, least < labels)
        tl.store(hooked, 1)


@triton.jit
def _least_of_nodes(
    search: Search, job: _Labels, state: _LeastLabels, nodes: tensor, whole: tensor, new: tensor
) -> tuple[_LeastLabels, tensor]:
    labels = tl.load(job.nodes + nodes)
    least = tl.minimum(state.labels, tl.min(tl.where(whole, labels, _NO_LABEL), 0))
    return _LeastLabels(state.bound, least), labels[:, None] < least[None, :]


@triton.jit
def _least_of_tile(
    search: Search, job: _Labels, state: _LeastLabels, first: tensor
) -> _LeastLabels:
    labels = tl.load(job.targets + target_positions(search, first))
    near = within_limit(search, first, labels < state.labels[None, :])
    least = tl.minimum(state.labels, tl.min(tl.where(near, labels, _NO_LABEL), 0))
    return _LeastLabels(state.bound, least)


@Kernel
def _jump_to_roots(labels: tensor, n: tensor) -> None:
    """Programs race, but a label is only ever replaced by an ancestor, so all reach the root."""
    points = block_range(tl.program_id(0), _BLOCK)
    parents = tl.load(labels + points, points < n, 0, volatile=True)
    climbing = n > 0
    while climbing:
        above = tl.load(labels + parents, volatile=True)
        tl.store(labels + points, above, (points < n) & (above != parents))
        parents, climbing = above, any_of(above != parents)


@Kernel
def _least_by_label(result: tensor, labels: tensor, values: tensor, n: tensor) -> None:
    points = block_range(tl.program_id(0), _BLOCK)
    own = tl.load(labels + points, points < n, 0)
    _atomic_min(result + own, tl.load(values + points, points < n, 0).to(tl.int32), points < n)


@triton.jit
def _atomic_min(places: tensor, values: tensor, live: tensor) -> None:
    """An atomic minimum. Loading first spares most of the contention in a large component."""
    lower = live & (values < tl.load(places, live, 0, volatile=True))
    tl.atomic_min(places, values, lower, sem="relaxed")
