"""Sparse rows against dense centers. Dense rows, such as other centers, go to the CPU kernels."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import issparse

from covey.ops import cpu, reference
from covey.ops.cpu.rows import WeightedRows, add_values
from covey.ops.cpu.runtime.atomics import int64
from covey.ops.cpu.runtime.jit import Floats, Ints, aligned, frozen, inline, kernel, routine
from covey.ops.cpu.runtime.pool import Tasks, chunks, claimed, claimed_spans, run
from covey.ops.cpu.simd.vector import LANES, fma, full_like, load, store, total
from covey.ops.csr.layout import CANCELED, Csr, as_csr, entries, squared_norm
from covey.ops.distance import SQUARED_EUCLIDEAN, Distance
from covey.ops.exact_sums import SumGrid, ValueRange

_ROWS_PER_TASK = 256
# Centers are taken this many at a time: two cache lines for each column, so the table stays small.
_PANEL = 16


def value_range(X: Any) -> ValueRange:
    return cpu.value_range(X.data if issparse(X) else X)


def pairwise(X: Any, Y: Any, distance: Distance, dtype: Any) -> np.ndarray:
    if not issparse(X):
        return cpu.pairwise(X, Y, distance, dtype)
    result = np.empty((X.shape[0], len(Y)), dtype)
    for first, squares in _panels(X, Y):
        result[:, first : first + _PANEL] = distance.from_rdists(squares)
    return result


def nearest_center(X: Any, centers: np.ndarray, value_range: ValueRange) -> np.ndarray:
    if not issparse(X):
        return cpu.nearest_center(X, centers, value_range)
    labels, least = np.zeros(X.shape[0], np.int32), np.full(X.shape[0], math.inf)
    for first, squares in _panels(X, centers):
        _keep_nearest(squares, first, least, labels)
    return labels


class Assigner:
    """Searches in full every time."""

    def __init__(self, X: Any, k: int, value_range: ValueRange) -> None:
        self._value_range = value_range

    def assign(self, X: Any, centers: np.ndarray) -> np.ndarray:
        return nearest_center(X, centers, self._value_range)


class Seeder(reference.seeder):
    """Keeps the candidates' distances, so that accepting one takes no second pass."""

    def __init__(
        self, X: Any, weights: np.ndarray | None, first: int, value_range: ValueRange, k: int
    ) -> None:
        self._xp, self._X = np, X
        self._weights = np.ones(X.shape[0]) if weights is None else weights
        self._closest = self._squares_to([first])[:, 0]

    def gains(self, candidates: np.ndarray) -> np.ndarray:
        self._tried = np.minimum(self._squares_to(candidates), self._closest[:, None])
        return np.einsum("i,ij->j", self._weights, self._closest[:, None] - self._tried)

    def accept(self, position: Any) -> None:
        self._closest = self._tried[:, position].copy()

    def _squares_to(self, rows: Any) -> np.ndarray:
        seeds = self._X[rows]
        seeds = seeds.toarray() if issparse(seeds) else seeds
        return pairwise(self._X, seeds, SQUARED_EUCLIDEAN, float)


def paired_squares(X: Any, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
    if not issparse(X):
        return cpu.paired_squares(X, centers, labels)
    squares, centers = np.empty(X.shape[0]), frozen(np.ascontiguousarray(centers))
    # Rows go by center, which then stays in cache.
    order = np.argsort(labels.astype(np.min_scalar_type(len(centers))), kind="stable")
    args = as_csr(X), centers, np.einsum("ij,ij->i", centers, centers), frozen(labels), order
    run(_paired_squares, X.shape[0], 2 * X.nnz, *args, squares, per_task=_ROWS_PER_TASK)
    return squares


def move_rows(
    sums: np.ndarray, grid: SumGrid, X: Any, weights: Any, old: Any, new: np.ndarray
) -> np.ndarray:
    if not issparse(X):
        return cpu.move_rows(sums, grid, X, weights, old, new)
    moved = np.arange(len(new)) if old is None else np.flatnonzero(old != new)
    for groups, sign in ((new, 1.0), (old, -1.0))[: 1 + (old is not None)]:
        # A task takes one group, so no two threads add to the same sum.
        order = moved[np.argsort(groups[moved], kind="stable")]
        starts = np.searchsorted(groups[order], np.arange(sums.shape[1] + 1))
        args = WeightedRows.of(as_csr(X), weights, grid), order, starts
        work = 4 * len(sums) * X.nnz * len(moved) / len(new)
        run(_add_groups, sums.shape[1], work, *args, sign, sums)
    return sums


def _panels(X: Any, Y: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """The squared distances to each panel of centers in turn, in one reused array."""
    rows, (n, d) = as_csr(X), X.shape
    table = aligned((d, min(_PANEL, 8 * chunks(len(Y), 8))), float)
    squares = aligned((n, _PANEL), float)
    for first in range(0, len(Y), _PANEL):
        panel = frozen(np.ascontiguousarray(Y[first : first + _PANEL], float))
        table[:, : len(panel)] = panel.T
        args = rows, panel, np.einsum("ij,ij->i", panel, panel), table, squares
        run(_panel_squares, n, 2 * X.nnz + 20 * n, *args, per_task=_ROWS_PER_TASK)
        yield first, squares[:, : len(panel)]


@kernel
def _panel_squares(
    tasks: Tasks, X: Csr, panel: Floats, norms: Floats, table: Floats, squares: Floats
) -> None:
    is_wide = table.shape[1] > 8
    for i in claimed(tasks):
        low = high = full_like(load(table, 0, 8), 0.0)
        norm = 0.0
        for e in entries(X, i):
            column, value = X.columns[e], X.values[e]
            norm += value * value
            low = fma(load(table, column, 8), value, low)
            if is_wide:
                high = fma(load(table, (column, 8), 8), value, high)
        store(squares, i, low)
        store(squares, (i, 8), high)
        for j in range(len(panel)):
            squares[i, j] = _finished(X, i, panel[j], norm + norms[j], squares[i, j])


@kernel
def _keep_nearest(squares: Floats, first: int, least: Floats, labels: Ints) -> None:
    for i in range(len(squares)):
        for j in range(squares.shape[1]):
            labels[i] = first + j if squares[i, j] < least[i] else labels[i]
            least[i] = min(least[i], squares[i, j])


@kernel
def _paired_squares(
    tasks: Tasks, X: Csr, centers: Floats, norms: Floats, labels: Ints, order: Ints, squares: Floats
) -> None:
    for start, stop in claimed_spans(tasks):
        for i in order[start:stop]:
            center, product = centers[labels[i]], 0.0
            for e in entries(X, i):
                product += X.values[e] * center[X.columns[e]]
            squares[i] = _finished(X, i, center, squared_norm(X, i) + norms[labels[i]], product)


@inline
def _finished(X: Csr, i: int, center: Floats, norms: float, product: float) -> float:
    square = norms - 2 * product
    return square if square >= CANCELED * norms else _subtracting_first(X, i, center)


@routine
def _subtracting_first(X: Csr, i: int, center: Floats) -> float:
    square, done = 0.0, 0
    for e in entries(X, i):
        column = int64(X.columns[e])
        square += _sum_of_squares(center[done:column]) + (X.values[e] - center[column]) ** 2
        done = column + 1
    return square + _sum_of_squares(center[done:])


@inline
def _sum_of_squares(values: Floats) -> float:
    whole, result = len(values) - len(values) % LANES, 0.0
    if whole:
        sums = full_like(load(values, 0), 0.0)
        for c in range(0, whole, LANES):
            sums = fma(load(values, c), load(values, c), sums)
        result = total(sums)
    for c in range(whole, len(values)):
        result += values[c] * values[c]
    return result


@kernel
def _add_groups(
    tasks: Tasks, rows: WeightedRows, order: Ints, starts: Ints, sign: float, sums: Floats
) -> None:
    X, weights, rounders, unit = rows
    one = load(rounders, 0, 1)
    for group in claimed(tasks):
        for i in order[starts[group] : starts[group + 1]]:
            weight = weights[i] if weights.size else 1.0
            for e in entries(X, i):
                value = full_like(one, X.values[e] * weight)
                add_values(sums, group, int64(X.columns[e]), rounders, value, sign)
            value = full_like(one, unit * weight)
            add_values(sums, group, sums.shape[2] - 1, rounders, value, sign)
