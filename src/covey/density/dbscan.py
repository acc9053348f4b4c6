"""DBSCAN, as three searches that store no neighbourhood."""

import math
from typing import Any, Self

from sklearn.base import ClusterMixin

from covey.data import Rows
from covey.data.rows import read_more_rows
from covey.density.border import label_by_nearest
from covey.distances.metric import Metric, settle_metric
from covey.distances.reading import check_square, read_measurable
from covey.estimator import Estimator
from covey.ops import Array
from covey.ops.contract import Points
from covey.parameters import check_choice, check_integer, check_number


class DBSCAN(ClusterMixin, Estimator):
    """Exact density-based clustering, in linear memory whatever `eps` is.

    A core point has at least `min_samples` rows within `eps`, itself included. Core points within
    `eps` of each other share a cluster. Any other row joins its nearest core point within `eps`,
    or is noise. The clusters do not depend on the order of the rows.

    Parameters
    ----------
    eps : float, default=0.5
        The radius of a neighbourhood. A row at exactly this distance is inside.
    min_samples : int, default=5
        The rows, or the weight, that a core point has in its neighbourhood.
    metric : str, default="euclidean"
        Any metric of `pairwise_distances` but "kl". With "precomputed", `X` is a square matrix of
        distances, or a sparse graph in which missing pairs are far apart.
    metric_params : dict, optional
        The metric's `p`, `V`, `VI` or `unit`.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
    leaf_size : int, default=30
    p : float, optional
        The power for "minkowski", 2 by default.
    n_jobs : int, optional
        `algorithm`, `leaf_size` and `n_jobs` are accepted for scikit-learn's sake, and do nothing.
    device : {None, "cpu", "cuda", "cuda:N"}, default=None
        Where to compute. None follows the data.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    labels_ : int64 array of shape (n,)
        Clusters are numbered in the order of their first core points. Noise is -1.
    core_sample_indices_ : int64 array of shape (n_core,)
    components_ : array of shape (n_core, d)
        A copy of the core points.
    n_features_in_ : int
    feature_names_in_ : array of str
        Only if `X` has column names.

    Examples
    --------
    >>> from covey import DBSCAN
    >>> model = DBSCAN(eps=3, min_samples=2).fit([[1, 2], [2, 2], [8, 7], [8, 8], [25, 80]])
    >>> model.labels_
    array([ 0,  0,  1,  1, -1])
    >>> model.predict([[9, 9], [50, 50]])
    array([ 1, -1])
    """

    labels_: Array
    core_sample_indices_: Array
    components_: Array
    _core_labels: Array
    _metric: Metric
    _limit: float

    def __init__(
        self,
        eps: float = 0.5,
        *,
        min_samples: int = 5,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = None,
        n_jobs: int | None = None,
        device: str | None = None,
        verbose: int = 0,
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.metric_params = metric_params
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.n_jobs = n_jobs
        self.device = device
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the clusters.

        Parameters
        ----------
        X : array-like of shape (n, d)
        y : ignored
        sample_weight : array-like of shape (n,), optional
            How many rows each row stands for. A row of weight 0 is never a core point.

        Returns
        -------
        self
        """
        eps = check_number("eps", self.eps, above=0, at_most=math.inf)
        min_samples = check_integer("min_samples", self.min_samples, at_least=1)
        check_choice("algorithm", self.algorithm, ("auto", "ball_tree", "kd_tree", "brute"))
        check_integer("leaf_size", self.leaf_size, at_least=1)
        with (
            read_measurable(
                X, sample_weight, self.metric, job="searches", device=self.device
            ) as given,
            self._progress(3, "search") as progress,
        ):
            metric = settle_metric(
                self.metric, self.metric_params, given, p=self.p, symmetric_for="DBSCAN"
            )
            if metric.is_given:
                check_square(given, symmetric_for="DBSCAN")
            rows, xp = metric.transform(given), given.xp
            limit = metric.distance.key_limit(eps)
            points = rows.ops.arrange(rows.X, metric.distance, rows.extent)
            is_core = _find_cores(rows, points, limit, min_samples)
            cores, others = xp.nonzero(is_core)[0], xp.nonzero(~is_core)[0]
            progress.update()
            labels = xp.full(rows.n, -1, dtype=xp.int64, device=rows.device)
            if cores.shape[0]:
                firsts = rows.ops.radius_components(rows.ops.subset(points, cores), limit)
                starts = xp.astype(firsts == rows.arange(cores.shape[0]), xp.int64)
                labels[is_core] = xp.take(xp.cumulative_sum(starts) - 1, firsts)
            progress.update()
            if cores.shape[0] and others.shape[0]:
                queries = rows.take(others)
                labels[~is_core] = label_by_nearest(queries, rows, points, labels, metric, limit)
            progress.update()
            self._store(
                X,
                given,
                labels_=given.result(labels),
                core_sample_indices_=given.result(cores),
                components_=given.result(given.take(cores).X),
                _core_labels=given.result(xp.take(labels, cores)),
                _metric=metric,
                _limit=limit,
            )
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """`fit`, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def predict(self, X: Any) -> Array:
        """The cluster of each row's nearest core point within `eps`, or else -1.

        Parameters
        ----------
        X : array-like of shape (m, d)
            With "precomputed", the distances to all the rows of the fit.

        Returns
        -------
        int64 array of shape (m,)
        """
        self._check_fitted()
        metric, n_cores = self._metric, self.components_.shape[0]
        with read_measurable(
            X, None, metric.name, job="searches", device=self.device, other_rows=n_cores
        ) as given:
            self._check_columns(X, given)
            queries, xp = metric.transform(given), given.xp
            if n_cores == 0:
                return given.result(xp.full(given.n, -1, dtype=xp.int64, device=given.device))
            labels = given.beside(self._core_labels)
            if metric.is_given:
                # The columns stand for all the rows of the fit, and only the cores may be chosen.
                rows, cores = queries, given.beside(self.core_sample_indices_)
                places = xp.clip(xp.searchsorted(cores, given.arange(given.d)), max=n_cores - 1)
                is_core = xp.take(cores, places) == given.arange(given.d)
                labels = xp.where(is_core, xp.take(labels, places), -1)
            else:
                rows = metric.transform(read_more_rows(self.components_, given, "components_"))
            points = rows.ops.arrange(
                rows.X, metric.distance, rows.extent.including(queries.extent)
            )
            return given.result(
                label_by_nearest(queries, rows, points, labels, metric, self._limit)
            )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        given = self.metric == "precomputed"
        tags.input_tags.pairwise = tags.input_tags.sparse = tags.input_tags.positive_only = given
        return tags


def _find_cores(rows: Rows, points: Points, limit: float, min_samples: int) -> Array:
    xp, weights = rows.xp, rows.weights
    if weights is None:
        return rows.ops.radius_counts(points, points, limit, enough=min_samples) >= min_samples
    # On this grid, sums up to min_samples are exact, so their order cannot decide who is a core.
    step = math.ldexp(1.0, min_samples.bit_length() - 52)
    gridded = xp.ceil(weights / step) * step
    counts = rows.ops.radius_counts(points, points, limit, gridded, min_samples)
    return (counts >= min_samples) & (weights > 0)
