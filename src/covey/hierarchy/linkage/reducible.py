"""Ward, average, weighted and complete linkage, in linear memory.

Under these methods a union is never nearer to a third cluster than both its parts were, so any two
clusters that are each other's nearest may merge at once. In each pass the device lists every
cluster's nearest few, and the host makes all the merges that those lists prove to be right.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import sparse

from covey.config import config_context, get_config
from covey.data import Rows
from covey.distances.coordinates import Coordinates
from covey.distances.metric import SQUARED
from covey.distances.neighbors import search_own_rows
from covey.distances.space import Space
from covey.graphs.linkage_matrix import Merges
from covey.hierarchy.linkage.clusters import COMPLETE, WARD, Clusters
from covey.hierarchy.linkage.connectivity import merge_along_edges
from covey.hierarchy.linkage.nn_chain import merge_by_matrix
from covey.ops import SQUARED_EUCLIDEAN, Array, to_host

_WIDE = 48
_WARD_LIST, _MEMBERS_LIST = 6, 24
_HUBS, _MOST_EDGES = 8, 2**21
# Ties fall differently in a pass and in the matrix, and sums round by their blocks. So the memory
# budget chooses neither: the matrix has a fixed size or grows in step with the rows, and on the
# host, blocks stop growing at the least budget.
_LEAST_MATRIX, _ENTRIES_PER_ROW, _ENTRIES_PER_VALUE = 1024, 544, 6
_LEAST_BUDGET = 2**23


def merge_reducibly(space: Space, clusters: Clusters, report: Callable[[int], object]) -> Merges:
    """All the remaining merges of `clusters`, in no useful order."""
    with config_context(memory_budget=max(get_config().memory_budget, _LEAST_BUDGET)):
        return _merge(space, clusters, report)


def _merge(space: Space, clusters: Clusters, report: Callable[[int], object]) -> Merges:
    rows, is_ward = space.rows, clusters.method == WARD
    most = _largest_matrix(rows, is_ward)
    if is_ward and rows.d < _WIDE and rows.n > most:
        most = 1  # passes to the end cost no more than a matrix would
    live, parts, was_slow = np.flatnonzero(clusters.masses), [], False
    k = usual = _WARD_LIST if is_ward else _MEMBERS_LIST
    while len(live) > most:
        # Short lists prove few merges when they all name the same few clusters.
        k = max(min(2 * k if was_slow else k, _MOST_EDGES // len(live)), usual)
        edges, floors = _list_edges(space, clusters, live, min(k, len(live) - 1))
        if k > usual or was_slow:
            edges = _with_hubs(edges, floors, np.diff(clusters.members(live)[1]))
        parts.append(merge_along_edges(clusters, live, edges, floors))
        del edges
        report(len(parts[-1].heights))
        was_slow = len(parts[-1].heights) < len(live) // 12
        live = live[clusters.masses[live] > 0]
    if len(live) > 1:
        matrix = to_host(_matrix(space, clusters, live))
        parts.append(merge_by_matrix(clusters.method, matrix, clusters.masses[live]).renamed(live))
        report(len(live) - 1)
    return Merges.chain(*parts)


def _largest_matrix(rows: Rows, is_ward: bool) -> float:
    """The most clusters for which a matrix is quicker than another pass, in linear memory.

    Ward's passes are over the clusters' means. The others' are over all pairs of rows.
    """
    if is_ward:
        return 512 if rows.d < _WIDE else 1024
    quicker = min(max(rows.n * math.sqrt((rows.d + 4) / 128), 2048), 5792)
    linear = math.sqrt(rows.n * (_ENTRIES_PER_ROW + _ENTRIES_PER_VALUE * rows.d))
    return min(quicker, max(linear, _LEAST_MATRIX))


def _list_edges(
    space: Space, clusters: Clusters, live: np.ndarray, k: int
) -> tuple[sparse.csr_array, np.ndarray]:
    """Edges to each cluster's `k` nearest, and a lower bound on its linkage to all the others."""
    rows, m = space.rows, len(live)
    if clusters.method == WARD:
        means = Coordinates(rows.with_values(rows.to_device(clusters.X[live])), SQUARED)
        lists = means.nearest_other_cluster(
            k,
            groups=rows.arange(m),
            floors=rows.to_device(np.zeros(m)),
            spreads=rows.to_device(0.5 / clusters.masses[live]),
            limits=rows.to_device(np.full(m, np.inf)),
        )
    elif m == rows.n:
        lists = search_own_rows(space, k, include_self=False)
    else:
        lists = rows.dense_ops.nearest_groups(*_grouped(rows, clusters, live), space.distance, k)
    lengths, others = map(to_host, lists)
    index = sparse.get_index_dtype(maxval=2 * m * (k + _HUBS))
    parts = lengths.ravel(), others.astype(index).ravel(), np.arange(m + 1, dtype=index) * k
    floors = lengths[:, -1].copy() if k < m - 1 else np.full(m, np.inf)
    return sparse.csr_array(parts, (m, m)), floors


def _with_hubs(edges: sparse.csr_array, floors: np.ndarray, sizes: np.ndarray) -> sparse.csr_array:
    """Link the largest clusters to all others, so that they need no lower bound.

    A cluster that takes in the others one by one would else need a pass for every few of them.
    """
    m, hubs = len(floors), np.argsort(-sizes, kind="stable")[:_HUBS]
    floors[hubs] = np.inf
    lengths = np.hstack([edges.data.reshape(m, -1), np.full((m, len(hubs)), np.nan)])
    others = np.hstack([edges.indices.reshape(m, -1), np.tile(hubs, (m, 1))])
    # A hub that is listed already is replaced by a self-loop, which is dropped.
    listed = others[:, : -len(hubs), None] == hubs
    others[:, -len(hubs) :] = np.where(listed.any(axis=1), np.arange(m)[:, None], hubs)
    is_edge, index = others != np.arange(m)[:, None], edges.indices.dtype
    starts = np.concatenate([[0], np.cumsum(is_edge.sum(axis=1))]).astype(index)
    return sparse.csr_array((lengths[is_edge], others[is_edge].astype(index), starts), (m, m))


def _matrix(space: Space, clusters: Clusters, live: np.ndarray) -> Array:
    rows = space.rows
    if clusters.method == WARD:
        means = rows.to_device(clusters.X[live])
        return rows.ops.pairwise(means, means, SQUARED_EUCLIDEAN, rows.xp.float64)
    if len(live) == rows.n:
        return space.block()
    return rows.dense_ops.group_distances(*_grouped(rows, clusters, live), space.distance)


def _grouped(rows: Rows, clusters: Clusters, live: np.ndarray) -> tuple[Array, Array, Array | None]:
    order, starts = clusters.members(live)
    shares = clusters.weights[order] / np.repeat(clusters.masses[live], np.diff(starts))
    X = rows.xp.take(rows.X, rows.to_device(order), axis=0)
    return (
        X,
        rows.to_device(starts),
        None if clusters.method == COMPLETE else rows.to_device(shares),
    )
