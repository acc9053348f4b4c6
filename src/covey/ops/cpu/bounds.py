"""Bounds that spare most rows a search once the centres have nearly settled.

Each row keeps an upper bound on the distance to its own centre, and lower bounds on the distance to
the others: one for them all (Hamerly), or one for each group of consecutive centres (Elkan, when a
group is one centre). All are float32 distances in the frame, and are rounded to the safe side.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from covey.ops.cpu.frame import Frame, Slack, at_least, at_most
from covey.ops.cpu.jit import inline
from covey.ops.cpu.scalars import count_bits, first_bit
from covey.ops.cpu.vector import LANES, bits, convert, fma, full_like, load, prefetch, store, total

UP, DOWN = np.float32(1 + 2.0**-22), np.float32(1 - 2.0**-22)
PADDING = 2 * LANES  # rows are padded to a multiple of this, which keeps four sums in flight


class Bounds(NamedTuple):
    upper: np.ndarray  # empty if no bounds are kept
    lower: np.ndarray  # empty too if there are groups
    drift: np.ndarray  # how far each centre has moved since the bounds were set
    rival_drift: np.ndarray  # the most that any other centre has, or that any in each group has


class Groups(NamedTuple):
    size: int
    lower: np.ndarray  # (n, groups rounded up to LANES)
    centres: np.ndarray  # in the frame, row by row, padded with zeros


@inline
def screen_by_one_bound(bounds: Bounds, labels: Any, start: int, stop: int, queue: Any) -> int:
    """Update the rows' bounds, and queue those whose label could change. Returns their number."""
    upper, lower, count = bounds.upper, bounds.lower, 0
    for i in range(np.uint64(start), np.uint64(stop)):
        label = np.uint32(labels[i])
        upper[i] = most = (upper[i] + bounds.drift[label]) * UP
        lower[i] = least = (lower[i] - bounds.rival_drift[label]) * DOWN
        queue[np.uint64(count)] = i
        count += most >= least
    return count


@inline
def screen_by_groups(
    X: Any,
    frame: Frame,
    slack: Slack,
    bounds: Bounds,
    groups: Groups,
    labels: Any,
    start: int,
    stop: int,
    queue: Any,
    row: Any,
) -> int:
    """Likewise, but a row with few groups in question is settled here, a centre at a time."""
    waiting = 0
    for i in range(start, stop):
        lower = groups.lower[i]
        bounds.upper[i] = most = (bounds.upper[i] + bounds.drift[labels[i]]) * UP
        is_open = 0
        for g in range(0, len(lower), LANES):
            least = (load(lower, g) - load(bounds.rival_drift, g)) * DOWN
            store(lower, g, least)
            is_open |= bits(least <= most)
        queue[waiting] = i
        waiting += is_open != 0

    # A lone distance costs about this many times its share of a tile.
    most_open = (len(bounds.drift) / (2.5 + 400 / X.shape[1]) + 4) / groups.size
    count = 0
    for place in range(waiting):
        i = np.int64(queue[place])
        norm = _enter_frame(X, i, queue[min(place + 1, waiting - 1)], frame, row)
        own = _square(row, groups.centres, np.int64(labels[i]))
        bounds.upper[i] = math.sqrt(at_most(slack, own, norm))
        n_open = 0
        for g in range(0, groups.lower.shape[1], LANES):
            n_open += count_bits(bits(load(groups.lower, (i, g)) <= bounds.upper[i]))
        if n_open > most_open or not _visit_open(slack, bounds, groups, labels, i, row, norm, own):
            queue[count] = i
            count += 1
    return count


@inline
def _visit_open(
    slack: Slack,
    bounds: Bounds,
    groups: Groups,
    labels: Any,
    i: int,
    row: Any,
    norm: float,
    own: float,
) -> bool:
    """Label a row from the groups that its bounds leave open, unless that is too close to call."""
    lower, size, label = groups.lower[i], groups.size, np.int64(labels[i])
    best, second, nearest, most = own, math.inf, label, bounds.upper[i]
    for g in range(0, len(lower), LANES):
        opened = bits(load(lower, g) <= most)
        while opened:
            group = g + first_bit(opened)
            opened &= opened - 1
            least = math.inf
            for centre in range(group * size, min((group + 1) * size, len(bounds.drift))):
                if centre != label:
                    square = _square(row, groups.centres, centre)
                    least = min(least, square)
                    second = min(second, max(best, square))
                    if square < best:
                        best, nearest = square, centre
            lower[group] = math.sqrt(max(at_least(slack, least, norm), 0.0))
    if nearest != label:
        left = math.sqrt(max(at_least(slack, own, norm), 0.0))
        lower[label // size] = min(lower[label // size], left)
        labels[i], bounds.upper[i] = nearest, math.sqrt(at_most(slack, best, norm))
    return at_least(slack, second, norm) > at_most(slack, best, norm)


@inline
def _enter_frame(X: Any, i: int, following: int, frame: Frame, row: Any) -> float:
    """Put row `i` in `row`, and return its squared norm. Meanwhile the next row is fetched."""
    d = X.shape[1]
    sums = full_like(load(frame.origin, 0), 0.0)
    for column in range(0, d, LANES):
        c = min(column, d - LANES)  # counting the overlap twice only makes the norm safer
        x = (convert(load(X, (i, c)), sums) - load(frame.origin, c)) * frame.scale
        store(row, c, x)
        for line in range(c, c + LANES, 64 // X.itemsize):
            prefetch(X, (following, line))
        sums = fma(x, x, sums)
    return total(sums)


@inline
def _square(row: Any, centres: Any, centre: int) -> float:
    sums = full_like(load(row, 0, PADDING), 0.0)
    for c in range(0, len(row), PADDING):
        gaps = load(row, c, sums) - load(centres, (centre, c), sums)
        sums = fma(gaps, gaps, sums)
    return np.float64(total(sums))
