"""Connected components within a radius, by a lock-free union-find over the tiles' lanes.

The tree is joined from the bottom up: first each tile, then the two halves of each node. A subtree
that has become one component is then passed over by every row that already belongs to it.
"""

from typing import Any, NamedTuple

import numpy as np

from covey.ops.cpu.runtime.atomics import first_bit, int64, swap_if
from covey.ops.cpu.runtime.jit import inline, kernel
from covey.ops.cpu.runtime.pool import chunks, claimed, run, span
from covey.ops.cpu.search.index import NO_ROW, Ruler, SearchIndex, Tree
from covey.ops.cpu.search.traversal import (
    Walk,
    descend,
    measure,
    new_walk,
    search_work,
    set_reach,
    start,
    tile_of,
    tiles_per_task,
    within,
)
from covey.ops.cpu.simd.vector import LANES, full_like, load

_MIXED = -1
_LEVELS_PER_TASK = 8


class _Forest(NamedTuple):
    """A place is ``tile * LANES + lane``."""

    parent: np.ndarray  # by place; never a later place
    pieces: np.ndarray  # by place: the lanes that it is joined to within its own tile
    anchor: np.ndarray  # by node: one of its places if it is known to be one component, or _MIXED


def radius_components(points: SearchIndex, limit: float) -> np.ndarray:
    tree, size = points.tree, tiles_per_task(points)
    places = tree.rows.size
    forest = _Forest(
        np.arange(places, dtype=np.int32),
        np.zeros(places, np.uint32),
        np.full(len(tree.first_row), _MIXED, np.int32),
    )
    levels = (len(tree.rows) - 1).bit_length()
    for level in range(-1, levels):
        work = search_work(points, points) / 2 ** (levels - level) + 10 * places
        args: tuple[Any, ...] = size, level, points.ruler, tree, limit, forest
        run(_join_level, chunks(len(tree.rows), size), work, *args, scratch=new_walk(points))
        # The subtrees at the bottom go first, and then the one above them.
        low = min(levels, _LEVELS_PER_TASK)
        for tops, height in ((1 << levels - low, low + 1), (1, levels - low)):
            args = tops, height, tree.alive, tree.first_row, forest
            run(_find_anchors, tops, 20 * tops << height, *args)
    roots, firsts = np.full(len(points.X), -1, np.int32), np.empty(places, np.int64)
    args = size, tree.rows, tree.alive, forest, roots
    run(_roots_by_row, chunks(len(tree.rows), size), 4 * places, *args)
    return firsts[: _number(roots, forest.pieces, firsts)]


@inline
def _root(parent: Any, place: int) -> int:
    while parent[np.uint64(place)] != place:
        above = int64(parent[np.uint64(place)])
        top = int64(parent[np.uint64(above)])
        # A race here is harmless: whichever ancestor is written, it stays an ancestor.
        if top != above:
            parent[np.uint64(place)] = top
        place = top
    return place


@inline
def unite(parent: Any, a: int, b: int) -> None:
    while True:
        a, b = _root(parent, a), _root(parent, b)
        if a == b or swap_if(parent, max(a, b), max(a, b), min(a, b)):
            return


@kernel
def _join_level(
    tasks: Any,
    size: int,
    level: int,
    ruler: Ruler,
    tree: Tree,
    limit: float,
    forest: _Forest,
    walk: Walk,
) -> None:
    """Join each tile to the subtree of ``2**level`` tiles after its own, or at -1 to itself."""
    leaves = len(tree.first_row) // 2
    for task in claimed(tasks):
        first, last = span(task, size, len(tree.rows))
        for a in range(first, last):
            if level >= 0 and a >> level & 1:
                continue
            set_reach(ruler.filter, tree, a, full_like(load(walk.own, 0), limit), walk)
            other = leaves + a if level < 0 else (leaves + a >> level) + 1
            depth = start(ruler, tree, a, tree, other, walk)
            while depth:
                depth -= 1
                node, lanes = walk.stack[depth, 0], walk.stack[depth, 1]
                if forest.anchor[node] != _MIXED:
                    lanes = _other_clusters(
                        forest, a, lanes, _root(forest.parent, forest.anchor[node])
                    )
                if not lanes:
                    continue
                b = tile_of(tree, node)
                if b < 0:
                    depth = descend(ruler, tree, a, tree, node, lanes, walk, depth)
                    continue
                count = measure(ruler, tree, a, tree, b, lanes, walk)
                for i in range(count):
                    walk.own[i] = within(ruler.filter, tree, a, tree, b, walk, i, limit)
                if level < 0:
                    _join_within(forest, a, tree.alive[a], walk, count)
                else:
                    _join_across(forest, a, b, walk, count)


@inline
def _other_clusters(forest: _Forest, a: int, lanes: int, root: int) -> int:
    """Those of some lanes of tile `a` that are not yet under `root`."""
    unseen = lanes
    while unseen:
        place = a * LANES + first_bit(unseen)
        unseen &= ~int64(forest.pieces[place])
        if _root(forest.parent, place) == root:
            lanes &= ~int64(forest.pieces[place])
    return lanes


@inline
def _join_within(forest: _Forest, a: int, alive: int, walk: Walk, count: int) -> None:
    """Find the pieces of a tile by flooding its lanes, whose neighbors are in `walk.own`."""
    pieces = forest.pieces[a * LANES :]
    for i in range(count):
        pieces[walk.picks[i]] = int64(walk.own[i])
    while alive:
        first = first_bit(alive)
        piece, visited = 1 << first, 0
        while piece != visited:
            lane = first_bit(piece & ~visited)
            piece, visited = piece | int64(pieces[lane]), visited | 1 << lane
        alive &= ~piece
        while visited:
            lane = first_bit(visited)
            visited &= visited - 1
            pieces[lane], forest.parent[a * LANES + lane] = piece, a * LANES + first


@inline
def _join_across(forest: _Forest, a: int, b: int, walk: Walk, count: int) -> None:
    piece = joined = 0
    for i in range(count):
        place = a * LANES + walk.picks[i]
        if forest.pieces[place] != piece:
            piece, joined = int64(forest.pieces[place]), 0
        near = int64(walk.own[i])
        while near & ~joined:
            other = b * LANES + first_bit(near & ~joined)
            unite(forest.parent, place, other)
            joined |= int64(forest.pieces[other])


@kernel
def _find_anchors(
    tasks: Any, tops: int, height: int, alive: Any, first_row: Any, forest: _Forest
) -> None:
    """A task goes up `height` levels of nodes, to one of the level that has `tops` of them."""
    for task in claimed(tasks):
        for depth in range(height - 1, -1, -1):
            for node in range(tops + task << depth, tops + task + 1 << depth):
                if forest.anchor[node] == _MIXED and first_row[node] != NO_ROW:
                    forest.anchor[node] = _anchor_of(node, alive, first_row, forest)


@inline
def _anchor_of(node: int, alive: Any, first_row: Any, forest: _Forest) -> int:
    a = node - len(first_row) // 2
    if a >= 0:
        root = _root(forest.parent, a * LANES + first_bit(alive[a]))
        return _MIXED if _other_clusters(forest, a, alive[a], root) else root
    left, right = int64(forest.anchor[2 * node]), int64(forest.anchor[2 * node + 1])
    if first_row[2 * node] == NO_ROW or first_row[2 * node + 1] == NO_ROW:
        return max(left, right)
    if min(left, right) == _MIXED or _root(forest.parent, left) != _root(forest.parent, right):
        return _MIXED
    return left


@kernel
def _roots_by_row(
    tasks: Any, size: int, rows: Any, alive: Any, forest: _Forest, roots: Any
) -> None:
    """This also clears `forest.pieces`."""
    for task in claimed(tasks):
        first, last = span(task, size, len(rows))
        for a in range(first, last):
            lanes = alive[a]
            while lanes:
                lane, lanes = first_bit(lanes), lanes & (lanes - 1)
                roots[np.uint32(rows[a, lane])] = _root(forest.parent, a * LANES + lane)
            forest.pieces[a * LANES : (a + 1) * LANES] = 0


@kernel
def _number(roots: Any, seen: Any, firsts: Any) -> int:
    """Write each point's first fellow, in the order of the rows. Returns the number of points."""
    count = 0
    for root in roots:
        if root >= 0:
            if seen[root] == 0:
                seen[root] = count + 1
            firsts[count] = int64(seen[root]) - 1
            count += 1
    return count
