"""Distances between all pairs, in float64: stored as a matrix, or summed by group."""

import math
from typing import Any, NamedTuple

import numpy as np

from covey.config import get_config
from covey.ops.cpu.error_bounds import WIDEST_SUBTRACTED, Frame, centered_frame
from covey.ops.cpu.runtime.atomics import first_bit
from covey.ops.cpu.runtime.jit import Floats, Ints, aligned, frozen, inline, kernel, routine
from covey.ops.cpu.runtime.pool import Tasks, chunks, claimed, claimed_spans, run, span
from covey.ops.cpu.simd.terms import fill_terms
from covey.ops.cpu.simd.tiles import (
    ALL_LANES,
    Tiles,
    empty_tiles,
    exact_square,
    fill_tile_squares,
    pack,
    pack_tile,
    row_table,
)
from covey.ops.cpu.simd.vector import (
    LANES,
    bits,
    fma,
    load,
    load_square,
    sqrt,
    store,
    store_transposed,
)
from covey.ops.distance import Distance, Finish, Term

_NONE, _ARC = int(Finish.NONE), int(Finish.ARC)
_NARROWEST_FUSED = 8  # narrower squared rdists have the bits of the searches' rdists
# Dot products lose too many digits for a pair whose rdist is below this share of its norms.
_CANCELED = 1e-3
# A matrix of cheap rdists with fewer columns takes longer to transpose than to compute twice.
_NARROWEST_MIRRORED = 48
_MOST_STRIPS = 128
_LEAST_SLAB = 1024  # rows enough to repay packing the targets again


class Pairs(NamedTuple):
    """Two sets of rows as float64 tiles, and how to measure from those on the left to the right."""

    left: Tiles
    right: Tiles
    X: Floats  # the rows themselves if `by_products`, and otherwise with no columns
    Y: Floats
    term: int
    p: float
    finish: int
    divisor: float
    fused: bool  # whether to use `fill_tile_squares`
    by_products: bool  # whether that takes dot products, which can cancel
    mirrored: bool  # whether the distances from right to left are the same


def pairwise(X: np.ndarray, Y: np.ndarray, distance: Distance, dtype: Any) -> np.ndarray:
    result = np.empty((len(X), len(Y)), dtype)
    if len(Y) <= LANES < len(X) and distance.term.traits.symmetric:
        _fill_narrow(result, X, Y, distance)
        return result
    # Rows are packed as float64, which for many rows and few targets would dwarf the result.
    size = len(X) if Y is X else max(_LEAST_SLAB, get_config().memory_budget // (32 * X.shape[1]))
    if size >= len(X):
        _fill(result, X, Y, distance)
    else:
        for start in range(0, len(X), size):
            _fill(result[start : start + size], X[start : start + size], Y, distance)
    return result


def _fill(result: np.ndarray, X: np.ndarray, Y: np.ndarray, distance: Distance) -> None:
    pairs, work = prepare_pairs(X, Y, distance)
    is_costly = distance.term.traits.costly or distance.finish == Finish.ARC
    if not is_costly and X.shape[1] < _NARROWEST_MIRRORED:
        pairs = pairs._replace(mirrored=False)
    size = 3 if X.shape[1] > 128 else 1  # wide tiles share each trip to memory
    run(store_pairs, len(pairs.left.norms), work, pairs, result, per_task=size, scratch=new_blocks)


def _fill_narrow(result: np.ndarray, X: np.ndarray, Y: np.ndarray, distance: Distance) -> None:
    """Few targets would leave lanes empty, so the rows take the lanes, a tile at a time."""
    (pairs, work), (n, d) = prepare_pairs(Y, Y, distance), X.shape
    rows, work = row_table(np.arange(n, dtype=np.int32)), n * (work / len(Y) + d / 3 + 4)
    args = _frame_for(Y, distance), rows.reshape(-1), result

    def new_scratch() -> tuple[Pairs, Floats]:
        tile = empty_tiles(1, d, np.float64)
        return pairs._replace(right=tile, Y=frozen(X)), aligned((LANES, LANES), float)

    run(_store_narrow, len(rows), work, *args, per_task=16, scratch=new_scratch)


def distance_sums(
    X: np.ndarray,
    Y: np.ndarray,
    starts: np.ndarray,
    distance: Distance,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    pairs, work = prepare_pairs(X, Y, distance)
    n_tiles, n_groups, mirrored = len(pairs.left.norms), len(starts) - 1, pairs.mirrored
    groups = np.repeat(np.arange(n_groups), np.diff(starts))
    weights = np.ones(len(Y)) if weights is None else np.array(weights)
    size = max(3, chunks(n_tiles, _MOST_STRIPS)) if mirrored else 3
    strips = chunks(n_tiles, size)
    sums = aligned((n_groups, n_tiles, LANES), float)
    # Each strip of tiles has its own sums for the mirrored pairs, so that their order is fixed.
    mirrors = aligned((n_groups + strips if mirrored else 0, *sums.shape[1:]), float)
    run(_sum_pairs, strips, work, size, pairs, groups, weights, sums, mirrors, scratch=new_blocks)
    for strip in range(strips if mirrored else 0):
        first, last = groups[strip * size * LANES :][: size * LANES][[0, -1]]
        sums[first : last + 1] += mirrors[first + strip : last + strip + 1]
    return sums.reshape(n_groups, -1)[:, : len(X)].T


def prepare_pairs(X: np.ndarray, Y: np.ndarray, distance: Distance) -> tuple[Pairs, float]:
    """The pairs, and the rough nanoseconds that measuring them all takes."""
    d, traits = X.shape[1], distance.term.traits
    by_products, frame = _goes_by_products(d, distance), _frame_for(Y, distance)
    left = pack(X, row_table(np.arange(len(X))), frame, np.float64)
    pairs = Pairs(
        left=left,
        right=left if Y is X else pack(Y, row_table(np.arange(len(Y))), frame, np.float64),
        X=frozen(X if by_products else np.empty((len(X), 0))),
        Y=frozen(Y if by_products else np.empty((len(Y), 0))),
        term=int(distance.term),
        p=distance.p,
        finish=int(distance.finish),
        divisor=distance.divisor,
        fused=distance.term == Term.SQUARED and d >= _NARROWEST_FUSED,
        by_products=by_products,
        mirrored=Y is X and traits.symmetric,
    )
    return pairs, len(X) * len(Y) * (0.5 + (d if traits.costly else d / 40))


def _goes_by_products(d: int, distance: Distance) -> bool:
    return distance.term == Term.SQUARED and d > WIDEST_SUBTRACTED


def _frame_for(Y: np.ndarray, distance: Distance) -> Frame:
    d = Y.shape[1]
    return centered_frame(Y, None) if _goes_by_products(d, distance) else Frame(np.zeros(d), 1.0)


def new_blocks() -> np.ndarray:
    """Scratch space for the distances between two tiles, their transpose and the like."""
    return aligned((4, LANES, LANES), float)


@routine
def fill_distances(pairs: Pairs, a: int, b: int, first: int, rdists: Floats) -> int:
    """Set ``rdists[i]`` to the distances from row i of left tile `a` to right tile `b`.

    That holds the rows of `pairs.Y` from `first`. Returns the number of rows in `a`.
    """
    count, left, right = min(LANES, len(pairs.X) - a * LANES), pairs.left, pairs.right
    if pairs.fused:
        fill_tile_squares(right, b, left, a, ALL_LANES, count, rdists)
    else:
        fill_terms(pairs.term, pairs.p, right.values[b], left.values[a], ALL_LANES, count, rdists)
    for i in range(count if pairs.by_products else 0):
        close = bits(load(rdists, i) <= (load(right.norms, b) + left.norms[a, i]) * _CANCELED)
        while close:
            lane = first_bit(close)
            close &= close - 1
            row = min(first + lane, len(pairs.Y) - 1)
            rdists[i, lane] = exact_square(pairs.X, a * LANES + i, pairs.Y, row)
    for i in range(count):
        if pairs.finish != _NONE:
            store(rdists, i, sqrt(load(rdists, i)))
        if pairs.finish == _ARC:
            for lane in range(LANES):
                rdists[i, lane] = 2 * math.asin(min(rdists[i, lane] / 2, 1.0))
        if pairs.divisor == 2:
            store(rdists, i, load(rdists, i) * 0.5)
        elif pairs.divisor != 1:
            store(rdists, i, load(rdists, i) / pairs.divisor)
    return count


@kernel
def store_pairs(tasks: Tasks, pairs: Pairs, result: Floats, scratch: Floats) -> None:
    rdists, mirrored = scratch[0], pairs.mirrored
    for first, last in claimed_spans(tasks):
        for b in range(first if mirrored else 0, len(pairs.right.norms)):
            width = min(LANES, len(pairs.Y) - b * LANES)
            for a in range(first, min(last, b + 1) if mirrored else last):
                for i in range(fill_distances(pairs, a, b, b * LANES, rdists)):
                    if width == LANES:
                        store(result, (a * LANES + i, b * LANES), load(rdists, i))
                    else:
                        for j in range(width):
                            result[a * LANES + i, b * LANES + j] = rdists[i, j]
                if mirrored and a != b:
                    store_block_transposed(rdists, width, result, b * LANES, a * LANES)


@kernel
def _store_narrow(
    tasks: Tasks, frame: Frame, rows: Ints, result: Floats, scratch: tuple[Pairs, Floats]
) -> None:
    (pairs, rdists), zero = scratch, np.int64(0)
    for t in claimed(tasks):
        pack_tile(pairs.Y, rows, t * LANES, frame, pairs.right.values[0], pairs.right.norms[0])
        count = fill_distances(pairs, zero, zero, t * LANES, rdists)
        for lane in range(min(LANES, len(result) - t * LANES)):
            line = result[t * LANES + lane]
            for j in range(count):
                line[j] = rdists[j, lane]


@inline
def store_block_transposed(
    rdists: Floats, width: int, result: Floats, row: int, column: int
) -> None:
    """Store the first `width` columns of `rdists` as rows of `result`."""
    whole = width - width % 8
    for j in range(0, whole, 8):
        for i in range(0, LANES, 8):
            square = load_square(rdists, load(ALL_LANES, i, 8), j)
            store_transposed(result, (row + j, column + i), square)
    for j in range(whole, width):
        for i in range(LANES):
            result[row + j, column + i] = rdists[i, j]


@kernel
def _sum_pairs(
    tasks: Tasks,
    size: int,
    pairs: Pairs,
    groups: Ints,
    weights: Floats,
    sums: Floats,
    mirrors: Floats,
    rdists: Floats,
) -> None:
    for strip in claimed(tasks):
        first, last = span(strip, size, len(pairs.left.norms))
        for b in range(first if pairs.mirrored else 0, len(pairs.right.norms)):
            width = min(LANES, len(pairs.Y) - b * LANES)
            for a in range(first, min(last, b + 1) if pairs.mirrored else last):
                count = fill_distances(pairs, a, b, b * LANES, rdists[0])
                if pairs.mirrored and a != b:
                    _add_rows(rdists[0], count, groups, weights, a, mirrors[strip:], b)
                store_block_transposed(
                    rdists[0], np.int64(LANES), rdists[1], np.int64(0), np.int64(0)
                )
                _add_rows(rdists[1], width, groups, weights, b, sums, a)


@inline
def _add_rows(
    rdists: Floats,
    count: int,
    groups: Ints,
    weights: Floats,
    source: int,
    sums: Floats,
    target: int,
) -> None:
    """Add each row of `rdists`, from tile `source`, to its group's sums for `target`."""
    i = 0
    while i < count:
        group = groups[source * LANES + i]
        total = load(sums, (group, target))
        while i < count and groups[source * LANES + i] == group:
            total = fma(load(rdists, i), weights[source * LANES + i], total)
            i += 1
        store(sums, (group, target), total)
