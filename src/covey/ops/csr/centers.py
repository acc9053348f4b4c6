"""Sparse rows against dense centers. Dense rows, such as other centers, go to the CPU kernels."""

import math
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any

import numpy as np
from scipy.sparse import issparse

from covey.ops import cpu, reference
from covey.ops.cpu.rows import add_values
from covey.ops.cpu.runtime.atomics import int64
from covey.ops.cpu.runtime.jit import aligned, frozen, inline, kernel, or_no_weights, routine
from covey.ops.cpu.runtime.pool import chunks, claimed, run, span
from covey.ops.cpu.simd.vector import LANES, fma, full_like, load, store, total
from covey.ops.csr.layout import CANCELED, Csr, as_csr, entries, squared_norm
from covey.ops.distance import SQUARED_EUCLIDEAN, Distance
from covey.ops.exact_sums import SumGrid, ValueRange

_ROWS_PER_TASK = 256
# Centers are taken this many at a time: two cache lines for each column, so the table stays small.
_PANEL = 16


def _or_dense(position: int = 0) -> Callable[[Any], Any]:
    def decorate(function: Any) -> Any:
        @wraps(function)
        def choose(*args: Any) -> Any:
            return (function if issparse(args[position]) else getattr(cpu, function.__name__))(
                *args
            )

        return choose

    return decorate


@_or_dense()
def value_range(X: Any) -> ValueRange:
    return cpu.value_range(X.data)


@_or_dense()
def pairwise(X: Any, Y: Any, distance: Distance, dtype: Any) -> np.ndarray:
    result = np.empty((X.shape[0], len(Y)), dtype)
    for first, squares in _panels(X, Y):
        result[:, first : first + _PANEL] = distance.from_rdists(squares)
    return result


@_or_dense()
def nearest_center(X: Any, centers: np.ndarray, value_range: ValueRange) -> np.ndarray:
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
        return pairwise(
            self._X, seeds.toarray() if issparse(seeds) else seeds, SQUARED_EUCLIDEAN, float
        )


@_or_dense()
def paired_squares(X: Any, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
    squares, centers = np.empty(X.shape[0]), frozen(np.ascontiguousarray(centers))
    # Rows go by center, which then stays in cache.
    order = np.argsort(labels.astype(np.min_scalar_type(len(centers))), kind="stable")
    args = (
        as_csr(X),
        centers,
        np.einsum("ij,ij->i", centers, centers),
        frozen(labels),
        order,
        squares,
    )
    run(_paired_squares, chunks(X.shape[0], _ROWS_PER_TASK), 2 * X.nnz, *args)
    return squares


@_or_dense(position=2)
def move_rows(
    sums: np.ndarray, grid: SumGrid, X: Any, weights: Any, old: Any, new: np.ndarray
) -> np.ndarray:
    moved = np.arange(len(new)) if old is None else np.flatnonzero(old != new)
    for groups, sign in ((new, 1.0), (old, -1.0))[: 1 + (old is not None)]:
        # A task takes one group, so no two threads add to the same sum.
        order = moved[np.argsort(groups[moved], kind="stable")]
        starts = np.searchsorted(groups[order], np.arange(sums.shape[1] + 1))
        args = as_csr(X), or_no_weights(weights), order, starts, np.array(grid.rounders), grid.unit
        run(
            _add_groups,
            sums.shape[1],
            4 * len(sums) * X.nnz * len(moved) / len(new),
            *args,
            sign,
            sums,
        )
    return sums


def _panels(X: Any, Y: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """The squared distances to each panel of centers in turn, in one reused array."""
    rows, (n, d) = as_csr(X), X.shape
    table, squares = (
        aligned((d, min(_PANEL, 8 * chunks(len(Y), 8))), float),
        aligned((n, _PANEL), float),
    )
    for first in range(0, len(Y), _PANEL):
        panel = frozen(np.ascontiguousarray(Y[first : first + _PANEL], float))
        table[:, : len(panel)] = panel.T
        args = rows, panel, np.einsum("ij,ij->i", panel, panel), table, squares
        run(_panel_squares, chunks(n, _ROWS_PER_TASK), 2 * X.nnz + 20 * n, *args)
        yield first, squares[:, : len(panel)]


@kernel
def _panel_squares(tasks: Any, X: Csr, panel: Any, norms: Any, table: Any, squares: Any) -> None:
    is_wide = table.shape[1] > 8
    for task in claimed(tasks):
        start, stop = span(task, _ROWS_PER_TASK, len(squares))
        for i in range(start, stop):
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
def _keep_nearest(squares: Any, first: int, least: Any, labels: Any) -> None:
    for i in range(len(squares)):
        for j in range(squares.shape[1]):
            labels[i] = first + j if squares[i, j] < least[i] else labels[i]
            least[i] = min(least[i], squares[i, j])


@kernel
def _paired_squares(
    tasks: Any, X: Csr, centers: Any, norms: Any, labels: Any, order: Any, squares: Any
) -> None:
    for task in claimed(tasks):
        start, stop = span(task, _ROWS_PER_TASK, len(squares))
        for i in order[start:stop]:
            center, product = centers[labels[i]], 0.0
            for e in entries(X, i):
                product += X.values[e] * center[X.columns[e]]
            squares[i] = _finished(X, i, center, squared_norm(X, i) + norms[labels[i]], product)


@inline
def _finished(X: Csr, i: int, center: Any, norms: float, product: float) -> float:
    square = norms - 2 * product
    return square if square >= CANCELED * norms else _subtracting_first(X, i, center)


@routine
def _subtracting_first(X: Csr, i: int, center: Any) -> float:
    square, done = 0.0, 0
    for e in entries(X, i):
        column = int64(X.columns[e])
        square += _sum_of_squares(center[done:column]) + (X.values[e] - center[column]) ** 2
        done = column + 1
    return square + _sum_of_squares(center[done:])


@inline
def _sum_of_squares(values: Any) -> float:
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
    tasks: Any,
    X: Csr,
    weights: Any,
    order: Any,
    starts: Any,
    rounders: Any,
    unit: float,
    sign: float,
    sums: Any,
) -> None:
    one = load(rounders, 0, 1)
    for group in claimed(tasks):
        for i in order[starts[group] : starts[group + 1]]:
            weight = weights[i] if weights.size else 1.0
            for e in entries(X, i):
                value = full_like(one, X.values[e] * weight)
                add_values(sums, group, int64(X.columns[e]), rounders, value, sign)
            add_values(
                sums, group, sums.shape[2] - 1, rounders, full_like(one, unit * weight), sign
            )
