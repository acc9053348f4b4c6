"""Dense matrices of affinities between all rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from covey.data import Rows
from covey.distances.coordinates import Coordinates
from covey.distances.metric import settle_metric
from covey.distances.space import Space
from covey.distances.transforms import unit_length
from covey.ops import Array, to_host
from covey.ops.arrays import row_blocks
from covey.spectral.neighbors import distinct_neighbors

KERNELS = ("rbf", "laplacian", "chi2", "cosine", "linear", "poly", "polynomial", "sigmoid")
_REMOTE = 10.0  # a distance to neighbors, over the one that nine rows in ten are within


def kernel_affinity(
    rows: Rows, name: str, gamma: float | None, k: int, n_clusters: int, degree: float, coef0: float
) -> tuple[Array, float | None]:
    """The dense matrix of one of `KERNELS`, and the gamma that it used."""
    xp = rows.xp
    if name in ("rbf", "laplacian"):
        metric = settle_metric("sqeuclidean" if name == "rbf" else "manhattan", None, rows)
        if gamma is None:
            power = 2 if name == "rbf" else 1
            gamma = _gamma_from_neighbors(Coordinates(rows, metric), k, n_clusters, power) / power
        matrix = rows.ops.pairwise(rows.X, rows.X, metric.distance, xp.float64)
    else:
        X = xp.astype(rows.X, xp.float64, copy=False)
        X = unit_length(X) if name == "cosine" else X
        matrix = _chi_squares(X, rows) if name == "chi2" else X @ X.T
        if name in ("cosine", "linear"):
            return matrix, None
        gamma = gamma if gamma is not None else 1.0 if name == "chi2" else 1 / rows.d
    for block in row_blocks(matrix, rows.n, rows.n):
        scaled = gamma * matrix[block, :]
        if name in ("poly", "polynomial"):
            matrix[block, :] = (scaled + coef0) ** degree
        else:
            matrix[block, :] = xp.tanh(scaled + coef0) if name == "sigmoid" else xp.exp(-scaled)
    return matrix, gamma


def called_affinity(rows: Rows, function: Callable[..., float], params: dict[str, Any]) -> Array:
    """The dense matrix of a user's function of two rows, which is called on the host."""
    xp, n = rows.xp, rows.n
    X = to_host(xp.astype(rows.X, xp.float64, copy=True))
    matrix = xp.empty((n, n), dtype=xp.float64, device=rows.device)
    for i in range(n):
        values = [float(function(X[i], other, **params)) for other in X[i:]]
        matrix[i, i:] = matrix[i:, i] = xp.asarray(values, dtype=xp.float64, device=rows.device)
    return matrix


def _gamma_from_neighbors(space: Space, k: int, n_clusters: int, power: int) -> float:
    """One over the mean distance from a distinct row to its `k`-th nearest, itself included.

    The distances are lengths to the given `power`. Remote rows are left out of the mean.
    """
    # A list of all the rows would end at the most remote one.
    k = max(2, min(k, space.n - 1)) if k > 1 else 4
    reaches = distinct_neighbors(space, k, n_clusters).distances[:, -1]
    usual = np.quantile(reaches, 0.9, method="lower")
    reach = float(reaches[reaches <= _REMOTE**power * usual].mean())
    return 1 / reach if reach else 0.0


def _chi_squares(X: Array, rows: Rows) -> Array:
    xp = rows.xp
    if bool(xp.min(X) < 0):
        raise ValueError("Negative values in data: affinity='chi2' takes counts or frequencies.")
    matrix = xp.empty((rows.n, rows.n), dtype=xp.float64, device=rows.device)
    for block in row_blocks(X, rows.n, rows.n * rows.d):
        sums, gaps = X[block, None, :] + X, X[block, None, :] - X
        matrix[block, :] = xp.sum(gaps * gaps / xp.where(sums > 0, sums, 1.0), axis=2)
    return matrix
