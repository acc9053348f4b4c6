"""HDBSCAN, on the exact spanning tree of mutual reachability."""

import math
from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin

from covey.data.rows import Rows
from covey.density.hdbscan.condensed_tree import condense, select
from covey.density.hdbscan.membership import (
    Hierarchy,
    centers_of,
    label_rows,
    place_rows,
    strengths_of,
)
from covey.density.hdbscan.reachability import reachability_tree
from covey.distances.metric import require_coordinates
from covey.distances.reading import Targets, read_space
from covey.estimator import Estimator
from covey.graphs.linkage_matrix import labels_after
from covey.ops import Array, namespace
from covey.ops.arrays import move
from covey.parameters import check_choice, check_flag, check_integer, check_number


class HDBSCAN(ClusterMixin, Estimator):
    """Exact hierarchical density-based clustering, for clusters of unlike density.

    It is DBSCAN at every `eps` at once, keeping the clusters that last the longest. Memory is
    linear, and the clusters do not depend on the order of the rows.

    Parameters
    ----------
    min_cluster_size : int, default=5
        The fewest rows, or the least weight, of a cluster.
    min_samples : int, optional
        A row's core distance holds this many rows, itself included. By default `min_cluster_size`.
    cluster_selection_epsilon : float, default=0.0
        Clusters that part at less than this distance stay together.
    max_cluster_size : int, optional
        "eom" chooses no larger cluster.
    metric : str, default="euclidean"
        Any metric of `pairwise_distances` but "kl". With "precomputed", `X` is a square matrix of
        distances, or a sparse graph in which missing pairs are infinitely far apart.
    metric_params : dict, optional
        The metric's `p`, `V`, `VI` or `unit`.
    alpha : float, default=1.0
        Two rows are at the greatest of their core distances and their distance over `alpha`.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
    leaf_size : int, default=40
    n_jobs : int, optional
    cluster_selection_method : {"eom", "leaf"}, default="eom"
        The clusters with the most excess of mass, or the smallest.
    allow_single_cluster : bool, default=False
    store_centers : {None, "centroid", "medoid", "both"}, default=None
    copy : bool, default=True
        `algorithm`, `leaf_size`, `n_jobs` and `copy` are accepted for scikit-learn's sake, and do
        nothing.
    device : {None, "cpu", "cuda", "cuda:N"}, default=None
        Where to compute. None follows the data.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    labels_ : int64 array of shape (n,)
        Clusters are numbered from the largest down. Noise is -1.
    probabilities_ : float64 array of shape (n,)
        The density at which a row leaves its cluster, over that at which the cluster ends.
    centroids_, medoids_ : float64 arrays of shape (n_clusters, d)
        If `store_centers` asks for them. Rows count by their weights times their probabilities.
    n_features_in_ : int
    feature_names_in_ : array of str
        Only if `X` has column names.

    Examples
    --------
    >>> from covey import HDBSCAN
    >>> X = [[0.0], [0.1], [0.2], [0.3], [20.0], [22.0], [24.0], [90.0]]
    >>> model = HDBSCAN(min_cluster_size=3).fit(X)
    >>> model.labels_
    array([ 0,  0,  0,  0,  1,  1,  1, -1])
    >>> model.predict([[21.0], [-50.0]])
    array([ 1, -1])
    """

    labels_: Array
    probabilities_: Array
    centroids_: Array
    medoids_: Array
    _rows: Array | None
    _hierarchy: Hierarchy

    def __init__(
        self,
        min_cluster_size: int = 5,
        min_samples: int | None = None,
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 40,
        n_jobs: int | None = None,
        cluster_selection_method: str = "eom",
        allow_single_cluster: bool = False,
        store_centers: str | None = None,
        copy: bool = True,
        *,
        device: str | None = None,
        verbose: int = 0,
    ) -> None:
        self.min_cluster_size = min_cluster_size
        self.min_samples = min_samples
        self.cluster_selection_epsilon = cluster_selection_epsilon
        self.max_cluster_size = max_cluster_size
        self.metric = metric
        self.metric_params = metric_params
        self.alpha = alpha
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs
        self.cluster_selection_method = cluster_selection_method
        self.allow_single_cluster = allow_single_cluster
        self.store_centers = store_centers
        self.copy = copy
        self.device = device
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the clusters.

        Parameters
        ----------
        X : array-like of shape (n, d)
        y : ignored
        sample_weight : array-like of shape (n,), optional
            How many rows each row stands for. A row of weight 0 is labeled as by `predict`.

        Returns
        -------
        self
        """
        least, min_samples, alpha, rule = self._check_parameters()
        with read_space(
            X,
            self.metric,
            self.metric_params,
            is_search=True,
            device=self.device,
            sample_weight=sample_weight,
            symmetric_for="HDBSCAN",
        ) as (data, space):
            weights = space.host_weights()
            total = data.n if data.weights is None else math.fsum(weights)
            if total < min_samples:
                raise ValueError(
                    f"min_samples={min_samples} is more than the rows in X: n_samples={total:g}."
                )
            kept, others = np.flatnonzero(weights), np.flatnonzero(weights == 0)
            counted, indices = space.drop_zero_weights()
            with self._progress(counted.n - 1, "edge") as progress:
                tree, cores = reachability_tree(counted, min_samples, alpha, progress.update)
            clusters, holders, leaving = condense(tree, cores, weights[kept], least)
            found = label_rows(clusters, select(clusters, *rule), holders, leaving, epsilon=rule[2])
            counts = None if data.weights is None else weights[kept]
            hierarchy = Hierarchy(
                space.metric, min_samples, alpha, kept, counts, tree, cores, *found
            )
            labels, exits = np.empty(data.n, np.int64), np.empty(data.n)
            labels[kept], exits[kept] = hierarchy.labels, leaving
            if others.size:
                weightless = space.queries(data.to_device(others)).to(indices)
                labels[others], exits[others] = place_rows(weightless, hierarchy)
            strengths = strengths_of(labels, exits, hierarchy.deaths)
            centers = centers_of(self.store_centers, data, space, labels, strengths * weights)
            values = space.coordinates_of(data, indices)
            self._store(
                X,
                data,
                labels_=data.to_output(labels),
                probabilities_=data.to_output(strengths),
                _rows=None if values is None else data.to_output(values),
                _hierarchy=hierarchy,
                **centers,
            )
        for name in {"centroids_", "medoids_"} - centers.keys():
            self.__dict__.pop(name, None)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """`fit`, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def predict(self, X: Any) -> Array:
        """The cluster of each row's nearest fitted row, if it is within that cluster's reach.

        It is if their mutual reachability is less than the distance at which the cluster parted
        from the others. Any other row is noise. The rows of the fit get their `labels_`.

        Parameters
        ----------
        X : array-like of shape (m, d)
            With "precomputed", the distances to all the rows of the fit.

        Returns
        -------
        int64 array of shape (m,)
        """
        self._check_fitted()
        hierarchy = self._hierarchy
        with self._read_new(X, is_search=True, metric=hierarchy.metric) as rows:
            targets = Targets(hierarchy.metric, self._rows, hierarchy.kept)
            return rows.to_output(rows.map_concat(_labels_of_new, targets, hierarchy))

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> Array:
        """DBSCAN's clusters at one distance, without border points, from the fitted tree.

        Parameters
        ----------
        cut_distance : float
            Rows at a mutual reachability below this are joined.
        min_cluster_size : int, default=5
            Smaller clusters are noise, and so are rows of weight 0.

        Returns
        -------
        int64 array of shape (n,)
        """
        self._check_fitted()
        cut = check_number("cut_distance", cut_distance, at_least=0, at_most=math.inf)
        least, hierarchy = (
            check_integer("min_cluster_size", min_cluster_size, at_least=1),
            self._hierarchy,
        )
        pieces = labels_after(
            hierarchy.tree, len(hierarchy.kept), int((hierarchy.tree[:, 2] < cut).sum())
        )
        # The rows that a weight stands for are joined only beyond its core distance.
        weights = (
            None
            if hierarchy.weights is None
            else np.where(hierarchy.cores < cut, hierarchy.weights, 1)
        )
        is_large, labels = np.bincount(pieces, weights) >= least, np.full(self.labels_.shape, -1)
        labels[hierarchy.kept] = np.where(is_large, np.cumsum(is_large) - 1, -1)[pieces]
        return move(labels, namespace(self.labels_), self.labels_.device)

    def _check_parameters(self) -> tuple[int, int, float, tuple[bool, bool, float, float]]:
        """Returns the least size, `min_samples`, `alpha`, and the arguments of `select`."""
        least = check_integer("min_cluster_size", self.min_cluster_size, at_least=2)
        min_samples = least if self.min_samples is None else self.min_samples
        check_choice("algorithm", self.algorithm, ("auto", "ball_tree", "kd_tree", "brute"))
        check_integer("leaf_size", self.leaf_size, at_least=1)
        if self.store_centers is not None:
            check_choice("store_centers", self.store_centers, ("centroid", "medoid", "both"))
            require_coordinates(self.metric, "store_centers")
        most, method = self.max_cluster_size, self.cluster_selection_method
        rule = (
            check_choice("cluster_selection_method", method, ("eom", "leaf")) == "eom",
            check_flag("allow_single_cluster", self.allow_single_cluster),
            check_number("cluster_selection_epsilon", self.cluster_selection_epsilon, at_least=0),
            math.inf
            if most is None
            else float(check_integer("max_cluster_size", most, at_least=1)),
        )
        alpha = check_number("alpha", self.alpha, at_least=1e-30, at_most=1e30)
        return least, check_integer("min_samples", min_samples, at_least=1), alpha, rule

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.pairwise  # a graph, but not sparse rows
        return tags


def _labels_of_new(block: Rows, targets: Targets, hierarchy: Hierarchy) -> Array:
    return block.to_device(place_rows(targets.measured_from(block), hierarchy)[0])
