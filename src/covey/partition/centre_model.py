"""What the k-means estimators share: their geometry, their starts and their fitted methods."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin

from covey.data import Random, Rows, read_array, read_rows
from covey.distances.metric import settle_metric
from covey.distances.transforms import by_blocks, unit_length
from covey.estimator import Estimator, warn_of_few_rows
from covey.ops import Array, Extent, portable
from covey.parameters import ParameterError, check_choice, check_integer
from covey.partition.lloyd import Solution
from covey.partition.seeding import greedy_seeds


class CentreModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):
    """An estimator whose clusters are the rows nearest to each of `cluster_centers_`."""

    metric: str
    cluster_centers_: Array
    labels_: Array
    inertia_: float
    _spherical: bool

    def predict(self, X: Any) -> Array:
        """The index of each row's nearest centre, with ties to the lowest.

        Parameters
        ----------
        X : array-like of shape (m, d)

        Returns
        -------
        int32 array of shape (m,)
        """
        with self._read_new(X) as (rows, centres):
            rows = in_geometry(rows, self._spherical)
            return rows.result(nearest_labels(rows, centres, self._spherical))

    def transform(self, X: Any) -> Array:
        """The distance from each row to each centre.

        Parameters
        ----------
        X : array-like of shape (m, d)

        Returns
        -------
        array of shape (m, n_clusters)
            float32 if `X` is, and otherwise float64.
        """
        with self._read_new(X, job="matrices") as (rows, centres):
            metric = settle_metric("cosine" if self._spherical else "euclidean", None, rows)
            dtype = rows.xp.float32 if rows.single else rows.xp.float64
            rows.check_room(rows.n * centres.shape[0], dtype, "Transform a block of X at a time")
            X, Y = metric.transform(rows).X, metric.transform(replace(rows, X=centres)).X
            return rows.result(rows.ops.pairwise(X, Y, metric.distance, dtype))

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
        with self._read_new(X, sample_weight) as (rows, centres):
            rows = in_geometry(rows, self._spherical)
            labels = nearest_labels(rows, centres, self._spherical)
            return -cost_of(rows, centres, labels, self._spherical)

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

    def _is_spherical(self) -> bool:
        if not isinstance(self.metric, str) or self.metric not in ("euclidean", "cosine"):
            raise ParameterError(
                f"{type(self).__name__} takes means, so metric must be 'euclidean' or 'cosine', "
                f"got {self.metric!r}. KMedoids takes any metric."
            )
        return self.metric == "cosine"

    @contextmanager
    def _read_new(
        self, X: Any, sample_weight: Any = None, job: str = "centres"
    ) -> Iterator[tuple[Rows, Array]]:
        """Rows for a fitted model, and its centres beside them."""
        self._check_fitted()
        k = self.cluster_centers_.shape[0]
        with read_rows(X, sample_weight, job=job, device=self.device, other_rows=k) as rows:
            self._check_columns(X, rows)
            yield rows, rows.beside(self.cluster_centers_)

    def _store_solution(
        self, X: Any, rows: Rows, solution: Solution, spherical: bool, **fitted: Any
    ) -> None:
        """Store a solution that was found on the `counted` part of `rows`."""
        centres, labels, cost = solution.centres, solution.labels, solution.cost
        warn_of_few_rows(solution.n_filled, centres.shape[0])
        if labels.shape[0] < rows.n:
            labels = nearest_labels(rows, centres, spherical)
        if spherical:
            cost = cost_of(rows, centres, labels, spherical)
        self._store(
            X,
            rows,
            cluster_centers_=rows.result(centres),
            labels_=rows.result(labels),
            inertia_=cost,
            _spherical=spherical,
            **fitted,
        )


class Starts:
    """A user's `init` and `n_init`, checked."""

    def __init__(self, init: Any, n_init: Any, k: int, random_runs: int) -> None:
        self.init, self.k = init, k
        self.name = (
            check_choice("init", init, ("k-means++", "random")) if isinstance(init, str) else None
        )
        self.is_fixed = self.name is None and not callable(init)
        if isinstance(n_init, str) and check_choice("n_init", n_init, ("auto",)):
            n_init = random_runs if self.name == "random" or callable(init) else 1
        runs = check_integer("n_init", n_init, at_least=1)
        self.runs = 1 if self.is_fixed else runs

    def draw(self, rows: Rows, random: Random, spherical: bool) -> Array:
        """One set of starting centres."""
        if self.name == "k-means++":
            return rows.values_at(greedy_seeds(rows, self.k, random))
        if self.name == "random":
            return rows.values_at(random.distinct_rows(rows, self.k))
        values = self.init
        if callable(values):
            values = values(rows.result(rows.X), self.k, random_state=random.legacy())
        centres = read_array(values, rows, "init", (self.k, rows.d))
        return unit_length(centres) if spherical else rows.xp.asarray(centres, copy=True)


def in_geometry(rows: Rows, spherical: bool) -> Rows:
    """The rows as k-means sees them: of unit length, if it goes by their directions."""
    return by_blocks(rows, rows.d, unit_length) if spherical else rows


def counted(rows: Rows, spherical: bool) -> Rows:
    """The rows that move the centres: those with a weight and, if it is needed, a direction."""
    rows = rows.with_weight()
    if spherical and not bool(rows.xp.all(directed := _has_direction(rows))):
        if not bool(rows.xp.any(directed)):
            raise ValueError("Every row of X is zero, so none has a direction to cluster by.")
        return rows.take(rows.xp.nonzero(directed)[0])
    return rows


def extent_with(rows: Rows, centres: Array) -> Extent:
    return rows.extent.including(portable.extent(centres))


def nearest_labels(rows: Rows, centres: Array, spherical: bool) -> Array:
    labels = rows.ops.nearest_centre(rows.X, centres, extent_with(rows, centres))
    return rows.xp.where(_has_direction(rows), labels, 0) if spherical else labels


def cost_of(rows: Rows, centres: Array, labels: Array, spherical: bool) -> float:
    """The weighted sum of squared distances, or else of cosine distances."""
    costs = rows.ops.paired_squares(rows.X, centres, labels)
    if spherical:
        costs = rows.xp.where(_has_direction(rows), costs / 2, 1.0)
    return float(rows.weighted_sum(costs))


def best_of(runs: int, run: Callable[[], Solution]) -> Solution:
    """The cheapest of several runs. A later one must win by more than rounding error."""
    best = run()
    for _ in range(1, runs):
        if best.cost == 0:
            break
        other = run()
        best = other if other.cost < best.cost * (1 - 1e-12) else best
    return best


def _has_direction(rows: Rows) -> Array:
    return rows.xp.vecdot(rows.X, rows.X) > 0
