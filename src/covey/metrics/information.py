"""Scores that measure what one partition tells of another. Information is in nats."""

import math
from collections.abc import Callable
from typing import Any

from covey.metrics.chance import expected_information
from covey.metrics.table import Table, read_counts, read_table
from covey.ops import Array, namespace
from covey.parameters import check_choice, check_number

_AVERAGES: dict[str, Callable[[float, float], float]] = {
    "min": min,
    "geometric": lambda a, b: math.sqrt(a * b),
    "arithmetic": lambda a, b: (a + b) / 2,
    "max": max,
}


def mutual_info_score(labels_true: Any, labels_pred: Any, *, contingency: Any = None) -> float:
    """The mutual information of two partitions, in nats.

    Parameters
    ----------
    labels_true, labels_pred : array-like of shape (n,)
    contingency : array-like or sparse matrix of shape (n_classes, n_clusters), optional
        A table to use instead of the labels, which may then be None.

    Returns
    -------
    float
        From 0 to the lesser of the two entropies.

    Examples
    --------
    >>> from covey.metrics import mutual_info_score
    >>> round(mutual_info_score([0, 0, 1, 1], [1, 1, 0, 0]), 3)
    0.693
    """
    data = contingency is not None
    with read_counts(contingency) if data else read_table(labels_true, labels_pred) as table:
        return _information(table)


def normalized_mutual_info_score(
    labels_true: Any, labels_pred: Any, *, average_method: str = "arithmetic"
) -> float:
    """The mutual information over an average of the two entropies.

    Parameters
    ----------
    labels_true, labels_pred : array-like of shape (n,)
    average_method : {"arithmetic", "geometric", "min", "max"}, default="arithmetic"

    Returns
    -------
    float
        From 0 to 1, which is best.

    Examples
    --------
    >>> from covey.metrics import normalized_mutual_info_score
    >>> round(normalized_mutual_info_score([0, 0, 1, 1], [0, 0, 1, 2]), 3)
    0.8
    """
    return _rescaled_information(labels_true, labels_pred, average_method, adjusted=False)


def adjusted_mutual_info_score(
    labels_true: Any, labels_pred: Any, *, average_method: str = "arithmetic"
) -> float:
    """Normalized mutual information, on which random labels of the same sizes average 0.

    Parameters
    ----------
    labels_true, labels_pred : array-like of shape (n,)
    average_method : {"arithmetic", "geometric", "min", "max"}, default="arithmetic"

    Returns
    -------
    float
        Up to 1, which is best.

    Examples
    --------
    >>> from covey.metrics import adjusted_mutual_info_score
    >>> round(adjusted_mutual_info_score([0, 0, 1, 1], [0, 0, 1, 2]), 3)
    0.571
    """
    return _rescaled_information(labels_true, labels_pred, average_method, adjusted=True)


def homogeneity_completeness_v_measure(
    labels_true: Any, labels_pred: Any, *, beta: float = 1.0
) -> tuple[float, float, float]:
    """`homogeneity_score`, `completeness_score` and `v_measure_score` at once.

    Parameters
    ----------
    labels_true, labels_pred : array-like of shape (n,)
    beta : float, default=1.0
        The weight of completeness against homogeneity, in the V-measure.

    Returns
    -------
    homogeneity, completeness, v_measure : float

    Examples
    --------
    >>> from covey.metrics import homogeneity_completeness_v_measure
    >>> homogeneity_completeness_v_measure([0, 0, 1, 1], [0, 0, 0, 0])
    (0.0, 1.0, 0.0)
    """
    beta = check_number("beta", beta, at_least=0)
    with read_table(labels_true, labels_pred) as table:
        information = _information(table)
        homogeneity = _share_known(table, information)
        completeness = _share_known(table.transposed(), information)
    product = (1 + beta) * homogeneity * completeness
    v_measure = product / (beta * homogeneity + completeness) if product else 0.0
    return homogeneity, completeness, v_measure


def homogeneity_score(labels_true: Any, labels_pred: Any) -> float:
    """How far each cluster holds a single class: 1 - H(class | cluster) / H(class).

    Parameters
    ----------
    labels_true, labels_pred : array-like of shape (n,)

    Returns
    -------
    float
        From 0 to 1, which is best.

    Examples
    --------
    >>> from covey.metrics import homogeneity_score
    >>> homogeneity_score([0, 0, 1, 1], [0, 0, 1, 2])
    1.0
    """
    return homogeneity_completeness_v_measure(labels_true, labels_pred)[0]


def completeness_score(labels_true: Any, labels_pred: Any) -> float:
    """How far each class stays in a single cluster: 1 - H(cluster | class) / H(cluster).

    Parameters
    ----------
    labels_true, labels_pred : array-like of shape (n,)

    Returns
    -------
    float
        From 0 to 1, which is best.

    Examples
    --------
    >>> from covey.metrics import completeness_score
    >>> completeness_score([0, 0, 1, 2], [0, 0, 1, 1])
    1.0
    """
    return homogeneity_completeness_v_measure(labels_true, labels_pred)[1]


def v_measure_score(labels_true: Any, labels_pred: Any, *, beta: float = 1.0) -> float:
    """The weighted harmonic mean of homogeneity h and completeness c.

    Parameters
    ----------
    labels_true, labels_pred : array-like of shape (n,)
    beta : float, default=1.0
        The score is (1 + beta) h c / (beta h + c), so above 1 completeness counts for more.

    Returns
    -------
    float
        From 0 to 1, which is best.

    Examples
    --------
    >>> from covey.metrics import v_measure_score
    >>> round(v_measure_score([0, 0, 1, 1], [0, 0, 1, 2], beta=2), 3)
    0.75
    """
    return homogeneity_completeness_v_measure(labels_true, labels_pred, beta=beta)[2]


def _rescaled_information(labels_true: Any, labels_pred: Any, method: str, adjusted: bool) -> float:
    average = _AVERAGES[check_choice("average_method", method, _AVERAGES)]
    with read_table(labels_true, labels_pred) as table:
        if table.is_matching:
            return 1.0
        # No shuffle changes what one group, or a group for each row, tells of another partition.
        if 1 in table.shape or (adjusted and table.n in table.shape):
            return 0.0
        most = average(_entropy(table.class_sizes, table.n), _entropy(table.cluster_sizes, table.n))
        chance = expected_information(table) if adjusted else 0.0
        return min((_information(table) - chance) / (most - chance), 1.0)


def _share_known(table: Table, information: float) -> float:
    """The share of the classes' entropy that the clusters account for."""
    if table.counts.shape[0] == table.shape[1]:
        return 1.0
    return information / _entropy(table.class_sizes, table.n)


def _information(table: Table) -> float:
    xp = table.xp
    counts = xp.astype(table.counts, xp.float64)
    by_class = xp.astype(xp.take(table.class_sizes, table.classes), xp.float64)
    by_cluster = xp.astype(xp.take(table.cluster_sizes, table.clusters), xp.float64)
    terms = counts * xp.log(counts * table.n / (by_class * by_cluster))
    return max(float(xp.sum(terms) / table.n), 0.0)


def _entropy(sizes: Array, n: int) -> float:
    xp = namespace(sizes)
    sizes = xp.astype(sizes, xp.float64)
    return float(xp.sum(sizes * xp.log(n / sizes))) / n
