"""2-means in many clusters at once: a thread takes whole clusters, which stay in its cache."""

import math
from typing import NamedTuple

import numpy as np

from covey.ops import two_means as by_passes
from covey.ops.contracts.centers import Centers
from covey.ops.cpu.centers.means import store_mean
from covey.ops.cpu.rows import WeightedRows, add_row, padded_sums
from covey.ops.cpu.runtime.jit import Floats, Ints, frozen, inline, kernel
from covey.ops.cpu.runtime.pool import Tasks, claimed, run
from covey.ops.cpu.simd.tiles import exact_square
from covey.ops.exact_sums import SumGrid, ValueRange

# A cluster whose pass takes more nanoseconds than this is worth a Python call for each step: all
# the threads then share it, through the `Assigner`.
_LONGEST_UNSHARED = 300_000


class _Members(NamedTuple):
    rows: WeightedRows
    starts: Ints  # of each cluster's rows
    safe_until: Floats  # by row: how far the centers can travel before its side may change
    sides: Ints  # by row: which center is nearer


class _Steps(NamedTuple):
    max_steps: int
    least_shifts: Floats
    spherical: bool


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
    g, d, halves = len(least_shifts), X.shape[1], halves.copy()
    starts = np.searchsorted(clusters, np.arange(g + 1, dtype=clusters.dtype))
    costs = np.diff(starts) * (20 + d / 2)
    for c in np.flatnonzero(costs > _LONGEST_UNSHARED).tolist():
        own = slice(starts[c], starts[c + 1])
        rows = X[own], None if weights is None else weights[own], value_range, grid
        stops = max_steps, least_shifts[c : c + 1], spherical
        halves[c::g] = by_passes.fit_two_means(ops, *rows, clusters[own] - c, halves[c::g], *stops)
    small = np.flatnonzero(costs <= _LONGEST_UNSHARED)
    steps = _Steps(max_steps, least_shifts, spherical)
    weighted = WeightedRows.of(frozen(X), weights, grid)
    members = _Members(weighted, starts, np.zeros(len(X)), np.empty(len(X), np.int8))
    args = len(small), 3 * costs[small].sum(), small, members, steps, halves
    shape = len(grid.rounders), 2, d
    run(fit_small_clusters, *args, scratch=lambda: (padded_sums(*shape), np.empty((1, d))))
    return halves


@kernel
def fit_small_clusters(
    tasks: Tasks,
    chosen: Ints,
    members: _Members,
    steps: _Steps,
    centers: Floats,
    scratch: tuple[Floats, Floats],
) -> None:
    """Hamerly's bound: a row keeps its side until the centers have moved as far as its margin."""
    (rows, starts, safe_until, sides), (sums, mean) = members, scratch
    (max_steps, least_shifts, spherical), X, unit = steps, rows.X, rows.unit
    for task in claimed(tasks):
        first = chosen[task]
        second, traveled = first + len(least_shifts), 0.0
        sums[:], sides[starts[first] : starts[first + 1]] = 0.0, -1
        for _ in range(max_steps):
            for i in range(starts[first], starts[first + 1]):
                if safe_until[i] > traveled:
                    continue
                a, b = exact_square(X, i, centers, first), exact_square(X, i, centers, second)
                near, far = math.sqrt(min(a, b)), math.sqrt(max(a, b))
                safe_until[i] = (traveled + far) * (1 - 1e-9) - near
                side = np.int64(b < a)
                if side != sides[i]:
                    add_row(sums, side, rows, i, 1.0)
                    if sides[i] >= 0:
                        add_row(sums, 1 - side, rows, i, -1.0)
                    sides[i] = side
            a = _move_to_mean(centers, first, sums, np.int64(0), unit, spherical, mean)
            b = _move_to_mean(centers, second, sums, np.int64(1), unit, spherical, mean)
            traveled += math.sqrt(a) + math.sqrt(b)
            if a + b <= least_shifts[first]:
                break


@inline
def _move_to_mean(
    centers: Floats, j: int, sums: Floats, side: int, unit: float, spherical: bool, mean: Floats
) -> float:
    """Returns the squared shift."""
    store_mean(sums, side, unit, spherical, centers[j], 0.0, mean[0])
    shift = exact_square(mean, 0, centers, j)
    for c in range(mean.shape[1]):
        centers[j, c] = mean[0, c]
    return shift
