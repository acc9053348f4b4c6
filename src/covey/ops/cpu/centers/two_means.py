"""Cutting many clusters in two: each thread takes whole clusters, which then stay in its cache."""

import math
from typing import Any

import numpy as np

from covey.ops.contracts.centers import Centers
from covey.ops.cpu.centers.means import store_mean
from covey.ops.cpu.rows import add_row, padded_sums
from covey.ops.cpu.runtime.jit import frozen, inline, kernel, or_no_weights
from covey.ops.cpu.runtime.pool import claimed, run
from covey.ops.cpu.simd.tiles import exact_square
from covey.ops.exact_sums import SumGrid, ValueRange
from covey.ops.portable import two_means as by_passes

# A cluster whose pass takes more nanoseconds than this repays the steps' Python: all the threads
# then share it, and go by tiles.
_LONGEST_UNSHARED = 300_000


def fit_two_means(
    ops: Centers,
    X: np.ndarray,
    weights: np.ndarray | None,
    value_range: ValueRange,
    grid: SumGrid,
    clusters: np.ndarray,
    halves: np.ndarray,
    max_steps: int,
    least_shifts: np.ndarray,
    spherical: bool,
) -> np.ndarray:
    g, d = len(least_shifts), X.shape[1]
    starts, halves = (
        np.searchsorted(clusters, np.arange(g + 1, dtype=clusters.dtype)),
        halves.copy(),
    )
    costs = np.diff(starts) * (20 + d / 2)
    for c in np.flatnonzero(costs > _LONGEST_UNSHARED).tolist():
        own = slice(starts[c], starts[c + 1])
        rows = X[own], None if weights is None else weights[own], value_range, grid
        stops = max_steps, least_shifts[c : c + 1], spherical
        halves[c::g] = by_passes.fit_two_means(ops, *rows, clusters[own] - c, halves[c::g], *stops)
    small = np.flatnonzero(costs <= _LONGEST_UNSHARED)
    run(
        fit_small_clusters,
        len(small),
        3 * costs[small].sum(),
        *(small, frozen(X), or_no_weights(weights), np.array(grid.rounders), grid.unit, starts),
        *(halves, max_steps, least_shifts, spherical, np.zeros(len(X)), np.empty(len(X), np.int8)),
        scratch=lambda: (padded_sums(len(grid.rounders), 2, d), np.empty((1, d))),
    )
    return halves


@kernel
def fit_small_clusters(
    tasks: Any,
    chosen: Any,
    X: Any,
    weights: Any,
    rounders: Any,
    unit: float,
    starts: Any,
    halves: Any,
    max_steps: int,
    least_shifts: Any,
    spherical: bool,
    safe_until: Any,
    sides: Any,
    scratch: Any,
) -> None:
    """A row keeps its side until the two centers together have traveled as far as its lead."""
    sums, mean = scratch
    for task in claimed(tasks):
        first = chosen[task]
        second, traveled = first + len(least_shifts), 0.0
        sums[:], sides[starts[first] : starts[first + 1]] = 0.0, -1
        for _ in range(max_steps):
            for i in range(starts[first], starts[first + 1]):
                if safe_until[i] > traveled:
                    continue
                a, b = exact_square(X, i, halves, first), exact_square(X, i, halves, second)
                near, far = math.sqrt(min(a, b)), math.sqrt(max(a, b))
                safe_until[i] = (traveled + far) * (1 - 1e-9) - near
                side, weight = np.int64(b < a), weights[i] if weights.size else 1.0
                if side != sides[i]:
                    add_row(sums, side, rounders, X, i, weight, unit, 1.0)
                    if sides[i] >= 0:
                        add_row(sums, 1 - side, rounders, X, i, weight, unit, -1.0)
                    sides[i] = side
            a = _move_to_mean(halves, first, sums, np.int64(0), unit, spherical, mean)
            b = _move_to_mean(halves, second, sums, np.int64(1), unit, spherical, mean)
            traveled += math.sqrt(a) + math.sqrt(b)
            if a + b <= least_shifts[first]:
                break


@inline
def _move_to_mean(
    halves: Any, half: int, sums: Any, side: int, unit: float, spherical: bool, mean: Any
) -> float:
    """Returns the squared shift."""
    store_mean(sums, side, unit, spherical, halves[half], 0.0, mean[0])
    shift = exact_square(mean, 0, halves, half)
    for c in range(mean.shape[1]):
        halves[half, c] = mean[0, c]
    return shift
