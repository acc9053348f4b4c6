"""Exact neighbor searches."""

import math
import sys
from typing import Any

from covey.data.graphs import neighbor_graph
from covey.data.rows import read_weights
from covey.distances.reading import read_space, read_two_sets
from covey.distances.space import Space
from covey.ops import Array, to_host
from covey.parameters import check_choice, check_flag, check_integer, check_number


def nearest_neighbors(
    X: Any,
    n_neighbors: int = 5,
    Y: Any = None,
    *,
    metric: str = "euclidean",
    include_self: bool = False,
    device: str | None = None,
    **metric_params: Any,
) -> tuple[Array, Array]:
    """The exact nearest neighbors of each row of `X`, among the rows of `Y`.

    Parameters
    ----------
    X : array-like of shape (n, d)
        The queries. With ``metric="precomputed"``, their distances, dense or sparse.
    n_neighbors : int, default=5
    Y : array-like of shape (m, d), optional
        The rows to search. By default, the other rows of `X`.
    metric : str, default="euclidean"
        Any metric of `pairwise_distances`.
    include_self : bool, default=False
        Without `Y`, whether each row is its own first neighbor. A precomputed matrix is taken
        to be between the rows of one set if it is square.
    device : {None, "cpu", "cuda", "cuda:N"}, default=None
        Where to compute. None follows `X`.
    **metric_params
        As for `pairwise_distances`.

    Returns
    -------
    distances : float64 array of shape (n, n_neighbors)
        Nearest first. Equal distances go by index.
    indices : int64 array of shape (n, n_neighbors)

    Examples
    --------
    >>> from covey import nearest_neighbors
    >>> distances, indices = nearest_neighbors([[0.0], [1.0], [3.0]], 1)
    >>> distances.ravel(), indices.ravel()
    (array([1., 1., 2.]), array([1, 0, 1]))
    """
    k = check_integer("n_neighbors", n_neighbors, at_least=1)
    include_self = check_flag("include_self", include_self)
    with read_two_sets(X, Y, metric, metric_params, is_search=True, device=device) as space:
        is_own = Y is None and space.is_one_set
        distances, indices = search_own_rows(space, k, include_self) if is_own else search(space, k)
        return space.rows.to_output(distances), space.rows.to_output(indices)


def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: str = "minkowski",
    metric_params: dict[str, Any] | None = None,
    include_self: bool | str = False,
    device: str | None = None,
    n_jobs: int | None = None,
    **params: Any,
) -> Any:
    """The sparse graph that joins each row to its nearest neighbors.

    Parameters
    ----------
    X : array-like of shape (n, d)
    n_neighbors : int
    mode : {"connectivity", "distance"}, default="connectivity"
        Whether an edge holds 1 or its length. An edge of length 0 is a stored zero.
    metric : str, default="minkowski"
        Any metric of `pairwise_distances`. The default, with its default `p`, is Euclidean.
    metric_params : dict, optional
        scikit-learn's way to give `params`.
    include_self : bool or "auto", default=False
        Whether each row is its own first neighbor. "auto" means yes for "connectivity".
    device : {None, "cpu", "cuda", "cuda:N"}, default=None
        Where to search. The graph is always on the host.
    n_jobs : int, optional
        Accepted for scikit-learn's sake. Threads are set by `config_context`.
    **params
        The metric's parameters, as for `pairwise_distances`.

    Returns
    -------
    scipy.sparse.csr_matrix of shape (n, n)
        Each row's entries are stored nearest first.

    Examples
    --------
    >>> from covey import kneighbors_graph
    >>> kneighbors_graph([[0.0], [1.0], [3.0]], 1, mode="distance").toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 2., 0.]])
    """
    k = check_integer("n_neighbors", n_neighbors, at_least=1)
    plain = check_choice("mode", mode, ("connectivity", "distance")) == "connectivity"
    own = plain if include_self == "auto" else check_flag("include_self", include_self)
    params = {**params, **(metric_params or {})}
    with read_space(X, metric, params, is_search=True, device=device, takes_sparse=True) as (
        data,
        space,
    ):
        distances, indices = search_own_rows(space, k, own)
        values = data.xp.ones_like(distances) if plain else distances
        return neighbor_graph(to_host(values), to_host(indices), space.n)


def radius_counts(
    X: Any,
    radius: float,
    Y: Any = None,
    *,
    metric: str = "euclidean",
    sample_weight: Any = None,
    device: str | None = None,
    **metric_params: Any,
) -> Array:
    """For each row of `X`, how many rows of `Y` are within `radius`, without listing them.

    Parameters
    ----------
    X : array-like of shape (n, d)
        The queries. With ``metric="precomputed"``, their distances, dense or sparse.
    radius : float
        A row at exactly this distance counts.
    Y : array-like of shape (m, d), optional
        The rows to count. By default `X` itself, so that each row counts itself too.
    metric : str, default="euclidean"
        Any metric of `pairwise_distances`.
    sample_weight : array-like of shape (m,), optional
        What each row of `Y`, or each column of precomputed distances, counts for.
    device : {None, "cpu", "cuda", "cuda:N"}, default=None
        Where to compute. None follows `X`.
    **metric_params
        As for `pairwise_distances`.

    Returns
    -------
    array of shape (n,)
        int64, or float64 with `sample_weight`.

    Examples
    --------
    >>> from covey import radius_counts
    >>> radius_counts([[0.0], [1.0], [3.0]], radius=2)
    array([2, 3, 2])
    """
    radius = check_number("radius", radius, at_least=0, at_most=math.inf)
    with read_two_sets(
        X, Y, metric, metric_params, is_search=True, device=device, sample_weight=sample_weight
    ) as space:
        rows = space.rows
        limit = radius if radius == math.inf else space.distance.rdist_limit(radius)
        if sample_weight is None:
            return rows.to_output(rows.xp.astype(space.radius_counts(limit), rows.xp.int64))
        weights = read_weights(sample_weight, rows, space.n_targets)
        return rows.to_output(space.radius_counts(limit, weights))


def search(space: Space, k: int) -> tuple[Array, Array]:
    """The distances and indices of each row's `k` nearest targets."""
    rows, is_precomputed = space.rows, space.metric.is_precomputed
    if k > space.n_targets:
        raise ValueError(f"n_neighbors={k} is more than the {space.n_targets} rows to search.")
    rows.check_room(2 * rows.n * k, rows.xp.float64, "Ask for fewer neighbors")
    # An infinite precomputed distance is an unknown one.
    rdists, indices = space.nearest(k, sys.float_info.max if is_precomputed else math.inf)
    space.drop_index()
    if is_precomputed and bool(rows.xp.any(indices[:, -1] < 0)):
        row = int(rows.xp.argmin(indices[:, -1]))
        raise ValueError(f"Row {row} of the graph holds fewer distances than were asked for.")
    return space.distance.from_rdists(rdists), indices


def search_own_rows(space: Space, k: int, include_self: bool) -> tuple[Array, Array]:
    """`search` within one set, with each row first among its own neighbors or left out."""
    rows, xp = space.rows, space.rows.xp
    if not include_self and k >= rows.n:
        raise ValueError(f"n_neighbors={k} is more than the {rows.n - 1} other rows to search.")
    distances, indices = search(space, k + (not include_self))
    # Duplicates with a lower index come before a row itself, and may even fill its list.
    displaced = indices[:, 0] != rows.arange(rows.n)
    if (own := xp.nonzero(displaced)[0][:, None]).shape[0]:
        passed = xp.cumulative_sum(xp.astype(indices[displaced] == own, xp.int32), axis=1) > 0
        for first, found in ((xp.zeros_like(own, dtype=xp.float64), distances), (own, indices)):
            lists = found[displaced]
            others = xp.where(passed[:, :-1], lists[:, 1:], lists[:, :-1])
            found[displaced] = xp.concat([first, others], axis=1)
    return (distances, indices) if include_self else (distances[:, 1:], indices[:, 1:])
