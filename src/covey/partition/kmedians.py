"""k-medians: Manhattan distances, and centers at the medians of the coordinates."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Self

from covey.data import Random, Rows, read_rows
from covey.distances.coordinates import Coordinates
from covey.distances.metric import settle_metric
from covey.estimator import check_cluster_count
from covey.ops import Array, namespace, to_host
from covey.ops.arrays import contiguous, row_blocks
from covey.parameters import check_choice, check_integer, check_number
from covey.partition.kmeans.distinct import far_candidates, farthest_rows, replace_centers
from covey.partition.kmeans.init import Starts
from covey.partition.kmeans.lloyd import Solution
from covey.partition.medoids.dissimilarities import Dissimilarities, greedy_medoids
from covey.partition.metric_model import MetricModel
from covey.partition.scales import remote_limit, sample_with_remote_rows
from covey.partition.ties import is_cheaper

_MANHATTAN = settle_metric("manhattan", None)
_FEWEST_SEED_ROWS, _SEED_ROWS_PER_CENTER = 2**14, 32


class KMedians(MetricModel):
    """k-medians, which outliers cannot drag as they do k-means.

    Parameters
    ----------
    n_clusters : int, default=8
    init : {"k-medians++", "random"}, array or callable, default="k-medians++"
        The best of a few rows drawn by their distance, for each center in turn; rows drawn by
        weight; the centers themselves; or a function ``init(X, n_clusters, random_state)``.
        On a large input, "k-medians++" chooses among a sample of the rows.
    n_init : int or "auto", default="auto"
        The starts to try; the cheapest result is kept. "auto" is 10 for "random" or a callable,
        and otherwise 1.
    max_iter : int, default=300
        The most iterations from one start.
    tol : float, default=1e-4
        Stop when an iteration lowers the cost by less than this share of it, both with and without
        the remote rows. A run also stops when no label changes.
    verbose : int, default=0
        Whether to show a progress bar.
    random_state : int, Generator or RandomState, optional
    device : {None, "cpu", "cuda", "cuda:N"}, default=None
        Where to compute. None follows the data.

    Attributes
    ----------
    cluster_centers_ : float64 array of shape (n_clusters, d)
    labels_ : int32 array of shape (n,)
        Each row's nearest center. No cluster is empty if `X` has `n_clusters` distinct rows.
    inertia_ : float
        The weighted sum of Manhattan distances to the nearest center.
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : array of str
        Only if `X` has column names.

    Examples
    --------
    >>> from covey import KMedians
    >>> model = KMedians(2, init=[[0], [10]]).fit([[0], [1], [2], [10], [11], [90]])
    >>> model.cluster_centers_.ravel(), model.inertia_
    (array([ 1., 11.]), 82.0)
    """

    n_iter_: int

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-medians++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        device: str | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.device = device

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the centers.

        Parameters
        ----------
        X : array-like of shape (n, d)
        y : ignored
        sample_weight : array-like of shape (n,), optional
            How many rows each row stands for.

        Returns
        -------
        self
        """
        k = check_integer("n_clusters", self.n_clusters, at_least=1)
        greedy = isinstance(self.init, str) and (
            check_choice("init", self.init, ("k-medians++", "random")) == "k-medians++"
        )
        starts = Starts("k-means++" if greedy else self.init, self.n_init, k, random_runs=10)
        max_iter = check_integer("max_iter", self.max_iter, at_least=1)
        tol = check_number("tol", self.tol, at_least=0)
        random = Random(self.random_state)
        with (
            read_rows(X, sample_weight, device=self.device) as data,
            self._progress(None, "iteration") as progress,
        ):
            rows = data.drop_zero_weights()
            check_cluster_count(k, rows)
            best: Any = None
            for _ in range(starts.runs):
                start = _seeds(rows, k, random) if greedy else starts.draw(rows, random, False)
                solution = _alternate(rows, start, max_iter, tol, progress.update)
                if best is None or is_cheaper(solution.cost, than=best.cost):
                    best = solution
            fitted = {"cluster_centers_": data.to_output(best.centers), "n_iter_": best.n_iter}
            self._store_nearest(X, data, _to_centers(data, best.centers), **fitted)
        return self


def _to_centers(rows: Rows, centers: Array) -> Coordinates:
    return Coordinates(rows, _MANHATTAN, replace(rows, X=centers, weights=None))


def _seeds(rows: Rows, k: int, random: Random) -> Array:
    rows = sample_with_remote_rows(rows, max(_FEWEST_SEED_ROWS, _SEED_ROWS_PER_CENTER * k), random)
    return rows.values_at(greedy_medoids(Dissimilarities(Coordinates(rows, _MANHATTAN)), k, random))


def _alternate(
    rows: Rows, start: Array, max_iter: int, tol: float, tick: Callable[[], object]
) -> Solution:
    """Move the centers to their rows' medians, and the rows to their nearest centers, in turn."""
    xp, k = rows.xp, start.shape[0]
    now, old, n_iter = _assign(rows, start), None, 0
    while n_iter < max_iter:
        n_iter += 1
        # A cluster whose rows are the same has the same median, unless its center was replaced.
        if old is None or now.replaced:
            stale = rows.arange(k)
        else:
            moved = now.labels != old.labels
            stale = xp.unique_values(xp.concat([old.labels[moved], now.labels[moved]]))
        centers = xp.asarray(now.centers, copy=True)
        for j in to_host(stale).tolist():
            if now.starts[j] < now.starts[j + 1]:
                centers[j, :] = medians(rows.take(now.order[now.starts[j] : now.starts[j + 1]]))
        old, now = now, _assign(rows, centers)
        tick()
        settled = not now.replaced and bool(xp.all(now.labels == old.labels))
        if settled or (tol > 0 and _has_stalled(rows, old, now, tol)):
            break
    return Solution(now.centers, now.cost, n_iter, k)


class _Assignment(NamedTuple):
    centers: Array
    labels: Array
    distances: Array
    cost: float
    order: Array  # the rows, cluster by cluster
    starts: list[int]  # of each cluster in `order`, and then its end
    replaced: bool  # whether any center had no rows, and was moved


def _has_stalled(rows: Rows, old: _Assignment, now: _Assignment, tol: float) -> bool:
    if old.cost - now.cost > tol * now.cost:
        return False
    # A remote row can be nearly all of the cost, and hide what the others gain.
    xp, limit = rows.xp, remote_limit(rows, now.distances)
    before, after = (rows.weighted_sum(xp.minimum(a.distances, limit)) for a in (old, now))
    return bool(xp.abs(before - after) <= tol * after)


def _assign(rows: Rows, centers: Array) -> _Assignment:
    """Give each row to its nearest center, once centers without rows have moved to far ones."""
    xp, k, replaced = rows.xp, centers.shape[0], False
    while True:
        labels, distances = _to_centers(rows, centers).nearest_center()
        # Short integers are sorted by radix.
        order = xp.argsort(xp.astype(labels, xp.int16) if k < 2**15 else labels, stable=True)
        starts = xp.searchsorted(xp.take(labels, order), xp.astype(rows.arange(k + 1), xp.int32))
        empty, cost = starts[1:] == starts[:-1], float(rows.weighted_sum(distances))
        count = int(xp.count_nonzero(empty))
        if count == 0 or cost == 0:
            bounds = to_host(starts).tolist()
            return _Assignment(centers, labels, distances, cost, order, bounds, replaced)
        _, far = farthest_rows(rows, [far_candidates(rows, distances, count)], count)
        centers, replaced = replace_centers(centers, empty, far, rows), True


def medians(rows: Rows) -> Array:
    """Each column's weighted median: midway between two values if they halve the weight."""
    xp, found = rows.xp, []
    for some in row_blocks(rows.X, rows.d, rows.n // 8):
        columns = contiguous(rows.X[:, some].T, rows.X.dtype)
        if rows.weights is None:
            ordered = xp.sort(columns, axis=1, stable=False)
            middle = xp.stack([ordered[:, (rows.n - 1) // 2], ordered[:, rows.n // 2]], axis=1)
        else:
            middle = xp.take_along_axis(columns, _middle_places(columns, rows.weights), axis=1)
        found.append(xp.mean(xp.astype(middle, xp.float64), axis=1))
    return xp.concat(found)


def _middle_places(columns: Array, weights: Array) -> Array:
    """In each line, the places of the values where the running weight reaches and passes half."""
    xp = namespace(columns)
    order = xp.argsort(columns, axis=1, stable=False)
    ordered = xp.take(weights, xp.reshape(order, (-1,)))
    running = xp.cumulative_sum(xp.reshape(ordered, order.shape), axis=1)
    half = running[:, -1:] / 2
    # Weights such as tenths halve only up to rounding.
    ranks = [xp.count_nonzero(running < half * (1 + s), axis=1) for s in (-1e-12, 1e-12)]
    return xp.take_along_axis(order, xp.stack(ranks, axis=1), axis=1)
