"""A user's choice of affinity, and the matrix that it makes of their input."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from covey.data import Rows, read_rows
from covey.data.containers import place
from covey.data.graphs import read_graph
from covey.distances.reading import read_space
from covey.distances.space import Space
from covey.distances.validation import check_square
from covey.estimator import warn
from covey.ops import Array, to_host
from covey.ops.arrays import row_blocks
from covey.parameters import ParameterError, check_choice, check_integer, check_number
from covey.spectral.kernels import KERNELS, called_affinity, kernel_affinity
from covey.spectral.neighbors import distinct_neighbors, neighbor_affinity

PRECOMPUTED = ("precomputed", "precomputed_nearest_neighbors")
# A matrix that was computed by dot products in float32 is symmetric only to about this share.
_ROUNDING = 1e-3
_SAMPLED_ROWS = 64


class Built(NamedTuple):
    matrix: Any  # symmetric: SciPy's CSR, or dense on the rows' device
    links: Any  # the same, between nodes
    nodes: np.ndarray | None = None  # the node of each row, if some rows share one
    gamma: float | None = None
    space: Space | None = None  # the rows, if there are distances between them
    few: np.ndarray | None = None  # each row's set of equal rows, if at most one for each cluster


class Affinity:
    """The parameters of a `SpectralClustering` that decide its graph, checked."""

    def __init__(self, model: Any) -> None:
        self.gamma = None if model.gamma is None else check_number("gamma", model.gamma, at_least=0)
        self.kind = model.affinity
        if not callable(self.kind):
            check_choice(
                "affinity", self.kind, ("auto", "nearest_neighbors", *PRECOMPUTED, *KERNELS)
            )
        if self.kind == "auto":
            self.kind = "nearest_neighbors" if self.gamma is None else "rbf"
        self.k = check_integer("n_neighbors", model.n_neighbors, at_least=1)
        self.degree = check_number("degree", model.degree, at_least=0)
        self.coef0 = check_number("coef0", model.coef0, above=-math.inf)
        if not isinstance(model.kernel_params, dict | None):
            raise ParameterError(f"kernel_params must be a dict, got {model.kernel_params!r}.")
        self.kernel_params = model.kernel_params or {}
        self.metric, self.metric_params = model.metric, model.metric_params
        if self.metric == "precomputed":
            raise ParameterError("For distances, give affinity='precomputed_nearest_neighbors'.")
        if self.metric != "euclidean" and self.kind != "nearest_neighbors":
            raise ParameterError(f"metric={self.metric!r} needs affinity='nearest_neighbors'.")
        if self.kind == "precomputed_nearest_neighbors":
            self.kind, self.metric = "nearest_neighbors", "precomputed"

    @contextmanager
    def read(self, X: Any, device: Any, n_clusters: int) -> Iterator[tuple[Rows, Built]]:
        """The user's input, and its affinities."""
        if self.kind == "precomputed":
            is_sparse = sparse.issparse(X)
            with (
                nullcontext(read_graph(X, None, device))
                if is_sparse
                else read_rows(X, device=device)
            ) as data:
                yield data, _checked(data)
            return
        with read_space(X, self.metric, self.metric_params, is_search=True, device=device) as (
            data,
            space,
        ):
            build = self._by_neighbors if self.kind == "nearest_neighbors" else self._by_kernel
            yield data, build(space, n_clusters)

    def _by_neighbors(self, space: Space, n_clusters: int) -> Built:
        matrix, links, nodes = neighbor_affinity(space, self.k, n_clusters)
        few = nodes if links.shape[0] <= n_clusters else None
        return Built(matrix, links, nodes, None, space if space.n_coordinates else None, few)

    def _by_kernel(self, space: Space, n_clusters: int) -> Built:
        _check_room(rows := space.rows)
        if callable(self.kind):
            matrix, gamma = called_affinity(rows, self.kind, self.kernel_params), None
        else:
            options = self.gamma, self.k, n_clusters, self.degree, self.coef0
            matrix, gamma = kernel_affinity(rows, self.kind, *options)
        _check_affinities(matrix, rows)
        return Built(matrix, matrix, None, gamma, space, _few_sets(space, n_clusters))


def _checked(rows: Rows) -> Built:
    """A user's own matrix of affinities."""
    check_square(rows)
    if sparse.issparse(rows.X):
        _check_stored_affinities(rows.X.tocoo())
    else:
        _check_room(rows)
        _check_affinities(rows.X, rows)
    return Built(matrix := _symmetrized(rows), matrix)


def _check_room(rows: Rows) -> None:
    advice = "Use affinity='nearest_neighbors', or a sparse precomputed matrix"
    rows.check_room(2 * rows.n**2, rows.xp.float64, advice)  # the affinities and the operator


def _few_sets(space: Space, n_clusters: int) -> np.ndarray | None:
    """`Built.few` for a kernel, whose further eigenvectors would only part equal rows."""
    rows = space.rows
    if len(np.unique(to_host(rows.X[:, 0]))) > n_clusters:
        return None
    equal = distinct_neighbors(space, 2, n_clusters).equal
    return equal.sets if len(equal.firsts) <= min(n_clusters, rows.n - 1) else None


def _check_affinities(matrix: Array, rows: Rows) -> None:
    """Refuse a dense matrix that is not the weights of a graph."""
    xp = rows.xp
    least, most = to_host(xp.stack([xp.min(matrix), xp.max(matrix)])).tolist()
    if not math.isfinite(least) or not math.isfinite(most):
        raise ValueError("The affinity gave NaN or infinity. Rescale X, or change its parameters.")
    if least < 0:
        where = place(divmod(int(xp.argmin(matrix)), rows.n))
        raise ValueError(f"Negative values in data: the affinity at {where} is {least:g}.")


def _check_stored_affinities(matrix: sparse.coo_array) -> None:
    bad = np.flatnonzero((matrix.data < 0) | np.isinf(matrix.data))
    if bad.size:
        value, where = matrix.data[bad[0]], place((matrix.row[bad[0]], matrix.col[bad[0]]))
        cause = "Negative values in data" if value < 0 else "X contains infinity"
        raise ValueError(f"{cause}: the affinity at {where} is {value:g}.")


def _symmetrized(rows: Rows) -> Any:
    """The mean of a given matrix and its transpose."""
    X, xp = rows.X, rows.xp
    # An entry near 0 has the rounding errors of the typical ones, which no huge entry may set.
    sample = X[:: max(1, rows.n // _SAMPLED_ROWS), :]
    sample = sample.data if sparse.issparse(X) else to_host(sample)
    typical = float(np.quantile(sample[sample > 0], 0.75, method="lower")) if sample.any() else 0.0
    if sparse.issparse(X):
        mean = sparse.csr_matrix((X + X.T) / 2)
        excess = (abs(X - X.T) - _ROUNDING * mean).max()
    else:
        mean = xp.astype(X, xp.float64, copy=True)
        mean += X.T
        mean /= 2
        excesses = [
            xp.max(2 * xp.abs(mean[b, :] - X[b, :]) - _ROUNDING * mean[b, :])
            for b in row_blocks(X, rows.n, rows.n)
        ]
        excess = float(xp.max(xp.stack(excesses)))
    if excess > _ROUNDING * typical:
        message = "The affinities are not symmetric, so X was averaged with its transpose."
        warn(message)
    return mean
