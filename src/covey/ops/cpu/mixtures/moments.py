"""The moments of a mixture's components, over only the rows with some responsibility in each."""

from typing import NamedTuple

import numpy as np

from covey.ops.cpu.runtime.atomics import first_bit
from covey.ops.cpu.runtime.jit import Floats, Ints, aligned, frozen, inline, kernel
from covey.ops.cpu.runtime.pool import Tasks, chunks, claimed, run, span
from covey.ops.cpu.simd.vector import LANES, Vector, bits, convert, fma, full_like, load, store

# Rows whose products are added up in registers. Wide rows take fewer, to stay in the cache.
_BATCH_NUMBERS, _FEWEST_BATCH_ROWS, _MOST_BATCH_ROWS = 2048, 48, 256
_ENOUGH_TASKS, _FEWEST_STRIP_ROWS = 32, 1024


class _Batch(NamedTuple):
    rows: np.ndarray
    gaps: np.ndarray  # (rows, width), each followed by a 1 and then zeros
    weighted: np.ndarray


def moments(X: np.ndarray, shares: np.ndarray, origins: np.ndarray, diagonal: bool) -> np.ndarray:
    (n, d), k = X.shape, len(origins)
    width = chunks(d + 1, 8) * 8
    height = 2 if diagonal else width
    # Each strip of rows has its own sums, so that their order does not depend on the threads.
    size = max(chunks(n, chunks(_ENOUGH_TASKS, k)), _FEWEST_STRIP_ROWS)
    sums = aligned((chunks(n, size), k, height, width), float)
    room = LANES + min(max(_BATCH_NUMBERS // width, _FEWEST_BATCH_ROWS), _MOST_BATCH_ROWS)

    def new_batch() -> _Batch:
        # A spare vector keeps rows of a power of two from falling on the same cache sets.
        gaps, weighted = aligned((2, 1 if diagonal else room, width | 8), float)
        gaps[:, d] = 1.0
        return _Batch(np.empty(room, np.int64), gaps, weighted)

    arrays = (frozen(np.ascontiguousarray(array)) for array in (X, shares, origins))
    work = n * (k + 4) * (1 + height * width / 200)
    run(_moments, len(sums) * k, work, size, *arrays, diagonal, sums, scratch=new_batch)
    summed = sums[:, :, : 2 if diagonal else d + 1, : d + 1].sum(axis=0)
    return summed if diagonal else np.triu(summed)


@kernel
def _moments(
    tasks: Tasks,
    size: int,
    X: Floats,
    shares: Floats,
    origins: Floats,
    diagonal: bool,
    sums: Floats,
    batch: _Batch,
) -> None:
    for task in claimed(tasks):
        strip, j = divmod(task, len(origins))
        start, stop = span(strip, size, len(X))
        while start < stop:
            start, count = _list_rows(shares[j], start, stop, batch.rows)
            if diagonal:
                _add_squares(X, shares[j], origins[j], batch.rows[:count], sums[strip, j])
            else:
                _fill_batch(X, shares[j], origins[j], count, batch)
                _add_products(batch, count, X.shape[1] + 1, sums[strip, j])


@inline
def _list_rows(shares: Floats, start: int, stop: int, rows: Ints) -> tuple[int, int]:
    """Fill `rows` with those that have a share. Returns where to go on, and the count."""
    count = 0
    while start < stop and count + LANES <= len(rows):
        if start + LANES <= stop:
            live, step = bits(load(shares, start) > 0.0), LANES
        else:
            live, step = np.int64(shares[start] > 0.0), 1
        while live:
            rows[np.uint64(count)] = start + first_bit(live)
            live &= live - 1
            count += 1
        start += step
    return start, count


@inline
def _gaps(X: Floats, row: int, origin: Floats, c: int) -> Vector:
    return convert(load(X, (row, c), 8), origin) - load(origin, c, 8)


@inline
def _add_squares(X: Floats, shares: Floats, origin: Floats, rows: Ints, sums: Floats) -> None:
    d = X.shape[1]
    whole = d - d % 8
    for row in rows[: len(rows) if whole else 0]:
        share = shares[row]
        for c in range(0, whole, 8):
            gaps = _gaps(X, row, origin, c)
            weighted = gaps * share
            store(sums, (0, c), fma(weighted, gaps, load(sums, (0, c), 8)))
            store(sums, (1, c), weighted + load(sums, (1, c), 8))
    for c in range(whole, d + 1):
        second = first = 0.0
        for row in rows:
            gap = X[np.uint64(row), c] - origin[c] if c < d else 1.0
            part = gap * shares[np.uint64(row)]
            second, first = second + part * gap, first + part
        sums[0, c] += second
        sums[1, c] += first


@inline
def _fill_batch(X: Floats, shares: Floats, origin: Floats, count: int, batch: _Batch) -> None:
    d = np.uint64(X.shape[1])  # unsigned indices need no test for being negative
    whole = d - d % np.uint64(8)
    for i in range(np.uint64(count)):
        row = np.uint64(batch.rows[i])
        share = shares[row]
        for c in range(0, whole, 8):
            gaps = _gaps(X, row, origin, c)
            store(batch.gaps, (i, c), gaps)
            store(batch.weighted, (i, c), gaps * share)
        for column in range(whole, d):
            gap = X[row, column] - origin[column]
            batch.gaps[i, column], batch.weighted[i, column] = gap, gap * share
        batch.weighted[i, d] = share


@inline
def _add_products(batch: _Batch, count: int, used: int, sums: Floats) -> None:
    """Add the squares of 8 by 8 products on and above the diagonal. Each stays in registers."""
    for top in range(0, used, 8):
        for c in range(top, used, 8):
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = full_like(load(sums, 0, 8), 0.0)
            for i in range(count):
                gaps, w = load(batch.gaps, (i, c), 8), batch.weighted[np.uint64(i), top:]
                s0, s1, s2 = fma(gaps, w[0], s0), fma(gaps, w[1], s1), fma(gaps, w[2], s2)
                s3, s4, s5 = fma(gaps, w[3], s3), fma(gaps, w[4], s4), fma(gaps, w[5], s5)
                s6, s7 = fma(gaps, w[6], s6), fma(gaps, w[7], s7)
            for line, part in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
                store(sums, (top + line, c), load(sums, (top + line, c), 8) + part)
