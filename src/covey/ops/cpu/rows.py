"""Single passes over the rows: their magnitudes, their costs, and their exact sums by group."""

import math
from typing import Any

import numpy as np

from covey.ops.cpu.jit import aligned, frozen, inline, kernel, or_no_weights
from covey.ops.cpu.pool import chunks, claimed, run, span, threads_for
from covey.ops.cpu.tiles import exact_square
from covey.ops.cpu.vector import (
    LANES,
    absolute,
    convert,
    full_like,
    load,
    maximum,
    minimum,
    store,
    where,
)
from covey.ops.exact_sums import Extent, SumGrid

_NUMBERS_PER_TASK = 2**16
# Threads add to copies of sums up to this size. Larger sums are shared out by group instead.
_MOST_COPIED = 2**16
_NO_GROUPS = frozen(np.empty(0, np.int32))


def extent(X: np.ndarray) -> Extent:
    flat = frozen(X.reshape(-1))
    whole = flat.size - flat.size % LANES

    def start() -> np.ndarray:
        found = np.zeros((2, LANES), X.dtype)
        found[1] = math.inf
        return found

    n_tasks = chunks(whole, _NUMBERS_PER_TASK)
    found = run(_magnitudes, n_tasks, flat.nbytes / 16, flat[:whole], scratch=start)
    tail = np.abs(flat[whole:])
    largest = np.concatenate([tail, *(part[0] for part in found)]).max()
    smallest = np.concatenate([tail[tail > 0], *(part[1] for part in found)]).min()
    return Extent(float(largest), float(smallest), 24 if X.itemsize == 4 else 53)


@kernel
def _magnitudes(tasks: Any, flat: Any, found: Any) -> None:
    largest, smallest = load(found, 0), load(found, 1)
    poison = full_like(largest, 0.0)  # stays 0 until it meets NaN or infinity
    for task in claimed(tasks):
        start, stop = span(task, _NUMBERS_PER_TASK, flat.size)
        for i in range(start, stop, LANES):
            size = absolute(load(flat, i))
            poison = poison + size * 0.0
            largest = maximum(size, largest)
            smallest = where(size > 0.0, minimum(size, smallest), smallest)
    store(found, 0, largest + poison)
    store(found, 1, smallest)


def paired_squares(X: np.ndarray, centres: np.ndarray, labels: np.ndarray) -> np.ndarray:
    squares = np.empty(len(X))
    size = _rows_per_task(X)
    arrays = (frozen(np.ascontiguousarray(array)) for array in (X, centres, labels))
    run(_paired_squares, chunks(len(X), size), len(X) + X.size / 6, size, *arrays, squares)
    return squares


@kernel
def _paired_squares(tasks: Any, size: int, X: Any, centres: Any, labels: Any, out: Any) -> None:
    for task in claimed(tasks):
        start, stop = span(task, size, len(X))
        for i in range(start, stop):
            out[i] = exact_square(X, i, centres, labels[i])


def move_rows(
    sums: np.ndarray,
    grid: SumGrid,
    X: np.ndarray,
    weights: np.ndarray | None,
    old: np.ndarray | None,
    new: np.ndarray,
) -> np.ndarray:
    n = len(X)
    moving = n if old is None else n / 16
    work = n / 3 + moving * len(sums) * (4 + X.shape[1] / 6)
    threads = threads_for(work)
    groups = _NO_GROUPS if old is None else frozen(old), frozen(new)
    args = frozen(X), or_no_weights(weights), *groups, np.array(grid.rounders), grid.unit
    if threads > 1 and sums.size <= _MOST_COPIED:
        size = max(_rows_per_task(X), n // (8 * threads))
        copies = run(
            _move_rows,
            chunks(n, size),
            work,
            size,
            1,
            *args,
            scratch=lambda: aligned(sums.shape, float),
        )
        return sum(copies, sums)
    shares = 1 << (threads - 1).bit_length()
    run(_move_rows, shares, work, n, shares, *args, sums)
    return sums


@kernel
def _move_rows(
    tasks: Any,
    size: int,
    shares: int,
    X: Any,
    weights: Any,
    old: Any,
    new: Any,
    rounders: Any,
    unit: float,
    sums: Any,
) -> None:
    """A task takes `size` rows, and of the groups only those in one of `shares` residues."""
    for task in claimed(tasks):
        start, stop = span(task // shares, size, len(X))
        share = task % shares
        for i in range(start, stop):
            before = old[i] if old.size else -1
            if before == new[i]:
                continue
            weight = weights[i] if weights.size else 1.0
            if new[i] & (shares - 1) == share:
                add_row(sums, new[i], rounders, X, i, weight, unit, 1.0)
            if before >= 0 and before & (shares - 1) == share:
                add_row(sums, before, rounders, X, i, weight, unit, -1.0)


@inline
def add_row(
    sums: Any, group: int, rounders: Any, X: Any, i: int, weight: float, unit: float, sign: float
) -> None:
    d = X.shape[1]
    whole = d - d % 8
    for c in range(0, d - d % LANES, LANES):
        add_values(sums, group, c, rounders, convert(load(X, (i, c)), sums) * weight, sign)
    for c in range(d - d % LANES, whole, 8):
        add_values(sums, group, c, rounders, convert(load(X, (i, c), 8), sums) * weight, sign)
    for c in range(whole, d + 1):
        value = (X[i, c] if c < d else unit) * weight
        add_values(sums, group, c, rounders, full_like(load(rounders, 0, 1), value), sign)


@inline
def add_values(sums: Any, group: int, c: int, rounders: Any, values: Any, sign: float) -> None:
    for part in range(len(rounders)):
        rounded = (values + rounders[part]) - rounders[part]
        values = values - rounded
        store(sums, (part, group, c), load(sums, (part, group, c), values) + rounded * sign)


def _rows_per_task(X: np.ndarray) -> int:
    return max(1, _NUMBERS_PER_TASK // (X.shape[1] + 4))
