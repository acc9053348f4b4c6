"""The nearest center of wide rows, where a single distance is worth skipping.

A row gets a lower bound for each center, from its stored bounds or from a coarse product. Only the
centers that those leave open are measured, in float32, and in float64 if that is too close to call.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from covey.ops.cpu.centers.hamerly_bounds import (
    GROUPS_STEP,
    Bounds,
    lead_of,
    note_drift,
    screen_by_groups,
    screen_by_leads,
)
from covey.ops.cpu.centers.lower_bounds import (
    NORM,
    PADDING,
    Coded,
    bound_all,
    encode,
    enter_frame,
    store_as_tiles,
)
from covey.ops.cpu.error_bounds import ErrorBound, Frame, at_least, at_most
from covey.ops.cpu.runtime.atomics import count_bits, first_bit
from covey.ops.cpu.runtime.jit import inline, kernel, routine
from covey.ops.cpu.runtime.pool import claimed, span
from covey.ops.cpu.simd.tiles import exact_square
from covey.ops.cpu.simd.vector import (
    LANES,
    add_square_gap,
    bits,
    full_like,
    load,
    lowest,
    minimum,
    store,
    total,
)

CODED_PER_TASK = 16


class WideCenters(NamedTuple):
    exact: np.ndarray
    coded: Coded
    tiles: np.ndarray
    frame: Frame
    slack: ErrorBound
    most_open: float  # the groups that cost less to measure than a coarse product does


class WideScratch(NamedTuple):
    queue: np.ndarray
    rows: Coded  # those that wait for a coarse product
    numbers: np.ndarray  # which rows they are
    lower: np.ndarray  # for each of them, a bound for each center
    products: np.ndarray


@kernel
def code_centers(
    tasks: Any, centers: WideCenters, frame: Frame, previous: Any, bounds: Bounds
) -> None:
    """Fill the rest of `centers` from the exact ones. A task takes a cache line of lanes."""
    for task in claimed(tasks):
        start, stop = span(task, CODED_PER_TASK, len(centers.exact))
        for c in range(start, stop):
            enter_frame(centers.exact, c, min(c + 1, stop - 1), frame, centers.coded, c)
            encode(centers.coded, c)
            note_drift(bounds, centers.exact, previous, c, frame.scale)
        store_as_tiles(centers.coded, start, stop, centers.tiles)


@kernel
def assign_wide_rows(
    tasks: Any,
    size: int,
    X: Any,
    centers: WideCenters,
    bounds: Bounds,
    old: Any,
    labels: Any,
    scratch: WideScratch,
) -> None:
    """Label the rows. With no drift, the bounds are not yet set."""
    queue, rows, slot = scratch.queue, scratch.rows, np.int64(0)
    has_groups = bounds.drift.size > 0 and bounds.lower.size > 0
    for task in claimed(tasks):
        start, stop = span(task, size, len(X))
        if has_groups:
            count = screen_by_groups(bounds, old, labels, start, stop, queue)
        else:
            count = screen_by_leads(bounds, old, labels, start, stop, queue)
        for place in range(count):
            i = np.int64(queue[place])
            enter_frame(X, i, np.int64(queue[min(place + 1, count - 1)]), centers.frame, rows, slot)
            scratch.numbers[slot] = i
            if has_groups:
                own = _square(rows.plain[slot], centers.coded.plain[labels[i]])
                most = math.sqrt(at_most(centers.slack, own, rows.facts[NORM, slot]))
                if _spread_groups(bounds.lower[i], most, scratch.lower[slot]) <= centers.most_open:
                    _visit(X, centers, bounds, labels, scratch, slot, np.int64(labels[i]), own)
                    continue
            encode(rows, slot)
            slot += 1
            if slot == LANES:
                slot = _search(X, centers, bounds, labels, scratch, slot)
    if slot:
        _search(X, centers, bounds, labels, scratch, slot)


@routine
def _search(
    X: Any, centers: WideCenters, bounds: Bounds, labels: Any, scratch: WideScratch, count: int
) -> int:
    """Label the rows that wait. Returns the next free slot."""
    facts, slack = centers.coded.facts, centers.slack
    bound_all(scratch.rows, count, centers.tiles, facts, slack, scratch.products, scratch.lower)
    for slot in range(count):
        lower, first = scratch.lower[slot], 0
        least = _least(lower)
        while not bits(load(lower, first) <= least):
            first += LANES
        guess = first + first_bit(bits(load(lower, first) <= least))
        own = _square(scratch.rows.plain[slot], centers.coded.plain[guess])
        _visit(X, centers, bounds, labels, scratch, slot, guess, own)
    return 0


@inline
def _visit(
    X: Any,
    centers: WideCenters,
    bounds: Bounds,
    labels: Any,
    scratch: WideScratch,
    slot: int,
    guess: int,
    own: float,
) -> None:
    """Label a row, given the square to one center and its bounds on the others, and store those."""
    i, row, lower = np.int64(scratch.numbers[slot]), scratch.rows.plain[slot], scratch.lower[slot]
    slack, norm = centers.slack, scratch.rows.facts[NORM, slot]
    nearest, best, second = guess, own, math.inf
    most = math.sqrt(at_most(slack, own, norm))
    for first in range(0, len(lower), LANES):
        opened = bits(load(lower, first) <= most)
        while opened:
            center = first + first_bit(opened)
            opened &= opened - 1
            if center >= len(centers.exact):
                lower[center] = math.inf
            elif center != guess:
                square = _square(row, centers.coded.plain[center])
                lower[center] = math.sqrt(max(at_least(slack, square, norm), 0.0))
                second = min(second, max(best, square))
                if square < best:
                    nearest, best, most = center, square, math.sqrt(at_most(slack, square, norm))
    lower[guess] = math.sqrt(max(at_least(slack, own, norm), 0.0))
    if at_least(slack, second, norm) <= at_most(slack, best, norm):
        best = math.inf
        for center in range(len(centers.exact)):
            square = (
                exact_square(X, i, centers.exact, center) if lower[center] <= most else math.inf
            )
            if square < best:
                nearest, best = center, square
    labels[i], lower[nearest] = nearest, math.inf
    if bounds.upper.size:
        bounds.upper[i] = most
        _gather_groups(lower, bounds.lower[i])
    elif bounds.leads.size:
        bounds.leads[i] = lead_of(_least(lower), most)


@inline
def _spread_groups(groups: Any, most: float, lower: Any) -> int:
    """Give each center its group's bound. Returns the number of groups that are open."""
    count = 0
    for g in range(0, len(groups), GROUPS_STEP):
        values = load(groups, g, GROUPS_STEP)
        count += count_bits(bits(values <= most))
        for first in range(g, len(lower), len(groups)):
            store(lower, first, values)
    return count


@inline
def _gather_groups(lower: Any, groups: Any) -> None:
    for g in range(0, len(groups), GROUPS_STEP):
        least = load(lower, g, GROUPS_STEP)
        for first in range(g + len(groups), len(lower), len(groups)):
            least = minimum(load(lower, first, least), least)
        store(groups, g, least)


@inline
def _least(values: Any) -> float:
    least = load(values, 0)
    for first in range(LANES, len(values), LANES):
        least = minimum(load(values, first), least)
    return lowest(least)


@inline
def _square(row: Any, center: Any) -> float:
    sums = full_like(load(row, 0, PADDING), 0.0)
    for c in range(0, len(row), PADDING):
        sums = add_square_gap(load(row, c, sums), load(center, c, sums), sums)
    return np.float64(total(sums))
