"""Divisive analysis."""

import math
from typing import Any, Self

from sklearn.base import ClusterMixin

from covey.distances.reading import read_space
from covey.estimator import Estimator, check_cluster_count
from covey.hierarchy.diana.division import Division
from covey.labels import numbered_by_first_row
from covey.ops import Array
from covey.parameters import ParameterError, check_choice, check_flag, check_integer, check_number


class DIANA(ClusterMixin, Estimator):
    """Kaufman and Rousseeuw's top-down clustering, as R's ``diana`` does it, in linear memory.

    To split a cluster, the row with the greatest mean distance to the others starts a splinter
    group. Then the row that is nearer to that group than to the rest, on average and by the most,
    moves over, until no row is.

    Parameters
    ----------
    n_clusters : int or None, default=2
        None if `distance_threshold` is given.
    metric : str, default="euclidean"
        Any metric of `pairwise_distances` but "kl". With "precomputed", `X` is a square matrix.
    metric_params : dict, optional
        The metric's `p`, `V`, `VI` or `unit`.
    split : {"diameter", "error", "size"}, default="diameter"
        The next cluster to split is the one where this is greatest. The error is the sum of
        squared distances over a cluster's pairs, divided by its size; if they are Euclidean, that
        is the sum of squares about its mean.
    distance_threshold : float, optional
        Split every cluster whose diameter is at least this.
    compute_full_tree : bool, default=False
        Whether to go on to single rows, for `linkage_matrix_` and `divisive_coefficient_`.
    device : {None, "cpu", "cuda", "cuda:N"}, default=None
        Where to measure distances. None follows the data.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    labels_ : int64 array of shape (n,)
        Clusters are numbered in the order of their first rows.
    n_clusters_ : int
    linkage_matrix_ : float64 array of shape (n - 1, 4), or None
        The splits from last to first, in SciPy's format. A height is the diameter of the cluster
        that was split.
    divisive_coefficient_ : float or None
        The mean over rows of 1 - the diameter of a row's last cluster / that of all the rows.
    n_features_in_ : int
    feature_names_in_ : array of str
        Only if `X` has column names.

    Examples
    --------
    >>> from covey import DIANA
    >>> model = DIANA(2, compute_full_tree=True).fit([[0], [1], [5], [7]])
    >>> model.labels_
    array([0, 0, 1, 1])
    >>> model.linkage_matrix_
    array([[0., 1., 1., 2.],
           [2., 3., 2., 2.],
           [4., 5., 7., 4.]])
    """

    labels_: Array
    n_clusters_: int
    linkage_matrix_: Array | None
    divisive_coefficient_: float | None

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        split: str = "diameter",
        distance_threshold: float | None = None,
        compute_full_tree: bool = False,
        device: str | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.metric_params = metric_params
        self.split = split
        self.distance_threshold = distance_threshold
        self.compute_full_tree = compute_full_tree
        self.device = device
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the clusters.

        Parameters
        ----------
        X : array-like of shape (n, d)
        y : ignored

        Returns
        -------
        self
        """
        order = check_choice("split", self.split, ("diameter", "error", "size"))
        whole_tree = check_flag("compute_full_tree", self.compute_full_tree)
        k, threshold = self._stopping_rule(order)
        with (
            read_space(
                X,
                self.metric,
                self.metric_params,
                device=self.device,
                symmetric_for="DIANA",
            ) as (data, space),
            self._progress(data.n - 1 if whole_tree else k and k - 1, "split") as progress,
        ):
            check_cluster_count(k or 1, data)
            division = Division(space, order)
            division.divide(k or data.n, threshold, progress.update)
            labels, count = numbered_by_first_row(division.labels), division.count
            if whole_tree:
                division.divide(data.n, 0.0, progress.update)
            linkage, coefficient = division.tree() if whole_tree else (None, None)
            self._store(
                X,
                data,
                labels_=data.to_output(labels),
                n_clusters_=count,
                linkage_matrix_=None if linkage is None else data.to_output(linkage),
                divisive_coefficient_=coefficient,
            )
        return self

    def _stopping_rule(self, order: str) -> tuple[int | None, float]:
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise ParameterError("Exactly one of n_clusters and distance_threshold must be None.")
        if self.distance_threshold is None:
            return check_integer("n_clusters", self.n_clusters, at_least=1), 0.0
        if order != "diameter":
            raise ParameterError("distance_threshold is a diameter, so it needs split='diameter'.")
        value = self.distance_threshold
        return None, check_number("distance_threshold", value, at_least=0, at_most=math.inf)
