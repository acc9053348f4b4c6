"""Single passes over the rows: their magnitudes, their costs, and their exact sums by group."""

import math
from typing import Any, NamedTuple

import numpy as np

from covey.ops.cpu.centers.row_lists import enqueue
from covey.ops.cpu.runtime.jit import Floats, Ints, aligned, frozen, inline, kernel, or_no_weights
from covey.ops.cpu.runtime.pool import Tasks, chunks, claimed, claimed_spans, run, span, threads_for
from covey.ops.cpu.simd.tiles import exact_square, prefetch_row, rows_ahead
from covey.ops.cpu.simd.vector import (
    LANES,
    Vector,
    absolute,
    bits,
    convert,
    full_like,
    load,
    load_first,
    maximum,
    minimum,
    store,
    where,
)
from covey.ops.exact_sums import SumGrid, ValueRange

_NUMBERS_PER_TASK = 2**16
# Threads add to copies of sums up to this size. Larger sums are shared out by group instead.
_MOST_COPIED = 2**16
_RUN = 4096  # the rows that are scanned at once
_COLUMNS = np.arange(8.0)
_NO_GROUPS = frozen(np.empty(0, np.int32))


class WeightedRows(NamedTuple):
    """What `add_row` needs: rows, and the `SumGrid` that their weighted values are cut on."""

    X: Any  # dense, or `Csr`
    weights: Floats  # or empty
    rounders: Floats
    unit: float

    @classmethod
    def of(cls, X: Any, weights: np.ndarray | None, grid: SumGrid) -> "WeightedRows":
        return cls(X, or_no_weights(weights), np.array(grid.rounders), grid.unit)


def value_range(X: np.ndarray) -> ValueRange:
    flat = frozen(X.reshape(-1))
    whole = flat.size - flat.size % LANES

    def start() -> np.ndarray:
        found = np.zeros((2, LANES), X.dtype)
        found[1] = math.inf
        return found

    found = run(
        _magnitudes, whole, flat.nbytes / 16, flat, per_task=_NUMBERS_PER_TASK, scratch=start
    )
    tail = np.abs(flat[whole:])
    largest = np.concatenate([tail, *(part[0] for part in found)]).max()
    smallest = np.concatenate([tail[tail > 0], *(part[1] for part in found)]).min()
    return ValueRange(float(largest), float(smallest), 24 if X.itemsize == 4 else 53)


@kernel
def _magnitudes(tasks: Tasks, flat: Floats, found: Floats) -> None:
    largest, smallest = load(found, 0), load(found, 1)
    poison = full_like(largest, 0.0)  # stays 0 until it meets NaN or infinity
    for start, stop in claimed_spans(tasks):
        for i in range(start, stop, LANES):
            size = absolute(load(flat, i))
            poison = poison + size * 0.0
            largest = maximum(size, largest)
            smallest = where(size > 0.0, minimum(size, smallest), smallest)
    store(found, 0, largest + poison)
    store(found, 1, smallest)


def paired_squares(X: np.ndarray, centers: np.ndarray, labels: np.ndarray) -> np.ndarray:
    squares, size = np.empty(len(X)), _rows_per_task(X)
    arrays = (frozen(np.ascontiguousarray(array)) for array in (X, centers, labels))
    run(_paired_squares, len(X), len(X) + X.size / 6, *arrays, squares, per_task=size)
    return squares


@kernel
def _paired_squares(tasks: Tasks, X: Floats, centers: Floats, labels: Ints, out: Floats) -> None:
    for i in claimed(tasks):
        out[i] = exact_square(X, i, centers, labels[i])


def move_rows(
    sums: np.ndarray,
    grid: SumGrid,
    X: np.ndarray,
    weights: np.ndarray | None,
    old: np.ndarray | None,
    new: np.ndarray,
) -> np.ndarray:
    n, d = X.shape
    work = n / 8 + (n if old is None else n / 16) * (4 + len(sums) * (2 + d / 8))
    threads = threads_for(work)
    rows = WeightedRows.of(frozen(X), weights, grid)
    args = rows, _NO_GROUPS if old is None else frozen(old), frozen(new)
    if sums.size <= min(_MOST_COPIED, 8 * n):
        size = min(max(_rows_per_task(X), n // (8 * threads)), chunks(n, threads))

        def new_copy() -> tuple[Floats, Ints]:
            return _new_scratch(padded_sums(len(sums), sums.shape[1], d))

        copies = run(_move_rows, chunks(n, size), work, size, 1, *args, scratch=new_copy)
        for copy, _ in copies:
            sums += copy[:, :, : d + 1]
    else:
        shares = 1 << (threads - 1).bit_length()
        run(_move_rows, shares, work, n, shares, *args, scratch=lambda: _new_scratch(sums))
    return sums


def padded_sums(parts: int, groups: int, d: int) -> np.ndarray:
    """Empty sums whose lines are whole vectors, so that a row's last columns are one too."""
    return aligned((parts, groups, d // 8 * 8 + 8), np.float64)


def _new_scratch(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return sums, np.empty(_RUN, np.int32)


@kernel
def _move_rows(
    tasks: Tasks,
    size: int,
    shares: int,
    rows: WeightedRows,
    old: Ints,
    new: Ints,
    scratch: tuple[Floats, Ints],
) -> None:
    """A task takes `size` rows, and of the groups only those in one of `shares` residues."""
    (sums, moved), X, ahead = scratch, rows.X, rows_ahead(rows.X)
    for task in claimed(tasks):
        first, last = span(task // shares, size, len(X))
        share = task % shares
        for start in range(first, last, _RUN):
            count = _find_moved(old, new, start, min(start + _RUN, last), moved)
            for place in range(count):
                i = np.int64(np.uint32(moved[place]))
                if old.size:
                    prefetch_row(X, moved[min(place + ahead, count - 1)])
                if new[i] & (shares - 1) == share:
                    add_row(sums, new[i], rows, i, 1.0)
                if old.size and old[i] & (shares - 1) == share:
                    add_row(sums, old[i], rows, i, -1.0)


@inline
def _find_moved(old: Ints, new: Ints, start: int, stop: int, moved: Ints) -> int:
    count, whole = 0, stop - (stop - start) % LANES
    for first in range(start, whole, LANES):
        lanes = bits(load(old, first) != load(new, first)) if old.size else -1
        count = enqueue(moved, count, first, lanes)
    for i in range(whole, stop):
        moved[count] = i
        count += old.size == 0 or old[i] != new[i]
    return count


@inline
def add_row(sums: Floats, group: int, rows: WeightedRows, i: int, sign: float) -> None:
    X, weights, rounders, unit = rows
    d, weight = X.shape[1], weights[i] if weights.size else 1.0
    whole = d - d % 8
    for c in range(0, d - d % LANES, LANES):
        add_values(sums, group, c, rounders, convert(load(X, (i, c)), sums) * weight, sign)
    for c in range(d - d % LANES, whole, 8):
        add_values(sums, group, c, rounders, convert(load(X, (i, c), 8), sums) * weight, sign)
    if sums.shape[2] == whole + 8:
        values = convert(load_first(X, (i, whole), d - whole), sums)
        values = where(load(_COLUMNS, 0, 8) != d - whole, values, unit)
        add_values(sums, group, whole, rounders, values * weight, sign)
        return
    for c in range(whole, d + 1):
        value = (X[i, c] if c < d else unit) * weight
        add_values(sums, group, c, rounders, full_like(load(rounders, 0, 1), value), sign)


@inline
def add_values(
    sums: Floats, group: int, c: int, rounders: Floats, values: Vector, sign: float
) -> None:
    for part in range(len(rounders)):
        rounded = (values + rounders[part]) - rounders[part]
        values = values - rounded
        store(sums, (part, group, c), load(sums, (part, group, c), values) + rounded * sign)


def _rows_per_task(X: np.ndarray) -> int:
    return max(1, _NUMBERS_PER_TASK // (X.shape[1] + 4))
