"""Sparse rows against sparse rows: a query's products with all targets come from their columns."""

import math
from typing import Any, NamedTuple

import numpy as np

from covey.ops.core_distances import CoreNeighbors, by_lists
from covey.ops.cpu.runtime.jit import Floats, Ints, inline, kernel, routine
from covey.ops.cpu.runtime.pool import Tasks, claimed, run
from covey.ops.cpu.search.top_k import push, sort_heap
from covey.ops.cpu.union_find import all_roots, unite
from covey.ops.csr.layout import CANCELED, Csr, as_csr, entries, squared_norm
from covey.ops.distance import Distance, Finish
from covey.ops.exact_sums import ValueRange

_ROWS_PER_TASK = 16
_ROUNDING = 1e-9  # of a pair's norms: far more than an rdist's error


class SearchIndex(NamedTuple):
    X: Any
    rows: np.ndarray


class _Targets(NamedTuple):
    by_row: Csr
    by_column: Csr
    norms: np.ndarray


def build_index(X: Any, distance: Distance, value_range: ValueRange) -> SearchIndex:
    return SearchIndex(X, np.arange(X.shape[0]))


def index_queries(X: Any, points: SearchIndex) -> SearchIndex:
    return SearchIndex(X, np.arange(X.shape[0]))


def subset(points: SearchIndex, rows: np.ndarray) -> SearchIndex:
    return SearchIndex(points.X[rows], rows)


def radius_counts(
    queries: SearchIndex,
    targets: SearchIndex,
    limit: float,
    weights: np.ndarray | None = None,
    enough: float = math.inf,
) -> np.ndarray:
    counts = np.empty(len(queries.rows))
    weights = np.ones(len(targets.rows)) if weights is None else weights[targets.rows]
    _search(_count, queries.X, targets.X, limit, weights, counts)
    return np.minimum(counts, enough)


def radius_components(points: SearchIndex, limit: float) -> np.ndarray:
    parent = np.arange(len(points.rows), dtype=np.int32)
    _search(_join, points.X, points.X, limit, parent)
    return all_roots(parent)


def nearest(
    queries: SearchIndex, targets: SearchIndex, k: int, limit: float = math.inf
) -> tuple[np.ndarray, np.ndarray]:
    rdists, found = np.full((len(queries.rows), k), math.inf), np.full((len(queries.rows), k), -1)
    _search(_find_nearest, queries.X, targets.X, limit, rdists, found)
    return rdists, np.where(found < 0, -1, targets.rows[found])


def core_neighbors(
    queries: SearchIndex,
    targets: SearchIndex,
    k: int,
    enough: int,
    weights: np.ndarray | None = None,
) -> CoreNeighbors:
    m = len(targets.rows)
    return by_lists(nearest, index_queries, queries.X, targets, m, k, enough, weights)


def distance_sums(
    X: Any, Y: Any, starts: np.ndarray, distance: Distance, weights: np.ndarray | None = None
) -> np.ndarray:
    sums = np.empty((X.shape[0], len(starts) - 1))
    weights = np.ones(Y.shape[0]) if weights is None else weights
    _search(_sum_by_group, X, Y, distance.finish == Finish.ROOT, starts, weights, sums)
    return sums / distance.divisor


def _search(kernel: Any, X: Any, Y: Any, *args: Any) -> None:
    (n, d), m = X.shape, Y.shape[0]
    targets = _Targets(as_csr(Y), as_csr(Y.tocsc()), Y.multiply(Y).sum(axis=1))
    work, args = n * m + X.nnz * Y.nnz / d, (as_csr(X), targets, *args)
    run(kernel, n, work, *args, per_task=_ROWS_PER_TASK, scratch=lambda: np.empty(m))


@routine
def _fill_rdists(X: Csr, i: int, targets: _Targets, rdists: Floats) -> float:
    """Set the rdists from row `i` to every target, and return its squared norm."""
    norm, columns = squared_norm(X, i), targets.by_column
    for j in range(len(rdists)):
        rdists[j] = norm + targets.norms[j]
    for e in entries(X, i):
        twice = 2 * X.values[e]
        for other in entries(columns, X.columns[e]):
            rdists[columns.columns[other]] -= twice * columns.values[other]
    return norm


@routine
def _exact_rdist(X: Csr, i: int, Y: Csr, j: int) -> float:
    a, a_end = np.int64(X.starts[i]), np.int64(X.starts[i + 1])
    b, b_end = np.int64(Y.starts[j]), np.int64(Y.starts[j + 1])
    rdist = 0.0
    while a < a_end or b < b_end:
        in_a = b == b_end or (a < a_end and X.columns[a] <= Y.columns[b])
        in_b = a == a_end or (b < b_end and Y.columns[b] <= X.columns[a])
        gap = (X.values[a] if in_a else 0.0) - (Y.values[b] if in_b else 0.0)
        rdist, a, b = rdist + gap * gap, a + in_a, b + in_b
    return rdist


@inline
def _is_within(
    X: Csr, i: int, targets: _Targets, j: int, rdist: float, norm: float, limit: float
) -> bool:
    if abs(rdist - limit) > _ROUNDING * (norm + targets.norms[j]):
        return rdist < limit
    return _exact_rdist(X, i, targets.by_row, j) <= limit


@kernel
def _count(
    tasks: Tasks,
    X: Csr,
    targets: _Targets,
    limit: float,
    weights: Floats,
    counts: Floats,
    rdists: Floats,
) -> None:
    for i in claimed(tasks):
        norm, count = _fill_rdists(X, i, targets, rdists), 0.0
        for j in range(len(rdists)):
            if _is_within(X, i, targets, j, rdists[j], norm, limit):
                count += weights[j]
        counts[i] = count


@kernel
def _join(
    tasks: Tasks, X: Csr, targets: _Targets, limit: float, parent: Ints, rdists: Floats
) -> None:
    for i in claimed(tasks):
        norm = _fill_rdists(X, i, targets, rdists)
        for j in range(i):
            if _is_within(X, i, targets, j, rdists[j], norm, limit):
                unite(parent, i, j)


@kernel
def _find_nearest(
    tasks: Tasks, X: Csr, targets: _Targets, limit: float, best: Floats, found: Ints, rdists: Floats
) -> None:
    for i in claimed(tasks):
        norm = _fill_rdists(X, i, targets, rdists)
        for j in range(len(rdists)):
            if _is_within(X, i, targets, j, rdists[j], norm, min(limit, best[i, 0])):
                push(best[i], found[i], _exact_rdist(X, i, targets.by_row, j), j)
        sort_heap(best[i], found[i])


@kernel
def _sum_by_group(
    tasks: Tasks,
    X: Csr,
    targets: _Targets,
    rooted: bool,
    starts: Ints,
    weights: Floats,
    sums: Floats,
    rdists: Floats,
) -> None:
    for i in claimed(tasks):
        norm = _fill_rdists(X, i, targets, rdists)
        for group in range(sums.shape[1]):
            total = 0.0
            for j in range(starts[group], starts[group + 1]):
                rdist = rdists[j]
                if rdist < CANCELED * (norm + targets.norms[j]):
                    rdist = _exact_rdist(X, i, targets.by_row, j)
                total += weights[j] * (math.sqrt(rdist) if rooted else rdist)
            sums[i, group] = total
