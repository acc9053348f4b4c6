"""The nearest center of wide rows, where a single distance is worth skipping.

A row gets a lower bound for each center, from its stored bounds or from a quantized product. Only
the centers that those do not rule out are measured: in float32, and in float64 for close calls.
"""

import math
from typing import NamedTuple

import numpy as np

from covey.ops.cpu.centers.hamerly_bounds import (
    GROUPS_STEP,
    Assignment,
    Bounds,
    margin_of,
    note_drift,
    screen_by_groups,
    screen_by_margins,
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
from covey.ops.cpu.runtime.jit import Floats, inline, kernel, routine
from covey.ops.cpu.runtime.pool import Tasks, claimed_spans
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
    error: ErrorBound
    most_open: float  # up to this many groups cost less to measure than a quantized product


class WideScratch(NamedTuple):
    queue: np.ndarray
    rows: Coded  # those that wait for a quantized product
    numbers: np.ndarray  # which rows they are
    lower: np.ndarray  # for each of them, a bound for each center
    products: np.ndarray


@kernel
def code_centers(
    tasks: Tasks, centers: WideCenters, frame: Frame, previous: Floats, bounds: Bounds
) -> None:
    """Fill the rest of `centers` from the exact ones. A task takes a cache line of lanes."""
    for start, stop in claimed_spans(tasks):
        for c in range(start, stop):
            enter_frame(centers.exact, c, min(c + 1, stop - 1), frame, centers.coded, c)
            encode(centers.coded, c)
            note_drift(bounds, centers.exact, previous, c, frame.scale)
        store_as_tiles(centers.coded, start, stop, centers.tiles)


@kernel
def assign_wide_rows(
    tasks: Tasks, job: Assignment, centers: WideCenters, scratch: WideScratch
) -> None:
    X, bounds, _, labels = job
    queue, rows, slot = scratch.queue, scratch.rows, np.int64(0)
    has_groups = bounds.drift.size > 0 and bounds.lower.size > 0
    for start, stop in claimed_spans(tasks):
        if has_groups:
            count = screen_by_groups(job, start, stop, queue)
        else:
            count = screen_by_margins(job, start, stop, queue)
        for place in range(count):
            i = np.int64(queue[place])
            enter_frame(X, i, np.int64(queue[min(place + 1, count - 1)]), centers.frame, rows, slot)
            scratch.numbers[slot] = i
            if has_groups:
                own = _square(rows.plain[slot], centers.coded.plain[labels[i]])
                most = math.sqrt(at_most(centers.error, own, rows.facts[NORM, slot]))
                if _spread_groups(bounds.lower[i], most, scratch.lower[slot]) <= centers.most_open:
                    _visit(job, centers, scratch, slot, np.int64(labels[i]), own)
                    continue
            encode(rows, slot)
            slot += 1
            if slot == LANES:
                slot = _search(job, centers, scratch, slot)
    if slot:
        _search(job, centers, scratch, slot)


@routine
def _search(job: Assignment, centers: WideCenters, scratch: WideScratch, count: int) -> int:
    """Label the rows that wait. Returns the next free slot."""
    facts, error = centers.coded.facts, centers.error
    bound_all(scratch.rows, count, centers.tiles, facts, error, scratch.products, scratch.lower)
    for slot in range(count):
        lower, first = scratch.lower[slot], 0
        least = _least(lower)
        while not bits(load(lower, first) <= least):
            first += LANES
        guess = first + first_bit(bits(load(lower, first) <= least))
        own = _square(scratch.rows.plain[slot], centers.coded.plain[guess])
        _visit(job, centers, scratch, slot, guess, own)
    return 0


@inline
def _visit(
    job: Assignment, centers: WideCenters, scratch: WideScratch, slot: int, guess: int, own: float
) -> None:
    """Label a row, given the square to one center and its bounds on the others, and store those."""
    i, row, lower = np.int64(scratch.numbers[slot]), scratch.rows.plain[slot], scratch.lower[slot]
    (X, bounds, _, labels), error, norm = job, centers.error, scratch.rows.facts[NORM, slot]
    nearest, best, second = guess, own, math.inf
    most = math.sqrt(at_most(error, own, norm))
    for first in range(0, len(lower), LANES):
        opened = bits(load(lower, first) <= most)
        while opened:
            center = first + first_bit(opened)
            opened &= opened - 1
            if center >= len(centers.exact):
                lower[center] = math.inf
            elif center != guess:
                square = _square(row, centers.coded.plain[center])
                lower[center] = math.sqrt(max(at_least(error, square, norm), 0.0))
                second = min(second, max(best, square))
                if square < best:
                    nearest, best, most = center, square, math.sqrt(at_most(error, square, norm))
    lower[guess] = math.sqrt(max(at_least(error, own, norm), 0.0))
    if at_least(error, second, norm) <= at_most(error, best, norm):
        best = math.inf
        for center in range(len(centers.exact)):
            if lower[center] <= most:
                square = exact_square(X, i, centers.exact, center)
                if square < best:
                    nearest, best = center, square
    labels[i], lower[nearest] = nearest, math.inf
    if bounds.upper.size:
        bounds.upper[i] = most
        _gather_groups(lower, bounds.lower[i])
    elif bounds.margins.size:
        bounds.margins[i] = margin_of(_least(lower), most)


@inline
def _spread_groups(groups: Floats, most: float, lower: Floats) -> int:
    """Give each center its group's bound. Returns how many groups are not ruled out."""
    count = 0
    for g in range(0, len(groups), GROUPS_STEP):
        values = load(groups, g, GROUPS_STEP)
        count += count_bits(bits(values <= most))
        for first in range(g, len(lower), len(groups)):
            store(lower, first, values)
    return count


@inline
def _gather_groups(lower: Floats, groups: Floats) -> None:
    for g in range(0, len(groups), GROUPS_STEP):
        least = load(lower, g, GROUPS_STEP)
        for first in range(g + len(groups), len(lower), len(groups)):
            least = minimum(load(lower, first, least), least)
        store(groups, g, least)


@inline
def _least(values: Floats) -> float:
    least = load(values, 0)
    for first in range(LANES, len(values), LANES):
        least = minimum(load(values, first), least)
    return lowest(least)


@inline
def _square(row: Floats, center: Floats) -> float:
    sums = full_like(load(row, 0, PADDING), 0.0)
    for c in range(0, len(row), PADDING):
        sums = add_square_gap(load(row, c, sums), load(center, c, sums), sums)
    return np.float64(total(sums))
