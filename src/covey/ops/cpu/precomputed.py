"""The primitives for precomputed distances: a matrix, or a graph whose missing pairs are far.

One kernel serves both, since a matrix is a graph in which each row has every column.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from covey.ops.core_distances import CoreNeighbors, by_lists
from covey.ops.cpu.rows import value_range as value_range
from covey.ops.cpu.runtime.jit import Flags, Floats, Ints, frozen, inline, kernel
from covey.ops.cpu.runtime.pool import Tasks, chunks, claimed, run, span
from covey.ops.cpu.search.top_k import push, sort_heap
from covey.ops.cpu.simd.vector import prefetch
from covey.ops.cpu.union_find import all_roots, unite
from covey.ops.distance import Distance
from covey.ops.exact_sums import ValueRange

_ROWS_PER_TASK = 32


class SearchIndex(NamedTuple):
    X: Any
    rows: np.ndarray
    distance: Distance
    is_foreign: bool = False


class _Entries(NamedTuple):
    """The stored distances. Unsigned indices need no test for being negative."""

    starts: Ints  # of each row
    values: Floats
    columns: Ints | None  # None for a matrix
    adds_self: bool  # whether each row is its own neighbor, whatever is stored


def build_index(X: Any, distance: Distance, value_range: ValueRange) -> SearchIndex:
    return SearchIndex(X, np.arange(X.shape[1]), distance)


def index_queries(X: Any, points: SearchIndex) -> SearchIndex:
    return SearchIndex(X, np.arange(X.shape[0]), points.distance, is_foreign=True)


def subset(points: SearchIndex, rows: np.ndarray) -> SearchIndex:
    return points._replace(rows=rows)


def radius_counts(
    queries: SearchIndex,
    targets: SearchIndex,
    limit: float,
    weights: np.ndarray | None = None,
    enough: float = math.inf,
) -> np.ndarray:
    counts, chosen = np.empty(queries.X.shape[0]), _chosen(targets)
    weights = chosen * (1.0 if weights is None else weights)
    _search(_count, queries, limit, weights, float(enough), counts)
    return counts


def radius_components(points: SearchIndex, limit: float) -> np.ndarray:
    parent, chosen = np.arange(points.X.shape[0], dtype=np.int32), _chosen(points)
    _search(_join, points, limit, chosen, parent)
    return (np.cumsum(chosen) - 1)[all_roots(parent)[points.rows]]


def nearest(
    queries: SearchIndex, targets: SearchIndex, k: int, limit: float = math.inf
) -> tuple[np.ndarray, np.ndarray]:
    shape = queries.X.shape[0], k
    rdists, found = np.full(shape, math.inf), np.full(shape, -1)
    _search(_find_nearest, queries, limit, _chosen(targets), rdists, found)
    return rdists, found


def core_neighbors(
    queries: SearchIndex,
    targets: SearchIndex,
    k: int,
    enough: int,
    weights: np.ndarray | None = None,
) -> CoreNeighbors:
    X = queries.X
    if _has_own_rows(queries):  # a block of the rows would not know its diagonal
        X = X.copy()
        X.setdiag(0.0)
    return by_lists(nearest, index_queries, X, targets, len(targets.rows), k, enough, weights)


def column_sums(X: np.ndarray, columns: np.ndarray, starts: np.ndarray) -> np.ndarray:
    sums, order = np.empty((len(X), len(starts) - 1)), columns.view(np.uint64)
    run(_sum_by_group, chunks(len(X), 2), X.size, frozen(X), order, starts, sums)
    return sums


def asymmetry(X: np.ndarray, share: float) -> np.float64:
    gaps = np.zeros(chunks(len(X), _ROWS_PER_TASK))
    run(_mirror_gaps, len(gaps), X.size, frozen(X), share, gaps)
    return gaps.max()


def is_sound(graph: sparse.csr_array) -> bool:
    """Whether every entry is a distance or infinite, and no pair is stored twice."""
    flaws, (n, m) = np.zeros(1, bool), graph.shape
    args = graph.nnz * 2, _entries(graph), flaws
    run(_find_flaws, n, *args, per_task=_ROWS_PER_TASK, scratch=lambda: np.full(m, -1, np.int32))
    return not flaws[0]


def _chosen(points: SearchIndex) -> np.ndarray:
    chosen = np.zeros(points.X.shape[1], bool)
    chosen[points.rows] = True
    return chosen


def _entries(X: Any, adds_self: bool = False) -> _Entries:
    if sparse.issparse(X):
        columns = X.indices.astype(np.int32, copy=False).view(np.uint32)
        return _Entries(X.indptr.astype(np.uint64), frozen(X.data), columns, adds_self)
    starts = np.arange(0, X.size + 1, X.shape[1], dtype=np.uint64)
    return _Entries(starts, frozen(X.reshape(-1)), None, adds_self)


def _has_own_rows(queries: SearchIndex) -> bool:
    """In a graph of one set, a row is its own neighbor whether or not the graph says so."""
    X = queries.X
    return sparse.issparse(X) and not queries.is_foreign and X.shape[0] == X.shape[1]


def _search(search: Any, queries: SearchIndex, limit: float, *args: Any) -> None:
    X, entries = queries.X, _entries(queries.X, _has_own_rows(queries))
    run(search, X.shape[0], X.size, entries, float(limit), *args, per_task=_ROWS_PER_TASK)


@inline
def _column(columns: Ints | None, entry: int, first: int) -> int | np.uint64:
    return entry - first if columns is None else np.uint64(columns[entry])


@kernel
def _count(
    tasks: Tasks, entries: _Entries, limit: float, weights: Floats, enough: float, counts: Floats
) -> None:
    starts, values, columns, adds_self = entries
    for i in claimed(tasks):
        count = weights[i] if adds_self else 0.0
        for entry in range(starts[i], starts[i + 1]):
            if values[entry] <= limit:
                j = _column(columns, entry, starts[i])
                count += 0.0 if adds_self and np.int64(j) == i else weights[j]
                if count >= enough:
                    break
        counts[i] = min(count, enough)


@kernel
def _join(tasks: Tasks, entries: _Entries, limit: float, chosen: Flags, parent: Ints) -> None:
    starts, values, columns, _ = entries
    for i in claimed(tasks):
        for entry in range(starts[i], starts[i + chosen[i]]):
            if values[entry] <= limit:
                j = _column(columns, entry, starts[i])
                if chosen[j] and parent[j] != parent[i]:
                    unite(parent, i, np.int64(j))


@kernel
def _find_nearest(
    tasks: Tasks, entries: _Entries, limit: float, chosen: Flags, rdists: Floats, found: Ints
) -> None:
    starts, values, columns, adds_self = entries
    for i in claimed(tasks):
        reach = limit
        if adds_self and chosen[i]:
            push(rdists[i], found[i], 0.0, i)
        for entry in range(starts[i], starts[i + 1]):
            if values[entry] <= reach:
                j = np.int64(_column(columns, entry, starts[i]))
                if chosen[j] and not (adds_self and j == i):
                    reach = min(limit, push(rdists[i], found[i], np.float64(values[entry]), j))
        sort_heap(rdists[i], found[i])


@kernel
def _sum_by_group(tasks: Tasks, X: Floats, order: Ints, starts: Ints, sums: Floats) -> None:
    """Two rows at once, since each add waits for the one before."""
    for task in claimed(tasks):
        i, other = 2 * task, min(2 * task + 1, len(X) - 1)
        for group in range(sums.shape[1]):
            first = second = 0.0
            for j in order[starts[group] : starts[group + 1]]:
                first, second = first + X[i, j], second + X[other, j]
            sums[i, group], sums[other, group] = first, second


@kernel
def _mirror_gaps(tasks: Tasks, X: Floats, share: float, gaps: Floats) -> None:
    """A strip of rows against its strip of columns, so that both are read by whole cache lines."""
    for task in claimed(tasks):
        start, stop = span(task, _ROWS_PER_TASK, len(X))
        gap = 0.0
        for j in range(np.uint64(stop)):
            for i in range(start, stop + 7, 8):
                prefetch(X, (min(np.int64(j) + 8, len(X) - 1), min(i, stop - 1)), 1)
            for i in range(np.uint64(start), np.uint64(stop)):
                if X[i, j] != X[j, i]:
                    low, high = min(X[i, j], X[j, i]), max(X[i, j], X[j, i])
                    gap = max(gap, high * (1 - share) - low)
        gaps[task] = gap


@kernel
def _find_flaws(tasks: Tasks, entries: _Entries, flaws: Flags, last_rows: Ints) -> None:
    starts, values, columns, _ = entries
    for i in claimed(tasks):
        for entry in range(starts[i], starts[i + 1]):
            j = _column(columns, entry, starts[i])
            if j >= len(last_rows) or last_rows[j] == i or not values[entry] >= 0:
                flaws[0] = True
                return
            last_rows[j] = i
