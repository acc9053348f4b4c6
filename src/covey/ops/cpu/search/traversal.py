"""The walk that every search shares: one tile of queries goes down the tree, nearer side first.

Each query, or lane, has its own reach. A node is visited with the lanes that can reach its box,
and at a leaf only those are measured.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from covey.ops.cpu.error_bounds import at_least, at_most
from covey.ops.cpu.runtime.atomics import count_bits, first_bit
from covey.ops.cpu.runtime.jit import aligned, inline
from covey.ops.cpu.search.index import NO_ROW, Ruler, SearchIndex, Tree
from covey.ops.cpu.simd.terms import fill_terms, fold
from covey.ops.cpu.simd.tiles import exact_square, fill_exact_squares, fill_squares
from covey.ops.cpu.simd.vector import (
    LANES,
    bits,
    convert,
    full_like,
    load,
    mask_of,
    maximum,
    minimum,
    store,
    total,
    where,
)

_DEEPEST = 40
# The rows of `Walk.reach`: a computed rdist up to INSIDE is surely within reach, and one beyond
# OUTSIDE is surely not. GUIDE is like OUTSIDE, for rdists between guides.
INSIDE, OUTSIDE, GUIDE = range(3)


class Walk(NamedTuple):
    """A thread's scratch space."""

    stack: np.ndarray  # (depth, 2): a node, and its lanes
    gaps: np.ndarray  # (depth, LANES): from each lane to that node's box
    reach: np.ndarray
    picks: np.ndarray  # the lanes that were measured
    rdists: np.ndarray  # for each of those, its rdists to the leaf's rows
    own: np.ndarray  # float64 (LANES,), for the search itself to use


def new_walk(points: SearchIndex) -> Callable[[], Walk]:
    def make() -> Walk:
        floats = aligned((_DEEPEST + 3 + LANES, LANES), points.tree.low.dtype)
        gaps, reach, rdists = floats[:_DEEPEST], floats[_DEEPEST:-LANES], floats[-LANES:]
        stack = np.zeros((_DEEPEST, 2), np.int64)
        return Walk(stack, gaps, reach, np.zeros(LANES, np.int32), rdists, aligned((LANES,), float))

    return make


def search_work(queries: SearchIndex, targets: SearchIndex) -> float:
    """The nanoseconds that a search takes if nothing is pruned."""
    return queries.tree.rows.size * targets.tree.rows.size * (targets.X.shape[1] + 8) / 50


def tiles_per_task(queries: SearchIndex) -> int:
    """Enough that neighboring tiles, which visit the same leaves, share a thread's cache."""
    return min(max(len(queries.tree.rows) // 512, 1), 16)


@inline
def set_reach(filter: Any, queries: Tree, a: int, rdists: Any, walk: Walk) -> None:
    """Set the reach of tile `a`'s lanes from a float64 vector of true rdists."""
    if filter is None:
        for row in range(3):
            store(walk.reach, row, rdists)
    else:
        norms = load(queries.tiles.norms, a)
        scaled = convert(rdists * filter.scale, norms)
        store(
            walk.reach, INSIDE, at_least(filter.slack, minimum(scaled, filter.largest_sure), norms)
        )
        store(walk.reach, OUTSIDE, at_most(filter.slack, scaled, norms))
        store(walk.reach, GUIDE, at_most(filter.guide_slack, scaled, norms))


@inline
def _gaps(ruler: Ruler, queries: Tree, a: int, targets: Tree, node: int) -> Any:
    guides = queries.guides.values
    rdist = full_like(load(guides, a), 0.0)
    for c in range(targets.low.shape[1]):
        x = load(guides, (a, c))
        gap = x - minimum(maximum(x, targets.low[node, c]), targets.high[node, c])
        rdist = fold(ruler.box_term, rdist, gap)
    return rdist * (1 - _margin(ruler.formula))


@inline
def _margin(formula: Any) -> float:
    if formula is None:
        return 0.0
    else:
        return formula.margin


@inline
def covering_lanes(
    ruler: Ruler, queries: Tree, a: int, targets: Tree, node: int, walk: Walk
) -> int:
    """The lanes that surely have all of a node within reach."""
    if not ruler.boxes_are_tight:
        return 0
    guides = queries.guides.values
    rdist = full_like(load(guides, a), 0.0)
    for c in range(targets.low.shape[1]):
        x = load(guides, (a, c))
        rdist = fold(
            ruler.box_term, rdist, maximum(x - targets.low[node, c], targets.high[node, c] - x)
        )
        if c == 3 and not bits(rdist <= load(walk.reach, INSIDE)):
            return 0  # with many columns, few boxes are covered
    return bits(rdist * (1 + _margin(ruler.formula)) <= load(walk.reach, INSIDE))


@inline
def _push(targets: Tree, node: int, lanes: int, gaps: Any, walk: Walk, depth: int) -> int:
    lanes &= bits(gaps <= load(walk.reach, GUIDE))
    walk.stack[depth, 0], walk.stack[depth, 1] = node, lanes
    store(walk.gaps, depth, gaps)
    return depth + ((lanes != 0) & (targets.first_row[node] != NO_ROW))


@inline
def start(ruler: Ruler, queries: Tree, a: int, targets: Tree, node: int, walk: Walk) -> int:
    """Begin a walk of tile `a` at `node`. Returns the depth of the stack."""
    gaps = _gaps(ruler, queries, a, targets, node)
    return _push(targets, node, queries.alive[a], gaps, walk, np.int64(0))


@inline
def descend(
    ruler: Ruler,
    queries: Tree,
    a: int,
    targets: Tree,
    node: int,
    lanes: int,
    walk: Walk,
    depth: int,
) -> int:
    """Put an inner node's children on the stack, the nearer on top. Returns the new depth."""
    near, far = 2 * node, 2 * node + 1
    near_gaps, far_gaps = (
        _gaps(ruler, queries, a, targets, near),
        _gaps(ruler, queries, a, targets, far),
    )
    if total(where(mask_of(lanes), near_gaps - far_gaps, 0.0)) > 0:
        near, far, near_gaps, far_gaps = far, near, far_gaps, near_gaps
    depth = _push(targets, far, lanes, far_gaps, walk, depth)
    return _push(targets, near, lanes, near_gaps, walk, depth)


@inline
def tile_of(targets: Tree, node: int) -> int:
    """A leaf's tile. It is negative for an inner node."""
    return node - len(targets.first_row) // 2


@inline
def measure(
    ruler: Ruler, queries: Tree, a: int, targets: Tree, b: int, lanes: int, walk: Walk
) -> int:
    """Set `walk.picks` and `walk.rdists` for some lanes of tile `a` against tile `b`.

    Returns their number. Pairs that are surely out of reach may be left out or set to infinity.
    """
    count = 0
    while lanes:
        walk.picks[count] = first_bit(lanes)
        lanes &= lanes - 1
        count += 1
    # One of these two is given None, and so compiles to nothing.
    _fill_exactly(ruler.formula, queries.tiles.values[a], targets.tiles.values[b], count, walk)
    return _fill_roughly(ruler.filter, queries, a, targets, b, count, walk)


@inline
def _fill_exactly(formula: Any, queries: Any, tile: Any, count: int, walk: Walk) -> None:
    if formula is not None:
        if formula.margin:
            fill_exact_squares(tile, queries, walk.picks, count, walk.rdists)
        else:
            fill_terms(formula.term, formula.p, tile, queries, walk.picks, count, walk.rdists)


@inline
def _fill_roughly(
    filter: Any, queries: Tree, a: int, targets: Tree, b: int, count: int, walk: Walk
) -> int:
    if filter is not None:
        is_done = False
        if filter.screens:
            count, is_done = _screen(filter, queries, a, targets, b, count, walk)
        if not is_done:
            (tiles, norms), (others, other_norms) = targets.tiles, queries.tiles
            fill_squares(
                tiles[b], norms[b], others[a], other_norms[a], walk.picks, count, walk.rdists
            )
    return count


@inline
def _screen(
    filter: Any, queries: Tree, a: int, targets: Tree, b: int, count: int, walk: Walk
) -> tuple[int, bool]:
    """Drop the picks whose guides rule out the whole tile. If few pairs are left, measure those."""
    picks, rdists = walk.picks, walk.rdists
    (tiles, norms), (others, other_norms) = targets.guides, queries.guides
    fill_squares(tiles[b], norms[b], others[a], other_norms[a], picks, count, rdists)
    kept = pairs = 0
    for i in range(count):
        row = load(rdists, i)
        possible = bits(row <= walk.reach[GUIDE, picks[i]]) & targets.alive[b]
        picks[kept] = picks[i]
        store(rdists, kept, where(mask_of(possible), full_like(row, 0.0), math.inf))
        kept, pairs = kept + (possible != 0), pairs + count_bits(possible)
    if pairs > 12 * ((kept + 7) // 8):
        return kept, False
    for i in range(kept):
        possible = bits(load(rdists, i) <= 0.0)
        while possible:
            lane = first_bit(possible)
            possible &= possible - 1
            square = exact_square(
                queries.X, queries.rows[a, picks[i]], targets.X, targets.rows[b, lane]
            )
            rdists[i, lane] = square * filter.scale
    return kept, True


@inline
def true_rdist(
    filter: Any, queries: Tree, a: int, targets: Tree, b: int, walk: Walk, i: int, lane: int
) -> float:
    """The float64 rdist from pick `i` to one lane of tile `b`."""
    if filter is None:
        return walk.rdists[i, lane]
    else:
        return exact_square(
            queries.X, queries.rows[a, walk.picks[i]], targets.X, targets.rows[b, lane]
        )


@inline
def within(
    filter: Any, queries: Tree, a: int, targets: Tree, b: int, walk: Walk, i: int, limit: float
) -> int:
    """The lanes of tile `b` whose true rdist from pick `i` is at most `limit`, its reach."""
    rdists, pick = load(walk.rdists, i), np.uint32(walk.picks[i])
    near = bits(rdists <= walk.reach[OUTSIDE, pick]) & targets.alive[b]
    if filter is not None:
        doubts = near & ~bits(rdists <= walk.reach[INSIDE, pick])
        while doubts:
            lane = first_bit(doubts)
            doubts &= doubts - 1
            if true_rdist(filter, queries, a, targets, b, walk, i, lane) > limit:
                near ^= 1 << lane
    return near
