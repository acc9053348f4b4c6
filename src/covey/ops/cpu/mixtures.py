"""Responsibilities a tile of rows at a time, and moments over only the rows that have a share."""

from typing import Any, NamedTuple

import numpy as np

from covey.ops.contracts.mixtures import FARTHEST, NEGLIGIBLE, Gaussians
from covey.ops.cpu.frame import Frame
from covey.ops.cpu.jit import aligned, frozen, inline, kernel
from covey.ops.cpu.pool import chunks, claimed, run, span
from covey.ops.cpu.scalars import first_bit
from covey.ops.cpu.tiles import ALL_LANES, pack, row_table
from covey.ops.cpu.vector import (
    LANES,
    bits,
    block_depth,
    convert,
    fma,
    full_like,
    load,
    load_block,
    maximum,
    minimum,
    spread,
    store,
    where,
)
from covey.ops.cpu.vector_math import exp, log

_PANEL = 8  # columns of a factor that are stored together; a block's depth divides it
_BATCH = 96  # rows whose products are added up in registers
_ENOUGH_TASKS, _FEWEST_STRIP_ROWS = 32, 1024


class _Components(NamedTuple):
    means: np.ndarray
    scales: np.ndarray  # (k or 1, d), or empty
    panels: np.ndarray  # (k or 1, panels, d, _PANEL), or empty
    offsets: np.ndarray


def posteriors(X: np.ndarray, gaussians: Gaussians) -> tuple[np.ndarray, np.ndarray]:
    (n, d), (means, factors, offsets) = X.shape, gaussians
    scales, panels = np.empty((0, d)), np.empty((0, 0, d, _PANEL))
    if factors.ndim == 2:
        scales = factors
    else:
        padded = np.zeros((len(factors), d, chunks(d, _PANEL) * _PANEL))
        padded[:, :, :d] = factors
        panels = padded.reshape(len(factors), d, -1, _PANEL).transpose(0, 2, 1, 3)
    parts = (frozen(np.ascontiguousarray(part)) for part in (means, scales, panels, offsets))
    tiles = pack(X, row_table(np.arange(n)), Frame(np.zeros(d), 1.0), np.float64).values
    densities, shares = np.empty(len(tiles) * LANES), np.empty((len(means), len(tiles) * LANES))
    work = n * len(means) * (1 + factors[0].size / 60)
    args = tiles, _Components(*parts), ALL_LANES, densities, shares
    rows = _PANEL + d + len(means)
    run(_posteriors, len(tiles), work, *args, scratch=lambda: aligned((rows, LANES), float))
    return densities[:n], shares[:, :n]


@kernel
def _posteriors(
    tasks: Any,
    tiles: Any,
    components: _Components,
    lanes: Any,
    densities: Any,
    shares: Any,
    scratch: Any,
) -> None:
    (means, scales, panels, offsets), d = components, tiles.shape[1]
    spare, gaps, logs = scratch[:_PANEL], scratch[_PANEL : _PANEL + d], scratch[_PANEL + d :]
    for t in claimed(tasks):
        zeros = full_like(load(logs, 0), 0.0)
        largest = zeros - np.inf
        for j in range(len(means)):
            squares = zeros
            if len(scales):
                own = min(j, len(scales) - 1)
                for c in range(d):
                    white = (load(tiles, (t, c)) - means[j, c]) * scales[own, c]
                    squares = fma(white, white, squares)
            else:
                for c in range(d):
                    store(gaps, c, load(tiles, (t, c)) - means[j, c])
                squares = _whitened_squares(gaps, panels[min(j, len(panels) - 1)], lanes, spare)
            value = fma(minimum(squares, FARTHEST), -0.5, offsets[j])
            largest = maximum(value, largest)
            store(logs, j, value)
        total = zeros
        for j in range(len(means)):
            # The floor is far below NEGLIGIBLE, and keeps slow subnormal numbers away.
            term = exp(maximum(load(logs, j) - largest, -200.0))
            total = total + term
            store(logs, j, term)
        store(densities, t * LANES, largest + log(total))
        inverse = 1.0 / total
        for j in range(len(means)):
            share = load(logs, j) * inverse
            store(shares, (j, t * LANES), where(share < NEGLIGIBLE, 0.0, share))


@inline
def _whitened_squares(gaps: Any, panels: Any, lanes: Any, spare: Any) -> Any:
    d, depth = len(gaps), block_depth(spare)
    squares = full_like(load(spare, 0), 0.0)
    for first in range(0, d, depth):
        white = full_like(load_block(spare, 0), 0.0)
        for c in range(min(first + depth, d)):
            factors = spread(panels, (first // _PANEL, c), lanes, first % _PANEL)
            white = fma(load(gaps, c), factors, white)
        store(spare, 0, white)
        for i in range(depth):
            squares = fma(load(spare, i), load(spare, i), squares)
    return squares


class _Batch(NamedTuple):
    rows: np.ndarray
    gaps: np.ndarray  # (rows, width), each followed by a 1 and then zeros
    weighted: np.ndarray
    spare: np.ndarray  # room for one block


def moments(X: np.ndarray, shares: np.ndarray, origins: np.ndarray, diagonal: bool) -> np.ndarray:
    (n, d), k = X.shape, len(origins)
    width, height = chunks(d + 1, LANES) * LANES, 2 if diagonal else chunks(d + 1, 8) * 8
    # Each strip of rows has its own sums, so that their order does not depend on the threads.
    size = max(chunks(n, chunks(_ENOUGH_TASKS, k)), _FEWEST_STRIP_ROWS)
    sums = aligned((chunks(n, size), k, height, width), float)

    def new_batch() -> _Batch:
        gaps, weighted = aligned((2, _BATCH + LANES, width), float)
        gaps[:, d] = 1.0
        rows = np.empty(_BATCH + LANES, np.int64)
        return _Batch(rows, gaps, weighted, aligned((8, LANES), float))

    arrays = (frozen(np.ascontiguousarray(array)) for array in (X, shares, origins))
    args = size, *arrays, diagonal, np.arange(width, dtype=np.int32), sums
    run(_moments, len(sums) * k, n * (k + 4) * (1 + height * width / 200), *args, scratch=new_batch)
    total = sums[:, :, : 2 if diagonal else d + 1, : d + 1].sum(axis=0)
    return total if diagonal else np.triu(total)


@kernel
def _moments(
    tasks: Any,
    size: int,
    X: Any,
    shares: Any,
    origins: Any,
    diagonal: bool,
    columns: Any,
    sums: Any,
    batch: _Batch,
) -> None:
    for task in claimed(tasks):
        strip, j = divmod(task, len(origins))
        start, stop = span(strip, size, len(X))
        while start < stop:
            start, count = _list_rows(shares[j], start, stop, batch.rows)
            _fill_batch(X, shares[j], origins[j], count, batch)
            if diagonal:
                _add_squares(batch, count, sums[strip, j])
            else:
                _add_products(batch, count, X.shape[1] + 1, columns, sums[strip, j])


@inline
def _list_rows(shares: Any, start: int, stop: int, rows: Any) -> tuple[int, int]:
    """List about a batch of the rows that have a share. Returns where to go on, and the count."""
    count = 0
    while start < stop and count < _BATCH:
        if start + LANES <= stop:
            live, step = bits(load(shares, start) > 0.0), LANES
        else:
            live, step = np.int64(shares[start] > 0.0), 1
        while live:
            rows[count] = start + first_bit(live)
            live &= live - 1
            count += 1
        start += step
    return start, count


@inline
def _fill_batch(X: Any, shares: Any, origin: Any, count: int, batch: _Batch) -> None:
    d = np.uint64(X.shape[1])
    whole = d - d % np.uint64(8)
    for i in range(np.uint64(count)):
        row = np.uint64(batch.rows[i])
        share = shares[row]
        for c in range(0, whole, 8):
            gaps = convert(load(X, (row, c), 8), origin) - load(origin, c, 8)
            store(batch.gaps, (i, c), gaps)
            store(batch.weighted, (i, c), gaps * share)
        for column in range(whole, d):
            gap = X[row, column] - origin[column]
            batch.gaps[i, column], batch.weighted[i, column] = gap, gap * share
        batch.weighted[i, d] = share


@inline
def _add_squares(batch: _Batch, count: int, sums: Any) -> None:
    for c in range(0, sums.shape[1], LANES):
        second = first = full_like(load(sums, 0), 0.0)
        for i in range(count):
            weighted = load(batch.weighted, (i, c))
            second, first = fma(weighted, load(batch.gaps, (i, c)), second), first + weighted
        store(sums, (0, c), load(sums, (0, c)) + second)
        store(sums, (1, c), load(sums, (1, c)) + first)


@inline
def _add_products(batch: _Batch, count: int, height: int, columns: Any, sums: Any) -> None:
    depth, spare = block_depth(sums), batch.spare
    for c in range(0, sums.shape[1], LANES):
        for first in range(0, min(c + LANES, height), depth):
            block = full_like(load_block(spare, 0), 0.0)
            for i in range(count):
                weighted = spread(batch.weighted, i, columns, first)
                block = fma(load(batch.gaps, (i, c)), weighted, block)
            store(spare, 0, block)
            for i in range(depth):
                store(sums, (first + i, c), load(sums, (first + i, c)) + load(spare, i))


MAIN_KERNEL = _posteriors
