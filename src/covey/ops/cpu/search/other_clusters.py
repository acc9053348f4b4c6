"""The cheapest rows in other groups: the search under Borůvka's rounds and Ward's."""

import math
import sys
from typing import Any, NamedTuple

import numpy as np

from covey.ops.cpu.error_bounds import at_most
from covey.ops.cpu.runtime.atomics import count_bits, first_bit
from covey.ops.cpu.runtime.jit import aligned, frozen, inline, kernel
from covey.ops.cpu.runtime.pool import chunks, claimed, run, span
from covey.ops.cpu.search.index import Ruler, SearchIndex, Tree, fold_upward
from covey.ops.cpu.search.top_k import push, sort_heap
from covey.ops.cpu.search.traversal import (
    GUIDE,
    Walk,
    descend,
    measure,
    new_walk,
    search_work,
    set_reach,
    start,
    tile_of,
    tiles_per_task,
    true_rdist,
)
from covey.ops.cpu.simd.vector import (
    LANES,
    bits,
    convert,
    highest,
    load,
    lowest,
    maximum,
    store,
    where,
)
from covey.ops.distance import Distance

_GROUP, _FLOOR, _SPREAD, _LIMIT = range(4)
_LARGEST = sys.float_info.max
_MARGIN = 1 + 2.0**-50  # a cost is a rounded quotient, and a reach is a rounded product
_TILES_PER_TASK = 256


class _Traits(NamedTuple):
    lanes: np.ndarray  # (tiles, 4, LANES)
    low: np.ndarray  # (nodes, 4)
    high: np.ndarray
    # By group, a cost that is known to be enough. Threads may overwrite a lower one with a higher
    # one, which only prunes less.
    enough: np.ndarray


def nearest_other_cluster(
    points: SearchIndex,
    distance: Distance,
    k: int,
    groups: np.ndarray,
    floors: np.ndarray,
    spreads: np.ndarray,
    limits: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    tree, n, size = points.tree, len(groups), tiles_per_task(points)
    tiles = len(tree.rows)
    lanes, (low, high) = aligned((tiles, 4, LANES), float), np.empty((2, tiles, 4))
    by_row = map(frozen, (groups, floors, spreads, limits))
    run(_gather, chunks(tiles, _TILES_PER_TASK), 10 * n, tree.rows, *by_row, lanes, low, high)
    boxes = fold_upward(low, np.minimum, np.inf), fold_upward(high, np.maximum, -np.inf)
    traits = _Traits(lanes, *boxes, np.full(n, _LARGEST))
    costs, rows = np.full((n, k), math.inf), np.full((n, k), -1)
    args = size, points.ruler, tree, traits, costs, rows
    work = search_work(points, points)
    run(find_other_clusters, chunks(tiles, size), work, *args, scratch=new_walk(points))
    return costs, rows


@kernel
def _gather(
    tasks: Any,
    rows: Any,
    groups: Any,
    floors: Any,
    spreads: Any,
    limits: Any,
    lanes: Any,
    low: Any,
    high: Any,
) -> None:
    for task in claimed(tasks):
        first, last = span(task, _TILES_PER_TASK, len(rows))
        for t in range(first, last):
            for lane in range(LANES):
                row = np.uint32(rows[t, lane])
                lanes[t, _GROUP, lane], lanes[t, _FLOOR, lane] = groups[row], floors[row]
                lanes[t, _SPREAD, lane], lanes[t, _LIMIT, lane] = spreads[row], limits[row]
            for trait in range(4):
                values = load(lanes, (t, trait))
                low[t, trait], high[t, trait] = lowest(values), highest(values)


@kernel
def find_other_clusters(
    tasks: Any,
    size: int,
    ruler: Ruler,
    tree: Tree,
    traits: _Traits,
    costs: Any,
    rows: Any,
    walk: Walk,
) -> None:
    worst = walk.own  # the cost that each lane's next find must not pass
    for task in claimed(tasks):
        first, last = span(task, size, len(tree.rows))
        for a in range(first, last):
            own = traits.lanes[a]
            if not bits(load(own, _FLOOR) <= load(own, _LIMIT)):
                continue
            for lane in range(LANES):
                worst[lane] = min(own[_LIMIT, lane], traits.enough[np.int64(own[_GROUP, lane])])
            set_reach(ruler.filter, tree, a, _reach(own, worst, traits.high[1, _SPREAD]), walk)
            depth = start(ruler, tree, a, tree, np.int64(1), walk)
            while depth:
                depth -= 1
                node, lanes = walk.stack[depth, 0], walk.stack[depth, 1]
                low, high = traits.low[node], traits.high[node]
                lanes &= bits(maximum(load(own, _FLOOR), low[_FLOOR]) <= load(worst, 0))
                if low[_GROUP] == high[_GROUP]:
                    lanes &= bits(load(own, _GROUP) != low[_GROUP])
                set_reach(ruler.filter, tree, a, _reach(own, worst, high[_SPREAD]), walk)
                lanes &= bits(load(walk.gaps, depth) <= load(walk.reach, GUIDE))
                if not lanes:
                    continue
                b = tile_of(tree, node)
                if b < 0:
                    depth = descend(ruler, tree, a, tree, node, lanes, walk, depth)
                    continue
                for i in range(measure(ruler, tree, a, tree, b, lanes, walk)):
                    _offer(ruler.filter, tree, traits, a, b, walk, i, costs, rows)
            for lane in range(count_bits(tree.alive[a]) if costs.shape[1] > 1 else 0):
                sort_heap(costs[tree.rows[a, lane]], rows[tree.rows[a, lane]])


@inline
def _reach(own: Any, worst: Any, spread: float) -> Any:
    return load(worst, 0) * ((load(own, _SPREAD) + spread) * _MARGIN)


@inline
def _offer(
    filter: Any,
    tree: Tree,
    traits: _Traits,
    a: int,
    b: int,
    walk: Walk,
    i: int,
    costs: Any,
    rows: Any,
) -> None:
    """Offer the rows of tile `b` to the list of pick `i`."""
    own, other, worst = traits.lanes[a], traits.lanes[b], walk.own
    pick, computed = np.uint32(walk.picks[i]), load(walk.rdists, i)
    group, query = own[_GROUP, pick], np.uint32(tree.rows[a, pick])
    spreads, lanes = (load(other, _SPREAD) + own[_SPREAD, pick]) * _MARGIN, tree.alive[b]
    while True:
        reach = convert(spreads * worst[pick], computed)
        if filter is not None:
            scaled = convert(spreads * (worst[pick] * filter.scale), computed)
            reach = at_most(filter.slack, scaled, tree.tiles.norms[a, pick])
        lanes &= bits(computed <= reach)
        if lanes:
            lanes &= bits(load(other, _GROUP) != group) & bits(load(other, _FLOOR) <= worst[pick])
        if not lanes:
            return
        lane = first_bit(lanes)
        lanes &= lanes - 1
        rdist = true_rdist(filter, tree, a, tree, b, walk, i, lane)
        cost = rdist / (own[_SPREAD, pick] + other[_SPREAD, lane])
        cost = max(cost, own[_FLOOR, pick], other[_FLOOR, lane])
        # A screen marks the pairs that it rules out with infinity, which never counts.
        if cost <= worst[pick]:
            last = push(costs[query], rows[query], cost, tree.rows[b, lane])
            if last < worst[pick]:
                traits.enough[np.int64(group)] = min(traits.enough[np.int64(group)], last)
                fellows = where(load(own, _GROUP) != group, load(worst, 0), last)
                store(worst, 0, where(fellows < load(worst, 0), fellows, load(worst, 0)))
