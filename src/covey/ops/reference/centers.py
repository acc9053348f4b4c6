"""Rows against centers: magnitudes, the nearest center, and exact sums by group."""

import math

from covey.ops.arrays import Array, namespace, row_blocks, to_host
from covey.ops.distance import SQUARED_EUCLIDEAN
from covey.ops.exact_sums import Means, SumGrid, ValueRange
from covey.ops.reference.matrices import by_column, rdist_blocks, squares


def value_range(X: Array) -> ValueRange:
    xp = namespace(X)
    found = []
    for rows in row_blocks(X, *X.shape):
        sizes = xp.abs(X[rows, :])
        sizes = xp.where(xp.isnan(sizes), math.inf, sizes)
        found.append(xp.stack([xp.max(sizes), xp.min(xp.where(sizes > 0, sizes, math.inf))]))
    largest, smallest = to_host(xp.stack(found)).T
    return ValueRange(
        float(largest.max()), float(smallest.min()), 24 if X.dtype == xp.float32 else 53
    )


def nearest_center(X: Array, centers: Array, value_range: ValueRange) -> Array:
    xp = namespace(X)
    labels = [
        xp.argmin(rdists, axis=1) for _, rdists in rdist_blocks(X, centers, SQUARED_EUCLIDEAN)
    ]
    return xp.astype(xp.concat(labels), xp.int32)


class Assigner:
    """Searches in full every time."""

    def __init__(self, X: Array, k: int, value_range: ValueRange) -> None:
        self._value_range = value_range

    def assign(self, X: Array, centers: Array) -> Array:
        return nearest_center(X, centers, self._value_range)


def paired_squares(X: Array, centers: Array, labels: Array) -> Array:
    xp = namespace(X)
    blocks = row_blocks(X, *X.shape)
    pairs = ((X[b, :], xp.take(centers, labels[b], axis=0)) for b in blocks)
    return xp.concat([squares(*map(by_column, pair)) for pair in pairs])


def move_rows(
    sums: Array, grid: SumGrid, X: Array, weights: Array | None, old: Array | None, new: Array
) -> Array:
    xp = namespace(X)
    k = sums.shape[1]
    for rows in row_blocks(X, X.shape[0], X.shape[1] + 1):
        block = xp.astype(X[rows, :], xp.float64)
        values = xp.concat([block, xp.full_like(block[:, :1], grid.unit)], axis=1)
        if weights is not None:
            values = values * weights[rows][:, None]
        for part, rounder in enumerate(grid.rounders):
            rounded = (values + rounder) - rounder
            values = values - rounded
            if old is not None:
                sums[part, ...] -= sum_by_group(rounded, old[rows], k)
            sums[part, ...] += sum_by_group(rounded, new[rows], k)
    return sums


def means(
    sums: Array, grid: SumGrid, centers: Array, spherical: bool, counts: Array | None = None
) -> Means:
    xp, (totals, weights) = namespace(sums), grid.totals(sums)
    moves = weights > 0
    if counts is not None:
        totals = totals + centers * counts[:, None]
    moved = totals / xp.where(moves, weights if counts is None else weights + counts, 1.0)[:, None]
    if spherical:
        lengths = xp.sqrt(xp.vecdot(moved, moved))
        moved, moves = moved / xp.where(lengths > 0, lengths, 1.0)[:, None], moves & (lengths > 0)
    moved = xp.where(moves[:, None], moved, centers)
    shifts = xp.sum(xp.square(moved - centers), axis=1)
    return Means(moved, weights, xp.where(weights > 0, shifts, math.inf))


def sum_by_group(values: Array, groups: Array, k: int) -> Array:
    """The sum of each group's rows, for values on a grid that keeps a running sum exact."""
    xp = namespace(values)
    order = xp.argsort(groups, stable=False)
    running = xp.cumulative_sum(xp.take(values, order, axis=0), axis=0, include_initial=True)
    names = xp.arange(k + 1, dtype=groups.dtype, device=groups.device)
    ends = xp.take(running, xp.searchsorted(xp.take(groups, order), names), axis=0)
    return ends[1:, :] - ends[:-1, :]
