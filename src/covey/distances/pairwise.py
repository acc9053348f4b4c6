"""The matrix of all distances, for those who ask for it."""

from typing import Any

from covey.data import read_rows
from covey.distances.coordinates import Coordinates
from covey.distances.metric import is_precomputed, settle_metric
from covey.distances.reading import read_two_sets
from covey.distances.validation import without_rounding_below_zero
from covey.ops import Array


def pairwise_distances(
    X: Any,
    Y: Any = None,
    metric: str = "euclidean",
    *,
    device: str | None = None,
    n_jobs: int | None = None,
    **metric_params: Any,
) -> Array:
    """The distance from each row of `X` to each row of `Y`.

    Parameters
    ----------
    X : array-like of shape (n, d)
    Y : array-like of shape (m, d), optional
        By default, `X` itself.
    metric : str, default="euclidean"
        "euclidean" ("l2"), "sqeuclidean", "manhattan" ("cityblock", "l1"), "chebyshev",
        "minkowski", "seuclidean", "mahalanobis", "cosine", "correlation", "jaccard", "hamming",
        "kl", "jensenshannon", "haversine" or "precomputed".
    device : {None, "cpu", "cuda", "cuda:N"}, default=None
        Where to compute. None follows `X`.
    n_jobs : int, optional
        Accepted for scikit-learn's sake. Threads are set by `config_context`.
    **metric_params
        `p` for "minkowski", `V` for "seuclidean", `VI` for "mahalanobis" and ``unit="km"`` for
        "haversine". `V` and `VI` are by default estimated from `X` and `Y` together.

    Returns
    -------
    array of shape (n, m)
        Computed in float64. It is rounded to float32 if both inputs are float32.

    Examples
    --------
    >>> from covey import pairwise_distances
    >>> pairwise_distances([[0, 0], [3, 4]], [[0, 4]], metric="manhattan")
    array([[4.],
           [3.]])
    """
    if Y is None and is_precomputed(metric):  # returned as it is, even if it is a triangle
        settle_metric(metric, metric_params)
        with read_rows(X, device=device) as rows:
            dtype = rows.xp.float32 if rows.single else rows.xp.float64
            return rows.to_output(rows.xp.astype(without_rounding_below_zero(rows).X, dtype))
    with read_two_sets(X, Y, metric, metric_params, device=device) as space:
        assert isinstance(space, Coordinates)
        rows, advice = space.rows, "Use nearest_neighbors, or a block of X at a time"
        dtype = rows.xp.float32 if rows.single and space.targets.single else rows.xp.float64
        rows.check_room(rows.n * space.n_targets, dtype, advice)
        return rows.to_output(space.block(dtype=dtype))
