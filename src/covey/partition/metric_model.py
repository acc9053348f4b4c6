"""The fitted methods of estimators whose cost is a sum of distances, under any metric."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from covey.data import Rows
from covey.distances.metric import Metric
from covey.distances.reading import read_measurable
from covey.estimator import warn_of_few_rows
from covey.ops import Array, Term
from covey.ops.arrays import row_blocks
from covey.partition.centre_model import CentreModel, extent_with


class MetricModel(CentreModel):
    """A `CentreModel` that measures by `_metric`.

    Under "precomputed", X holds the distances to the rows of the fit, and the centres are its
    columns `medoid_indices_`.
    """

    _metric: Metric
    medoid_indices_: Array

    def predict(self, X: Any) -> Array:
        """The int32 index of each row's nearest centre, with ties to the lowest."""
        with self._read_measured(X) as (rows, centres):
            return rows.result(rows.per_row(_labels_by, self._metric, centres))

    def transform(self, X: Any) -> Array:
        """The distance from each row to each centre: float32 if `X` is, and otherwise float64."""
        with self._read_measured(X) as (rows, centres):
            return rows.table(_distances_by, centres.shape[0], self._metric, centres)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the weighted sum of the distances from the rows to their nearest centres."""
        with self._read_measured(X, sample_weight) as (rows, centres):
            return -float(rows.with_weight().add(_cost_by, self._metric, centres))

    @property
    def _n_features_out(self) -> int:
        return (self.medoid_indices_ if self._metric.is_given else self.cluster_centers_).shape[0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags

    @contextmanager
    def _read_measured(self, X: Any, sample_weight: Any = None) -> Iterator[tuple[Rows, Array]]:
        """Rows for a fitted model, and its centres, both transformed for the metric."""
        self._check_fitted()
        metric, k = self._metric, self._n_features_out
        options: Any = {"device": self.device, "other_rows": k, "in_blocks": True}
        with read_measurable(X, sample_weight, metric.name, job="matrices", **options) as rows:
            self._check_columns(X, rows)
            if metric.is_given:
                yield rows, rows.beside(self.medoid_indices_)
            else:
                centres = transformed(metric, rows, rows.beside(self.cluster_centers_))
                yield metric.transform(rows), centres

    def _store_nearest(
        self, X: Any, given: Rows, metric: Metric, rows: Rows, centres: Array, **fitted: Any
    ) -> None:
        """Label the `given` rows, which are `rows` once transformed, and store the fit."""
        xp = rows.xp
        labels, distances = nearest_by(metric, rows, centres)
        counted = labels
        if rows.weights is not None:
            counted = labels[rows.weights > 0]
            distances = xp.where(rows.weights > 0, distances, 0.0)
        warn_of_few_rows(xp.unique_values(counted).shape[0], centres.shape[0])
        cost = float(rows.weighted_sum(distances))
        self._store(X, given, labels_=rows.result(labels), inertia_=cost, _metric=metric, **fitted)


def transformed(metric: Metric, rows: Rows, centres: Array) -> Array:
    """Centres that are beside `rows`, after the metric's transform."""
    return metric.transform(rows.holding(rows.X).with_values(centres)).X


def nearest_by(metric: Metric, rows: Rows, centres: Array) -> tuple[Array, Array]:
    """Each transformed row's nearest centre, and its distance."""
    xp, ops, distance = rows.xp, rows.ops, metric.distance
    if distance.term == Term.SQUARED:
        # `pairwise` may round differently from the arithmetic that decides.
        centres = xp.astype(centres, xp.float64)
        labels = ops.nearest_centre(rows.X, centres, extent_with(rows, centres))
        return labels, distance.from_keys(ops.paired_squares(rows.X, centres, labels))
    parts = []
    for block in row_blocks(rows.X, rows.n, centres.shape[0]):
        if metric.is_given:
            found = xp.astype(xp.take(rows.X[block, :], centres, axis=1), xp.float64)
        else:
            found = ops.pairwise(rows.X[block, :], centres, distance, xp.float64)
        least = xp.argmin(found, axis=1, keepdims=True)
        parts.append((xp.astype(least, xp.int32), xp.take_along_axis(found, least, axis=1)))
    labels, distances = (xp.concat(part)[:, 0] for part in zip(*parts, strict=True))
    return labels, distances


def _labels_by(block: Rows, metric: Metric, centres: Array) -> Array:
    return nearest_by(metric, block, centres)[0]


def _cost_by(block: Rows, metric: Metric, centres: Array) -> Array:
    return block.weighted_sum(nearest_by(metric, block, centres)[1])


def _distances_by(block: Rows, metric: Metric, centres: Array, dtype: Any) -> Array:
    if metric.is_given:
        return block.xp.astype(block.xp.take(block.X, centres, axis=1), dtype)
    return block.ops.pairwise(block.X, centres, metric.distance, dtype)
