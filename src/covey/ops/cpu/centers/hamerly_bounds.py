"""Bounds that spare most rows a search once the centers have nearly settled.

With one bound (Hamerly), a row keeps its lead: how much farther, at least, any other center is than
its own. With g groups, where center c is in group c % g (Elkan, when a group is one center), it
keeps an upper bound on the distance to its own center, and a lower bound for each group. All are
float32 distances in the frame, and are rounded to the safe side.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from covey.ops.cpu.centers.row_lists import enqueue
from covey.ops.cpu.runtime.jit import aligned, inline, kernel
from covey.ops.cpu.simd.tiles import exact_square
from covey.ops.cpu.simd.vector import LANES, bits, gather, load, store

GROUPS_STEP = 16  # more than one group come in multiples of this
UP, DOWN = np.float32(1 + 2.0**-22), np.float32(1 - 2.0**-22)
_NONE, _NO_GROUPS = np.empty(0, np.float32), np.empty((0, 0), np.float32)


class Bounds(NamedTuple):
    """Any of these that is not kept, or not yet known, is empty."""

    leads: np.ndarray
    upper: np.ndarray
    lower: np.ndarray  # (n, groups)
    drift: np.ndarray  # how far each center has moved since the bounds were set
    rival_drift: np.ndarray  # by center, what its rows' leads may have lost; or each group's most


def empty_bounds(n: int, groups: int) -> Bounds:
    """For `n` rows. With no groups, they keep leads."""
    by_row, lower = (
        np.empty(n, np.float32),
        aligned((n, groups), np.float32, np.empty) if groups else _NO_GROUPS,
    )
    return Bounds(*((_NONE, by_row) if groups else (by_row, _NONE)), lower, _NONE, _NONE)


def with_drift(bounds: Bounds, k: int) -> Bounds:
    rivals = np.empty(bounds.lower.shape[1] or k, np.float32)
    return bounds._replace(drift=np.empty(k, np.float32), rival_drift=rivals)


@inline
def note_drift(bounds: Bounds, centers: Any, previous: Any, c: int, scale: float) -> None:
    if bounds.drift.size:
        bounds.drift[c] = np.float32(math.sqrt(exact_square(centers, c, previous, c)) * scale) * UP


@kernel
def find_rival_drift(bounds: Bounds) -> None:
    drift, rivals = bounds.drift, bounds.rival_drift
    if bounds.lower.size:
        rivals[:] = 0.0
        for c in range(len(drift)):
            rivals[c % len(rivals)] = max(rivals[c % len(rivals)], drift[c])
        return
    most = second = np.float32(0.0)
    for own in drift:
        most, second = max(most, own), max(second, min(most, own))
    for c, own in enumerate(drift):
        rivals[c] = (own + (second if own == most else most)) * UP


@inline
def lead_of(least: Any, most: Any) -> Any:
    return least * DOWN - most * UP


@inline
def screen_by_leads(
    bounds: Bounds, old: Any, labels: Any, start: int, stop: int, queue: Any
) -> int:
    """Carry over the `old` labels, and queue the rows that could change. Returns their number."""
    if bounds.drift.size == 0:
        for i in range(np.uint64(stop - start)):
            queue[i] = start + i
        return stop - start
    leads, count, whole = bounds.leads, 0, stop - (stop - start) % LANES
    for first in range(start, whole, LANES):
        store(labels, first, load(old, first))
        left = (load(leads, first) - gather(bounds.rival_drift, old, first)) * DOWN
        store(leads, first, left)
        count = enqueue(queue, count, first, bits(left <= 0.0))
    for i in range(whole, stop):
        labels[i], queue[count] = old[i], i
        leads[i] = (leads[i] - bounds.rival_drift[old[i]]) * DOWN
        count += leads[i] <= 0
    return count


@inline
def screen_by_groups(
    bounds: Bounds, old: Any, labels: Any, start: int, stop: int, queue: Any
) -> int:
    count = 0
    for i in range(start, stop):
        labels[i] = old[i]
        bounds.upper[i] = most = (bounds.upper[i] + bounds.drift[old[i]]) * UP
        lower, is_open = bounds.lower[i], 0
        for g in range(0, len(lower), GROUPS_STEP):
            drift = load(bounds.rival_drift, g, GROUPS_STEP)
            least = (load(lower, g, drift) - drift) * DOWN
            store(lower, g, least)
            is_open |= bits(least <= most)
        queue[count] = i
        count += is_open != 0
    return count
