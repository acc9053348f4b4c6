"""The fitted methods of estimators whose cost is a sum of distances, under any metric."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from covey.data import Rows
from covey.distances.metric import Metric
from covey.distances.reading import Targets
from covey.distances.space import Space
from covey.estimator import warn_of_few_rows
from covey.ops import Array
from covey.partition.kmeans.center_model import CenterModel


class MetricModel(CenterModel):
    """A `CenterModel` that measures by `_metric`.

    Under "precomputed", X holds the distances to the rows of the fit, and the centers are its
    columns `medoid_indices_`.
    """

    _metric: Metric
    _takes_sparse = False

    def predict(self, X: Any) -> Array:
        """The int32 index of each row's nearest center, with ties to the lowest."""
        with self._read_with_centers(X) as (rows, centers):
            return rows.to_output(rows.map_concat(_labels_by, centers))

    def transform(self, X: Any) -> Array:
        """The distance from each row to each center: float32 if `X` is, and otherwise float64."""
        with self._read_with_centers(X) as (rows, centers):
            return rows.table(_distances_by, self._n_features_out, centers)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the weighted sum of the distances from the rows to their nearest centers."""
        with self._read_with_centers(X, sample_weight) as (rows, centers):
            return -float(rows.drop_zero_weights().map_sum(_cost_by, centers))

    @contextmanager
    def _read_with_centers(
        self, X: Any, sample_weight: Any = None
    ) -> Iterator[tuple[Rows, Targets]]:
        self._check_fitted()
        indices = getattr(self, "medoid_indices_", None)
        with self._read_new(X, sample_weight, self._metric) as rows:
            yield rows, Targets(self._metric, self.cluster_centers_, indices)

    def _store_nearest(self, X: Any, data: Rows, to_centers: Space, **fitted: Any) -> None:
        """Label the rows, and store the fit."""
        xp = data.xp
        labels, distances = to_centers.nearest_center()
        counted = labels
        if data.weights is not None:
            counted = labels[data.weights > 0]
            distances = xp.where(data.weights > 0, distances, 0.0)
        warn_of_few_rows(xp.unique_values(counted).shape[0], to_centers.n_targets)
        fitted |= {"labels_": data.to_output(labels), "_metric": to_centers.metric}
        self._store(X, data, inertia_=float(data.weighted_sum(distances)), **fitted)


def _labels_by(block: Rows, centers: Targets) -> Array:
    return centers.measured_from(block).nearest_center()[0]


def _cost_by(block: Rows, centers: Targets) -> Array:
    return block.weighted_sum(centers.measured_from(block).nearest_center()[1])


def _distances_by(block: Rows, centers: Targets, dtype: Any) -> Array:
    return centers.measured_from(block).block(dtype=dtype)
