"""Core distances, and the single-linkage tree of mutual reachability."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from covey.data import Rows
from covey.distances.metric import Metric
from covey.hierarchy.dendrogram import Merges, linkage_matrix
from covey.hierarchy.spanning import Neighbours, list_length, neighbour_blocks, spanning_tree
from covey.ops import Array, Distance, Finish, namespace, to_host
from covey.ops.contract import Points


def core_keys(
    queries: Rows,
    weights: Array | None,
    n: int,
    points: Points,
    min_samples: int,
    kept: int = 1,
    *,
    is_whole: bool = False,
) -> tuple[np.ndarray, Neighbours]:
    """The key within which each query has `min_samples` of weight, and its `kept` nearest rows.

    `points` arranges `n` rows of the given `weights`. With `is_whole`, they are the queries.
    """
    cores, k = np.empty(queries.n), min(min_samples, n)
    near = Neighbours(np.empty((queries.n, kept)), np.empty((queries.n, kept), np.int32))
    for block, keys, found in neighbour_blocks(queries, points, max(k, kept), is_whole):
        near.keys[block], near.rows[block] = to_host(keys[:, :kept]), to_host(found[:, :kept])
        cores[block] = to_host(_key_of_enough(keys, found, weights, min_samples))
        del keys, found
    # Rows of small weight need longer lists.
    while k < n and weights is not None and np.isinf(cores).any():
        k = min(4 * k, n)
        for block, keys, found in neighbour_blocks(queries, points, k, is_whole):
            cores[block] = to_host(_key_of_enough(keys, found, weights, min_samples))
        if sparse.issparse(queries.X) and k >= np.diff(queries.X.indptr).max() + 1:
            break
    return cores, near


def reachability_tree(
    rows: Rows, metric: Metric, min_samples: int, alpha: float, report: Callable[[int], object]
) -> tuple[np.ndarray, np.ndarray]:
    """The linkage matrix under ``max(distance / alpha, both core distances)``, and the latter."""
    points = rows.ops.arrange(rows.X, metric.distance, rows.extent)
    cores, near = core_keys(
        rows, rows.weights, rows.n, points, min_samples, list_length(rows), is_whole=True
    )
    floors = stretched(cores, metric.distance, alpha)
    if sparse.issparse(rows.X):
        edges = _graph_edges(rows.X.tocoo(), floors)
        report(rows.n - 1)
    else:
        edges = spanning_tree(rows, points, metric.distance, near, floors, report)
    del points, near
    tree = linkage_matrix(edges.by_height(), rows.n)
    # Both go the same way from keys to distances, so that ties between them survive.
    tree[:, 2] = metric.distance.from_keys(tree[:, 2]) / alpha
    return tree, metric.distance.from_keys(floors) / alpha


def stretched(keys: np.ndarray, distance: Distance, factor: float) -> np.ndarray:
    """The keys of distances that are `factor` times as long."""
    if factor == 1 or distance.finish == Finish.NONE:
        return keys * factor
    if distance.finish == Finish.ROOT:
        return keys * factor**2
    half_angles = np.arcsin(np.minimum(np.sqrt(keys) / 2, 1)) * factor
    return (2 * np.sin(np.minimum(half_angles, np.pi / 2))) ** 2


def _key_of_enough(keys: Array, found: Array, weights: Array | None, min_samples: int) -> Array:
    if weights is None:
        return keys[:, min_samples - 1]
    xp = namespace(keys)
    listed = xp.reshape(xp.take(weights, xp.clip(xp.reshape(found, (-1,)), min=0)), found.shape)
    # On this grid the sums are exact, so the order of tied rows cannot matter.
    step = 2.0 ** (min_samples.bit_length() - 52)
    is_enough = xp.cumulative_sum(xp.ceil(listed / step) * step, axis=1) >= min_samples
    return xp.min(xp.where(is_enough, keys, xp.inf), axis=1)


def _graph_edges(graph: sparse.coo_array, floors: np.ndarray) -> Merges:
    """Every edge of a sparse graph, and edges of infinite length to join its pieces."""
    costs, n = np.maximum(graph.data, np.maximum(floors[graph.row], floors[graph.col])), len(floors)
    bridges = Merges(np.zeros(n, np.int64), np.arange(n), np.full(n, np.inf))
    return Merges.chain(Merges(graph.row, graph.col, costs), bridges)
