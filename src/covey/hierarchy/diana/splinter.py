"""DIANA's split of one cluster. Each move depends on the last, so they are made on the host."""

import math
from collections.abc import Callable

import numpy as np

from covey.ops.host import Flags, Floats, Ints, first_at_least, greatest, kernel

# Gains within this share of the leading row's mean distance are tied. Sums round differently in
# each order, and that must not decide between rows that are placed symmetrically.
_TIED = 2.0**-34


def splinter_group(
    sums: np.ndarray,
    diameter: float,
    distances_from: Callable[[np.ndarray], np.ndarray],
    at_once: int,
) -> np.ndarray:
    """Which rows leave a cluster, given each one's sum of distances to the others.

    The rows that are likeliest to move next are measured together, `at_once` at a time.
    """
    m = len(sums)
    if diameter == 0 or m == 2:
        return np.arange(m) < m // 2
    gains = sums / (m - 1)
    to_splinter, has_left, moved, row = np.zeros(m), np.zeros(m, bool), 0, -1
    while True:
        if at_once >= m:
            likely = places = np.arange(m)
        else:
            likely, places = np.argpartition(gains, -at_once)[-at_once:], np.full(m, -1)
            likely = likely[(gains[likely] > -math.inf) & (likely != row)]
            likely = np.append(likely, row) if row >= 0 else likely
            places[likely] = np.arange(len(likely))
        block = np.require(distances_from(likely), float, ("C", "W"))
        row, moved = _move_rows(block, places, sums, to_splinter, has_left, gains, moved)
        if row < 0:
            return has_left


@kernel
def _move_rows(
    block: Floats,
    places: Ints,
    sums: Floats,
    to_splinter: Floats,
    has_left: Flags,
    gains: Floats,
    moved: int,
) -> tuple[int, int]:
    """Returns the next row to move, whose distances `block` lacks, or -1; and the count moved."""
    m = len(sums)
    while moved < m - 1:
        most = greatest(gains)
        tolerance = _TIED * sums[first_at_least(gains, most)] / (m - 1)
        row = first_at_least(gains, most - tolerance)
        if moved and gains[row] <= tolerance:
            break
        if places[row] < 0:
            return row, moved
        has_left[row], distances = True, block[places[row]]
        moved += 1
        per_stayer, per_leaver = 1 / max(m - moved - 1, 1), 1 / moved
        for j in range(m):
            to_splinter[j] += distances[j]
            gain = (sums[j] - to_splinter[j]) * per_stayer - to_splinter[j] * per_leaver
            gains[j] = -math.inf if has_left[j] else gain
    return -1, moved
