"""MDCA's basic clusters. Each takes the rows that the earlier ones left, so this is sequential."""

import math
from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from covey.ops import Distance
from covey.ops.host import (
    NO_ID,
    WORK_PER_CALL,
    DynamicTree,
    Flags,
    Floats,
    Ints,
    kernel,
    remove_point,
    search_tree,
)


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
    tree = DynamicTree.of(X, ranks, distance)
    slots, is_dense = np.empty_like(ranks), np.empty(len(X), bool)
    slots[tree.table.ids[: len(X)]], is_dense[ranks] = np.arange(len(X)), density >= min_density
    queue = ranks[np.lexsort((ranks, -density))[: is_dense.sum()]]
    seeds, k, done = np.full_like(ranks, -1), min(size, len(X)) - 1, 0
    rdists, ids = np.empty(k), np.empty(k, np.int32)
    while done < len(queue):
        taken = _take_clusters(tree, queue[done:], slots, is_dense, rdists, ids, seeds)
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
    tree: DynamicTree,
    queue: Ints,
    slots: Ints,
    is_dense: Flags,
    rdists: Floats,
    ids: Ints,
    seeds: Ints,
) -> int:
    """Rows are identified by their ranks. Returns how much of `queue` was dealt with."""
    done = work = 0
    while done < len(queue) and work < WORK_PER_CALL:
        seed = queue[done]
        done += 1
        if seeds[seed] >= 0:
            continue
        rdists[:], ids[:] = math.inf, NO_ID
        work += search_tree(tree, slots[seed], rdists, ids) + 8 * len(rdists)
        seeds[seed] = seed
        remove_point(tree, slots[seed])
        for row in ids:
            if row != NO_ID and is_dense[row]:
                seeds[row] = seed
                remove_point(tree, slots[row])
    return done
