"""From exact sums to centers."""

import math
from typing import Any

import numpy as np

from covey.ops.cpu.runtime.jit import frozen, inline, kernel, or_no_weights
from covey.ops.cpu.runtime.pool import chunks, claimed, run, span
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
    out, size = (np.empty((k, d)), np.empty(k), np.empty(k)), chunks(_NUMBERS_PER_TASK, d)
    arrays = frozen(np.ascontiguousarray(sums)), frozen(np.ascontiguousarray(centers))
    args = size, *arrays, grid.unit, spherical, or_no_weights(counts), *out
    run(_means, chunks(k, size), sums.size + 5 * k, *args)
    return Means(*out)


@kernel
def _means(
    tasks: Any,
    size: int,
    sums: Any,
    centers: Any,
    unit: float,
    spherical: bool,
    counts: Any,
    moved: Any,
    weights: Any,
    shifts: Any,
) -> None:
    for task in claimed(tasks):
        start, stop = span(task, size, len(centers))
        for g in range(start, stop):
            count = counts[g] if counts.size else 0.0
            weights[g] = store_mean(sums, g, unit, spherical, centers[g], count, moved[g])
            shifts[g] = exact_square(moved, g, centers, g) if weights[g] > 0 else math.inf


@inline
def store_mean(
    sums: Any, group: int, unit: float, spherical: bool, center: Any, count: float, mean: Any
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
