"""Connected components within a radius, by a lock-free union-find over the tiles' lanes.

The tree is joined from the bottom up: first each tile, then the two halves of each node. A subtree
that has become one component is then passed over by every row that already belongs to it.
"""

from typing import Any, NamedTuple

import numpy as np

from covey.ops.cpu.jit import inline, kernel
from covey.ops.cpu.points import NO_ROW, Points, Ruler, Tree
from covey.ops.cpu.pool import chunks, claimed, run, span
from covey.ops.cpu.scalars import first_bit, int64, swap_if
from covey.ops.cpu.vector import LANES, full_like, load
from covey.ops.cpu.walk import (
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

_MIXED = -1


class _Forest(NamedTuple):
    """A place is ``tile * LANES + lane``."""

    parent: np.ndarray  # by place; never a later place
    pieces: np.ndarray  # by place: the lanes that it is joined to within its own tile
    anchor: np.ndarray  # by node: one of its places if it is known to be one component, or _MIXED


def radius_components(points: Points, limit: float) -> np.ndarray:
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
        args = size, level, points.ruler, tree, limit, forest
        run(_join_level, chunks(len(tree.rows), size), work, *args, scratch=new_walk(points))
        _find_anchors(tree.alive, tree.first_row, forest)
    by_row, firsts = np.full(len(points.X), -1, np.int32), np.empty(places, np.int64)
    return firsts[: _number(tree.rows, tree.alive, forest, by_row, firsts)]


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
                    lanes = _outsiders(forest, a, lanes, _root(forest.parent, forest.anchor[node]))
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
def _outsiders(forest: _Forest, a: int, lanes: int, root: int) -> int:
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
    """Find the pieces of a tile by flooding its lanes, whose neighbours are in `walk.own`."""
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
def _find_anchors(alive: Any, first_row: Any, forest: _Forest) -> None:
    anchor, leaves = forest.anchor, len(first_row) // 2
    for node in range(len(anchor) - 1, 0, -1):
        if anchor[node] != _MIXED or first_row[node] == NO_ROW:
            continue
        if node >= leaves:
            a = node - leaves
            root = _root(forest.parent, a * LANES + first_bit(alive[a]))
            anchor[node] = _MIXED if _outsiders(forest, a, alive[a], root) else root
            continue
        left, right = anchor[2 * node], anchor[2 * node + 1]
        if first_row[2 * node] == NO_ROW or first_row[2 * node + 1] == NO_ROW:
            anchor[node] = max(left, right)
        elif min(left, right) != _MIXED and _root(forest.parent, left) == _root(
            forest.parent, right
        ):
            anchor[node] = left


@kernel
def _number(rows: Any, alive: Any, forest: _Forest, by_row: Any, firsts: Any) -> int:
    """Write each point's first fellow, in the order of the rows. Returns the number of points."""
    parent, seen = forest.parent, forest.pieces
    for a in range(len(rows)):
        for lane in range(LANES):
            place = a * LANES + lane
            parent[place], seen[place] = parent[parent[place]], 0
            if alive[a] >> lane & 1:
                by_row[rows[a, lane]] = parent[place]
    count = 0
    for root in by_row:
        if root >= 0:
            seen[root] = seen[root] or count + 1
            firsts[count] = int64(seen[root]) - 1
            count += 1
    return count
