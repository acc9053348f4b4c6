"""Agglomerative clustering (AGNES)."""

import math
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.base import ClusterMixin

from covey.data.containers import as_array
from covey.distances.space import Space
from covey.estimator import Estimator, check_cluster_count, warn
from covey.graphs.linkage_matrix import labels_after, merges_below
from covey.hierarchy.linkage.clusters import METHODS
from covey.hierarchy.linkage.tree import build_tree, read_for_linkage
from covey.ops import Array, to_host
from covey.parameters import ParameterError, check_choice, check_flag, check_integer, check_number


class AgglomerativeClustering(ClusterMixin, Estimator):
    """Exact hierarchical clustering from the bottom up, in linear memory.

    Each row begins as a cluster, and the two nearest clusters merge until one is left. The tree is
    then cut at `n_clusters` or at `distance_threshold`.

    Parameters
    ----------
    n_clusters : int or None, default=2
        Must be None if `distance_threshold` is given.
    metric : str, default="euclidean"
        Any metric of `pairwise_distances` but "kl". With "precomputed", `X` is a square matrix of
        distances.
    metric_params : dict, optional
        The metric's `p`, `V`, `VI` or `unit`.
    memory : ignored
    connectivity : sparse matrix, array-like or callable, optional
        A square graph, or a function that makes one from `X`. Two clusters may merge only if an
        entry other than 0 joins them, in either direction. Their linkage is still that over all
        their rows, and if the graph has more components than `n_clusters`, the nearest ones then
        merge, whole, with a warning.
    compute_full_tree : "auto" or bool, default="auto"
    linkage : {"ward", "complete", "average", "weighted", "single", "centroid"}, default="ward"
        The distance between clusters, as SciPy defines it. "ward" and "centroid" need a Euclidean
        metric.
    distance_threshold : float, optional
        Merging stops before the first merge at this height or above.
    compute_distances : bool, default=False
        `memory`, `compute_full_tree` and `compute_distances` are accepted for scikit-learn's sake.
        The whole tree and its heights are always kept.
    device : {None, "cpu", "cuda", "cuda:N"}, default=None
        Where to compute. None follows the data.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    labels_ : int64 array of shape (n,)
        Clusters are numbered in the order of their first rows.
    linkage_matrix_ : float64 array of shape (n - 1, 4)
        The tree, as `linkage` gives it. Components of a connectivity graph that are still apart
        join at infinity.
    children_ : int64 array of shape (n - 1, 2)
    distances_ : float64 array of shape (n - 1,)
        Those two are the matrix's first three columns.
    n_clusters_ : int
    n_leaves_ : int
    n_connected_components_ : int
    n_features_in_ : int
    feature_names_in_ : array of str
        Only if `X` has column names.

    Examples
    --------
    >>> from covey import AgglomerativeClustering
    >>> X = [[1, 2], [1, 4], [1, 0], [9, 2], [9, 4], [9, 0]]
    >>> AgglomerativeClustering(2).fit(X).labels_
    array([0, 0, 0, 1, 1, 1])
    """

    labels_: Array
    linkage_matrix_: Array
    children_: Array
    distances_: Array
    n_clusters_: int
    n_leaves_: int
    n_connected_components_: int

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        memory: Any = None,
        connectivity: Any = None,
        compute_full_tree: bool | str = "auto",
        linkage: str = "ward",
        distance_threshold: float | None = None,
        compute_distances: bool = False,
        device: str | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.metric_params = metric_params
        self.memory = memory
        self.connectivity = connectivity
        self.compute_full_tree = compute_full_tree
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.compute_distances = compute_distances
        self.device = device
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Build the tree and cut it.

        Parameters
        ----------
        X : array-like of shape (n, d)
        y : ignored
        sample_weight : array-like of shape (n,), optional
            How many rows each row stands for. A row of weight 0 takes no part, and gets the label
            of its nearest row that does.

        Returns
        -------
        self
        """
        method = check_choice("linkage", self.linkage, METHODS)
        k, threshold = self._check_cut()
        with (
            read_for_linkage(
                X, method, self.metric, self.metric_params, sample_weight, self.device
            ) as (data, space),
            self._progress(data.n - 1, "merge") as progress,
        ):
            n, counted = data.n, data.drop_zero_weights().n
            graph, components = _read_connectivity(self.connectivity, X, space)
            if k is not None:
                check_cluster_count(k, data.drop_zero_weights())
            if joins := 0 if k is None else max(components - k, 0):
                message = (
                    f"The connectivity graph has {components} connected components, more than "
                    f"n_clusters={k}, so the nearest ones were joined. More edges would connect it."
                )
                warn(message)
            tree = build_tree(space, method, graph, progress.update, joins)
            if k is None:
                k = counted - merges_below(tree[n - counted :], threshold)
            whole = _joined_at_infinity(tree, n)
            self._store(
                X,
                data,
                labels_=data.to_output(labels_after(tree, n, n - k)),
                linkage_matrix_=data.to_output(whole),
                children_=data.to_output(whole[:, :2].astype(np.int64)),
                distances_=data.to_output(whole[:, 2].copy()),
                n_clusters_=k,
                n_leaves_=n,
                n_connected_components_=components,
            )
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """`fit`, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def _check_cut(self) -> tuple[int | None, float]:
        check_flag("compute_distances", self.compute_distances)
        if self.compute_full_tree not in ("auto", True, False):
            raise ParameterError(
                f"compute_full_tree must be 'auto', True or False, got {self.compute_full_tree!r}."
            )
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise ParameterError(
                "Exactly one of n_clusters and distance_threshold has to be set, and the other "
                "needs to be None."
            )
        if self.n_clusters is not None:
            return check_integer("n_clusters", self.n_clusters, at_least=1), math.inf
        threshold = self.distance_threshold
        return None, check_number("distance_threshold", threshold, at_least=0, at_most=math.inf)


def _read_connectivity(
    connectivity: Any, X: Any, space: Space
) -> tuple[sparse.csr_array | None, int]:
    """The graph between the rows of positive weight, and its number of components."""
    if connectivity is None:
        return None, 1
    graph = connectivity(X) if callable(connectivity) else connectivity
    if not sparse.issparse(graph):
        graph = to_host(as_array(graph, "connectivity"))
    if graph.shape != (space.n, space.n):
        raise ValueError(
            f"connectivity must have shape {(space.n, space.n)}, but has shape {graph.shape}."
        )
    graph = sparse.csr_array(graph, dtype=float, copy=True)
    if np.isnan(graph.data).any():
        raise ValueError("connectivity contains NaN.")
    kept = np.flatnonzero(space.host_weights())
    graph = (graph != 0)[kept][:, kept]
    return graph, int(connected_components(graph, directed=False, return_labels=False))


def _joined_at_infinity(tree: np.ndarray, n: int) -> np.ndarray:
    """A short linkage matrix, made whole so that SciPy can read it."""
    tops = np.ones(n + len(tree), bool)
    tops[tree[:, :2].astype(np.int64)] = False
    names, sizes = np.flatnonzero(tops), np.concatenate([np.ones(n), tree[:, 3]])[tops]
    grown = np.concatenate([names[:1], np.arange(len(tops), 2 * n - 1)])[:-1]
    pairs = np.sort(np.column_stack([grown, names[1:]]), axis=1)
    return np.vstack(
        [tree, np.column_stack([pairs, np.full(len(pairs), np.inf), sizes.cumsum()[1:]])]
    )
