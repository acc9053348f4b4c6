"""Bounds that spare most rows a search once the centres have nearly settled.

Each row keeps an upper bound on the distance to its own centre, and lower bounds on the distance to
the others: one for them all (Hamerly), or one for each group of consecutive centres (Elkan, when a
group is one centre). All are float32 distances in the frame, and are rounded to the safe side.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from covey.ops.cpu.frame import Frame, Slack, at_least, at_most
from covey.ops.cpu.jit import inline, routine
from covey.ops.cpu.scalars import count_bits, first_bit
from covey.ops.cpu.vector import LANES, bits, convert, fma, full_like, load, store, total

UP, DOWN = np.float32(1 + 2.0**-22), np.float32(1 - 2.0**-22)


class Bounds(NamedTuple):
    upper: np.ndarray  # (n,), or empty if no bounds are kept
    lower: np.ndarray  # (n, 1), or (n, groups rounded up to LANES)
    group_size: int  # 0 for one lower bound
    drift: np.ndarray  # how far each centre has moved since the bounds were set
    rival_drift: np.ndarray  # the most that any other centre has, or that any in each group has
    centres: np.ndarray  # with groups: in the frame, row by row, padded with zeros to LANES


@routine
def screen_by_one_bound(
    bounds: Bounds, labels: Any, start: int, stop: int, queue: Any, count: int
) -> int:
    """Update the rows' bounds, and queue those whose label could change. Returns the new count."""
    upper, lower = bounds.upper, bounds.lower
    for i in range(np.uint64(start), np.uint64(stop)):
        label = np.uint32(labels[i])
        upper[i] = most = (upper[i] + bounds.drift[label]) * UP
        lower[i, 0] = least = (lower[i, 0] - bounds.rival_drift[label]) * DOWN
        queue[np.uint64(count)] = i
        count += most >= least
    return count


@routine
def screen_by_groups(
    X: Any,
    frame: Frame,
    slack: Slack,
    bounds: Bounds,
    labels: Any,
    start: int,
    stop: int,
    queue: Any,
    count: int,
    row: Any,
) -> int:
    """Likewise, but a row with few groups in question is settled here, a centre at a time."""
    k, d = len(bounds.drift), X.shape[1]
    # A lone distance costs about this many times its share of a tile.
    most_open = k / (bounds.group_size * (2.5 + 400 / d)) + 4 / bounds.group_size
    for i in range(start, stop):
        lower, label = bounds.lower[i], labels[i]
        bounds.upper[i] = most = (bounds.upper[i] + bounds.drift[label]) * UP
        n_open = 0
        for g in range(0, len(lower), LANES):
            least = (load(lower, g) - load(bounds.rival_drift, g)) * DOWN
            store(lower, g, least)
            n_open += count_bits(bits(least <= most))
        if n_open == 0:
            continue
        norm = _enter_frame(X, i, frame, row)
        own = _square(row, bounds.centres, label)
        bounds.upper[i] = most = math.sqrt(at_most(slack, own, norm))
        if n_open > most_open:
            n_open = 0
            for g in range(0, len(lower), LANES):
                n_open += count_bits(bits(load(lower, g) <= most))
        if n_open > most_open or not _visit_open_groups(slack, bounds, labels, i, row, norm, own):
            queue[count] = i
            count += 1
    return count


@inline
def _visit_open_groups(
    slack: Slack, bounds: Bounds, labels: Any, i: int, row: Any, norm: float, own: float
) -> bool:
    """Label a row from the groups that its bounds leave open, unless that is too close to call."""
    lower, size, label = bounds.lower[i], bounds.group_size, np.int64(labels[i])
    best, second, nearest, most = own, math.inf, label, bounds.upper[i]
    for g in range(0, len(lower), LANES):
        groups = bits(load(lower, g) <= most)
        while groups:
            group = g + first_bit(groups)
            groups &= groups - 1
            least = math.inf
            for centre in range(group * size, min((group + 1) * size, len(bounds.drift))):
                if centre != label:
                    square = _square(row, bounds.centres, centre)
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
def _enter_frame(X: Any, i: int, frame: Frame, row: Any) -> float:
    """Put row `i` in `row`, and return its squared norm."""
    d = X.shape[1]
    sums = full_like(load(frame.origin, 0), 0.0)
    for column in range(0, d, LANES):
        c = min(column, d - LANES)  # counting the overlap twice only makes the norm safer
        x = (convert(load(X, (i, c)), sums) - load(frame.origin, c)) * frame.scale
        store(row, c, x)
        sums = fma(x, x, sums)
    return total(sums)


@inline
def _square(row: Any, centres: Any, centre: int) -> float:
    sums = full_like(load(row, 0), 0.0)
    for c in range(0, len(row), LANES):
        gaps = load(row, c) - load(centres, (centre, c))
        sums = fma(gaps, gaps, sums)
    return np.float64(total(sums))
