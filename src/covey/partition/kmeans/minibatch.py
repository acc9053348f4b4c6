"""k-means from small random batches."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

from covey.data import Random, Rows, read_rows
from covey.data.randomness import RowSampler
from covey.estimator import check_cluster_count
from covey.ops import Array, SumGrid, to_host
from covey.parameters import check_flag, check_integer, check_number
from covey.partition.kmeans.center_model import (
    CenterModel,
    counted,
    in_geometry,
    labeled_cost,
    nearest_cost,
    nearest_labels,
    value_range_with,
)
from covey.partition.kmeans.distinct import distinct_rows
from covey.partition.kmeans.init import Starts
from covey.partition.kmeans.lloyd import Lloyd
from covey.partition.kmeans.running_means import RunningMeans
from covey.partition.scales import remote_limit, sample_with_remote_rows
from covey.partition.ties import is_cheaper

# The device is asked how the fit is going once in this many steps.
_STEPS_PER_CHECK = 10


class MiniBatchKMeans(CenterModel):
    """k-means from small random batches. The cost of a step does not depend on the size of `X`.

    Parameters
    ----------
    n_clusters : int, default=8
    init : str, array of shape (n_clusters, d) or callable, default="k-means++"
        As for `KMeans`, on a sample of `init_size` rows and the rows far outside it.
    max_iter : int, default=100
        The most passes over the data, counted in rows drawn.
    batch_size : int, default=1024
    verbose : int, default=0
        Whether to show a progress bar.
    compute_labels : bool, default=True
        Whether to end with a pass over all the rows, which sets `labels_` and `inertia_` and
        moves any center that has no row.
    random_state : int, Generator or RandomState, optional
    tol : float, default=0.0
        Stop when a step's squared shift of the centers is at most this times the columns' mean
        variance, and is small beside the gaps between the centers. 0 turns the rule off.
    max_no_improvement : int or None, default=10
        Stop when the smoothed cost of the batches has not fallen for this many steps. Remote rows
        are left out of it. Both rules are checked every 10 steps.
    init_size : int, optional
        By default three times `batch_size`, and at least three times `n_clusters`.
    n_init : int or "auto", default="auto"
        The starts to compare on a sample; only the best is run. "auto" is 3 for "random" or a
        callable, and otherwise 1.
    reassignment_ratio : float, default=0.01
        A center whose count is below this share of the largest moves in among the rows of the
        batch, if that lowers the cost of the rows seen. In `partial_fit`, so does one that has had
        no row among ``10 * n_clusters / reassignment_ratio``.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" is spherical k-means, which clusters directions and has centers of length 1.
    device : {None, "cpu", "cuda", "cuda:N"}, default=None
        Where to compute. None follows the data.

    Attributes
    ----------
    cluster_centers_ : float64 array of shape (n_clusters, d)
    labels_ : int32 array of shape (n,)
        Only with `compute_labels`. After `partial_fit`, the labels of the last batch.
    inertia_ : float
        As for `KMeans`. Without `compute_labels`, an estimate from the batches.
    n_iter_ : int
        The passes over the data.
    n_steps_ : int
        The batches.
    n_features_in_ : int
    feature_names_in_ : array of str
        Only if `X` has column names.

    Examples
    --------
    >>> from covey import MiniBatchKMeans
    >>> model = MiniBatchKMeans(2, init=[[0], [9]])
    >>> model.partial_fit([[1], [10]]).partial_fit([[3], [12]]).cluster_centers_
    array([[ 2.],
           [11.]])
    """

    n_iter_: int
    n_steps_: int
    _counts: Array

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int = 0,
        compute_labels: bool = True,
        random_state: Any = None,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: int | str = "auto",
        reassignment_ratio: float = 0.01,
        metric: str = "euclidean",
        device: str | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.verbose = verbose
        self.compute_labels = compute_labels
        self.random_state = random_state
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.init_size = init_size
        self.n_init = n_init
        self.reassignment_ratio = reassignment_ratio
        self.metric = metric
        self.device = device

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the centers.

        Parameters
        ----------
        X : array-like of shape (n, d)
        y : ignored
        sample_weight : array-like of shape (n,), optional
            How many rows each row stands for. Batches are drawn by weight.

        Returns
        -------
        self
        """
        starts = self._check_parameters()
        spherical, random = self._is_spherical(), Random(self.random_state)
        with (
            read_rows(
                X,
                sample_weight,
                device=self.device,
                in_blocks=True,
                takes_sparse=True,
            ) as data,
            self._progress(None, "step") as progress,
        ):
            data = in_geometry(data, spherical)
            rows, xp, k = counted(data, spherical), data.xp, starts.k
            check_cluster_count(k, rows)
            centers = self._start(rows, starts, random, spherical)
            value_range = value_range_with(rows, centers)
            means = RunningMeans(centers, xp.zeros_like(centers[:, 0]), value_range, spherical)
            # Bounds would not repay their memory in the one or two full passes here.
            lloyd = Lloyd(replace(rows, share=0.0), k, value_range, spherical)
            steps, estimate = 0, 0.0
            has_few_rows = distinct_rows(rows, k).shape[0] < k
            # No batch can tell a center that has no rows at all from one whose rows are rare.
            if starts.name is None or has_few_rows or self.tol > 0:
                means.centers = lloyd.finish(centers, 0).centers
            if not has_few_rows:
                steps, estimate = self._descend(rows, means, random, lloyd, progress.update)
            # A drawn row counts for 1, and a row of a later `partial_fit` counts for its weight.
            unit = 1.0 if rows.weights is None else float(xp.mean(rows.weights))
            fitted = {
                "n_steps_": steps,
                "n_iter_": math.ceil(steps * min(self.batch_size, rows.n) / rows.n),
                "_counts": data.to_output(means.counts * unit),
            }
            if self.compute_labels or has_few_rows:
                self._store_solution(X, data, lloyd, lloyd.finish(means.centers, 0), **fitted)
            else:
                cost = estimate * rows.n * unit / (2 if spherical else 1)
                self._store_unlabeled(X, data, means.centers, cost, spherical, **fitted)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Take one step with `X` as the batch. The first call also chooses the start from it.

        Parameters
        ----------
        X : array-like of shape (m, d)
        y : ignored
        sample_weight : array-like of shape (m,), optional

        Returns
        -------
        self
        """
        starts = self._check_parameters()
        begun = hasattr(self, "cluster_centers_")
        spherical = self._spherical if begun else self._is_spherical()
        with read_rows(X, sample_weight, device=self.device, takes_sparse=True) as data:
            if begun:
                self._check_columns(X, data)
            data = in_geometry(data, spherical)
            batch = counted(data, spherical)
            if begun:
                centers, counts = (
                    data.to_device(self.cluster_centers_),
                    data.to_device(self._counts),
                )
            else:
                check_cluster_count(starts.k, batch)
                centers = self._start(batch, starts, Random(self.random_state), spherical)
                counts = data.xp.zeros_like(centers[:, 0])
            means = RunningMeans(centers, counts, value_range_with(batch, centers), spherical)
            squares = means.step(batch, batch.sum_grid())
            means.reassign(batch, squares, self.reassignment_ratio, give_up=True)
            steps = self.n_steps_ + 1 if begun else 1
            fitted = {"n_steps_": steps, "_counts": data.to_output(means.counts)}
            if self.compute_labels:
                labels = nearest_labels(data, means.centers, spherical)
                cost = float(labeled_cost(data, means.centers, spherical, labels))
                fitted["labels_"] = data.to_output(labels)
            else:
                cost = float(batch.weighted_sum(squares)) / (2 if spherical else 1)
            self._store_unlabeled(X, data, means.centers, cost, spherical, begun, **fitted)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """`fit`, and return each row's label."""
        self.fit(X, sample_weight=sample_weight)
        return self.labels_ if self.compute_labels else self.predict(X)

    def _check_parameters(self) -> Starts:
        check_integer("max_iter", self.max_iter, at_least=1)
        check_integer("batch_size", self.batch_size, at_least=1)
        check_flag("compute_labels", self.compute_labels)
        check_number("tol", self.tol, at_least=0)
        check_number("reassignment_ratio", self.reassignment_ratio, at_least=0)
        if self.max_no_improvement is not None:
            check_integer("max_no_improvement", self.max_no_improvement, at_least=0)
        if self.init_size is not None:
            check_integer("init_size", self.init_size, at_least=1)
        k = check_integer("n_clusters", self.n_clusters, at_least=1)
        return Starts(self.init, self.n_init, k, random_runs=3)

    def _start(self, rows: Rows, starts: Starts, random: Random, spherical: bool) -> Array:
        """The start that is cheapest on a sample."""
        size = self.init_size or max(3 * self.batch_size, 3 * starts.k)
        size = size if size >= starts.k else 3 * starts.k
        rows = sample_with_remote_rows(rows, size, random)
        best, least = None, math.inf
        for _ in range(starts.runs):
            centers = starts.draw(rows, random, spherical)
            cost = float(nearest_cost(rows, centers, spherical)) if starts.runs > 1 else 0.0
            if is_cheaper(cost, than=least):
                best, least = centers, cost
        return best

    def _descend(
        self,
        rows: Rows,
        means: RunningMeans,
        random: Random,
        lloyd: Lloyd,
        tick: Callable[[], object],
    ) -> tuple[int, float]:
        """Take steps until a rule says stop. Returns their number, and a row's smoothed cost."""
        xp, size = rows.xp, min(self.batch_size, rows.n)
        most_steps = self.max_iter * rows.n // size
        sampler, plain = RowSampler(rows, random), replace(rows, weights=None)
        grid = SumGrid.for_rows(size * _STEPS_PER_CHECK, rows.value_range)
        trend = _Trend(min(2 * size / (rows.n + 1), 1.0), self.max_no_improvement)
        while True:
            report = []
            drawn = sampler.draw(size * min(_STEPS_PER_CHECK, most_steps - trend.steps))
            for batch in plain.batches(drawn, size):
                before = means.centers
                squares = means.step(batch, grid)
                report.append(squares)
                tick()
            # One remote row in a batch would hide the trend of all the others for many steps.
            table, limit = xp.stack(report), remote_limit(batch, squares, power=2)
            near = xp.where((table <= limit) | (limit == 0), table, 0.0)
            costs = to_host(xp.stack([xp.mean(table, axis=1), xp.mean(near, axis=1)])).tolist()
            stalled = [trend.has_stalled(*both) for both in zip(*costs, strict=True)]
            if self.tol > 0:
                shifts = xp.sum(xp.square(means.centers - before), axis=1)
                is_small = float(xp.sum(shifts)) <= self.tol * lloyd.variance
                if is_small and float(lloyd.relative_shift(shifts, means.centers)) <= self.tol:
                    return trend.steps, trend.estimate
            if any(stalled) or trend.steps >= most_steps:
                return trend.steps, trend.estimate
            means.reassign(batch, squares, self.reassignment_ratio)

    def _store_unlabeled(
        self,
        X: Any,
        rows: Rows,
        centers: Array,
        cost: float,
        spherical: bool,
        begun: bool = False,
        **fitted: Any,
    ) -> None:
        """Store centers that did not come from a pass over all the rows."""
        if not begun:
            self._store(X, rows)
        self.__dict__.pop("labels_", None)
        self.__dict__.update(
            fitted, cluster_centers_=rows.to_output(centers), inertia_=cost, _spherical=spherical
        )


class _Trend:
    """Moving averages of the batches' costs: `estimate` with remote rows, `smoothed` without."""

    def __init__(self, rate: float, patience: int | None) -> None:
        self._rate, self._patience = rate, math.inf if patience is None else patience
        self.steps, self.estimate, self.smoothed = 0, 0.0, 0.0
        self._best, self._best_step = math.inf, 0

    def has_stalled(self, cost: float, near_cost: float) -> bool:
        self.steps += 1
        # The first cost is that of the start, which says nothing about the trend.
        rate = 1.0 if self.steps <= 2 else self._rate
        self.estimate = (1 - rate) * self.estimate + rate * cost
        self.smoothed += rate * (near_cost - self.smoothed)
        if self.steps <= 2 or is_cheaper(self.smoothed, than=self._best):
            self._best, self._best_step = self.smoothed, self.steps
            return False
        return self.steps - self._best_step >= self._patience
