"""What the k-means estimators share: their geometry, their starts and their fitted methods."""

from collections.abc import Callable
from functools import partial
from typing import Any

from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin

from covey.data import Rows
from covey.data.sparse_rows import SparseRows
from covey.distances.metric import settle_metric
from covey.distances.transforms import by_blocks, directions, unit_length
from covey.estimator import Estimator, warn_of_few_rows
from covey.ops import Array, ValueRange, portable
from covey.parameters import ParameterError
from covey.partition.kmeans.lloyd import Lloyd, Solution


class CenterModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):
    """An estimator whose clusters are the rows nearest to each of `cluster_centers_`."""

    metric: str
    cluster_centers_: Array
    labels_: Array
    inertia_: float
    _spherical: bool
    _takes_sparse = True

    def predict(self, X: Any) -> Array:
        """The index of each row's nearest center, with ties to the lowest.

        Parameters
        ----------
        X : array-like of shape (m, d)

        Returns
        -------
        int32 array of shape (m,)
        """
        with self._read_new(X) as rows:
            centers = rows.to_device(self.cluster_centers_)
            rows = in_geometry(rows, self._spherical)
            return rows.to_output(rows.map_concat(self._rule(centers)))

    def transform(self, X: Any) -> Array:
        """The distance from each row to each center.

        Parameters
        ----------
        X : array-like of shape (m, d)

        Returns
        -------
        array of shape (m, n_clusters)
            float32 if `X` is, and otherwise float64.
        """
        with self._read_new(X) as rows:
            centers = rows.to_device(self.cluster_centers_)
            return rows.table(_distances_to, centers.shape[0], centers, self._spherical)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the cost of `X`, measured as `inertia_` is.

        Parameters
        ----------
        X : array-like of shape (m, d)
        y : ignored
        sample_weight : array-like of shape (m,), optional

        Returns
        -------
        float
        """
        with self._read_new(X, sample_weight) as rows:
            centers = rows.to_device(self.cluster_centers_)
            rows = in_geometry(rows, self._spherical)
            return -float(rows.map_sum(_cost_by, self._rule(centers), centers, self._spherical))

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """`fit`, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """`fit`, then `transform` the same rows."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    @property
    def _n_features_out(self) -> int:
        return self.cluster_centers_.shape[0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _rule(self, centers: Array) -> Callable[[Rows], Array]:
        """The function that labels a block of new rows."""
        return partial(nearest_labels, centers=centers, spherical=self._spherical)

    def _is_spherical(self) -> bool:
        if not isinstance(self.metric, str) or self.metric not in ("euclidean", "cosine"):
            raise ParameterError(
                f"{type(self).__name__} takes means, so metric must be 'euclidean' or 'cosine', "
                f"got {self.metric!r}. KMedoids takes any metric."
            )
        return self.metric == "cosine"

    def _store_solution(
        self, X: Any, rows: Rows, lloyd: Lloyd, solution: Solution, **fitted: Any
    ) -> None:
        """Store a solution that `lloyd` found on the `counted` part of `rows`."""
        centers, cost, spherical = solution.centers, solution.cost, lloyd.spherical
        warn_of_few_rows(solution.n_filled, centers.shape[0])
        if lloyd.rows.n == rows.n:
            labels, cost = lloyd.labels(centers), cost / 2 if spherical else cost
        else:
            labels = rows.map_concat(nearest_labels, centers, spherical)
            cost = float(rows.map_sum(nearest_cost, centers, spherical)) if spherical else cost
        self._store(
            X,
            rows,
            cluster_centers_=rows.to_output(centers),
            labels_=rows.to_output(labels),
            inertia_=cost,
            _spherical=spherical,
            **fitted,
        )


def in_geometry(rows: Rows, spherical: bool) -> Rows:
    """The rows as k-means sees them: of unit length, if it goes by their directions."""
    return rows.mapped(_unit_rows) if spherical else rows


def counted(rows: Rows, spherical: bool) -> Rows:
    """The rows that move the centers: those with a weight and, if it is needed, a direction."""
    rows, xp = rows.drop_zero_weights(), rows.xp
    if spherical and not bool(xp.all(directed := xp.concat(rows.map(_has_direction)))):
        if not bool(xp.any(directed)):
            raise ValueError("Every row of X is zero, so none has a direction to cluster by.")
        return rows.only(xp.nonzero(directed)[0])
    return rows


def value_range_with(rows: Rows, centers: Array) -> ValueRange:
    return rows.value_range.including(portable.value_range(centers))


def nearest_labels(block: Rows, centers: Array, spherical: bool) -> Array:
    labels = block.ops.nearest_center(block.X, centers, value_range_with(block, centers))
    return block.xp.where(_has_direction(block), labels, 0) if spherical else labels


def nearest_squares(block: Rows, centers: Array) -> Array:
    return block.ops.paired_squares(block.X, centers, nearest_labels(block, centers, False))


def nearest_cost(block: Rows, centers: Array, spherical: bool) -> Array:
    return labeled_cost(block, centers, spherical, nearest_labels(block, centers, spherical))


def labeled_cost(block: Rows, centers: Array, spherical: bool, labels: Array) -> Array:
    """The weighted sum of squared distances to the rows' centers, or of cosine distances."""
    costs = block.ops.paired_squares(block.X, centers, labels)
    if spherical:
        costs = block.xp.where(_has_direction(block), costs / 2, 1.0)
    return block.weighted_sum(costs)


def _cost_by(block: Rows, rule: Callable[[Rows], Array], centers: Array, spherical: bool) -> Array:
    return labeled_cost(block, centers, spherical, rule(block))


def _unit_rows(block: Rows) -> Rows:
    if isinstance(block, SparseRows):
        return block.unit_length()
    return by_blocks(block, block.d, unit_length)


def _has_direction(block: Rows) -> Array:
    return block.is_nonzero()


def _distances_to(block: Rows, centers: Array, spherical: bool, dtype: Any) -> Array:
    metric = settle_metric("cosine" if spherical else "euclidean", None, block)
    X, Y = metric.transform(block).X, centers
    Y = directions(Y) if spherical else Y
    return block.ops.pairwise(X, Y, metric.distance, dtype)
