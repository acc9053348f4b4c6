"""Clustering using representatives."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin

from covey.data import Random, Rows, read_rows
from covey.distances.coordinates import Coordinates
from covey.distances.equal_rows import EqualRows
from covey.distances.metric import SQUARED
from covey.distances.neighbors import search_own_rows
from covey.estimator import Estimator, check_cluster_count
from covey.hierarchy.cure.merging import Merging
from covey.hierarchy.representatives import labels_of_nearest
from covey.labels import numbered_by_first_row
from covey.ops import Array, to_host
from covey.parameters import check_flag, check_integer, check_number

_MOST_ROUNDS = 8


class CURE(ClusterMixin, Estimator):
    """Guha, Rastogi and Shim's bottom-up clustering by representatives, in linear memory.

    A cluster's representatives are chosen from all its members: first the farthest from the mean,
    then each time the farthest from those chosen. They are moved toward the mean, and the two
    clusters with the closest representatives merge. Distances are Euclidean.

    Parameters
    ----------
    n_clusters : int, default=2
    n_representatives : int, default=10
    shrink : float, default=0.3
        The fraction of the way to the mean. 1 is centroid linkage; 0, with representatives enough,
        is single linkage.
    sample_size : int, optional
        Cluster only this many rows, drawn at random, and label the others as `predict` does.
        By default every row is clustered.
    remove_outliers : bool, default=False
        Whether to set aside the clusters that grow slowly: those of one or two rows when there
        are a third as many clusters as rows, and those under a tenth of ``n / n_clusters`` rows
        when there are ``3 * n_clusters``. Their rows are labeled as rows outside the sample are.
    random_state : int, Generator or RandomState, optional
        Only for `sample_size`.
    device : {None, "cpu", "cuda", "cuda:N"}, default=None
        Where to find each row's neighbor and nearest representative. None follows the data. The
        merges are on the host.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    labels_ : int64 array of shape (n,)
        Clusters are numbered in the order of their first merged rows.
    representatives_ : float64 array of shape (m, d)
        After shrinking, cluster by cluster.
    representative_labels_ : int64 array of shape (m,)
    outlier_indices_ : int64 array
        The rows that `remove_outliers` set aside.
    n_features_in_ : int
    feature_names_in_ : array of str
        Only if `X` has column names.

    Examples
    --------
    >>> from covey import CURE
    >>> model = CURE(2, n_representatives=2, shrink=0.5).fit([[0], [2], [4], [20]])
    >>> model.labels_, sorted(model.representatives_.ravel().tolist())
    (array([0, 0, 0, 1]), [1.0, 3.0, 20.0])
    >>> model.predict([[15]])
    array([1])
    """

    labels_: Array
    representatives_: Array
    representative_labels_: Array
    outlier_indices_: Array
    _prototypes: Array  # the points that `predict` compares rows with
    _prototype_labels: Array

    def __init__(
        self,
        n_clusters: int = 2,
        n_representatives: int = 10,
        shrink: float = 0.3,
        *,
        sample_size: int | None = None,
        remove_outliers: bool = False,
        random_state: Any = None,
        device: str | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_representatives = n_representatives
        self.shrink = shrink
        self.sample_size = sample_size
        self.remove_outliers = remove_outliers
        self.random_state = random_state
        self.device = device
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the clusters.

        Parameters
        ----------
        X : array-like of shape (n, d)
        y : ignored

        Returns
        -------
        self
        """
        k = check_integer("n_clusters", self.n_clusters, at_least=1)
        most = check_integer("n_representatives", self.n_representatives, at_least=1)
        shrink = check_number("shrink", self.shrink, at_least=0, at_most=1)
        size = self.sample_size
        size = None if size is None else check_integer("sample_size", size, at_least=k)
        prune = check_flag("remove_outliers", self.remove_outliers)
        random = Random(self.random_state)
        with read_rows(X, device=self.device) as rows:
            check_cluster_count(k, rows)
            xp, drawn = rows.xp, rows.arange(rows.n)
            if size is not None and size < rows.n:
                drawn = xp.sort(random.distinct_rows(rows, size))
            sample, n = rows.take(drawn), drawn.shape[0]
            merging, sets = _start(sample, k, most, shrink)
            with self._progress(n - k, "merge") as progress:
                progress.update(n - merging.count)
                for count, least in ((n // 3, 3), (3 * k, n / (10 * k))) if prune else ():
                    merging.merge_down_to(max(count, k), progress.update)
                    merging.drop_smaller_than(least, k)
                merging.merge_down_to(k, progress.update)
            names, points, owners = (rows.to_device(array) for array in merging.result())
            labels = xp.take(numbered_by_first_row(names), rows.to_device(sets))
            point_labels = numbered_by_first_row(owners)
            prototypes = _prototypes(sample, labels, points, point_labels)
            outliers = drawn[labels < 0]
            if n < rows.n or outliers.shape[0]:
                places = xp.clip(xp.searchsorted(drawn, rows.arange(rows.n)), max=n - 1)
                labels = xp.take(labels, places)
                merged = (xp.take(drawn, places) == rows.arange(rows.n)) & (labels >= 0)
                labels = xp.where(merged, labels, labels_of_nearest(rows, *prototypes))
            self._store(
                X,
                rows,
                labels_=rows.to_output(labels),
                representatives_=rows.to_output(points),
                representative_labels_=rows.to_output(point_labels),
                outlier_indices_=rows.to_output(outliers),
                _prototypes=rows.to_output(prototypes[0]),
                _prototype_labels=rows.to_output(prototypes[1]),
            )
        return self

    def predict(self, X: Any) -> Array:
        """The cluster of each row's nearest prototype, which for the fitted rows is `labels_`.

        The prototypes are the representatives, and the merged rows that those would mislabel.

        Parameters
        ----------
        X : array-like of shape (m, d)

        Returns
        -------
        int64 array of shape (m,)
        """
        with self._read_new(X) as rows:
            fitted = map(rows.to_device, (self._prototypes, self._prototype_labels))
            return rows.to_output(rows.map_concat(labels_of_nearest, *fitted))


def _start(rows: Rows, k: int, most: int, shrink: float) -> tuple[Merging, np.ndarray]:
    """The clusters once equal rows have merged, but at least `k`; and each row's cluster."""
    squares, partners = _nearest_others(rows)
    equal = EqualRows.of_lists(squares, partners)
    if len(equal.firsts) < k:  # the last copies in the order of ties stay apart
        copies = equal.copies
        copies = copies[np.argsort(equal.sets[copies], kind="stable")[: rows.n - k]]
        equal = EqualRows.of_pairs(copies, equal.firsts[equal.sets[copies]], rows.n)
    if len(equal.firsts) < rows.n:
        rows = rows.take(rows.to_device(equal.firsts))
        squares, partners = _nearest_others(rows)
    X = to_host(rows.xp.astype(rows.X, rows.xp.float64, copy=False))
    return Merging(X, equal.counts, squares[:, 0], partners[:, 0], most, shrink), equal.sets


def _nearest_others(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    squares, partners = search_own_rows(
        Coordinates(rows, SQUARED), min(2, rows.n), include_self=True
    )
    return to_host(squares[:, -1:]), to_host(partners[:, -1:])


def _prototypes(rows: Rows, labels: Array, points: Array, owners: Array) -> tuple[Array, Array]:
    """`points` and their labels, with rows added until each merged row's nearest has its label.

    This is Hart's condensed nearest neighbor rule, a round at a time.
    """
    xp, found, left = rows.xp, (points, owners), labels >= 0
    for done in range(_MOST_ROUNDS + 1):
        wrong = left & (labels_of_nearest(rows, *found) != labels)
        if not bool(xp.any(wrong)):
            break
        wrong = wrong if done < _MOST_ROUNDS else left
        added, left = xp.nonzero(wrong)[0], left & ~wrong
        # Rows go first, so that they win a tie with a representative.
        found = (
            xp.concat([rows.values_at(added), found[0]]),
            xp.concat([xp.take(labels, added), found[1]]),
        )
    return found
