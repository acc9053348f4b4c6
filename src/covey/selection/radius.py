"""A radius for DBSCAN, from the curve of distances to the k-th neighbor."""

import math
from dataclasses import dataclass
from typing import Any

from covey.distances.reading import read_space
from covey.ops import Array, namespace
from covey.parameters import check_integer
from covey.selection.knee import find_knee

_REMOTE = math.log(8)  # a step of the curve that sets the rows after it apart


@dataclass(frozen=True, eq=False)
class EpsSuggestion:
    """What `suggest_eps` found.

    Attributes
    ----------
    eps : float
        The suggested radius, which is ``distances[knee]``.
    knee : int
    min_samples : int
    distances : float64 array of shape (n,)
        For each row, the least `eps` that makes it a core point, in rising order.
    """

    eps: float
    knee: int
    min_samples: int
    distances: Array


def suggest_eps(
    X: Any,
    min_samples: int = 5,
    *,
    metric: str = "euclidean",
    device: str | None = None,
    **metric_params: Any,
) -> EpsSuggestion:
    """The k-distance curve, and the `eps` at its knee.

    The knee is the point farthest below the chord across the curve's upper half, on a logarithmic
    scale. A few remote rows, beyond an eightfold step of the curve, are left out. At least half of
    the rows are therefore core points.

    Parameters
    ----------
    X : array-like of shape (n, d)
    min_samples : int, default=5
        As for `DBSCAN`, so that a row counts itself. At least 2.
    metric : str, default="euclidean"
        Any metric of `DBSCAN`.
    device : {None, "cpu", "cuda", "cuda:N"}, default=None
        Where to compute. None follows `X`.
    **metric_params
        As for `pairwise_distances`.

    Returns
    -------
    EpsSuggestion
        With `eps`, the curve as `distances`, and the position of its `knee`.

    Examples
    --------
    >>> from covey import suggest_eps
    >>> found = suggest_eps([[0], [1], [2], [3], [10], [12], [14], [50]], min_samples=2)
    >>> found.eps, found.distances
    (2.0, array([ 1.,  1.,  1.,  1.,  2.,  2.,  2., 36.]))
    """
    k = check_integer("min_samples", min_samples, at_least=2)
    with read_space(
        X,
        metric,
        metric_params,
        is_search=True,
        device=device,
        symmetric_for="DBSCAN",
        takes_sparse=True,
    ) as (rows, space):
        xp = rows.xp
        if k > rows.n:
            raise ValueError(f"min_samples={k} is more than the rows in X: n_samples={rows.n}.")
        rdists = space.core_neighbors(1, k).core_rdists
        if not bool(xp.all(xp.isfinite(rdists))):
            row = int(xp.argmax(rdists))
            raise ValueError(f"Row {row} of the graph holds fewer distances than were asked for.")
        curve = xp.sort(space.distance.from_rdists(rdists), stable=False)
        first = max(rows.n // 2, rows.n - int(xp.count_nonzero(curve)))
        if first == rows.n:
            raise ValueError(
                f"Every row has {k - 1} or more duplicates, so any eps makes it a core point. "
                "Raise min_samples."
            )
        # The logarithms of ratios are the same in any units.
        heights = _without_remote_rows(xp.log(curve[first:] / curve[first]))
        knee = first + find_knee(xp.astype(rows.arange(heights.shape[0]), xp.float64), heights)
        return EpsSuggestion(float(curve[knee]), knee, k, rows.to_output(curve))


def _without_remote_rows(heights: Array) -> Array:
    """The curve up to any long step near its end, since the rows beyond would set the chord."""
    xp, n = namespace(heights), heights.shape[0]
    start = max(n - 2 - n // 50, 0)
    steps = xp.nonzero(heights[start + 1 :] - heights[start:-1] > _REMOTE)[0]
    return heights[: start + 1 + int(steps[0])] if steps.shape[0] else heights
