"""Core distances, and the single-linkage tree of mutual reachability."""

from collections.abc import Callable

import numpy as np

from covey.distances.space import Space
from covey.graphs.boruvka_mst import Neighbors, list_length, spanning_tree
from covey.graphs.linkage_matrix import linkage_matrix
from covey.ops import Distance, Finish, to_host


def reachability_tree(
    space: Space, min_samples: int, alpha: float, report: Callable[[int], object]
) -> tuple[np.ndarray, np.ndarray]:
    """The linkage matrix under ``max(distance / alpha, both core distances)``, and the latter."""
    found = space.core_neighbors(list_length(space.rows), min_samples, space.weights)
    near = Neighbors.on_host(found.rdists, found.rows)
    floors = stretched(to_host(found.core_rdists), space.distance, alpha)
    del found
    edges = spanning_tree(space, near, floors, report)
    del near
    tree = linkage_matrix(edges.by_height(), space.n)
    # Both go the same way from rdists to distances, so that ties between them survive.
    tree[:, 2] = space.distance.from_rdists(tree[:, 2]) / alpha
    return tree, space.distance.from_rdists(floors) / alpha


def stretched(rdists: np.ndarray, distance: Distance, factor: float) -> np.ndarray:
    """The rdists of distances that are `factor` times as long."""
    if factor == 1 or distance.finish == Finish.NONE:
        return rdists * factor
    if distance.finish == Finish.ROOT:
        return rdists * factor**2
    half_angles = np.arcsin(np.minimum(np.sqrt(rdists) / 2, 1)) * factor
    return (2 * np.sin(np.minimum(half_angles, np.pi / 2))) ** 2
