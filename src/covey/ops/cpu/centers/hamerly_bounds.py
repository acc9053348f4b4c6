"""Bounds that spare most rows a search once the centers have nearly settled.

With one bound (Hamerly), a row keeps its margin: the lower bound on the distance to any other
center, less the upper bound on that to its own. With g groups, where center c is in group c % g
(Elkan, when a group is one center), it keeps the upper bound, and a lower bound for each group. All
are float32 distances in the frame, and are rounded to the safe side.
"""

import math
from typing import NamedTuple

import numpy as np

from covey.ops.cpu.centers.row_lists import enqueue
from covey.ops.cpu.runtime.jit import Floats, Ints, aligned, inline, kernel
from covey.ops.cpu.simd.tiles import exact_square
from covey.ops.cpu.simd.vector import LANES, Vector, bits, gather, load, store

GROUPS_STEP = 16  # more than one group come in multiples of this
UP, DOWN = np.float32(1 + 2.0**-22), np.float32(1 - 2.0**-22)
_NONE, _NO_GROUPS = np.empty(0, np.float32), np.empty((0, 0), np.float32)


class Bounds(NamedTuple):
    """Any of these that is not kept, or not yet known, is empty."""

    margins: Floats = _NONE
    upper: Floats = _NONE
    lower: Floats = _NO_GROUPS  # (n, groups)
    drift: Floats = _NONE  # how far each center has moved since the bounds were set
    # By center, the most that its rows' margins may have shrunk. Or by group, the largest drift.
    other_drift: Floats = _NONE


class Assignment(NamedTuple):
    """One labeling of the rows. With no drift the bounds are not yet set, and `old` is a guess."""

    X: Floats
    bounds: Bounds
    old: Ints
    labels: Ints


def empty_bounds(n: int, groups: int) -> Bounds:
    """For `n` rows. With no groups, they keep margins."""
    by_row = np.empty(n, np.float32)
    if groups:
        return Bounds(upper=by_row, lower=aligned((n, groups), np.float32, np.empty))
    return Bounds(margins=by_row)


def with_drift(bounds: Bounds, k: int) -> Bounds:
    rivals = np.empty(bounds.lower.shape[1] or k, np.float32)
    return bounds._replace(drift=np.empty(k, np.float32), other_drift=rivals)


@inline
def note_drift(bounds: Bounds, centers: Floats, previous: Floats, c: int, scale: float) -> None:
    if bounds.drift.size:
        bounds.drift[c] = np.float32(math.sqrt(exact_square(centers, c, previous, c)) * scale) * UP


@kernel
def find_other_drift(bounds: Bounds) -> None:
    drift, rivals = bounds.drift, bounds.other_drift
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
def margin_of(least: Vector | float, most: Vector | float) -> Vector:
    return least * DOWN - most * UP


@inline
def screen_by_margins(job: Assignment, start: int, stop: int, queue: Ints) -> int:
    """Carry over the `old` labels, and queue the rows that could change. Returns their number."""
    _, bounds, old, labels = job
    if bounds.drift.size == 0:
        for i in range(np.uint64(stop - start)):
            queue[i] = start + i
        return stop - start
    margins, count, whole = bounds.margins, 0, stop - (stop - start) % LANES
    for first in range(start, whole, LANES):
        store(labels, first, load(old, first))
        left = (load(margins, first) - gather(bounds.other_drift, old, first)) * DOWN
        store(margins, first, left)
        count = enqueue(queue, count, first, bits(left <= 0.0))
    for i in range(whole, stop):
        labels[i], queue[count] = old[i], i
        margins[i] = (margins[i] - bounds.other_drift[old[i]]) * DOWN
        count += margins[i] <= 0
    return count


@inline
def screen_by_groups(job: Assignment, start: int, stop: int, queue: Ints) -> int:
    (_, bounds, old, labels), count = job, 0
    for i in range(start, stop):
        labels[i] = old[i]
        bounds.upper[i] = most = (bounds.upper[i] + bounds.drift[old[i]]) * UP
        lower, is_open = bounds.lower[i], 0
        for g in range(0, len(lower), GROUPS_STEP):
            drift = load(bounds.other_drift, g, GROUPS_STEP)
            least = (load(lower, g, drift) - drift) * DOWN
            store(lower, g, least)
            is_open |= bits(least <= most)
        queue[count] = i
        count += is_open != 0
    return count
