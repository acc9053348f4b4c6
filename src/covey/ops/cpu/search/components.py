"""Connected components within a radius, by a lock-free union-find over the tiles' lanes.

The tree is joined from the bottom up: first each tile, then the two children of each node. A
subtree that has become one component is then skipped by every row that already belongs to it.
"""

from typing import NamedTuple

import numpy as np

from covey.ops.cpu.runtime.atomics import first_bit, int64
from covey.ops.cpu.runtime.jit import Ints, inline, kernel
from covey.ops.cpu.runtime.pool import Tasks, claimed, run
from covey.ops.cpu.search import traversal
from covey.ops.cpu.search.boxes import NO_ROW
from covey.ops.cpu.search.index import SearchIndex
from covey.ops.cpu.search.traversal import Walk, run_walks, visit, within
from covey.ops.cpu.simd.vector import LANES, full_like, load
from covey.ops.cpu.union_find import root_of, unite

_MIXED = -1
_LEVELS_PER_TASK = 8


class _Forest(NamedTuple):
    """A place is ``tile * LANES + lane``."""

    parent: np.ndarray  # by place; never a later place
    local: np.ndarray  # by place: a bit for each lane of its component within its own tile
    anchor: np.ndarray  # by node: one of its places if it is known to be one component, or _MIXED


def radius_components(points: SearchIndex, limit: float) -> np.ndarray:
    tree, places, first_row = points.tree, points.tree.rows.size, points.tree.boxes.first_row
    forest = _Forest(
        np.arange(places, dtype=np.int32),
        np.zeros(places, np.uint32),
        np.full(len(first_row), _MIXED, np.int32),
    )
    levels = (len(tree.rows) - 1).bit_length()
    for level in range(-1, levels):
        work = traversal.search_work(points, points) / 2 ** (levels - level) + 10 * places
        run_walks(_join_level, points, points, level, limit, forest, work=work)
        # The subtrees at the bottom go first, and then the one above them.
        low = min(levels, _LEVELS_PER_TASK)
        for tops, height in ((1 << levels - low, low + 1), (1, levels - low)):
            args = tops, height, tree.alive, first_row, forest
            run(_find_anchors, tops, 20 * tops << height, *args)
    roots, firsts = np.full(len(points.X), -1, np.int32), np.empty(places, np.int64)
    run(
        _roots_by_row, len(tree.rows), 4 * places, tree.rows, tree.alive, forest, roots, per_task=16
    )
    return firsts[: _number(roots, forest.local, firsts)]


@kernel
def _join_level(
    tasks: Tasks, level: int, limit: float, forest: _Forest, scratch: tuple[Walk, None]
) -> None:
    """Join each tile to the subtree of ``2**level`` tiles after its own, or at -1 to itself."""
    walk, leaves = scratch[0], len(forest.anchor) // 2
    for a in claimed(tasks):
        if level >= 0 and a >> level & 1:
            continue
        other = leaves + a if level < 0 else (leaves + a >> level) + 1
        depth = traversal.start(walk, a, other, full_like(load(walk.own, 0), limit))
        while depth:
            depth -= 1
            node, lanes = walk.stack[depth, 0], walk.stack[depth, 1]
            if forest.anchor[node] != _MIXED:
                lanes = _unjoined(forest, a, lanes, root_of(forest.parent, forest.anchor[node]))
            depth, count = visit(walk, a, node, lanes, depth)
            for i in range(count):
                walk.own[i] = within(walk, a, node - leaves, i, limit, walk.filter)
            if level < 0:
                _join_within(forest, a, walk.queries.alive[a], walk, count)
            else:
                _join_across(forest, a, node - leaves, walk, count)


@inline
def _unjoined(forest: _Forest, a: int, lanes: int, root: int) -> int:
    """Those of some lanes of tile `a` that are not yet under `root`."""
    unseen = lanes
    while unseen:
        place = a * LANES + first_bit(unseen)
        unseen &= ~int64(forest.local[place])
        if root_of(forest.parent, place) == root:
            lanes &= ~int64(forest.local[place])
    return lanes


@inline
def _join_within(forest: _Forest, a: int, alive: int, walk: Walk, count: int) -> None:
    """Find the components within a tile by flood fill. `walk.own` has each pick's neighbors."""
    local = forest.local[a * LANES :]
    for i in range(count):
        local[walk.picks[i]] = int64(walk.own[i])
    while alive:
        first = first_bit(alive)
        component, visited = 1 << first, 0
        while component != visited:
            lane = first_bit(component & ~visited)
            component, visited = component | int64(local[lane]), visited | 1 << lane
        alive &= ~component
        while visited:
            lane = first_bit(visited)
            visited &= visited - 1
            local[lane], forest.parent[a * LANES + lane] = component, a * LANES + first


@inline
def _join_across(forest: _Forest, a: int, b: int, walk: Walk, count: int) -> None:
    component = joined = 0
    for i in range(count):
        place = a * LANES + walk.picks[i]
        if forest.local[place] != component:
            component, joined = int64(forest.local[place]), 0
        near = int64(walk.own[i])
        while near & ~joined:
            other = b * LANES + first_bit(near & ~joined)
            unite(forest.parent, place, other)
            joined |= int64(forest.local[other])


@kernel
def _find_anchors(
    tasks: Tasks, tops: int, height: int, alive: Ints, first_row: Ints, forest: _Forest
) -> None:
    """A task goes up `height` levels of nodes, to one of the level that has `tops` of them."""
    for task in claimed(tasks):
        for depth in range(height - 1, -1, -1):
            for node in range(tops + task << depth, tops + task + 1 << depth):
                if forest.anchor[node] == _MIXED and first_row[node] != NO_ROW:
                    forest.anchor[node] = _anchor_of(node, alive, first_row, forest)


@inline
def _anchor_of(node: int, alive: Ints, first_row: Ints, forest: _Forest) -> int:
    a = node - len(first_row) // 2
    if a >= 0:
        root = root_of(forest.parent, a * LANES + first_bit(alive[a]))
        return _MIXED if _unjoined(forest, a, alive[a], root) else root
    left, right = int64(forest.anchor[2 * node]), int64(forest.anchor[2 * node + 1])
    if first_row[2 * node] == NO_ROW or first_row[2 * node + 1] == NO_ROW:
        return max(left, right)
    if min(left, right) == _MIXED or root_of(forest.parent, left) != root_of(forest.parent, right):
        return _MIXED
    return left


@kernel
def _roots_by_row(tasks: Tasks, rows: Ints, alive: Ints, forest: _Forest, roots: Ints) -> None:
    """This also clears `forest.local`."""
    for a in claimed(tasks):
        lanes = alive[a]
        while lanes:
            lane, lanes = first_bit(lanes), lanes & (lanes - 1)
            roots[np.uint32(rows[a, lane])] = root_of(forest.parent, a * LANES + lane)
        forest.local[a * LANES : (a + 1) * LANES] = 0


@kernel
def _number(roots: Ints, seen: Ints, firsts: Ints) -> int:
    """For each indexed row in order, write the first of its component. Returns their number."""
    count = 0
    for root in roots:
        if root >= 0:
            if seen[root] == 0:
                seen[root] = count + 1
            firsts[count] = int64(seen[root]) - 1
            count += 1
    return count
