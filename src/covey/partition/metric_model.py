"""The fitted methods of estimators whose cost is a sum of distances, under any metric."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from covey.data import Rows
from covey.distances.metric import Metric
from covey.distances.reading import read_measurable
from covey.estimator import warn_of_few_rows
from covey.ops import Array, Job, Term
from covey.ops.arrays import row_blocks
from covey.partition.kmeans.center_model import CenterModel, value_range_with


class MetricModel(CenterModel):
    """A `CenterModel` that measures by `_metric`.

    Under "precomputed", X holds the distances to the rows of the fit, and the centers are its
    columns `medoid_indices_`.
    """

    _metric: Metric
    medoid_indices_: Array

    def predict(self, X: Any) -> Array:
        """The int32 index of each row's nearest center, with ties to the lowest."""
        with self._read_measured(X) as (rows, centers):
            return rows.to_output(rows.map_concat(_labels_by, self._metric, centers))

    def transform(self, X: Any) -> Array:
        """The distance from each row to each center: float32 if `X` is, and otherwise float64."""
        with self._read_measured(X) as (rows, centers):
            return rows.table(_distances_by, centers.shape[0], self._metric, centers)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the weighted sum of the distances from the rows to their nearest centers."""
        with self._read_measured(X, sample_weight) as (rows, centers):
            return -float(rows.drop_zero_weights().map_sum(_cost_by, self._metric, centers))

    @property
    def _n_features_out(self) -> int:
        return (
            self.medoid_indices_ if self._metric.is_precomputed else self.cluster_centers_
        ).shape[0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags

    @contextmanager
    def _read_measured(self, X: Any, sample_weight: Any = None) -> Iterator[tuple[Rows, Array]]:
        """Rows for a fitted model, and its centers, both transformed for the metric."""
        self._check_fitted()
        metric, k = self._metric, self._n_features_out
        options: Any = {"device": self.device, "other_rows": k, "in_blocks": True}
        with read_measurable(X, sample_weight, metric.name, job=Job.MATRICES, **options) as rows:
            self._check_columns(X, rows)
            if metric.is_precomputed:
                yield rows, rows.to_device(self.medoid_indices_)
            else:
                centers = transformed(metric, rows, rows.to_device(self.cluster_centers_))
                yield metric.transform(rows), centers

    def _store_nearest(
        self, X: Any, data: Rows, metric: Metric, rows: Rows, centers: Array, **fitted: Any
    ) -> None:
        """Label the `data` rows, which are `rows` once transformed, and store the fit."""
        xp = rows.xp
        labels, distances = nearest_by(metric, rows, centers)
        counted = labels
        if rows.weights is not None:
            counted = labels[rows.weights > 0]
            distances = xp.where(rows.weights > 0, distances, 0.0)
        warn_of_few_rows(xp.unique_values(counted).shape[0], centers.shape[0])
        cost = float(rows.weighted_sum(distances))
        self._store(
            X, data, labels_=rows.to_output(labels), inertia_=cost, _metric=metric, **fitted
        )


def transformed(metric: Metric, rows: Rows, centers: Array) -> Array:
    """Centers that are beside `rows`, after the metric's transform."""
    return metric.transform(rows.holding(rows.X).with_values(centers)).X


def nearest_by(metric: Metric, rows: Rows, centers: Array) -> tuple[Array, Array]:
    """Each transformed row's nearest center, and its distance."""
    xp, ops, distance = rows.xp, rows.ops, metric.distance
    if distance.term == Term.SQUARED:
        # `pairwise` may round differently from the arithmetic that decides.
        centers = xp.astype(centers, xp.float64)
        labels = ops.nearest_center(rows.X, centers, value_range_with(rows, centers))
        return labels, distance.from_rdists(ops.paired_squares(rows.X, centers, labels))
    parts = []
    for block in row_blocks(rows.X, rows.n, centers.shape[0]):
        if metric.is_precomputed:
            found = xp.astype(xp.take(rows.X[block, :], centers, axis=1), xp.float64)
        else:
            found = ops.pairwise(rows.X[block, :], centers, distance, xp.float64)
        least = xp.argmin(found, axis=1, keepdims=True)
        parts.append((xp.astype(least, xp.int32), xp.take_along_axis(found, least, axis=1)))
    labels, distances = (xp.concat(part)[:, 0] for part in zip(*parts, strict=True))
    return labels, distances


def _labels_by(block: Rows, metric: Metric, centers: Array) -> Array:
    return nearest_by(metric, block, centers)[0]


def _cost_by(block: Rows, metric: Metric, centers: Array) -> Array:
    return block.weighted_sum(nearest_by(metric, block, centers)[1])


def _distances_by(block: Rows, metric: Metric, centers: Array, dtype: Any) -> Array:
    if metric.is_precomputed:
        return block.xp.astype(block.xp.take(block.X, centers, axis=1), dtype)
    return block.ops.pairwise(block.X, centers, metric.distance, dtype)
