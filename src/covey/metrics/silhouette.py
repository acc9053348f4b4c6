"""The exact silhouette, from each row's sum of distances to each cluster."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from covey.data import Random, Rows
from covey.data.labels import Groups, find_groups, read_groups
from covey.distances.reading import read_space
from covey.distances.space import Space
from covey.metrics.centroids import check_scorable
from covey.ops import Array, namespace
from covey.ops.arrays import row_blocks
from covey.parameters import check_integer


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
    with _read(X, labels, metric, metric_params, device) as (space, groups):
        return space.rows.to_output(silhouettes(space, check_scorable(groups)))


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
    with _read(X, labels, metric, metric_params, device) as (space, groups):
        if (chosen := draw_sample(space.rows, sample_size, random_state)) is not None:
            space, groups = sample_of(space, groups, chosen)
        return float(space.rows.xp.mean(silhouettes(space, check_scorable(groups))))


@contextmanager
def _read(
    X: Any, labels: Any, metric: Any, params: Any, device: Any
) -> Iterator[tuple[Space, Groups]]:
    with read_space(X, metric, params, device=device, takes_sparse=True) as (
        data,
        space,
    ):
        space.check_zero_diagonal()
        yield space, read_groups(labels, data)


def draw_sample(rows: Rows, sample_size: Any, random_state: Any) -> Array | None:
    """The indices of a sample of the rows, or None for all of them."""
    if sample_size is None or check_integer("sample_size", sample_size, at_least=1) >= rows.n:
        return None
    return Random(random_state).distinct_rows(rows, sample_size)


def sample_of(space: Space, groups: Groups, chosen: Array) -> tuple[Space, Groups]:
    return space.subset(chosen), find_groups(space.rows.xp.take(groups.codes, chosen), "labels")


def silhouettes(space: Space, groups: Groups) -> Array:
    xp = space.rows.xp
    members, sizes = xp.argsort(groups.codes, stable=True), xp.astype(groups.sizes, xp.float64)
    starts, order, values = xp.cumulative_sum(groups.sizes, include_initial=True), [], []
    for rows, sums in space.sums_by_group(members, starts):
        order.append(rows)
        for part in row_blocks(sums, sums.shape[0], groups.k):
            values.append(_from_sums(sums[part, :], xp.take(groups.codes, rows[part]), sizes))
    return xp.take(xp.concat(values), xp.argsort(xp.concat(order), stable=False))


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
