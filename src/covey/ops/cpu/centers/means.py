"""From exact sums to centers."""

import math

import numpy as np

from covey.ops.cpu.runtime.jit import Floats, frozen, inline, kernel, or_no_weights
from covey.ops.cpu.runtime.pool import Tasks, chunks, claimed, run
from covey.ops.cpu.simd.tiles import exact_square
from covey.ops.exact_sums import Means, SumGrid

_NUMBERS_PER_TASK = 2**13


def means(
    sums: np.ndarray,
    grid: SumGrid,
    centers: np.ndarray,
    spherical: bool,
    counts: np.ndarray | None = None,
) -> Means:
    k, d = centers.shape
    out, size = Means(np.empty((k, d)), np.empty(k), np.empty(k)), chunks(_NUMBERS_PER_TASK, d)
    arrays = frozen(np.ascontiguousarray(sums)), frozen(np.ascontiguousarray(centers))
    args = *arrays, grid.unit, spherical, or_no_weights(counts), out
    run(_means, k, sums.size + 5 * k, *args, per_task=size)
    return out


@kernel
def _means(
    tasks: Tasks,
    sums: Floats,
    centers: Floats,
    unit: float,
    spherical: bool,
    counts: Floats,
    out: Means,
) -> None:
    moved, weights, shifts = out
    for g in claimed(tasks):
        count = counts[g] if counts.size else 0.0
        weights[g] = store_mean(sums, g, unit, spherical, centers[g], count, moved[g])
        shifts[g] = exact_square(moved, g, centers, g) if weights[g] > 0 else math.inf


@inline
def store_mean(
    sums: Floats,
    group: int,
    unit: float,
    spherical: bool,
    center: Floats,
    count: float,
    mean: Floats,
) -> float:
    """Set one group's `mean`, as `Backend.means` does, and return its weight."""
    d, weight = len(mean), 0.0
    mean[:] = 0.0
    for part in range(len(sums)):
        values = sums[part, group]
        for c in range(d):
            mean[c] += values[c]
        weight += values[d]
    weight /= unit
    for c in range(d):
        mean[c] = (mean[c] + center[c] * count) / (weight + count)
    moves = weight > 0
    if spherical and moves:
        square = 0.0
        for value in mean:
            square += value * value
        length, moves = math.sqrt(square), square > 0
        for c in range(d):
            mean[c] /= length
    for c in range(0 if moves else d):
        mean[c] = center[c]
    return weight
