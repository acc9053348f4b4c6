"""Core distances, and the single-linkage tree of mutual reachability."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from covey.data import Rows
from covey.distances.duplicates import first_duplicates
from covey.distances.metric import Metric
from covey.graphs.boruvka_mst import Neighbors, list_length, spanning_tree
from covey.graphs.linkage_matrix import Merges, linkage_matrix
from covey.ops import Distance, Finish, to_host
from covey.ops.contracts import SearchIndex
from covey.ops.core_distances import on_grid


def core_rdists(
    queries: SearchIndex,
    points: SearchIndex,
    rows: Rows,
    distance: Distance,
    min_samples: int,
    k: int = 1,
) -> tuple[np.ndarray, Neighbors]:
    """The rdist within which each query has `min_samples` of weight, and its `k` nearest rows.

    `points` is the arrangement of `rows`.
    """
    kept = first_duplicates(rows, distance, rows.arange(rows.n), k, min_samples)
    targets = points if kept.shape[0] == rows.n else rows.ops.subset(points, kept)
    weights = None if rows.weights is None else on_grid(rows.weights, min_samples)
    found = rows.ops.core_neighbors(queries, targets, k, min_samples, weights)
    rdists, indices, cores = map(to_host, found)
    return cores, Neighbors(np.ascontiguousarray(rdists), indices.astype(np.int32))


def reachability_tree(
    rows: Rows, metric: Metric, min_samples: int, alpha: float, report: Callable[[int], object]
) -> tuple[np.ndarray, np.ndarray]:
    """The linkage matrix under ``max(distance / alpha, both core distances)``, and the latter."""
    points = rows.ops.build_index(rows.X, metric.distance, rows.value_range)
    cores, near = core_rdists(points, points, rows, metric.distance, min_samples, list_length(rows))
    floors = stretched(cores, metric.distance, alpha)
    if sparse.issparse(rows.X):
        edges = _graph_edges(rows.X.tocoo(), floors)
        report(rows.n - 1)
    else:
        edges = spanning_tree(rows, points, metric.distance, near, floors, report)
    del points, near
    tree = linkage_matrix(edges.by_height(), rows.n)
    # Both go the same way from rdists to distances, so that ties between them survive.
    tree[:, 2] = metric.distance.from_rdists(tree[:, 2]) / alpha
    return tree, metric.distance.from_rdists(floors) / alpha


def stretched(rdists: np.ndarray, distance: Distance, factor: float) -> np.ndarray:
    """The rdists of distances that are `factor` times as long."""
    if factor == 1 or distance.finish == Finish.NONE:
        return rdists * factor
    if distance.finish == Finish.ROOT:
        return rdists * factor**2
    half_angles = np.arcsin(np.minimum(np.sqrt(rdists) / 2, 1)) * factor
    return (2 * np.sin(np.minimum(half_angles, np.pi / 2))) ** 2


def _graph_edges(graph: sparse.coo_array, floors: np.ndarray) -> Merges:
    """Every edge of a sparse graph, and edges of infinite length to join its pieces."""
    costs, n = np.maximum(graph.data, np.maximum(floors[graph.row], floors[graph.col])), len(floors)
    bridges = Merges(np.zeros(n, np.int64), np.arange(n), np.full(n, np.inf))
    return Merges.chain(Merges(graph.row, graph.col, costs), bridges)
