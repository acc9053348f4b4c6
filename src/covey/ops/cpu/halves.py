"""Cutting many clusters in two: each thread takes whole clusters, which then stay in its cache."""

import math
from typing import Any

import numpy as np

from covey.config import thread_count
from covey.ops.contract import Backend
from covey.ops.cpu.jit import frozen, inline, kernel, or_no_weights
from covey.ops.cpu.means import store_mean
from covey.ops.cpu.pool import claimed, run
from covey.ops.cpu.rows import add_row, padded_sums
from covey.ops.cpu.tiles import exact_square
from covey.ops.exact_sums import SumGrid
from covey.ops.portable import halves as by_passes

_LARGEST_UNSHARED = 2**24  # numbers in a cluster


def settle_halves(
    ops: Backend,
    X: np.ndarray,
    weights: np.ndarray | None,
    grid: SumGrid,
    clusters: np.ndarray,
    halves: np.ndarray,
    max_steps: int,
    least_shifts: np.ndarray,
    spherical: bool,
) -> np.ndarray:
    g = len(least_shifts)
    # Passes do several times the work, but all the threads share it, and Ctrl-C can come between.
    if X.size > g * _LARGEST_UNSHARED or (4 * g < thread_count() and X.size > g * 2**20):
        job = ops, X, weights, grid, clusters, halves, max_steps, least_shifts, spherical
        return by_passes.settle_halves(*job)
    halves = halves.copy()
    run(
        _settle,
        g,
        len(X) * (30 + 2 * X.shape[1]),
        *(frozen(X), or_no_weights(weights), np.array(grid.rounders), grid.unit),
        *(np.searchsorted(clusters, np.arange(g + 1, dtype=clusters.dtype)), halves),
        *(max_steps, least_shifts, spherical, np.zeros(len(X)), np.full(len(X), -1, np.int8)),
        scratch=lambda: (padded_sums(len(grid.rounders), 2, X.shape[1]), np.empty((1, X.shape[1]))),
    )
    return halves


@kernel
def _settle(
    tasks: Any,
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
    """A row keeps its side until the two centres together have travelled as far as its lead."""
    sums, mean = scratch
    for first in claimed(tasks):
        second, travelled = first + len(least_shifts), 0.0
        sums[:] = 0.0
        for _ in range(max_steps):
            for i in range(starts[first], starts[first + 1]):
                if safe_until[i] > travelled:
                    continue
                a, b = exact_square(X, i, halves, first), exact_square(X, i, halves, second)
                near, far = math.sqrt(min(a, b)), math.sqrt(max(a, b))
                safe_until[i] = (travelled + far) * (1 - 1e-9) - near
                side, weight = np.int64(b < a), weights[i] if weights.size else 1.0
                if side != sides[i]:
                    add_row(sums, side, rounders, X, i, weight, unit, 1.0)
                    if sides[i] >= 0:
                        add_row(sums, 1 - side, rounders, X, i, weight, unit, -1.0)
                    sides[i] = side
            a = _move_to_mean(halves, first, sums, np.int64(0), unit, spherical, mean)
            b = _move_to_mean(halves, second, sums, np.int64(1), unit, spherical, mean)
            travelled += math.sqrt(a) + math.sqrt(b)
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


MAIN_KERNEL = _settle
