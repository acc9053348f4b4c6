"""From rows to their tree, under any linkage."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy import sparse

from covey.data import Rows
from covey.distances.coordinates import Coordinates
from covey.distances.equal_rows import EqualRows
from covey.distances.reading import read_space
from covey.distances.space import Space
from covey.graphs.boruvka_mst import Neighbors, list_length, spanning_tree
from covey.graphs.linkage_matrix import Merges, joining, linkage_matrix
from covey.hierarchy.linkage.centroid import merge_centroids
from covey.hierarchy.linkage.clusters import CENTROID, COMPLETE, METHODS, SINGLE, WARD, Clusters
from covey.hierarchy.linkage.connectivity import merge_along_edges
from covey.hierarchy.linkage.nn_chain import merge_by_matrix
from covey.hierarchy.linkage.reducible import merge_reducibly
from covey.ops import EUCLIDEAN, Array, to_host
from covey.parameters import ParameterError, check_choice

Report = Callable[[int], object]

_MOST_CACHED = 2**18  # the rows whose lists and components fit in a cache of 32 MB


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
    with read_for_linkage(X, method, metric, metric_params, sample_weight, device) as (data, space):
        return data.to_output(build_tree(space, method))


@contextmanager
def read_for_linkage(
    X: Any, method: str, metric: Any, params: Any, sample_weight: Any, device: Any
) -> Iterator[tuple[Rows, Space]]:
    """`read_space`, for a metric that suits the linkage `method`."""
    with read_space(
        X,
        metric,
        params,
        device=device,
        sample_weight=sample_weight,
        symmetric_for="A linkage",
    ) as (data, space):
        if METHODS.index(method) >= WARD and space.distance != EUCLIDEAN:
            raise ParameterError(
                f"{method} linkage needs rows and a Euclidean metric, but got metric={metric!r}. "
                "Use average, complete, weighted or single linkage."
            )
        yield data, space


def build_tree(
    space: Space,
    method: str,
    connectivity: sparse.csr_array | None = None,
    report: Report = lambda merges: None,
    joins: int = 0,
) -> np.ndarray:
    """The linkage matrix, on the host.

    It is short if `connectivity`, which is between the rows of positive weight, has several
    components, unless `joins` more merges, of whole components, make up for that.
    """
    n, code = space.n, METHODS.index(method)
    space, kept, weightless = _without_weightless(space)
    report(len(weightless.heights))
    if space.n == 1:
        merges = Merges.empty()
    elif connectivity is not None:
        merges = _merge_connected(space, code, connectivity, joins)
        report(len(merges.heights))
    elif code == SINGLE:
        merges = _merge_singly(space, report).by_height()
    elif space.metric.is_precomputed:
        matrix = np.array(to_host(space.rows.X), float)
        merges = merge_by_matrix(code, matrix, space.host_weights()).by_height()
        report(space.n - 1)
    else:
        merges = _merge_distinct(space, code, report)
    if code >= WARD:
        merges = merges._replace(heights=np.sqrt(merges.heights))
    if len(kept) < n:
        merges = Merges.chain(weightless, merges.renamed(kept))
    return linkage_matrix(merges, n)


def _without_weightless(space: Space) -> tuple[Space, np.ndarray, Merges]:
    """The rows of positive weight, their numbers, and merges of each other row with its nearest."""
    weights, to_device = space.host_weights(), space.rows.to_device
    kept, others = np.flatnonzero(weights), np.flatnonzero(weights == 0)
    if not others.size:
        return space, kept, Merges.empty()
    nearest = to_host(space.queries(to_device(others)).nearest(1, among=to_device(kept))[1])
    space.drop_index()
    return space.subset(to_device(kept)), kept, Merges(others, nearest[:, 0], np.zeros(len(others)))


def _clusters(space: Space, method: int) -> Clusters:
    return Clusters.of_rows(method, to_host(space.rows.X), space.host_weights(), space.distance)


def _merge_connected(space: Space, method: int, graph: sparse.csr_array, joins: int) -> Merges:
    # In a graph of neighbors all the duplicates of a row link to its first few. Merged one at a
    # time, each would go through all those links.
    one, other = graph.nonzero()
    alike = space.are_duplicates(one, other)
    equal = EqualRows.of_pairs(one[alike], other[alike], space.n)
    space, first_merges = _without_duplicates(space, equal)
    if (n := space.n) == 1:
        return first_merges
    if len(alike):
        one, other = equal.sets[one], equal.sets[other]
        graph = sparse.csr_array((one != other, (one, other)), (n, n))
        graph.eliminate_zeros()
    del one, other
    edges = sparse.csr_array((np.full(graph.nnz, np.nan), graph.indices, graph.indptr), graph.shape)
    clusters = _clusters(space, method)
    merges = merge_along_edges(clusters, np.arange(n), edges, np.full(n, np.inf))
    if joins:
        merges = Merges.chain(merges, _merge_components(space, clusters).pick(slice(joins)))
    return Merges.chain(first_merges, merges.renamed(equal.firsts))


def _merge_components(space: Space, clusters: Clusters) -> Merges:
    """The remaining merges of `clusters` in their order, where any two may merge."""
    rows, method, live = space.rows, clusters.method, np.flatnonzero(clusters.masses)
    masses = clusters.masses[live]
    if method >= WARD:
        means = Coordinates(rows.with_values(rows.to_device(clusters.X[live])), space.metric)
        means = means.with_weights(rows.to_device(masses))
        return _merge_distinct(means, method, lambda merges: None).renamed(live)
    members, starts = clusters.members(live)
    if method == SINGLE:
        # A spanning tree of the rows contains one of the components.
        edges = _merge_singly(space, lambda merges: None).by_height()
        owners = np.repeat(np.arange(len(live)), np.diff(starts))[np.argsort(members)]
        first, second = owners[edges.first], owners[edges.second]
        return edges.pick(joining(first, second, len(live)))
    if not space.metric.is_precomputed:
        return merge_reducibly(space, clusters, lambda merges: None).by_height()
    matrix = clusters.X
    shares = clusters.weights[members] / masses.repeat(np.diff(starts))
    for _ in range(2):  # by rows, and then by columns
        if method == COMPLETE:
            matrix = np.maximum.reduceat(matrix[members], starts[:-1]).T
        else:
            matrix = (sparse.csr_array((shares, members, starts)) @ matrix).T
    return merge_by_matrix(method, np.ascontiguousarray(matrix), masses).by_height().renamed(live)


def _without_duplicates(space: Space, equal: EqualRows) -> tuple[Space, Merges]:
    """The first row of each set with their joint weight, and the merges that make the sets."""
    copies, to_device = equal.copies, space.rows.to_device
    if copies.size:
        weights = to_device(np.bincount(equal.sets, space.host_weights()))
        space = space.subset(to_device(equal.firsts)).with_weights(weights)
    return space, Merges(copies, equal.firsts[equal.sets[copies]], np.zeros(len(copies)))


def _merge_singly(space: Space, report: Report) -> Merges:
    if space.n < _MOST_CACHED or space.rows.d > 4:
        return _spanning_edges(space, report)
    # Searches are cheap here, and the time goes in looking neighbors up. In the order of one
    # column they are near each other in memory.
    order = np.argsort(to_host(space.rows.X[:, 0]), stable=True)
    return _spanning_edges(space.subset(space.rows.to_device(order)), report).renamed(order)


def _spanning_edges(space: Space, report: Report) -> Merges:
    near = Neighbors.on_host(*space.nearest(list_length(space.rows)))
    edges = spanning_tree(space, near, np.zeros(space.n), report)
    return edges._replace(heights=space.distance.from_rdists(edges.heights))


def _merge_distinct(space: Space, method: int, report: Report) -> Merges:
    """Equal rows merge first, into one row of their joint weight, so that ties stay few."""
    firsts = to_host(space.nearest(1, 0.0)[1])[:, 0]
    space.drop_index()
    copies = np.flatnonzero(firsts != np.arange(space.n))
    equal = EqualRows.of_pairs(copies, firsts[copies], space.n)
    space, first_merges = _without_duplicates(space, equal)
    report(len(copies))
    if space.n == 1:
        return first_merges
    clusters = _clusters(space, method)
    if method == CENTROID:
        merges = merge_centroids(space.rows, clusters)
        report(space.n - 1)
    else:
        merges = merge_reducibly(space, clusters, report).by_height()
    return Merges.chain(first_merges, merges.renamed(equal.firsts))
