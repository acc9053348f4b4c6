"""From rows to their tree, under any linkage."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from covey.data import Rows
from covey.distances.equal_rows import EqualRows
from covey.distances.metric import Metric, settle_metric
from covey.distances.reading import check_square, read_measurable
from covey.graphs.boruvka_mst import Neighbors, list_length, spanning_tree
from covey.graphs.linkage_matrix import Merges, joining, linkage_matrix
from covey.hierarchy.linkage.centroid import merge_centroids
from covey.hierarchy.linkage.clusters import CENTROID, COMPLETE, METHODS, SINGLE, WARD, Clusters
from covey.hierarchy.linkage.connectivity import merge_along_edges
from covey.hierarchy.linkage.nn_chain import merge_by_matrix
from covey.hierarchy.linkage.reducible import merge_reducibly
from covey.ops import EUCLIDEAN, Array, Job, to_host
from covey.parameters import ParameterError, check_choice

Report = Callable[[int], object]

_MOST_CACHED = 2**18  # the rows whose lists and pieces fit in a cache of 32 MB


def linkage(
    X: Any,
    method: str = "single",
    metric: str = "euclidean",
    *,
    sample_weight: Any = None,
    device: str | None = None,
    **metric_params: Any,
) -> Array:
    """The exact tree of agglomerative clustering, in linear memory.

    Parameters
    ----------
    X : array-like of shape (n, d)
        The rows. With ``metric="precomputed"``, a square matrix of distances.
    method : {"single", "complete", "average", "weighted", "ward", "centroid"}, default="single"
        The linkage, as SciPy defines it. "ward" and "centroid" need a Euclidean metric.
    metric : str, default="euclidean"
        Any metric of `pairwise_distances` but "kl".
    sample_weight : array-like of shape (n,), optional
        How many rows each row stands for. A row of weight 0 joins its nearest row at height 0.
    device : {None, "cpu", "cuda", "cuda:N"}, default=None
        Where to compute. None follows `X`.
    **metric_params
        As for `pairwise_distances`.

    Returns
    -------
    float64 array of shape (n - 1, 4)
        SciPy's format. Row i makes cluster n + i, and holds its two parts, their linkage and its
        number of rows.

    Examples
    --------
    >>> from covey import linkage
    >>> linkage([[0.0], [1.0], [5.0]], "average")
    array([[0. , 1. , 1. , 2. ],
           [2. , 3. , 4.5, 3. ]])
    """
    method = check_choice("method", method, METHODS)
    with read_measurable(X, sample_weight, metric, job=Job.TREES, device=device) as data:
        settled = settle_for_linkage(method, metric, metric_params, data)
        return data.to_output(build_tree(settled.transform(data), settled, method))


def settle_for_linkage(method: str, metric: Any, params: Any, rows: Rows) -> Metric:
    """`settle_metric`, for a metric that suits the linkage `method`."""
    settled = settle_metric(metric, params, rows, symmetric_for="A linkage")
    if METHODS.index(method) >= WARD and settled.distance != EUCLIDEAN:
        raise ParameterError(
            f"{method} linkage needs rows and a Euclidean metric, but got metric={metric!r}. "
            "Use average, complete, weighted or single linkage."
        )
    if settled.is_precomputed:
        check_square(rows, symmetric_for="A linkage")
    return settled


def build_tree(
    rows: Rows,
    metric: Metric,
    method: str,
    connectivity: sparse.csr_array | None = None,
    report: Report = lambda merges: None,
    joins: int = 0,
) -> np.ndarray:
    """The linkage matrix of transformed rows, on the host.

    It is short if `connectivity`, which is between the rows of positive weight, is in pieces,
    unless `joins` more merges, of whole pieces, make up for that.
    """
    n, code = rows.n, METHODS.index(method)
    rows, kept, weightless = _without_weightless(rows, metric)
    report(len(weightless.heights))
    if rows.n == 1:
        merges = Merges.empty()
    elif connectivity is not None:
        merges = _merge_connected(rows, metric, code, connectivity, joins)
        report(len(merges.heights))
    elif code == SINGLE:
        merges = _merge_singly(rows, metric, report).by_height()
    elif metric.is_precomputed:
        merges = merge_by_matrix(code, np.array(to_host(rows.X), float), host_weights(rows))
        merges = merges.by_height()
        report(rows.n - 1)
    else:
        merges = _merge_distinct(rows, metric, code, report)
    if code >= WARD:
        merges = merges._replace(heights=np.sqrt(merges.heights))
    if len(kept) < n:
        merges = Merges.chain(weightless, merges.renamed(kept))
    return linkage_matrix(merges, n)


def host_weights(rows: Rows) -> np.ndarray:
    return np.ones(rows.n) if rows.weights is None else np.array(to_host(rows.weights))


def take_rows(rows: Rows, metric: Metric, chosen: np.ndarray) -> Rows:
    """Some of the rows, and if they are given distances, only those between them."""
    if len(chosen) == rows.n:
        return rows
    rows = rows.take(indices := rows.to_device(chosen))
    return take_columns(rows, indices) if metric.is_precomputed else rows


def take_columns(rows: Rows, columns: Array) -> Rows:
    X = rows.X
    return replace(
        rows, X=X[:, columns] if sparse.issparse(X) else rows.xp.take(X, columns, axis=1)
    )


def _without_weightless(rows: Rows, metric: Metric) -> tuple[Rows, np.ndarray, Merges]:
    """The rows of positive weight, their numbers, and merges that hang the others on them."""
    weights = host_weights(rows)
    kept, others = np.flatnonzero(weights), np.flatnonzero(weights == 0)
    if not others.size:
        return rows, kept, Merges.empty()
    ops = rows.ops
    points = ops.build_index(rows.X, metric.distance, rows.value_range)
    queries = ops.index_queries(rows.take(rows.to_device(others)).X, points)
    nearest = to_host(ops.nearest(queries, ops.subset(points, rows.to_device(kept)), 1)[1])
    merges = Merges(others, nearest[:, 0], np.zeros(len(others)))
    return take_rows(rows, metric, kept), kept, merges


def _clusters(rows: Rows, metric: Metric, method: int) -> Clusters:
    return Clusters.of_rows(method, to_host(rows.X), host_weights(rows), metric.distance)


def _merge_connected(
    rows: Rows, metric: Metric, method: int, graph: sparse.csr_array, joins: int
) -> Merges:
    # In a graph of neighbors all the copies of a row link to its first few. Merged one at a time,
    # each would go through all those links.
    equal = _equal_neighbors(rows, metric, graph)
    rows, alike = _without_copies(rows, metric, equal)
    if rows.n == 1:
        return alike
    if len(alike.heights):
        one, other = (equal.sets[ends] for ends in graph.nonzero())
        graph = sparse.csr_array((one != other, (one, other)), (rows.n, rows.n))
        graph.eliminate_zeros()
    edges = sparse.csr_array((np.full(graph.nnz, np.nan), graph.indices, graph.indptr), graph.shape)
    clusters = _clusters(rows, metric, method)
    merges = merge_along_edges(clusters, np.arange(rows.n), edges, np.full(rows.n, np.inf))
    if joins:
        merges = Merges.chain(merges, _merge_components(rows, metric, clusters).pick(slice(joins)))
    return Merges.chain(alike, merges.renamed(equal.firsts))


def _equal_neighbors(rows: Rows, metric: Metric, graph: sparse.csr_array) -> EqualRows:
    """The sets of equal rows that edges between them connect."""
    one, other = graph.nonzero()
    one, other = one[kept := (one != other) & (not metric.is_precomputed)], other[kept]
    for column in to_host(rows.X).T if len(one) else ():
        one, other = one[kept := column[one] == column[other]], other[kept]
    return EqualRows.of_pairs(one, other, rows.n)


def _merge_components(rows: Rows, metric: Metric, clusters: Clusters) -> Merges:
    """The remaining merges of `clusters` in their order, where any two may merge."""
    method, live = clusters.method, np.flatnonzero(clusters.masses)
    masses = clusters.masses[live]
    if method >= WARD:
        means = rows.with_values(rows.to_device(clusters.X[live]))
        means = replace(means, weights=rows.to_device(masses))
        return _merge_distinct(means, metric, method, lambda merges: None).renamed(live)
    members, starts = clusters.members(live)
    if method == SINGLE:
        # A spanning tree of the rows contains one of the components.
        edges = _merge_singly(rows, metric, lambda merges: None).by_height()
        owners = np.repeat(np.arange(len(live)), np.diff(starts))[np.argsort(members)]
        first, second = owners[edges.first], owners[edges.second]
        return edges.pick(joining(first, second, len(live)))
    if not metric.is_precomputed:
        return merge_reducibly(rows, metric, clusters, lambda merges: None).by_height()
    matrix = clusters.X
    shares = clusters.weights[members] / masses.repeat(np.diff(starts))
    for _ in range(2):  # by rows, and then by columns
        if method == COMPLETE:
            matrix = np.maximum.reduceat(matrix[members], starts[:-1]).T
        else:
            matrix = (sparse.csr_array((shares, members, starts)) @ matrix).T
    return merge_by_matrix(method, np.ascontiguousarray(matrix), masses).by_height().renamed(live)


def _without_copies(rows: Rows, metric: Metric, equal: EqualRows) -> tuple[Rows, Merges]:
    """The first row of each set with their joint weight, and the merges that make the sets."""
    copies = equal.copies
    if copies.size:
        weights = rows.to_device(np.bincount(equal.sets, host_weights(rows)))
        rows = replace(take_rows(rows, metric, equal.firsts), weights=weights)
    return rows, Merges(copies, equal.firsts[equal.sets[copies]], np.zeros(len(copies)))


def _merge_singly(rows: Rows, metric: Metric, report: Report) -> Merges:
    if rows.n < _MOST_CACHED or rows.d > 4 or metric.is_precomputed:
        return _spanning_edges(rows, metric, report)
    # Searches are cheap here, and the time goes in looking neighbors up. In the order of one
    # column they are near each other in memory.
    order = np.argsort(to_host(rows.X[:, 0]), stable=True)
    return _spanning_edges(rows.take(rows.to_device(order)), metric, report).renamed(order)


def _spanning_edges(rows: Rows, metric: Metric, report: Report) -> Merges:
    points = rows.ops.build_index(rows.X, metric.distance, rows.value_range)
    rdists, found = map(to_host, rows.ops.nearest(points, points, list_length(rows)))
    near = Neighbors(rdists, found.astype(np.int32))
    del found
    edges = spanning_tree(rows, points, metric.distance, near, np.zeros(rows.n), report)
    return edges._replace(heights=metric.distance.from_rdists(edges.heights))


def _merge_distinct(rows: Rows, metric: Metric, method: int, report: Report) -> Merges:
    """Equal rows merge first, into one row of their joint weight, so that ties stay few."""
    points = rows.ops.build_index(rows.X, metric.distance, rows.value_range)
    firsts = to_host(rows.ops.nearest(points, points, 1, 0.0)[1])[:, 0]
    del points
    copies = np.flatnonzero(firsts != np.arange(rows.n))
    equal = EqualRows.of_pairs(copies, firsts[copies], rows.n)
    rows, alike = _without_copies(rows, metric, equal)
    report(len(copies))
    if rows.n == 1:
        return alike
    clusters = _clusters(rows, metric, method)
    if method == CENTROID:
        merges = merge_centroids(rows, clusters)
        report(rows.n - 1)
    else:
        merges = merge_reducibly(rows, metric, clusters, report).by_height()
    return Merges.chain(alike, merges.renamed(equal.firsts))
