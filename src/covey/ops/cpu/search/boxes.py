"""A binary tree of bounding boxes over tiles.

The tree is implicit. Node 1 is the root, node i has the children 2 i and 2 i + 1, and the second
half of the nodes are the leaves: one for each tile, and then empty ones.
"""

from typing import Any, NamedTuple

import numpy as np

from covey.ops.cpu.runtime.jit import Floats, Ints, inline, kernel
from covey.ops.cpu.runtime.pool import Tasks, claimed, run
from covey.ops.cpu.simd import vector
from covey.ops.cpu.simd.terms import FOLDED_TERMS, NO_TERM, fold
from covey.ops.cpu.simd.vector import LANES, Vector, highest, load, lowest, maximum, minimum, where
from covey.ops.distance import Distance

NO_ROW = np.iinfo(np.int32).max


class Boxes(NamedTuple):
    low: Floats  # (nodes, columns); with no columns, every box is at 0 from every point
    high: Floats
    first_row: Ints  # the lowest row number in each node, or NO_ROW if it is empty

    @classmethod
    def empty(cls, n_tiles: int, columns: int, dtype: Any) -> "Boxes":
        nodes = 2 << (n_tiles - 1).bit_length() if n_tiles else 0
        low = np.full((nodes, columns), np.inf, dtype)
        return cls(low, -low, np.full(nodes, NO_ROW, np.int32))

    @classmethod
    def around(cls, tiles: Floats, rows: Ints, alive: Ints, columns: int) -> "Boxes":
        """Over the tiles' first `columns`. `alive` has a bit for each lane that counts."""
        boxes, work = cls.empty(len(tiles), columns, tiles.dtype), len(tiles) * (20 + 8 * columns)
        run(_fit_leaves, len(tiles), work, boxes, tiles, rows, alive, per_task=256)
        _fit_inner_nodes(boxes)
        return boxes


def first_alive(count: int) -> Ints:
    """For each tile, the bits of its lanes that are among the first `count` of all."""
    return (1 << np.minimum(np.arange(count, 0, -LANES), LANES)) - 1


def box_term_of(distance: Distance) -> int:
    """The term that `box_rdists` needs for a distance, or `NO_TERM` if boxes cannot bound it."""
    term = distance.term.traits.box_term
    if term is not None and term not in FOLDED_TERMS:
        raise NotImplementedError(f"The CPU kernels cannot measure boxes by {term.name}.")
    return NO_TERM if term is None else int(term)


@kernel
def _fit_leaves(tasks: Tasks, boxes: Boxes, tiles: Floats, rows: Ints, alive: Ints) -> None:
    for t in claimed(tasks):
        fit_leaf(boxes, t, tiles[t], load(rows, t), alive[t])


@kernel
def _fit_inner_nodes(boxes: Boxes) -> None:
    for node in range(len(boxes.low) // 2 - 1, 0, -1):
        fit_parent(boxes, node)


@inline
def fit_leaf(boxes: Boxes, t: int, tile: Floats, rows: Vector, alive: int) -> None:
    node, counted = len(boxes.low) // 2 + t, vector.mask_of(alive)
    for c in range(boxes.low.shape[1]):
        boxes.low[node, c] = lowest(where(counted, load(tile, c), np.inf))
        boxes.high[node, c] = highest(where(counted, load(tile, c), -np.inf))
    boxes.first_row[node] = lowest(where(counted, vector.convert(rows, 0.0), NO_ROW))


@inline
def fit_parent(boxes: Boxes, node: int) -> bool:
    """Fit a node to its children, and return whether that changed it."""
    (low, high, first_row), left, right = boxes, 2 * node, 2 * node + 1
    first = min(first_row[left], first_row[right])
    changed, first_row[node] = first != first_row[node], first
    for c in range(low.shape[1]):
        start, end = min(low[left, c], low[right, c]), max(high[left, c], high[right, c])
        changed |= (start != low[node, c]) | (end != high[node, c])
        low[node, c], high[node, c] = start, end
    return changed


@inline
def box_rdists(term: int, boxes: Boxes, node: int, tile: Floats, like: Vector) -> Vector:
    """From each row of a tile, or from one point, to a box. They round as `fill_terms`'s do."""
    rdists = vector.full_like(like, 0.0)
    for c in range(boxes.low.shape[1]):
        rdists = fold(term, rdists, box_gaps(boxes, node, c, load(tile, c, like)))
    return rdists


@inline
def box_gaps(boxes: Boxes, node: int, c: int, x: Vector) -> Vector:
    return x - minimum(maximum(x, boxes.low[node, c]), boxes.high[node, c])
