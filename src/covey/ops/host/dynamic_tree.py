"""A tree of bounding boxes over points that move or are removed between searches."""

import math
from typing import NamedTuple

import numpy as np

from covey.ops.cpu.runtime.jit import Floats, Ints, inline, routine
from covey.ops.cpu.search.boxes import (
    Boxes,
    box_rdists,
    box_term_of,
    first_alive,
    fit_leaf,
    fit_parent,
)
from covey.ops.cpu.search.kd_order import kd_order
from covey.ops.cpu.search.top_k import precedes
from covey.ops.cpu.simd.terms import NO_TERM, fill_terms
from covey.ops.cpu.simd.tiles import ALL_LANES
from covey.ops.cpu.simd.vector import LANES, bits, load, lowest
from covey.ops.distance import Distance
from covey.ops.host.scans import NO_ID, PointTable, push_tile, put_point

# Boxes over more columns than this prune too little to pay for themselves.
_MOST_BOXED = 32


class DynamicTree(NamedTuple):
    term: int
    box_term: int
    p: float
    table: PointTable
    boxes: Boxes
    # Scratch space, which keeps a tree to one thread.
    query: Floats
    stack: Ints
    gaps: Floats  # the rdist to the box of each node on the stack

    @classmethod
    def of(cls, X: np.ndarray, ids: np.ndarray, distance: Distance) -> "DynamicTree":
        """A tree of the rows of `X`, in slots of its own choice. Rows may share an id."""
        order, box_term, d = kd_order(X), box_term_of(distance), X.shape[1]
        table, columns = PointTable.of(X[order], ids[order]), min(d, _MOST_BOXED)
        columns = 0 if box_term == NO_TERM else columns
        boxes = Boxes.around(
            table.tiles, table.ids.reshape(-1, LANES), first_alive(len(X)), columns
        )
        scratch = np.zeros(d), np.zeros(64, np.int64), np.zeros(64)
        return cls(int(distance.term), box_term, distance.p, table, boxes, *scratch)


@inline
def move_point(tree: DynamicTree, slot: int, point: Floats, id: int) -> None:
    put_point(tree.table, slot, point, id)
    _refit(tree.table, tree.boxes, slot // LANES)


@inline
def remove_point(tree: DynamicTree, slot: int) -> None:
    tree.table.ids[slot] = NO_ID
    _refit(tree.table, tree.boxes, slot // LANES)


@routine
def _refit(table: PointTable, boxes: Boxes, t: int) -> None:
    ids, node = load(table.ids, t * LANES), (len(boxes.low) // 2 + t) // 2
    fit_leaf(boxes, t, table.tiles[t], ids, bits(ids != NO_ID))
    while node and fit_parent(boxes, node):
        node //= 2


@routine
def search_tree(tree: DynamicTree, slot: int, rdists: Floats, ids: Ints) -> int:
    """Push the points nearest to the one in `slot`, but none with its id, on a max-heap.

    The heap starts out filled with infinity and `NO_ID`. Returns the work done.
    """
    table, first_ids, work = tree.table, tree.boxes.first_row, 0
    for c in range(len(tree.query)):
        tree.query[c] = table.tiles[slot // LANES, c, slot % LANES]
    tree.stack[0], tree.gaps[0], depth = 1, 0.0, 1
    while depth:
        depth -= 1
        node = tree.stack[depth]
        if not precedes(tree.gaps[depth], first_ids[node], rdists[0], ids[0]):
            continue
        work += len(tree.query) + 8
        t = node - len(first_ids) // 2
        if t >= 0:
            tile, query = table.tiles[t], tree.query[:, None]
            fill_terms(tree.term, tree.p, tile, query, ALL_LANES, np.int64(1), table.rdists)
            push_tile(table, t, table.ids[slot], rdists, ids)
            continue
        near, far = 2 * node, 2 * node + 1
        near_gap, far_gap = _gap(tree, near), _gap(tree, far)
        if precedes(far_gap, first_ids[far], near_gap, first_ids[near]):
            near, far, near_gap, far_gap = far, near, far_gap, near_gap
        tree.stack[depth], tree.gaps[depth] = far, far_gap
        tree.stack[depth + 1], tree.gaps[depth + 1] = near, near_gap
        depth += 2
    return work


@inline
def _gap(tree: DynamicTree, node: int) -> float:
    if tree.boxes.first_row[node] == NO_ID:
        return math.inf
    return lowest(box_rdists(tree.box_term, tree.boxes, node, tree.query, load(tree.query, 0, 1)))
