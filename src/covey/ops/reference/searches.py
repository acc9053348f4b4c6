"""Searches by brute force, a block of queries at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from covey.config import get_config
from covey.ops.arrays import Array, namespace, row_blocks
from covey.ops.core_distances import CoreNeighbors, by_lists
from covey.ops.distance import Distance, Term
from covey.ops.exact_sums import ValueRange
from covey.ops.reference.matrices import rdist_blocks, sum_runs
from covey.ops.rounds import components_by_rounds

_MOST_KEPT_PAIRS = 2**22


@dataclass(frozen=True)
class SearchIndex:
    X: Array
    rows: Array
    distance: Distance


def build_index(X: Array, distance: Distance, value_range: ValueRange) -> SearchIndex:
    xp = namespace(X)
    # Each column of a distance matrix is a target, however many rows there are.
    n = X.shape[1] if distance.term == Term.PRECOMPUTED else X.shape[0]
    return SearchIndex(X, xp.arange(n, dtype=xp.int64, device=X.device), distance)


def index_queries(X: Array, points: SearchIndex) -> SearchIndex:
    xp = namespace(X)
    return SearchIndex(X, xp.arange(X.shape[0], dtype=xp.int64, device=X.device), points.distance)


def subset(points: SearchIndex, rows: Array) -> SearchIndex:
    return replace(points, rows=rows)


def radius_counts(
    queries: SearchIndex,
    targets: SearchIndex,
    limit: float,
    weights: Array | None = None,
    enough: float = math.inf,
) -> Array:
    xp = namespace(queries.X)
    if weights is None:
        weights = xp.ones_like(targets.rows, dtype=xp.float64)
    else:
        weights = xp.take(weights, targets.rows)
    counts = [
        xp.sum(xp.where(rdists <= limit, weights, 0.0), axis=1)
        for rdists in rdists_between(queries, targets)
    ]
    return xp.clip(xp.concat(counts), max=enough)


def radius_components(points: SearchIndex, limit: float) -> Array:
    xp = namespace(points.X)
    n = points.rows.shape[0]

    def neighbors() -> Iterator[Array]:
        return (rdists <= limit for rdists in rdists_between(points, points))

    small = n * n <= min(_MOST_KEPT_PAIRS, get_config().memory_budget)
    kept = list(neighbors()) if small else None

    def least_label(labels: Array) -> Array:
        least = [xp.min(xp.where(near, labels, n), axis=1) for near in kept or neighbors()]
        return xp.minimum(labels, xp.concat(least))

    return components_by_rounds(least_label, n, points.X)


def nearest(
    queries: SearchIndex, targets: SearchIndex, k: int, limit: float = math.inf
) -> tuple[Array, Array]:
    xp = namespace(queries.X)
    shape, device = (queries.rows.shape[0], k), queries.X.device
    best = xp.full(shape, math.inf, dtype=xp.float64, device=device)
    found = xp.full(shape, -1, dtype=xp.int64, device=device)
    start = 0
    for rdists in rdists_between(queries, targets):
        order = xp.argsort(rdists, axis=1, stable=True)[:, : min(k, rdists.shape[1])]
        rdists = xp.take_along_axis(rdists, order, axis=1)
        rows = xp.reshape(xp.take(targets.rows, xp.reshape(order, (-1,))), order.shape)
        place = slice(start, start + rdists.shape[0]), slice(0, rdists.shape[1])
        best[place] = xp.where(rdists <= limit, rdists, math.inf)
        found[place] = xp.where(rdists <= limit, rows, -1)
        start += rdists.shape[0]
    return best, found


def core_neighbors(
    queries: SearchIndex, targets: SearchIndex, k: int, enough: int, weights: Array | None = None
) -> CoreNeighbors:
    m = targets.rows.shape[0]
    return by_lists(nearest, index_queries, queries.X, targets, m, k, enough, weights)


def asymmetry(X: Array, share: float) -> Array:
    xp, n, gaps = namespace(X), X.shape[0], []
    for block in row_blocks(X, n, n // 8):
        own, mirrored = X[block, :], X[:, block].T
        above = own > mirrored  # masked first, since infinity less infinity is NaN
        gaps.append(
            xp.max(xp.where(above, own, 0.0) * (1 - share) - xp.where(above, mirrored, 0.0))
        )
    return xp.max(xp.stack(gaps))


def column_sums(X: Array, columns: Array, starts: Array) -> Array:
    xp = namespace(X)
    blocks = (xp.take(X[rows, :], columns, axis=1) for rows in row_blocks(X, *X.shape))
    return xp.concat([sum_runs(xp.astype(block, xp.float64), starts) for block in blocks])


def rdists_between(queries: SearchIndex, targets: SearchIndex) -> Iterator[Array]:
    xp = namespace(queries.X)
    if targets.distance.term == Term.PRECOMPUTED:
        for block in row_blocks(queries.X, queries.rows.shape[0], queries.X.shape[1]):
            rdists = xp.take(xp.take(queries.X, queries.rows[block], axis=0), targets.rows, axis=1)
            yield xp.astype(rdists, xp.float64)
    else:
        X, Y = (xp.take(points.X, points.rows, axis=0) for points in (queries, targets))
        yield from (rdists for _, rdists in rdist_blocks(X, Y, targets.distance))
