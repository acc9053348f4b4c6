"""Tiles: LANES rows stored column by column, so that one vector holds a coordinate of them all."""

from typing import Any, NamedTuple

import numpy as np

from covey.ops.cpu.error_bounds import NORM_RUN, RUN, WIDEST_SUBTRACTED, Frame
from covey.ops.cpu.runtime.jit import Floats, Ints, aligned, frozen, inline, kernel, routine
from covey.ops.cpu.runtime.pool import Tasks, chunks, claimed, run
from covey.ops.cpu.simd.vector import (
    LANES,
    Vector,
    add_square_gap,
    block_depth,
    block_width,
    convert,
    first_half,
    fma,
    full_like,
    load,
    load_block,
    load_first,
    load_short_rows,
    load_square,
    prefetch,
    prefetch_square,
    spread,
    store,
    store_transposed,
    total,
)

ALL_LANES = np.arange(LANES, dtype=np.int32)
LONG_ROW = 128  # beyond this, a few rows are enough to keep the memory busy


class Tiles(NamedTuple):
    values: np.ndarray  # (tiles, d, LANES)
    norms: np.ndarray  # (tiles, LANES), squared


def empty_tiles(count: int, d: int, dtype: Any, new: Any = np.empty) -> Tiles:
    return Tiles(aligned((count, d, LANES), dtype, new), aligned((count, LANES), dtype, new))


@inline
def first_lanes(count: int) -> int:
    return (1 << min(count, LANES)) - 1


def row_table(rows: np.ndarray) -> np.ndarray:
    """Row numbers in lines of LANES. The last row fills up the last line."""
    table = np.empty((chunks(len(rows), LANES), LANES), np.int32)
    table[-1] = rows[-1]
    table.reshape(-1)[: len(rows)] = rows
    return table


def pack(X: np.ndarray, table: np.ndarray, frame: Frame, dtype: Any) -> Tiles:
    """A tile of the rows of `X` for each line of `table`."""
    frame = frame if X.dtype == dtype == np.float32 else frame.in_float64()
    out = empty_tiles(len(table), X.shape[1], dtype)
    work = table.size * (X.shape[1] + 4) / 3
    run(_pack, len(table), work, frozen(X), table.reshape(-1), frame, out, per_task=8)
    return out


@kernel
def _pack(tasks: Tasks, X: Floats, rows: Ints, frame: Frame, tiles: Tiles) -> None:
    for t in claimed(tasks):
        pack_tile(X, rows, t * LANES, frame, tiles.values[t], tiles.norms[t])


@routine
def pack_tile(X: Floats, rows: Ints, first: int, frame: Frame, tile: Floats, norms: Floats) -> None:
    """Fill one tile with ``X[rows[first:first + LANES]]``."""
    d, origin = X.shape[1], frame.origin
    if d < 8:
        middle = load_first(origin, 0, d)
        for lane in range(0, LANES, 8):
            if first + lane + 2 * LANES + 8 <= len(rows):
                for i in range(0, 8, 2):
                    prefetch(X, rows[np.uint64(first + lane + 2 * LANES + i)], 1)
            square = convert(load_short_rows(X, rows, first + lane), origin)
            store_transposed(tile, (0, lane), (square - middle) * frame.scale, d)
    else:
        ahead = LANES if d <= LONG_ROW else 8
        for lane in range(0, LANES, 8):
            own = load(rows, first + lane, 8)
            following = load(rows, min(first + lane + ahead, len(rows) - 8), 8)
            for column in range(0, d, 8):
                c = min(column, d - 8)  # the last square overlaps the one before
                if column * X.itemsize % 64 == 0:
                    prefetch_square(X, following, c)
                square = convert(load_square(X, own, c), origin)
                store_transposed(tile, (c, lane), (square - load(origin, c, 8)) * frame.scale)
    store_norms(tile, norms)


@inline
def store_norms(tile: Floats, norms: Floats) -> None:
    """Only `NORM_RUN` squares at a time are added in the tile's own type."""
    sums = full_like(convert(load(norms, 0), 0.0), 0.0)
    for start in range(0, len(tile), NORM_RUN):
        part = full_like(load(norms, 0), 0.0)
        for c in range(start, min(start + NORM_RUN, len(tile))):
            part = fma(load(tile, c), load(tile, c), part)
        sums = sums + convert(part, sums)
    store(norms, 0, sums)


@routine
def fill_squares(
    tile: Floats,
    norms: Floats,
    other: Floats,
    other_norms: Floats,
    picks: Ints,
    count: int,
    rdists: Floats,
) -> None:
    """Set ``rdists[i]`` to the squared distances from row ``picks[i]`` of `other` to `tile`'s rows.

    They are approximate; `ErrorBound` says by how much. `picks` is valid up to a multiple of 8.
    """
    if len(tile) > WIDEST_SUBTRACTED:
        for i in range(np.uint64(count + -count % block_depth(rdists))):
            store(rdists, i, load(norms, 0) + other_norms[np.uint32(picks[i])])
        subtract_products(tile, other, picks, count, rdists)
        return
    block, whole = load_block(rdists, 0), _in_whole_blocks(count, rdists)
    for lane in range(0, LANES, block_width(rdists)):
        for i in range(0, whole, block_depth(rdists)):
            store(rdists, (i, lane), _subtracted(tile, other, picks, i, lane, block))
        if whole < count:
            half = _subtracted(tile, other, picks, whole, lane, first_half(block))
            store(rdists, (whole, lane), half)


@inline
def fill_tile_squares(
    tiles: Tiles, t: int, others: Tiles, other: int, picks: Ints, count: int, rdists: Floats
) -> None:
    """`fill_squares`, from some rows of tile `other` of `others` to tile `t` of `tiles`."""
    tile, picked = tiles.values[t], others.values[other]
    fill_squares(tile, tiles.norms[t], picked, others.norms[other], picks, count, rdists)


@inline
def subtract_products(tile: Floats, other: Floats, picks: Ints, count: int, rdists: Floats) -> None:
    """Take twice the dot products from `rdists`, which is laid out as for `fill_squares`."""
    block, whole = load_block(rdists, 0), _in_whole_blocks(count, rdists)
    for start in range(0, len(tile), RUN):
        for lane in range(0, LANES, block_width(rdists)):
            for i in range(0, whole, block_depth(rdists)):
                _subtract_run(tile, other, picks, i, lane, start, rdists, block)
            if whole < count:
                _subtract_run(tile, other, picks, whole, lane, start, rdists, first_half(block))


@inline
def _in_whole_blocks(count: int, rdists: Floats) -> int:
    """The picks that whole blocks take. Any that are left fit in half a block."""
    depth = block_depth(rdists)
    return (count + (depth - 1) // 2) // depth * depth


@inline
def _subtracted(
    tile: Floats, other: Floats, picks: Ints, i: int, lane: int, like: Vector
) -> Vector:
    gaps = load(tile, (0, lane), like) - spread(other, 0, picks, i, like)
    sums = gaps * gaps
    for c in range(1, len(tile)):
        sums = add_square_gap(load(tile, (c, lane), like), spread(other, c, picks, i, like), sums)
    return sums


@inline
def _subtract_run(
    tile: Floats,
    other: Floats,
    picks: Ints,
    i: int,
    lane: int,
    start: int,
    rdists: Floats,
    like: Vector,
) -> None:
    sums = full_like(like, 0.0)
    for c in range(start, min(start + RUN, len(tile))):
        sums = fma(load(tile, (c, lane), like), spread(other, c, picks, i, like), sums)
    store(rdists, (i, lane), fma(sums, -2.0, load_block(rdists, (i, lane), like)))


@inline
def prefetch_row(X: Floats, i: int) -> None:
    for c in range(0, X.shape[1], 16 if X.itemsize == 4 else 8):
        prefetch(X, (i, c), 1)


@inline
def rows_ahead(X: Floats) -> int:
    """How far ahead of their use to fetch scattered rows, to keep the memory busy."""
    return min(1 + 512 // X.shape[1], 24)


@inline
def exact_square(X: Floats, i: int, Y: Floats, j: int) -> float:
    """The squared distance that settles close calls: float64, subtract first, in one order."""
    d = X.shape[1]
    whole, result = d - d % 8, 0.0
    if whole:
        lanes = full_like(convert(load(X, i, 8), 0.0), 0.0)
        for c in range(0, whole, 8):
            gaps = convert(load(X, (i, c), 8), 0.0) - convert(load(Y, (j, c), 8), 0.0)
            lanes = lanes + gaps * gaps
        result = total(lanes)
    for c in range(whole, d):
        gap = np.float64(X[i, c]) - np.float64(Y[j, c])
        result += gap * gap
    return result


@routine
def fill_exact_squares(
    tile: Floats, other: Floats, picks: Ints, count: int, rdists: Floats
) -> None:
    """`fill_squares` for float64 tiles, with the bits of `exact_square`."""
    whole = len(tile) - len(tile) % 8
    for i in range(count):
        j = picks[i]
        even = _two_lanes(tile, other, j, 0, whole) + _two_lanes(tile, other, j, 2, whole)
        rdist = even + (_two_lanes(tile, other, j, 1, whole) + _two_lanes(tile, other, j, 3, whole))
        for c in range(whole, len(tile)):
            gaps = load(tile, c) - other[c, j]
            rdist = rdist + gaps * gaps
        store(rdists, i, rdist)


@inline
def _two_lanes(tile: Floats, other: Floats, j: int, first: int, whole: int) -> Vector:
    """The sum of `exact_square`'s lanes `first` and ``first + 4``."""
    low = high = full_like(load(tile, 0), 0.0)
    for c in range(first, whole, 8):
        gaps, later = load(tile, c) - other[c, j], load(tile, c + 4) - other[c + 4, j]
        low, high = low + gaps * gaps, high + later * later
    return low + high
