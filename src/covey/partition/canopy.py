"""Canopy clustering: overlapping balls that cover the rows, found in one pass."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, Self

from covey.data import Random, Rows, read_rows
from covey.data.randomness import RowSampler
from covey.distances.transforms import unit_length
from covey.ops import EUCLIDEAN, Array, Distance, Term, to_host
from covey.parameters import ParameterError, check_flag, check_number
from covey.partition.kmeans.center_model import (
    CenterModel,
    counted,
    in_geometry,
    labeled_cost,
    nearest_labels,
    value_range_with,
)
from covey.partition.membership import membership
from covey.partition.online import Leaders, rows_per_call

_COSINE = Distance(Term.SQUARED, divisor=2.0)  # between unit rows
_LOOSE_OVER_TIGHT = 1.5
_SAMPLE_ROWS, _FIRST_PICKS = 2048, 256
# Ratios of consecutive steps: one that clusters give and chance seldom does, one to a remote row,
# and one between groups so far apart that each may have clusters of its own.
_CLEAR_GAP, _REMOTE_GAP, _VAST_GAP = 2.5, 4, 100
_LIKELY_GAP = 1.7  # the least ratio that displaces one of those last two
_FEW_ROWS = 0.05  # of the sample


class Canopy(CenterModel):
    """Canopy clustering (McCallum, Nigam and Ungar), which needs no number of clusters.

    The rows are visited once, in order. One that is farther than `t2` from every center so far
    becomes a center. A center's canopy is all the rows within `t1` of it.

    Parameters
    ----------
    t1 : float, optional
        The loose radius, above `t2`. By default it is 1.5 times `t2`.
    t2 : float, optional
        The tight radius. By default it is `t1` / 1.5 or, with no `t1`, lies in the widest gap
        between the distances of a farthest-first walk through a sample of the rows. Gaps that
        only set remote rows apart are passed over.
    moving_centers : bool, default=False
        If True, a row within `t2` of its nearest center joins it, and that center moves to the
        mean of the rows that have joined it.
    metric : {"euclidean", "cosine"}, default="euclidean"
    verbose : int, default=0
        Whether to show a progress bar.
    device : {None, "cpu", "cuda", "cuda:N"}, default=None
        Where to compute. None follows the data.

    Attributes
    ----------
    cluster_centers_ : float64 array of shape (n_clusters_, d)
    n_clusters_ : int
    membership_ : boolean scipy.sparse.csr_array of shape (n, n_clusters_)
        The canopies that each row is in. One that none reaches is in that of its nearest center.
    labels_ : int32 array of shape (n,)
        Each row's nearest center.
    inertia_ : float
        The weighted sum of squared distances to the nearest center, or of cosine distances.
    t1_, t2_ : float
        The radii that were used.
    n_features_in_ : int
    feature_names_in_ : array of str
        Only if `X` has column names.

    Examples
    --------
    >>> from covey import Canopy
    >>> model = Canopy(t1=3, t2=2).fit([[0], [1], [2], [4], [9]])
    >>> model.cluster_centers_.ravel()
    array([0., 4., 9.])
    >>> model.membership_.toarray().astype(int).T
    array([[1, 1, 1, 0, 0],
           [0, 1, 1, 1, 0],
           [0, 0, 0, 0, 1]])
    """

    n_clusters_: int
    membership_: Any
    t1_: float
    t2_: float
    _takes_sparse = False

    def __init__(
        self,
        t1: float | None = None,
        t2: float | None = None,
        *,
        moving_centers: bool = False,
        metric: str = "euclidean",
        verbose: int = 0,
        device: str | None = None,
    ) -> None:
        self.t1 = t1
        self.t2 = t2
        self.moving_centers = moving_centers
        self.metric = metric
        self.verbose = verbose
        self.device = device

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the canopies.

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
        t1 = None if self.t1 is None else check_number("t1", self.t1, above=0)
        t2 = None if self.t2 is None else check_number("t2", self.t2, at_least=0)
        if t1 is not None and t2 is not None and t1 <= t2:
            raise ParameterError(f"t1 must be above t2, got t1={t1} and t2={t2}.")
        moving, spherical = check_flag("moving_centers", self.moving_centers), self._is_spherical()
        distance = _COSINE if spherical else EUCLIDEAN
        with read_rows(X, sample_weight, device=self.device) as data:
            data = in_geometry(data, spherical)
            rows = counted(data, spherical)
            if t2 is None:
                t2 = _widest_gap(rows, distance) if t1 is None else t1 / _LOOSE_OVER_TIGHT
            t1 = t2 * _LOOSE_OVER_TIGHT if t1 is None else t1
            with self._progress(rows.n, "row") as progress:
                centers = _find_centers(rows, distance.rdist_limit(t2), moving, progress.update)
            centers = unit_length(centers) if spherical and moving else centers
            labels = nearest_labels(data, centers, spherical)
            self._store(
                X,
                data,
                cluster_centers_=data.to_output(centers),
                n_clusters_=centers.shape[0],
                membership_=membership(data, centers, labels, distance.rdist_limit(t1)),
                labels_=data.to_output(labels),
                inertia_=float(labeled_cost(data, centers, spherical, labels)),
                t1_=t1,
                t2_=t2,
                _spherical=spherical,
            )
        return self


def _find_centers(rows: Rows, limit: float, moving: bool, tick: Callable[[int], object]) -> Array:
    xp, leaders, start = rows.xp, Leaders(rows.d, limit, moving), 0
    while start < rows.n:
        stop = min(start + rows_per_call(leaders.count, rows.d), rows.n)
        part = rows.take(start + rows.arange(stop - start))
        if moving or start == 0:
            leaders.visit(part)
        else:
            # Fixed centers rule most rows out in parallel, and leave few for the host's loop.
            centers = rows.to_device(leaders.centers)
            labels = rows.ops.nearest_center(part.X, centers, value_range_with(rows, centers))
            far = xp.nonzero(rows.ops.paired_squares(part.X, centers, labels) > limit)[0]
            leaders.visit(part.take(far), first=leaders.count)
        tick(stop - start)
        start = stop
    return xp.asarray(rows.to_device(leaders.centers), copy=True)


def _widest_gap(rows: Rows, distance: Distance) -> float:
    """A radius between the distances that part clusters and those inside them.

    A farthest-first traversal picks a row from every cluster before it picks a second from any,
    and then its steps suddenly shorten.
    """
    xp = rows.xp
    drawn = RowSampler(rows, Random(0)).draw(_SAMPLE_ROWS)
    indices, counts = xp.unique_counts(drawn)
    order = xp.argsort(indices)
    sample = replace(
        rows.take(xp.take(indices, order)),
        weights=xp.astype(xp.take(counts, order), xp.float64) / _SAMPLE_ROWS,
    )
    traversal, steps = _farthest_first(sample), list[Array]()
    radii = []
    # With no clear gap among the first picks, there may be more clusters than those.
    for picks in (_FIRST_PICKS, _SAMPLE_ROWS // 2):
        steps += islice(traversal, picks - len(steps))
        table = xp.stack(steps)
        lengths, shares = to_host(
            xp.stack([distance.from_rdists(table[:, 0]), table[:, 1]])
        ).tolist()
        found, ratio = _best_step(lengths, shares)
        radii.append((lengths[found] + lengths[found + 1]) / 2)
        if ratio >= _CLEAR_GAP:
            return radii[-1]
    return radii[0]


def _farthest_first(sample: Rows) -> Iterator[Array]:
    """For each pick, the next step's square, and the share of the rows that the pick set apart."""
    xp = sample.xp
    zeros = xp.zeros(sample.n, dtype=xp.int32, device=sample.device)
    pick, squares = sample.arange(1), xp.full_like(zeros, math.inf, dtype=xp.float64)
    for _ in range(sample.n + 1):
        to_pick = sample.ops.paired_squares(sample.X, sample.values_at(pick), zeros)
        taken = sample.weighted_sum(xp.astype(to_pick < squares, xp.float64))
        squares = xp.minimum(squares, to_pick)
        pick = xp.argmax(squares, keepdims=True)
        yield xp.stack([xp.max(squares), xp.minimum(taken, 1 - taken)])


def _best_step(lengths: list[float], shares: list[float]) -> tuple[int, float]:
    """The last step between clusters, and its ratio to the next."""
    # The last steps are between near neighbors, whose gaps are large by chance.
    usable = max(1, sum(length > 0 for length in lengths) // 2)
    ratios = [lengths[i] / lengths[i + 1] if lengths[i + 1] else math.inf for i in range(usable)]
    best = max(range(usable), key=ratios.__getitem__)
    while best + 1 < usable:
        later = max(range(best + 1, usable), key=ratios.__getitem__)
        is_remote = ratios[best] >= _REMOTE_GAP and sum(shares[: best + 2]) < _FEW_ROWS
        if not ((is_remote or ratios[best] >= _VAST_GAP) and ratios[later] >= _LIKELY_GAP):
            break
        best = later
    return best, ratios[best]
