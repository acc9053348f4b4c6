"""DIANA's split of one cluster. Each move depends on the last, so they are made on the host."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from covey.ops.cpu.runtime.atomics import first_bit
from covey.ops.cpu.runtime.jit import inline, kernel
from covey.ops.cpu.simd.vector import LANES, bits, highest, load, maximum

# Gains within this share of the leading row's mean distance are tied. Sums round differently in
# each order, and that must not decide between rows that lie alike.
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
    gains = np.full(-(-m // LANES) * LANES, -math.inf)
    gains[:m] = sums / (m - 1)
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
        state = to_splinter, has_left, gains, moved
        row, moved = _move_rows(block, places, sums, *state)
        if row < 0:
            return has_left


@kernel
def _move_rows(
    block: Any,
    places: Any,
    sums: Any,
    to_splinter: Any,
    has_left: Any,
    gains: Any,
    moved: int,
) -> tuple[int, int]:
    """Returns the next row to move, whose distances `block` lacks, or -1; and the count moved."""
    m = len(sums)
    while moved < m - 1:
        row, slack = _first_of_greatest(gains, sums)
        if moved and gains[row] <= slack:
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


@inline
def _first_of_greatest(gains: Any, sums: Any) -> tuple[int, float]:
    """The first row that ties for the greatest gain, and the width of a tie."""
    greatest = load(gains, 0)
    for j in range(LANES, len(gains), LANES):
        greatest = maximum(greatest, load(gains, j))
    most = highest(greatest)
    slack = _TIED * sums[_first_reaching(gains, most)] / (len(sums) - 1)
    return _first_reaching(gains, most - slack), slack


@inline
def _first_reaching(gains: Any, enough: float) -> int:
    j = 0
    while not bits(load(gains, j) >= enough):
        j += LANES
    return j + first_bit(bits(load(gains, j) >= enough))
