"""The exact silhouette, from each row's sum of distances to each cluster."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, cast

from covey.config import get_config
from covey.data import Random, Rows
from covey.data.labels import Groups, find_groups, read_groups
from covey.distances.metric import Metric
from covey.distances.precomputed import rounding_error
from covey.distances.reading import check_square, read_pair
from covey.metrics.centroids import check_scorable
from covey.ops import Array, Job, namespace
from covey.ops.arrays import row_blocks
from covey.ops.contracts import PrecomputedBackend
from covey.parameters import check_integer

# For each row, `distance_sums` of a set with itself holds two sums per cluster and this many more.
_SPARE_SUMS = 128


def silhouette_samples(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    device: str | None = None,
    n_jobs: int | None = None,
    **metric_params: Any,
) -> Array:
    """How much nearer each row is to its own cluster than to the next: (b - a) / max(a, b).

    a is the row's mean distance to the rest of its cluster, and b is the least of its mean
    distances to other clusters. A row that is alone in its cluster scores 0.

    Parameters
    ----------
    X : array-like of shape (n, d)
        With ``metric="precomputed"``, a dense square matrix of distances.
    labels : array-like of shape (n,)
        With 2 to n - 1 distinct values.
    metric : str, default="euclidean"
        Any metric of `pairwise_distances`.
    device : {None, "cpu", "cuda", "cuda:N"}, default=None
        Where to compute. None follows `X`.
    n_jobs : int, optional
        Accepted for scikit-learn's sake. Threads are set by `config_context`.
    **metric_params
        As for `pairwise_distances`.

    Returns
    -------
    float64 array of shape (n,)
        From -1 to 1, which is best.

    Examples
    --------
    >>> from covey.metrics import silhouette_samples
    >>> silhouette_samples([[0], [1], [5]], ["a", "a", "b"])
    array([0.8 , 0.75, 0.  ])
    """
    with read_pair(
        X, None, metric, metric_params, job=Job.MATRICES, device=device, takes_sparse=True
    ) as pair:
        rows, groups = pair.queries, read_groups(labels, pair.queries)
        if pair.metric.is_precomputed:
            _check_given(rows)
        return rows.to_output(silhouettes(rows, check_scorable(groups), pair.metric))


def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: str = "euclidean",
    sample_size: int | None = None,
    random_state: Any = None,
    device: str | None = None,
    n_jobs: int | None = None,
    **metric_params: Any,
) -> float:
    """The mean of `silhouette_samples`. It takes quadratic time and linear memory.

    Parameters
    ----------
    X : array-like of shape (n, d)
        With ``metric="precomputed"``, a dense square matrix of distances.
    labels : array-like of shape (n,)
        With 2 to n - 1 distinct values.
    metric : str, default="euclidean"
        Any metric of `pairwise_distances`.
    sample_size : int, optional
        Score only this many rows, drawn at random, as if there were no others.
    random_state : int, Generator or RandomState, optional
        For `sample_size`.
    device : {None, "cpu", "cuda", "cuda:N"}, default=None
        Where to compute. None follows `X`.
    n_jobs : int, optional
        Accepted for scikit-learn's sake. Threads are set by `config_context`.
    **metric_params
        As for `pairwise_distances`.

    Returns
    -------
    float
        From -1 to 1, which is best.

    Examples
    --------
    >>> from covey.metrics import silhouette_score
    >>> round(silhouette_score([[0], [1], [10], [11]], [0, 0, 1, 1]), 3)
    0.9
    """
    with read_pair(
        X, None, metric, metric_params, job=Job.MATRICES, device=device, takes_sparse=True
    ) as pair:
        rows, groups = pair.queries, read_groups(labels, pair.queries)
        if pair.metric.is_precomputed:
            _check_given(rows)
        if (chosen := draw_sample(rows, sample_size, random_state)) is not None:
            rows, groups = sample_of(rows, groups, pair.metric, chosen)
        return float(rows.xp.mean(silhouettes(rows, check_scorable(groups), pair.metric)))


def draw_sample(rows: Rows, sample_size: Any, random_state: Any) -> Array | None:
    """The indices of a sample of the rows, or None for all of them."""
    if sample_size is None or check_integer("sample_size", sample_size, at_least=1) >= rows.n:
        return None
    return Random(random_state).distinct_rows(rows, sample_size)


def sample_of(rows: Rows, groups: Groups, metric: Metric, chosen: Array) -> tuple[Rows, Groups]:
    rows, xp = rows.take(chosen), rows.xp
    if metric.is_precomputed:
        rows = rows.with_values(xp.take(rows.X, chosen, axis=1))
    return rows, find_groups(xp.take(groups.codes, chosen), "labels")


def silhouettes(rows: Rows, groups: Groups, metric: Metric) -> Array:
    """The silhouette of each of the rows, which `metric` has transformed."""
    xp = rows.xp
    order = xp.argsort(groups.codes, stable=True)
    starts = xp.cumulative_sum(groups.sizes, include_initial=True)
    measure: Callable[[Array], Array]
    if metric.is_precomputed:
        X, codes = rows.X, groups.codes
        measure = partial(
            cast(PrecomputedBackend, rows.ops).column_sums, columns=order, starts=starts
        )
    else:
        X, codes = rows.take(order).X, xp.take(groups.codes, order)
        measure = partial(rows.ops.distance_sums, Y=X, starts=starts, distance=metric.distance)
    sizes = xp.astype(groups.sizes, xp.float64)
    values = xp.concat(
        [
            _from_sums(sums[part, :], codes[block][part], sizes)
            for block, sums in _block_sums(X, groups.k, measure)
            for part in row_blocks(sums, sums.shape[0], groups.k)
        ]
    )
    return values if metric.is_precomputed else xp.take(values, xp.argsort(order, stable=False))


def _block_sums(
    X: Array, k: int, measure: Callable[[Array], Array]
) -> Iterator[tuple[slice, Array]]:
    """Each block of rows, and its sums by cluster."""
    n, numbers = X.shape[0], get_config().memory_budget // 8
    if n * (2 * k + _SPARE_SUMS) <= numbers:
        yield slice(0, n), measure(X)  # with one array on both sides, each pair is measured once
        return
    # The sums of the block before are still held while the next are made.
    size = max(1, numbers // (4 * k))
    for start in range(0, n, size):
        block = slice(start, min(start + size, n))
        yield block, measure(X[block, :])


def _from_sums(sums: Array, codes: Array, sizes: Array) -> Array:
    xp = namespace(sums)
    is_own = codes[:, None] == xp.arange(sizes.shape[0], dtype=xp.int64, device=sums.device)
    mates = xp.take(sizes, codes) - 1
    own = xp.take_along_axis(sums, codes[:, None], axis=1)[:, 0] / xp.clip(mates, min=1.0)
    other = xp.min(xp.where(is_own, math.inf, sums / sizes), axis=1)
    # As a ratio of the lesser to the greater, it also has a value where KL makes one infinite.
    scored = (mates > 0) & (own != other)
    ratio = xp.minimum(own, other) / xp.where(scored, xp.maximum(own, other), 1.0)
    return xp.where(scored, xp.where(own < other, 1 - ratio, ratio - 1), 0.0)


def _check_given(rows: Rows) -> None:
    check_square(rows)
    diagonal = rows.xp.linalg.diagonal(rows.X)
    if float(rows.xp.max(diagonal)) > rounding_error(rows):
        row = int(rows.xp.argmax(diagonal))
        raise ValueError(f"A precomputed matrix needs a zero diagonal. See row {row}.")
