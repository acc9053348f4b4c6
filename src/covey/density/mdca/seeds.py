"""MDCA's basic clusters. Each takes its rows from those that the last one left, so on the host."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from covey.ops import Distance
from covey.ops.cpu.runtime.jit import inline, kernel
from covey.ops.cpu.search.dynamic_tree import WORK_PER_CALL, MovingTree, build, refit, search
from covey.ops.cpu.simd.vector import LANES


def basic_clusters(
    X: np.ndarray,
    ranks: np.ndarray,
    density: np.ndarray,
    min_density: int,
    size: int,
    distance: Distance,
    tick: Callable[[int], object],
) -> np.ndarray:
    """For each dense row, a number for its basic cluster. The lower of `ranks` wins any tie."""
    tree, order = build(X, ranks, distance)
    slots, is_dense = np.empty_like(ranks), np.empty(len(X), bool)
    slots[ranks[order]], is_dense[ranks] = np.arange(len(X)), density >= min_density
    queue = ranks[np.lexsort((ranks, -density))[: is_dense.sum()]]
    seeds, nearest = np.full_like(ranks, -1), np.empty((2, min(size, len(X)) - 1))
    done = 0
    while done < len(queue):
        taken = _take_clusters(tree, queue[done:], slots, is_dense, *nearest, seeds)
        done += taken
        tick(taken)
    return seeds[ranks[density >= min_density]]


def joined(groups: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Labels under which two rows are together if either grouping has them together."""
    n = max(groups.max(), others.max()) + 1
    links = sparse.coo_array((np.ones(len(groups), bool), (groups, others + n)), (2 * n, 2 * n))
    return connected_components(links, directed=False)[1][groups]


@kernel
def _take_clusters(
    tree: MovingTree, queue: Any, slots: Any, is_dense: Any, rdists: Any, names: Any, seeds: Any
) -> int:
    """Rows go by their ranks. Returns how much of `queue` was dealt with."""
    done = work = 0
    while done < len(queue) and work < WORK_PER_CALL:
        seed = queue[done]
        done += 1
        if seeds[seed] >= 0:
            continue
        for i in range(len(rdists)):
            rdists[i] = names[i] = math.inf
        work += search(tree, slots[seed], rdists, names) + 8 * len(rdists)
        _assign(tree, slots, seeds, seed, seed)
        for name in names:
            if name < math.inf and is_dense[int(name)]:
                _assign(tree, slots, seeds, int(name), seed)
    return done


@inline
def _assign(tree: MovingTree, slots: Any, seeds: Any, row: int, seed: int) -> None:
    seeds[row] = seed
    tree.names[slots[row] // LANES, slots[row] % LANES] = math.inf
    refit(tree, slots[row] // LANES)
