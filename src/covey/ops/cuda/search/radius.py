"""Searches within a radius: counts and connected components."""

import math

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from covey.ops.arrays import Array, namespace
from covey.ops.cuda.reductions import any_of, block_range
from covey.ops.cuda.runtime.launch import Aligned, Kernel, blocks_of
from covey.ops.cuda.search.box_tree import summarize
from covey.ops.cuda.search.index import SearchIndex
from covey.ops.cuda.search.pairs import Search, own_points, run_from, run_search, within_limit
from covey.ops.cuda.search.traversal import walk

_BLOCK, _NO_LABEL = constexpr(512), constexpr(2**31 - 1)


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
    job = Aligned(padded), summarize(padded, tile, "sum"), float(enough)
    run_search(_count, queries, targets, limit, job, counts, light=True)
    return counts


@Kernel
def _count(search: Search, job: tl.tuple, result: tensor) -> None:
    state = _counted(search, job, tl.zeros((search.tile,), tl.float64))
    _, counts = walk(search, job, state, _count_nodes, _count_tile)
    own = own_points(search)
    rows = tl.load(search.queries.rows + own)
    tl.store(result + rows, tl.minimum(counts, job[2]), own < search.queries.n)


@triton.jit
def _count_nodes(
    search: Search, job: tl.tuple, state: tl.tuple, nodes: tensor, whole: tensor, new: tensor
) -> tl.tuple:
    _, node_weights, _ = job
    found = tl.sum(tl.load(node_weights + nodes, whole & new, 0.0), 0)
    return _counted(search, job, state[1] + found), ~whole[:, None]


@triton.jit
def _count_tile(search: Search, job: tl.tuple, state: tl.tuple, first: tensor) -> tl.tuple:
    reach, counts = state
    weights = tl.load(job[0] + run_from(search, first))
    near = within_limit(search, first, (reach >= 0)[None, :])
    return _counted(search, job, counts + tl.sum(tl.where(near, weights, 0.0), 0))


@triton.jit
def _counted(search: Search, job: tl.tuple, counts: tensor) -> tl.tuple:
    _, _, enough = job
    return tl.where(counts < enough, search.limit, -1.0), counts


def radius_components(points: SearchIndex, limit: float) -> Array:
    """Labels are places on the curve, so that a compact subtree soon has one label throughout.

    Atomics stand in for the sort and the fixed number of jumps of `components_by_rounds`.
    """
    xp, n, tile = namespace(points.X), points.tiles.n, points.frame.tile
    padded = points.tiles.n_tiles * tile
    labels = xp.arange(padded, dtype=xp.int32)
    while True:
        job, hooked = (labels, summarize(labels, tile, "min")), xp.zeros((), dtype=xp.int32)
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
def _hook(search: Search, job: tl.tuple, parents: tensor, hooked: tensor) -> None:
    """Hook each label onto the least one that any of its points can see."""
    labels = tl.load(job[0] + own_points(search))
    reach = tl.zeros((search.tile,), tl.float64) + search.limit
    _, least = walk(search, job, (reach, labels), _least_of_nodes, _least_of_tile)
    if any_of(least < labels):
        _lower(parents + labels, least, least < labels)
        tl.store(hooked, 1)


@triton.jit
def _least_of_nodes(
    search: Search, job: tl.tuple, state: tl.tuple, nodes: tensor, whole: tensor, new: tensor
) -> tl.tuple:
    reach, least = state
    labels = tl.load(job[1] + nodes)
    least = tl.minimum(least, tl.min(tl.where(whole, labels, _NO_LABEL), 0))
    return (reach, least), labels[:, None] < least[None, :]


@triton.jit
def _least_of_tile(search: Search, job: tl.tuple, state: tl.tuple, first: tensor) -> tl.tuple:
    reach, least = state
    labels = tl.load(job[0] + run_from(search, first))
    near = within_limit(search, first, labels < least[None, :])
    return reach, tl.minimum(least, tl.min(tl.where(near, labels, _NO_LABEL), 0))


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
    _lower(result + own, tl.load(values + points, points < n, 0).to(tl.int32), points < n)


@triton.jit
def _lower(places: tensor, values: tensor, live: tensor) -> None:
    """An atomic minimum. Looking first keeps a large component off its one address."""
    lower = live & (values < tl.load(places, live, 0, volatile=True))
    tl.atomic_min(places, values, lower, sem="relaxed")
