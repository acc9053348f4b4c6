"""A tree of boxes over points that move and leave, for host loops that search between changes.

Point number ``slot`` is lane ``slot % LANES`` of tile ``slot // LANES``. Each has a name, which
settles ties, and an empty slot's is infinite. The nodes are numbered as in `points`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from covey.ops.cpu.runtime.atomics import first_bit
from covey.ops.cpu.runtime.jit import aligned, inline, kernel, routine
from covey.ops.cpu.search.kd_order import kd_order
from covey.ops.cpu.simd.terms import ABSOLUTE, POWER, SQUARED, UNEQUAL, fill_terms
from covey.ops.cpu.simd.vector import LANES, bits, highest, load, lowest, where
from covey.ops.distance import Distance

# Boxes over more columns than this prune too little to pay for themselves.
_MOST_BOXED = 32
# The work, in vectors, after which a loop returns to Python, so that Ctrl-C is heard.
WORK_PER_CALL = 2**22


class MovingTree(NamedTuple):
    term: int
    p: float
    tiles: np.ndarray  # (tiles, d, LANES)
    names: np.ndarray  # (tiles, LANES), float64 so that they can be compared as vectors
    low: np.ndarray  # (nodes, boxed columns)
    high: np.ndarray
    least: np.ndarray  # the least name in each node
    # Scratch space, which keeps a tree to one thread.
    query: np.ndarray  # (d, 1)
    column: np.ndarray  # the one column of `query`, for `fill_terms`
    rdists: np.ndarray
    stack: np.ndarray
    gaps: np.ndarray


def build(X: np.ndarray, names: np.ndarray, distance: Distance) -> tuple[MovingTree, np.ndarray]:
    """A tree of the rows of `X`, and the row in each slot."""
    (n, d), term = X.shape, int(distance.term)
    order = kd_order(X)
    count = -(-n // LANES)
    tiles, slots = aligned((count, d, LANES), float), np.full((count, LANES), math.inf)
    for c in range(d):
        tiles[:, c, :].flat[:n] = X[order, c]
    slots.flat[:n] = names[order]
    nodes = 2 << (count - 1).bit_length()
    low = np.full((nodes, min(d, _MOST_BOXED) if term <= POWER else 0), math.inf)
    scratch = np.zeros((d, 1)), np.zeros(1, np.int32), aligned((1, LANES), float)
    boxes, walk = (low, -low, np.full(nodes, math.inf)), (np.zeros(64, np.int64), np.zeros(64))
    tree = MovingTree(term, distance.p, tiles, slots, *boxes, *scratch, *walk)
    _fit_all(tree)
    return tree, order


@kernel
def _fit_all(tree: MovingTree) -> None:
    for tile in range(len(tree.tiles)):
        refit(tree, tile)


@routine
def refit(tree: MovingTree, tile: int) -> None:
    """Bring the boxes up to date after a change to the points or names of one tile."""
    low, high, least = tree.low, tree.high, tree.least
    node, names = len(least) // 2 + tile, load(tree.names, tile)
    least[node] = lowest(names)
    for c in range(low.shape[1]):
        values = load(tree.tiles, (tile, c))
        low[node, c] = lowest(where(names < math.inf, values, math.inf))
        high[node, c] = highest(where(names < math.inf, values, -math.inf))
    changed = True
    while node > 1 and changed:
        other, parent = node ^ 1, node // 2
        name = min(least[node], least[other])
        changed, least[parent] = name != least[parent], name
        for c in range(low.shape[1]):
            start, end = min(low[node, c], low[other, c]), max(high[node, c], high[other, c])
            changed |= (start != low[parent, c]) | (end != high[parent, c])
            low[parent, c], high[parent, c] = start, end
        node = parent


@routine
def search(tree: MovingTree, slot: int, rdists: Any, names: Any) -> int:
    """Offer the points near the one in `slot`, but none of its name, to a list of the nearest.

    `rdists` and `names` are a heap with the farthest first, which starts out infinite. Returns the
    work done.
    """
    own, leaves, d = tree.names[slot // LANES, slot % LANES], len(tree.least) // 2, len(tree.query)
    for c in range(d):
        tree.query[c, 0] = tree.tiles[slot // LANES, c, slot % LANES]
    tree.stack[0], tree.gaps[0], depth, work = 1, 0.0, 1, 0
    while depth:
        depth -= 1
        node = tree.stack[depth]
        if not _precedes(tree.gaps[depth], tree.least[node], rdists[0], names[0]):
            continue
        work += d + 8
        if node < leaves:
            near, far = 2 * node, 2 * node + 1
            near_gap, far_gap = _gap(tree, near), _gap(tree, far)
            if _precedes(far_gap, tree.least[far], near_gap, tree.least[near]):
                near, far, near_gap, far_gap = far, near, far_gap, near_gap
            tree.stack[depth], tree.gaps[depth] = far, far_gap
            tree.stack[depth + 1], tree.gaps[depth + 1] = near, near_gap
            depth += 2
            continue
        tile = node - leaves
        fill_terms(tree.term, tree.p, tree.tiles[tile], tree.query, tree.column, 1, tree.rdists)
        lanes = bits(load(tree.names, tile) != own) & bits(load(tree.names, tile) < math.inf)
        lanes &= bits(load(tree.rdists, 0) <= rdists[0])
        while lanes:
            lane = first_bit(lanes)
            lanes &= lanes - 1
            if _precedes(tree.rdists[0, lane], tree.names[tile, lane], rdists[0], names[0]):
                _replace_farthest(rdists, names, tree.rdists[0, lane], tree.names[tile, lane])
                lanes &= bits(load(tree.rdists, 0) <= rdists[0])
    return work


@inline
def _gap(tree: MovingTree, node: int) -> float:
    """An rdist that no point of `node` is below. It rounds as their rdists do."""
    if tree.least[node] == math.inf:
        return math.inf
    rdist = 0.0
    for c in range(tree.low.shape[1]):
        x = tree.query[c, 0]
        gap = max(tree.low[node, c] - x, x - tree.high[node, c], 0.0)
        if tree.term == SQUARED:
            rdist += gap * gap
        elif tree.term == ABSOLUTE:
            rdist += gap
        elif tree.term == UNEQUAL:
            rdist += gap > 0
        else:
            rdist = max(rdist, gap)
    return rdist


@inline
def _replace_farthest(rdists: Any, names: Any, rdist: float, name: float) -> None:
    place = 0
    while 2 * place + 1 < len(rdists):
        left, right = 2 * place + 1, min(2 * place + 2, len(rdists) - 1)
        child = right if _precedes(rdists[left], names[left], rdists[right], names[right]) else left
        if not _precedes(rdist, name, rdists[child], names[child]):
            break
        rdists[place], names[place], place = rdists[child], names[child], child
    rdists[place], names[place] = rdist, name


@inline
def _precedes(rdist: float, name: float, other_rdist: float, other_name: float) -> bool:
    return rdist < other_rdist or (rdist == other_rdist and name < other_name)
