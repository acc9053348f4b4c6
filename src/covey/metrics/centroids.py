"""Scores that compare the spread of clusters with the distances between their means."""

import math
from typing import Any, NamedTuple

from covey.data import Rows, read_rows
from covey.data.labels import Groups, read_groups
from covey.ops import EUCLIDEAN, Array
from covey.ops.arrays import row_blocks


class Scatter(NamedTuple):
    """Clusters as their means, and each row's squared distance to its own."""

    rows: Rows
    groups: Groups
    means: Array
    squares: Array

    @classmethod
    def of(cls, rows: Rows, groups: Groups) -> "Scatter":
        labels = rows.xp.astype(groups.codes, rows.xp.int32)
        means = _group_means(rows, labels, groups.k)
        return cls(rows, groups, means, rows.ops.paired_squares(rows.X, means, labels))

    def within(self) -> float:
        return float(self.rows.xp.sum(self.squares))

    def calinski_harabasz(self) -> float:
        xp, n, k = self.rows.xp, self.groups.n, self.groups.k
        sizes = xp.astype(self.groups.sizes, xp.float64)[:, None]
        # Seen from one of them, equal means are exactly zero, and a distant origin costs no digit.
        means = self.means - self.means[0, :]
        between = float(xp.sum(sizes * xp.square(means - xp.sum(sizes * means, axis=0) / n)))
        if (within := self.within()) == 0:
            return math.inf if between else 0.0
        return between / within * (n - k) / (k - 1)

    def davies_bouldin(self) -> float:
        rows, xp, k = self.rows, self.rows.xp, self.groups.k
        lengths = rows.with_values(xp.sqrt(self.squares)[:, None])
        spreads = _group_means(lengths, xp.astype(self.groups.codes, xp.int32), k)
        worst = []
        for block in row_blocks(self.means, k, k):
            gaps = rows.ops.pairwise(self.means[block, :], self.means, EUCLIDEAN, xp.float64)
            ratios = (spreads[block, :] + spreads.T) / xp.where(gaps > 0, gaps, math.inf)
            # Each mean is at 0 from itself. A second at 0 is a cluster that it cannot be told from.
            coincides = xp.count_nonzero(gaps, axis=1) < k - 1
            worst.append(xp.where(coincides, math.inf, xp.max(ratios, axis=1)))
        return float(xp.mean(xp.concat(worst)))


def calinski_harabasz_score(X: Any, labels: Any, *, device: str | None = None) -> float:
    """The variance between clusters over the variance within them, each per degree of freedom.

    Parameters
    ----------
    X : array-like of shape (n, d)
    labels : array-like of shape (n,)
        With 2 to n - 1 distinct values.
    device : {None, "cpu", "cuda", "cuda:N"}, default=None
        Where to compute. None follows `X`.

    Returns
    -------
    float
        Higher is better. It is infinite if the clusters differ and none has any spread.

    Examples
    --------
    >>> from covey.metrics import calinski_harabasz_score
    >>> calinski_harabasz_score([[0], [2], [10], [12]], [0, 0, 1, 1])
    50.0
    """
    with read_rows(X, device=device) as rows:
        return Scatter.of(rows, check_scorable(read_groups(labels, rows))).calinski_harabasz()


def davies_bouldin_score(X: Any, labels: Any, *, device: str | None = None) -> float:
    """The mean over clusters of the worst ratio of two spreads to the distance between the means.

    A cluster's spread is the mean distance from its rows to its mean.

    Parameters
    ----------
    X : array-like of shape (n, d)
    labels : array-like of shape (n,)
        With 2 to n - 1 distinct values.
    device : {None, "cpu", "cuda", "cuda:N"}, default=None
        Where to compute. None follows `X`.

    Returns
    -------
    float
        Lower is better, down to 0. It is infinite if two clusters have the same mean.

    Examples
    --------
    >>> from covey.metrics import davies_bouldin_score
    >>> davies_bouldin_score([[0], [2], [10], [12]], [0, 0, 1, 1])
    0.2
    """
    with read_rows(X, device=device) as rows:
        return Scatter.of(rows, check_scorable(read_groups(labels, rows))).davies_bouldin()


def is_scorable(groups: Groups) -> bool:
    """Whether there are clusters to compare, and a spread in some cluster to compare with."""
    return 1 < groups.k < groups.n


def check_scorable(groups: Groups) -> Groups:
    if not is_scorable(groups):
        raise ValueError(
            f"Number of labels is {groups.k}. This score needs from 2 to n_samples - 1 distinct "
            f"labels, and n_samples={groups.n}."
        )
    return groups


def _group_means(rows: Rows, labels: Array, k: int) -> Array:
    grid = rows.sum_grid()
    sums, sizes = grid.totals(
        rows.ops.move_rows(grid.zeros(k, rows.X), grid, rows.X, None, None, labels)
    )
    return sums / sizes[:, None]
