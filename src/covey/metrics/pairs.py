"""Scores that count the pairs of rows on which two partitions agree."""

import math
from typing import Any, NamedTuple

from covey.metrics.table import Table, read_table
from covey.ops import Array


class _Pairs(NamedTuple):
    """Ordered pairs of rows, by where they share a group. Python's integers cannot overflow."""

    neither: int
    cluster_only: int
    class_only: int
    both: int


def pair_confusion_matrix(labels_true: Any, labels_pred: Any) -> Array:
    """The ordered pairs of rows, by whether they share a class and whether they share a cluster.

    Parameters
    ----------
    labels_true, labels_pred : array-like of shape (n,)

    Returns
    -------
    int64 array of shape (2, 2)
        Its second row is for the same class, and its second column for the same cluster.

    Examples
    --------
    >>> from covey.metrics import pair_confusion_matrix
    >>> pair_confusion_matrix([0, 0, 1, 1], [0, 0, 1, 2])
    array([[8, 0],
           [2, 2]])
    """
    with read_table(labels_true, labels_pred) as table:
        (xp, device), pairs = table.home, _count_pairs(table)
        return xp.asarray([pairs[:2], pairs[2:]], dtype=xp.int64, device=device)


def rand_score(labels_true: Any, labels_pred: Any) -> float:
    """The share of the pairs of rows that both partitions join, or that both part.

    Parameters
    ----------
    labels_true, labels_pred : array-like of shape (n,)

    Returns
    -------
    float
        From 0 to 1, which is best.

    Examples
    --------
    >>> from covey.metrics import rand_score
    >>> rand_score([0, 0, 1, 1], [0, 0, 0, 1])
    0.5
    """
    with read_table(labels_true, labels_pred) as table:
        pairs = _count_pairs(table)
        return 1.0 if table.is_matching else (pairs.neither + pairs.both) / sum(pairs)


def adjusted_rand_score(labels_true: Any, labels_pred: Any) -> float:
    """The Rand index, rescaled so that random labels with the same sizes score 0 on average.

    Parameters
    ----------
    labels_true, labels_pred : array-like of shape (n,)

    Returns
    -------
    float
        From -0.5 to 1, which is best.

    Examples
    --------
    >>> from covey.metrics import adjusted_rand_score
    >>> adjusted_rand_score(["a", "a", "b", "b"], [1, 1, 0, 0])
    1.0
    """
    with read_table(labels_true, labels_pred) as table:
        if table.is_matching:
            return 1.0
        neither, cluster_only, class_only, both = _count_pairs(table)
    most = (both + class_only) * (class_only + neither)
    most += (both + cluster_only) * (cluster_only + neither)
    return 2 * (both * neither - class_only * cluster_only) / most


def fowlkes_mallows_score(labels_true: Any, labels_pred: Any) -> float:
    """The geometric mean of precision and recall, over the pairs of rows that share a group.

    Parameters
    ----------
    labels_true, labels_pred : array-like of shape (n,)

    Returns
    -------
    float
        From 0 to 1, which is best.

    Examples
    --------
    >>> from covey.metrics import fowlkes_mallows_score
    >>> round(fowlkes_mallows_score([0, 0, 1, 1], [0, 0, 1, 2]), 3)
    0.707
    """
    with read_table(labels_true, labels_pred) as table:
        if table.is_matching:
            return 1.0
        _, cluster_only, class_only, both = _count_pairs(table)
    return both / math.sqrt((both + cluster_only) * (both + class_only)) if both else 0.0


def _count_pairs(table: Table) -> _Pairs:
    both, by_class, by_cluster = (
        int(table.xp.sum(sizes * (sizes - 1)))
        for sizes in (table.counts, table.class_sizes, table.cluster_sizes)
    )
    neither = table.n * (table.n - 1) - by_class - by_cluster + both
    return _Pairs(neither, by_cluster - both, by_class - both, both)
