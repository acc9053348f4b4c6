"""The traversal that every search shares: a tile of queries goes down the tree, nearer child first.

Each query, or lane, has its own reach: the rdist beyond which it needs no row. A node is visited
with a bit mask of the lanes that can reach its box, and at a leaf only those are measured. `a` is
always the tile of queries, and `b` a tile of targets.

Numba drops a branch on None only if it tests an argument. So some functions here take
`walk.filter` or `walk.formula` again, and compile to only the branch that applies.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from covey.ops.cpu.error_bounds import at_least, at_most
from covey.ops.cpu.runtime.atomics import count_bits, first_bit, int64
from covey.ops.cpu.runtime.jit import Floats, Ints, aligned, inline
from covey.ops.cpu.runtime.pool import run
from covey.ops.cpu.search.boxes import NO_ROW, box_rdists
from covey.ops.cpu.search.index import Filter, Formula, SearchIndex, Tree
from covey.ops.cpu.simd import vector
from covey.ops.cpu.simd.terms import fill_terms, fold
from covey.ops.cpu.simd.tiles import exact_square, fill_exact_squares, fill_tile_squares
from covey.ops.cpu.simd.vector import LANES, Vector, bits, full_like, load, mask_of, store, where

ROOT, _DEEPEST = int64(1), 40
# The rows of `Walk.reach`: a computed rdist up to INSIDE is surely within reach, and one beyond
# OUTSIDE is surely not. BOXED is like OUTSIDE, for rdists in the boxes' coordinates.
INSIDE, OUTSIDE, BOXED = range(3)


class Walk(NamedTuple):
    """What is searched, and one thread's scratch space."""

    queries: Tree
    targets: Tree
    box_term: int
    tight_boxes: bool
    formula: Formula | None
    filter: Filter | None
    stack: Ints  # (depth, 2): a node, and its lanes
    gaps: Floats  # (depth, LANES): the rdist from each lane to that node's box
    reach: Floats
    picks: Ints  # the lanes that were measured at the last leaf
    rdists: Floats  # for each of those, its rdists to the leaf's rows
    own: Floats  # float64 (LANES,), for the search itself to use


def run_walks(
    kernel: Any,
    queries: SearchIndex,
    targets: SearchIndex,
    *args: Any,
    work: float | None = None,
    scratch: Callable[[], Any] = lambda: None,
) -> None:
    """`run` a kernel over the tiles of queries. Its last argument is ``(walk, scratch())``."""
    layout, tiles = targets.layout, len(queries.tree.rows)

    def new_scratch() -> tuple[Walk, Any]:
        floats = aligned((_DEEPEST + 3 + LANES, LANES), targets.tree.boxes.low.dtype)
        walk = Walk(
            queries=queries.tree,
            targets=targets.tree,
            box_term=layout.box_term,
            tight_boxes=layout.tight_boxes,
            formula=layout.formula,
            filter=layout.filter,
            stack=np.zeros((_DEEPEST, 2), np.int64),
            gaps=floats[:_DEEPEST],
            reach=floats[_DEEPEST:-LANES],
            picks=np.zeros(LANES, np.int32),
            rdists=floats[-LANES:],
            own=aligned((LANES,), float),
        )
        return walk, scratch()

    # Neighboring tiles visit the same leaves, so they should share a thread's cache.
    work, size = work or search_work(queries, targets), min(max(tiles // 512, 1), 16)
    run(kernel, tiles, work, *args, per_task=size, scratch=new_scratch)


def search_work(queries: SearchIndex, targets: SearchIndex) -> float:
    """The nanoseconds that a search takes if nothing is pruned."""
    return queries.tree.rows.size * targets.tree.rows.size * (targets.X.shape[1] + 8) / 50


@inline
def set_reach(walk: Walk, a: int, rdists: Vector, filter: Filter | None) -> None:
    """Set the reach of each lane from a float64 vector of true rdists."""
    if filter is None:
        for row in range(3):
            store(walk.reach, row, rdists)
    else:
        norms = load(walk.queries.tiles.norms, a)
        scaled = vector.convert(rdists * filter.scale, norms)
        sure = vector.minimum(scaled, filter.largest_sure)
        store(walk.reach, INSIDE, at_least(filter.error, sure, norms))
        store(walk.reach, OUTSIDE, at_most(filter.error, scaled, norms))
        store(walk.reach, BOXED, at_most(filter.box_error, scaled, norms))


@inline
def start(walk: Walk, a: int, node: int, reach: Vector) -> int:
    """Begin a traversal at `node`. Returns the depth of the stack."""
    set_reach(walk, a, reach, walk.filter)
    return _push(walk, node, walk.queries.alive[a], _gaps(walk, a, node), np.int64(0))


@inline
def in_reach(walk: Walk, depth: int) -> int:
    """The lanes that can reach the box of the node at `depth` on the stack."""
    return bits(load(walk.gaps, depth) <= load(walk.reach, BOXED))


@inline
def tile_of(walk: Walk, node: int) -> int:
    """A leaf's tile. It is negative for an inner node."""
    return node - len(walk.targets.boxes.low) // 2


@inline
def visit(walk: Walk, a: int, node: int, lanes: int, depth: int) -> tuple[int, int]:
    """Push an inner node's children, or set `walk.picks` and `walk.rdists` for a leaf.

    Returns the new depth and the number of picks. Pairs that are surely out of reach may be left
    out or set to infinity.
    """
    b, count = tile_of(walk, node), 0
    if not lanes:
        return depth, count
    if b < 0:
        return _descend(walk, a, node, lanes, depth), count
    while lanes:
        walk.picks[count] = first_bit(lanes)
        lanes &= lanes - 1
        count += 1
    _fill_exactly(walk, a, b, count, walk.formula)
    return depth, _fill_filtered(walk, a, b, count, walk.filter)


@inline
def _descend(walk: Walk, a: int, node: int, lanes: int, depth: int) -> int:
    near, far, first_row = 2 * node, 2 * node + 1, walk.targets.boxes.first_row
    near_gaps, far_gaps = _gaps(walk, a, near), _gaps(walk, a, far)
    excess = vector.total(where(mask_of(lanes), near_gaps - far_gaps, 0.0))
    # Ties go to the lowest row, and once that is found the other tied nodes can be pruned.
    if excess > 0 or (excess == 0 and first_row[far] < first_row[near]):
        near, far, near_gaps, far_gaps = far, near, far_gaps, near_gaps
    return _push(walk, near, lanes, near_gaps, _push(walk, far, lanes, far_gaps, depth))


@inline
def _push(walk: Walk, node: int, lanes: int, gaps: Vector, depth: int) -> int:
    lanes &= bits(gaps <= load(walk.reach, BOXED))
    walk.stack[depth, 0], walk.stack[depth, 1] = node, lanes
    store(walk.gaps, depth, gaps)
    return depth + ((lanes != 0) & (walk.targets.boxes.first_row[node] != NO_ROW))


@inline
def _gaps(walk: Walk, a: int, node: int) -> Vector:
    tile = walk.queries.boxed.values[a]
    rdists = box_rdists(walk.box_term, walk.targets.boxes, node, tile, load(tile, 0))
    return rdists * (1 - _margin(walk.formula))


@inline
def _margin(formula: Formula | None) -> float:
    return 0.0 if formula is None else formula.margin


@inline
def covering_lanes(walk: Walk, a: int, node: int) -> int:
    """The lanes that surely have all of a node within reach."""
    if not walk.tight_boxes:
        return 0
    tile, (low, high, _) = walk.queries.boxed.values[a], walk.targets.boxes
    rdist = full_like(load(tile, 0), 0.0)
    for c in range(low.shape[1]):
        x = load(tile, c)
        rdist = fold(walk.box_term, rdist, vector.maximum(x - low[node, c], high[node, c] - x))
        if c == 3 and not bits(rdist <= load(walk.reach, INSIDE)):
            return 0  # with many columns, few boxes are covered
    return bits(rdist * (1 + _margin(walk.formula)) <= load(walk.reach, INSIDE))


@inline
def _fill_exactly(walk: Walk, a: int, b: int, count: int, formula: Formula | None) -> None:
    if formula is not None:
        tile, queries = walk.targets.tiles.values[b], walk.queries.tiles.values[a]
        if formula.margin:
            fill_exact_squares(tile, queries, walk.picks, count, walk.rdists)
        else:
            fill_terms(formula.term, formula.p, tile, queries, walk.picks, count, walk.rdists)


@inline
def _fill_filtered(walk: Walk, a: int, b: int, count: int, filter: Filter | None) -> int:
    if filter is not None:
        count, is_done = _screen(walk, a, b, count, filter) if filter.screens else (count, False)
        if not is_done:
            queries, targets = walk.queries.tiles, walk.targets.tiles
            fill_tile_squares(targets, b, queries, a, walk.picks, count, walk.rdists)
    return count


@inline
def _screen(walk: Walk, a: int, b: int, count: int, filter: Filter) -> tuple[int, bool]:
    """Drop the picks whose sketches rule out the whole tile, and return how many are kept.

    If few pairs are left, this measures them one by one, and returns True too.
    """
    picks, rdists, kept, pairs = walk.picks, walk.rdists, 0, 0
    fill_tile_squares(walk.targets.boxed, b, walk.queries.boxed, a, picks, count, rdists)
    for i in range(count):
        row = load(rdists, i)
        possible = bits(row <= walk.reach[BOXED, picks[i]]) & walk.targets.alive[b]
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
            rdists[i, lane] = true_rdist(walk, a, b, i, lane, filter) * filter.scale
    return kept, True


@inline
def true_rdist(walk: Walk, a: int, b: int, i: int, lane: int, filter: Filter | None) -> float:
    """The float64 rdist from pick `i` to one lane of tile `b`."""
    if filter is None:
        return walk.rdists[i, lane]
    query, target = walk.queries.rows[a, walk.picks[i]], walk.targets.rows[b, lane]
    return exact_square(walk.queries.X, query, walk.targets.X, target)


@inline
def within(walk: Walk, a: int, b: int, i: int, limit: float, filter: Filter | None) -> int:
    """The lanes of tile `b` whose true rdist from pick `i` is at most `limit`, its reach."""
    rdists, pick = load(walk.rdists, i), np.uint32(walk.picks[i])
    near = bits(rdists <= walk.reach[OUTSIDE, pick]) & walk.targets.alive[b]
    if filter is not None:
        unsure = near & ~bits(rdists <= walk.reach[INSIDE, pick])
        while unsure:
            lane = first_bit(unsure)
            unsure &= unsure - 1
            if true_rdist(walk, a, b, i, lane, filter) > limit:
                near ^= 1 << lane
    return near
