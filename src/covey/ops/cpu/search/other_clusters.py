"""Each row's cheapest rows in other clusters: the search of Borůvka's algorithm and of Ward's."""

import math
import sys
from typing import NamedTuple

import numpy as np

from covey.ops.cpu.error_bounds import at_most
from covey.ops.cpu.runtime.atomics import atomic_add, count_bits, first_bit, peek
from covey.ops.cpu.runtime.jit import Floats, Ints, aligned, frozen, inline, kernel
from covey.ops.cpu.runtime.pool import Tasks, claimed, run
from covey.ops.cpu.search import traversal
from covey.ops.cpu.search.boxes import Boxes, box_gaps
from covey.ops.cpu.search.index import Filter, Formula, SearchIndex, without_filter
from covey.ops.cpu.search.top_k import precedes, push, sort_heap
from covey.ops.cpu.search.traversal import BOXED, ROOT, Walk, set_reach, true_rdist, visit
from covey.ops.cpu.simd.tiles import fill_exact_squares
from covey.ops.cpu.simd.vector import LANES, Vector, bits, convert, load, maximum, store, where
from covey.ops.distance import Distance

# What is known of each row. A pair costs its rdist over the sum of its _DIVISORs (for Ward, half
# the inverse sizes), or the greater of its _CORE rdists if that is more. A row wants no cost above
# its _LIMIT.
_CLUSTER, _CORE, _DIVISOR, _LIMIT = range(4)
_MARGIN = 1 + 2.0**-50  # a cost is a rounded quotient, and a reach is a rounded product
_NEARLY = 1 - 2.0**-24  # below 1 by more than any `Formula.margin`
# A recheck in float64 costs as much as this many pairs of float64 tiles.
_PAIRS_PER_RECHECK = 4
_SPARE_RECHECKS = 16  # for each place in the lists; they cost about as much as float64 tiles do


class _Search(NamedTuple):
    facts: Floats  # (tiles, 4, LANES)
    ranges: Boxes  # of the facts in each node
    # By cluster, a cost that one of its rows has a full list within. Threads may overwrite a lower
    # one with a higher one, which only prunes less.
    enough: Floats
    costs: Floats  # (n, k): a max-heap for each row, until it is sorted
    rows: Ints
    budget: Ints  # (1,): the rechecks to spare, beyond the number at which the filter pays


def nearest_other_cluster(
    points: SearchIndex,
    distance: Distance,
    k: int,
    groups: np.ndarray,
    floors: np.ndarray,
    spreads: np.ndarray,
    limits: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    tree, (n, d) = points.tree, points.X.shape
    facts, by_row = aligned((len(tree.rows), 4, LANES), float), (floors, spreads, limits)
    args = tree.rows, frozen(groups), *map(frozen, by_row), facts
    run(_gather, len(facts), 10 * n, *args, per_task=256)
    search = _Search(
        facts=facts,
        ranges=Boxes.around(facts, tree.rows, tree.alive, columns=3),
        enough=np.full(n, sys.float_info.max),
        costs=np.full((n, k), math.inf),
        rows=np.full((n, k), -1),
        budget=np.array([_SPARE_RECHECKS * n * k]),
    )
    # Room for a tile of gaps to a box, and for a tile of zeros to measure them from.
    shape = 2, d if points.layout.formula else 0, LANES
    traversal.run_walks(
        find_other_clusters, points, points, search, scratch=lambda: aligned(shape, float)
    )
    if search.budget[0] < 0:
        # A cluster is so remote, as rows with a fill value are, that all the rows of another are
        # equally far from it in float32. Rechecking each of those pairs would be quadratic.
        del search, facts, args
        return nearest_other_cluster(without_filter(points, distance), distance, k, groups, *by_row)
    return search.costs, search.rows


@kernel
def _gather(
    tasks: Tasks,
    rows: Ints,
    groups: Ints,
    cores: Floats,
    divisors: Floats,
    limits: Floats,
    out: Floats,
) -> None:
    for t in claimed(tasks):
        for lane in range(LANES):
            row = np.uint32(rows[t, lane])
            out[t, _CLUSTER, lane], out[t, _CORE, lane] = groups[row], cores[row]
            out[t, _DIVISOR, lane], out[t, _LIMIT, lane] = divisors[row], limits[row]


@kernel
def find_other_clusters(tasks: Tasks, search: _Search, scratch: tuple[Walk, Floats]) -> None:
    walk, spare = scratch
    worst, tree = walk.own, walk.queries  # `worst` is the highest cost that each lane still wants
    for a in claimed(tasks):
        own, excess = search.facts[a], 0
        if not bits(load(own, _CORE) <= load(own, _LIMIT)) or peek(search.budget, 0) < 0:
            continue
        for lane in range(LANES):
            worst[lane] = min(own[_LIMIT, lane], search.enough[np.int64(own[_CLUSTER, lane])])
        depth = traversal.start(walk, a, ROOT, _reach(own, worst, search.ranges.high[ROOT]))
        while depth:
            depth -= 1
            node, lanes = walk.stack[depth, 0], walk.stack[depth, 1]
            low, high = search.ranges.low[node], search.ranges.high[node]
            lanes &= bits(maximum(load(own, _CORE), low[_CORE]) <= load(worst, 0))
            if low[_CLUSTER] == high[_CLUSTER]:
                lanes &= bits(load(own, _CLUSTER) != low[_CLUSTER])
            set_reach(walk, a, _reach(own, worst, high), walk.filter)
            lanes &= traversal.in_reach(walk, depth)
            lanes &= ~_losing_ties(walk, search, a, depth, lanes, spare, walk.formula)
            depth, count = visit(walk, a, node, lanes, depth)
            for i in range(count):
                excess += _push_tile(walk, search, a, traversal.tile_of(walk, node), i, walk.filter)
            excess -= count * (LANES // _PAIRS_PER_RECHECK)
        if excess > 0:
            atomic_add(search.budget, 0, -excess)
        for lane in range(count_bits(tree.alive[a]) if search.costs.shape[1] > 1 else 0):
            sort_heap(search.costs[tree.rows[a, lane]], search.rows[tree.rows[a, lane]])


@inline
def _reach(own: Floats, worst: Floats, high: Floats) -> Vector:
    return load(worst, 0) * ((load(own, _DIVISOR) + high[_DIVISOR]) * _MARGIN)


@inline
def _losing_ties(
    walk: Walk,
    search: _Search,
    a: int,
    depth: int,
    lanes: int,
    spare: Floats,
    formula: Formula | None,
) -> int:
    """Of the lanes that barely reach the node at `depth`, those that it has nothing better for.

    From a very remote row, all the others are equally far even in float64. Only a lower row number
    can then win, and without this test every node would be visited.
    """
    losing = 0
    if formula is not None:
        lanes &= bits(load(walk.gaps, depth) >= load(walk.reach, BOXED) * _NEARLY)
        node, gaps, boxes = walk.stack[depth, 0], walk.gaps[depth], walk.targets.boxes
        if lanes and formula.margin:
            # Added in the order of the pairs' own rdists, the gaps need no margin.
            tile, gaps = walk.queries.tiles.values[a], walk.rdists[0]
            for c in range(len(tile)):
                store(spare, (0, c), box_gaps(boxes, node, c, load(tile, c)))
            fill_exact_squares(spare[0], spare[1], walk.picks, np.int64(1), walk.rdists)
        while lanes:
            lane = first_bit(lanes)
            lanes &= lanes - 1
            query, divisor = walk.queries.rows[a, lane], search.facts[a, _DIVISOR, lane]
            least = gaps[lane] / (divisor + search.ranges.high[node, _DIVISOR])
            cost, row = search.costs[query, 0], search.rows[query, 0]
            if least > walk.own[lane] or not precedes(least, boxes.first_row[node], cost, row):
                losing |= 1 << lane
    return losing


@inline
def _push_tile(walk: Walk, search: _Search, a: int, b: int, i: int, filter: Filter | None) -> int:
    """Push the rows of tile `b` on the heap of pick `i`. Returns the number of rechecks."""
    own, other, worst, tree = search.facts[a], search.facts[b], walk.own, walk.queries
    pick, computed, rechecks = np.uint32(walk.picks[i]), load(walk.rdists, i), 0
    cluster, query = own[_CLUSTER, pick], np.uint32(tree.rows[a, pick])
    divisors, lanes = (load(other, _DIVISOR) + own[_DIVISOR, pick]) * _MARGIN, tree.alive[b]
    while True:
        reach = convert(divisors * worst[pick], computed)
        if filter is not None:
            scaled = convert(divisors * (worst[pick] * filter.scale), computed)
            reach = at_most(filter.error, scaled, tree.tiles.norms[a, pick])
        lanes &= bits(computed <= reach)
        if lanes:
            lanes &= bits(load(other, _CLUSTER) != cluster) & bits(
                load(other, _CORE) <= worst[pick]
            )
        if not lanes:
            return rechecks
        lane = first_bit(lanes)
        lanes &= lanes - 1
        rechecks += filter is not None
        cost = true_rdist(walk, a, b, i, lane, filter) / (
            own[_DIVISOR, pick] + other[_DIVISOR, lane]
        )
        cost = max(cost, own[_CORE, pick], other[_CORE, lane])
        if cost <= worst[pick]:
            last = push(search.costs[query], search.rows[query], cost, tree.rows[b, lane])
            if last < worst[pick]:
                # Costs above this no longer matter to any row of the same cluster.
                search.enough[np.int64(cluster)] = min(search.enough[np.int64(cluster)], last)
                bound = where(load(own, _CLUSTER) != cluster, load(worst, 0), last)
                store(worst, 0, where(bound < load(worst, 0), bound, load(worst, 0)))
