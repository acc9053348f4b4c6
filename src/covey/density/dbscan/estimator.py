"""DBSCAN, as three searches that store no neighborhood."""

import math
from collections.abc import Callable
from typing import Any, Self

import array_api_compat as compat
from sklearn.base import ClusterMixin

from covey.data import Rows
from covey.data.blocks import Blocks
from covey.density.dbscan.cells import Reach, core_rows
from covey.distances.metric import Metric
from covey.distances.reading import Targets, read_space
from covey.distances.space import Space
from covey.estimator import Estimator
from covey.labels import labels_at
from covey.ops import Array
from covey.ops.core_distances import on_grid
from covey.parameters import check_choice, check_integer, check_number


class DBSCAN(ClusterMixin, Estimator):
    """Exact density-based clustering, in linear memory whatever `eps` is.

    A core point has at least `min_samples` rows within `eps`, itself included. Core points within
    `eps` of each other share a cluster. Any other row joins its nearest core point within `eps`,
    or is noise. The clusters do not depend on the order of the rows.

    Parameters
    ----------
    eps : float, default=0.5
        The radius of a neighborhood. A row at exactly this distance is inside.
    min_samples : int, default=5
        The rows, or the weight, that a core point has in its neighborhood.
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
    _takes_sparse = True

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
            read_space(
                X,
                self.metric,
                self.metric_params,
                is_search=True,
                device=self.device,
                sample_weight=sample_weight,
                p=self.p,
                symmetric_for="DBSCAN",
                in_blocks=compat.is_dask_array(X),
                takes_sparse=True,
            ) as (data, space),
            self._progress(3, "search") as progress,
        ):
            if space.weights is not None:
                space = space.with_weights(on_grid(space.weights, min_samples))
            rows, metric, limit = space.rows, space.metric, space.distance.rdist_limit(eps)
            if isinstance(rows, Blocks):
                from covey.density.dbscan.dask import fit_partitioned

                reach = Reach(metric, limit, rows.value_range)
                labels, cores, components, core_labels = fit_partitioned(
                    data, rows, reach, min_samples
                )
                progress.update(3)
            else:
                labels, cores = _search(space, limit, min_samples, progress.update)
                components, core_labels = data.take(cores).X, data.xp.take(labels, cores)
            self._store(
                X,
                data,
                labels_=data.to_output(labels),
                core_sample_indices_=data.to_output(cores),
                components_=data.to_output(components),
                _core_labels=data.to_output(core_labels),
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
        metric, cores, labels = self._metric, self.components_, self._core_labels
        with self._read_new(X, is_search=True, metric=metric) as rows:
            if compat.is_dask_array(cores) and cores.shape[0]:
                from covey.density.dbscan.dask import predict_partitioned

                found = predict_partitioned(
                    metric.transform(rows), cores, labels, metric, self._limit
                )
            else:
                targets = Targets(metric, cores, self.core_sample_indices_)
                found = rows.map_concat(_nearest_core, targets, labels, self._limit)
            return rows.to_output(found)


def _search(
    space: Space, limit: float, min_samples: int, tick: Callable[[], object]
) -> tuple[Array, Array]:
    """The labels, and the indices of the core points."""
    rows, xp = space.rows, space.rows.xp
    is_core = core_rows(rows, space.radius_counts(limit, rows.weights, min_samples), min_samples)
    cores, others = xp.nonzero(is_core)[0], xp.nonzero(~is_core)[0]
    tick()
    labels = xp.full(rows.n, -1, dtype=xp.int64, device=rows.device)
    if cores.shape[0]:
        firsts = space.components(limit, cores)
        starts = xp.astype(firsts == rows.arange(cores.shape[0]), xp.int64)
        labels[is_core] = xp.take(xp.cumulative_sum(starts) - 1, firsts)
    tick()
    if cores.shape[0] and others.shape[0]:
        labels[~is_core] = labels_at(labels, space.queries(others).nearest_target(limit, cores))
    tick()
    space.drop_index()
    return labels, cores


def _nearest_core(block: Rows, cores: Targets, labels: Array, limit: float) -> Array:
    if labels.shape[0] == 0:
        return block.xp.full(block.n, -1, dtype=block.xp.int64, device=block.device)
    return labels_at(block.to_device(labels), cores.measured_from(block).nearest_target(limit))
