"""Bounds that spare most rows a search once the centres have nearly settled.

Each row keeps an upper bound on the distance to its own centre, and lower bounds on the distance to
the others: one for them all (Hamerly), or one for each of g groups, where centre c is in group
c % g (Elkan, when a group is one centre). All are float32 distances in the frame, and are rounded
to the safe side.
"""

from typing import Any, NamedTuple

import numpy as np

from covey.ops.cpu.jit import inline
from covey.ops.cpu.vector import bits, load, store

GROUPS_STEP = 16  # more than one group come in multiples of this
UP, DOWN = np.float32(1 + 2.0**-22), np.float32(1 - 2.0**-22)


class Bounds(NamedTuple):
    upper: np.ndarray  # empty if no bounds are kept
    lower: np.ndarray  # (n, groups)
    drift: np.ndarray  # how far each centre has moved since the bounds were set; empty before that
    rival_drift: np.ndarray  # the most that any other centre has, or that any in each group has


@inline
def screen_by_one_bound(bounds: Bounds, labels: Any, start: int, stop: int, queue: Any) -> int:
    """Update the rows' bounds, and queue those whose label could change. Returns their number."""
    if bounds.drift.size == 0:
        for i in range(stop - start):
            queue[i] = start + i
        return stop - start
    upper, lower, count = bounds.upper, bounds.lower, 0
    for i in range(np.uint64(start), np.uint64(stop)):
        label = np.uint32(labels[i])
        upper[i] = most = (upper[i] + bounds.drift[label]) * UP
        lower[i, 0] = least = (lower[i, 0] - bounds.rival_drift[label]) * DOWN
        queue[np.uint64(count)] = i
        count += most >= least
    return count


@inline
def screen_by_groups(bounds: Bounds, labels: Any, start: int, stop: int, queue: Any) -> int:
    count = 0
    for i in range(start, stop):
        bounds.upper[i] = most = (bounds.upper[i] + bounds.drift[labels[i]]) * UP
        lower, is_open = bounds.lower[i], 0
        for g in range(0, len(lower), GROUPS_STEP):
            drift = load(bounds.rival_drift, g, GROUPS_STEP)
            least = (load(lower, g, drift) - drift) * DOWN
            store(lower, g, least)
            is_open |= bits(least <= most)
        queue[count] = i
        count += is_open != 0
    return count
