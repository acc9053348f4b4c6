"""The k nearest rows."""

import math
from typing import Any

import numpy as np

from covey.ops.cpu.frame import at_most
from covey.ops.cpu.jit import inline, kernel
from covey.ops.cpu.points import NO_ROW, Points, Ruler, Tree
from covey.ops.cpu.pool import chunks, claimed, run, span
from covey.ops.cpu.scalars import first_bit
from covey.ops.cpu.vector import LANES, bits, load
from covey.ops.cpu.walk import (
    GUIDE,
    OUTSIDE,
    Walk,
    descend,
    measure,
    new_walk,
    search_work,
    set_reach,
    start,
    tile_of,
    tiles_per_task,
    true_key,
)

_ONE = np.uint64(1)  # an unsigned index spares the check for a negative one


def nearest(
    queries: Points, targets: Points, k: int, limit: float = math.inf
) -> tuple[np.ndarray, np.ndarray]:
    shape, size, make_walk = (len(queries.X), k), tiles_per_task(queries), new_walk(targets)
    keys, rows = np.empty(shape), np.empty(shape, np.int64)
    run(
        find_nearest,
        chunks(len(queries.tree.rows), size),
        search_work(queries, targets),
        *(size, queries.ruler, queries.tree, targets.tree, limit, keys, rows),
        scratch=lambda: (make_walk(), np.empty((LANES, k)), np.empty((LANES, k), np.int32)),
    )
    return keys, rows


@kernel
def find_nearest(
    tasks: Any,
    size: int,
    ruler: Ruler,
    queries: Tree,
    targets: Tree,
    limit: float,
    all_keys: Any,
    all_rows: Any,
    scratch: Any,
) -> None:
    walk, keys, rows = scratch
    worst = walk.own  # the key that each lane's next neighbour must not pass
    for task in claimed(tasks):
        first, last = span(task, size, len(queries.rows))
        for a in range(first, last):
            for lane in range(LANES):
                worst[lane] = limit
                for place in range(keys.shape[1]):
                    keys[lane, place], rows[lane, place] = limit, NO_ROW
            set_reach(ruler.filter, queries, a, load(worst, 0), walk)
            depth = start(ruler, queries, a, targets, np.int64(1), walk)
            while depth:
                depth -= 1
                node, lanes = walk.stack[depth, 0], walk.stack[depth, 1]
                lanes &= bits(load(walk.gaps, depth) <= load(walk.reach, GUIDE))
                # Among duplicates only a lower row can win, which keeps them from being quadratic.
                full = lanes & bits(load(worst, 0) <= 0.0)
                while full:
                    lane = first_bit(full)
                    full &= full - 1
                    lanes ^= np.int64(targets.first_row[node] > rows[lane, -1]) << lane
                if not lanes:
                    continue
                b = tile_of(targets, node)
                if b < 0:
                    depth = descend(ruler, queries, a, targets, node, lanes, walk, depth)
                    continue
                for i in range(measure(ruler, queries, a, targets, b, lanes, walk)):
                    _offer(ruler.filter, queries, a, targets, b, walk, i, keys, rows)
                set_reach(ruler.filter, queries, a, load(worst, 0), walk)
            for lane in range(LANES):
                if queries.alive[a] >> lane & 1:
                    query = queries.rows[a, lane]
                    for place in range(keys.shape[1]):
                        found = rows[lane, place] != NO_ROW
                        all_keys[query, place] = keys[lane, place] if found else math.inf
                        all_rows[query, place] = rows[lane, place] if found else -1


@inline
def _offer(
    filter: Any,
    queries: Tree,
    a: int,
    targets: Tree,
    b: int,
    walk: Walk,
    i: int,
    keys: Any,
    rows: Any,
) -> None:
    """Offer the rows of tile `b` to the sorted list of pick `i`."""
    pick, computed = np.uint32(walk.picks[i]), load(walk.keys, i)
    lanes = bits(computed <= walk.reach[OUTSIDE, pick]) & targets.alive[b]
    keys, rows, last = keys[pick], rows[pick], np.uint64(keys.shape[1] - 1)
    while lanes:
        lane = first_bit(lanes)
        lanes &= lanes - 1
        key, row = true_key(filter, queries, a, targets, b, walk, i, lane), targets.rows[b, lane]
        if not _precedes(key, row, keys[last], rows[last]):
            continue
        place = last
        while place and _precedes(key, row, keys[place - _ONE], rows[place - _ONE]):
            keys[place], rows[place] = keys[place - _ONE], rows[place - _ONE]
            place -= _ONE
        keys[place], rows[place] = key, row
        walk.own[pick] = reach = keys[last]
        if filter is not None:
            reach = at_most(filter.slack, reach * filter.scale, queries.tiles.norms[a, pick])
        lanes &= bits(computed <= reach)


@inline
def _precedes(key: float, row: int, other_key: float, other_row: int) -> bool:
    return key < other_key or (key == other_key and row < other_row)
