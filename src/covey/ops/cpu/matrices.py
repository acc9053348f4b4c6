"""Distances between all pairs, in float64: stored as a matrix, or summed by group."""

import math
from typing import Any, NamedTuple

import numpy as np

from covey.config import get_config
from covey.ops.cpu.error_bounds import WIDEST_SUBTRACTED, Frame, centered_frame
from covey.ops.cpu.runtime.atomics import first_bit
from covey.ops.cpu.runtime.jit import aligned, frozen, inline, kernel, routine
from covey.ops.cpu.runtime.pool import chunks, claimed, run, span
from covey.ops.cpu.simd.terms import fill_terms
from covey.ops.cpu.simd.tiles import (
    ALL_LANES,
    Tiles,
    empty_tiles,
    exact_square,
    fill_squares,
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
# A matrix of cheap rdists with fewer columns takes longer to turn over than to compute twice.
_NARROWEST_MIRRORED = 48
_COSTLY_TERMS = (Term.POWER, Term.JENSEN_SHANNON)
_MOST_STRIPS, _TILES_PER_TASK = 128, 16
_LEAST_SLAB = 1024  # rows enough to repay packing the targets again


class _Side(NamedTuple):
    X: np.ndarray
    tiles: Tiles


class _Formula(NamedTuple):
    term: int
    p: float
    finish: int
    divisor: float
    fused: bool
    by_products: bool


def pairwise(X: np.ndarray, Y: np.ndarray, distance: Distance, dtype: Any) -> np.ndarray:
    result = np.empty((len(X), len(Y)), dtype)
    if len(Y) <= LANES < len(X) and distance.term != Term.KL:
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
    formula, left, right, mirrored, work = prepare_pairs(X, Y, distance)
    is_costly = distance.term in _COSTLY_TERMS or distance.finish == Finish.ARC
    mirrored = mirrored and (is_costly or X.shape[1] >= _NARROWEST_MIRRORED)
    size = 3 if X.shape[1] > 128 else 1  # wide tiles share each trip to memory
    args = size, mirrored, formula, left, right, ALL_LANES, result
    run(store_pairs, chunks(len(left.tiles.norms), size), work, *args, scratch=_new_rdists)


def _fill_narrow(result: np.ndarray, X: np.ndarray, Y: np.ndarray, distance: Distance) -> None:
    """Few targets would leave lanes empty, so the rows take the lanes, a tile at a time."""
    formula, targets, _, _, work = prepare_pairs(Y, Y, distance)
    rows, frame, d = (
        row_table(np.arange(len(X), dtype=np.int32)),
        _frame_for(Y, distance),
        X.shape[1],
    )
    run(
        _store_narrow,
        chunks(len(rows), _TILES_PER_TASK),
        len(X) * (work / len(Y) + d / 3 + 4),
        *(formula, frame, frozen(X), rows.reshape(-1), targets, ALL_LANES, result),
        scratch=lambda: (empty_tiles(1, d, np.float64), aligned((LANES, LANES), float)),
    )


def distance_sums(
    X: np.ndarray,
    Y: np.ndarray,
    starts: np.ndarray,
    distance: Distance,
    weights: np.ndarray | None = None,
) -> np.ndarray:
    formula, left, right, mirrored, work = prepare_pairs(X, Y, distance)
    n_tiles, n_groups = len(left.tiles.norms), len(starts) - 1
    groups = np.repeat(np.arange(n_groups), np.diff(starts))
    weights = np.ones(len(Y)) if weights is None else np.array(weights)
    size = max(3, chunks(n_tiles, _MOST_STRIPS)) if mirrored else 3
    strips = chunks(n_tiles, size)
    sums = aligned((n_groups, n_tiles, LANES), float)
    # What a strip of tiles gives to later rows is kept apart, so that the order of sums is fixed.
    given = aligned((n_groups + strips if mirrored else 0, *sums.shape[1:]), float)
    args = size, mirrored, formula, left, right, ALL_LANES, groups, weights, sums, given
    run(_sum_pairs, strips, work, *args, scratch=_new_rdists)
    for strip in range(strips if mirrored else 0):
        first, last = groups[strip * size * LANES :][: size * LANES][[0, -1]]
        sums[first : last + 1] += given[first + strip : last + strip + 1]
    return sums.reshape(n_groups, -1)[:, : len(X)].T


def prepare_pairs(
    X: np.ndarray, Y: np.ndarray, distance: Distance
) -> tuple[_Formula, _Side, _Side, bool, float]:
    d = X.shape[1]
    fused = distance.term == Term.SQUARED and d >= _NARROWEST_FUSED
    by_products, frame = _goes_by_products(d, distance), _frame_for(Y, distance)

    def side(rows: np.ndarray) -> _Side:
        tiles = pack(rows, row_table(np.arange(len(rows))), frame, np.float64)
        return _Side(frozen(rows if by_products else np.empty((len(rows), 0))), tiles)

    left = side(X)
    formula = _Formula(
        int(distance.term), distance.p, int(distance.finish), distance.divisor, fused, by_products
    )
    mirrored = Y is X and distance.term != Term.KL
    cost = 1 if distance.term in _COSTLY_TERMS else 1 / 40
    return formula, left, left if Y is X else side(Y), mirrored, len(X) * len(Y) * (0.5 + d * cost)


def _goes_by_products(d: int, distance: Distance) -> bool:
    return distance.term == Term.SQUARED and d > WIDEST_SUBTRACTED


def _frame_for(Y: np.ndarray, distance: Distance) -> Frame:
    d = Y.shape[1]
    return centered_frame(Y, None) if _goes_by_products(d, distance) else Frame(np.zeros(d), 1.0)


def _new_rdists() -> np.ndarray:
    return aligned((2, LANES, LANES), float)  # a pair of tiles' distances, and those turned over


@routine
def fill_distances(
    formula: _Formula, left: _Side, a: int, right: _Side, b: int, lanes: Any, rdists: Any
) -> int:
    """Set ``rdists[i]`` to the distances from row i of tile `a` to tile `b`. Returns `a`'s rows."""
    count = min(LANES, len(left.X) - a * LANES)
    (others, other_norms), (tiles, norms) = left.tiles, right.tiles
    if formula.fused:
        fill_squares(tiles[b], norms[b], others[a], other_norms[a], lanes, count, rdists)
    else:
        fill_terms(formula.term, formula.p, tiles[b], others[a], lanes, count, rdists)
    if formula.by_products:
        for i in range(count):
            close = bits(load(rdists, i) <= (load(norms, b) + other_norms[a, i]) * _CANCELED)
            while close:
                lane = first_bit(close)
                close &= close - 1
                row = min(b * LANES + lane, len(right.X) - 1)
                rdists[i, lane] = exact_square(left.X, a * LANES + i, right.X, row)
    for i in range(count):
        if formula.finish != _NONE:
            store(rdists, i, sqrt(load(rdists, i)))
        if formula.finish == _ARC:
            for lane in range(LANES):
                rdists[i, lane] = 2 * math.asin(min(rdists[i, lane] / 2, 1.0))
        if formula.divisor == 2:
            store(rdists, i, load(rdists, i) * 0.5)
        elif formula.divisor != 1:
            store(rdists, i, load(rdists, i) / formula.divisor)
    return count


@kernel
def store_pairs(
    tasks: Any,
    size: int,
    mirrored: bool,
    formula: _Formula,
    left: _Side,
    right: _Side,
    lanes: Any,
    result: Any,
    scratch: Any,
) -> None:
    rdists = scratch[0]
    for task in claimed(tasks):
        first, last = span(task, size, len(left.tiles.norms))
        for b in range(first if mirrored else 0, len(right.tiles.norms)):
            width = min(LANES, len(right.X) - b * LANES)
            for a in range(first, min(last, b + 1) if mirrored else last):
                for i in range(fill_distances(formula, left, a, right, b, lanes, rdists)):
                    if width == LANES:
                        store(result, (a * LANES + i, b * LANES), load(rdists, i))
                    else:
                        for j in range(width):
                            result[a * LANES + i, b * LANES + j] = rdists[i, j]
                if mirrored and a != b:
                    store_turned(rdists, lanes, width, result, b * LANES, a * LANES)


@kernel
def _store_narrow(
    tasks: Any,
    formula: _Formula,
    frame: Frame,
    X: Any,
    rows: Any,
    targets: _Side,
    lanes: Any,
    result: Any,
    scratch: Any,
) -> None:
    (tile, rdists), zero = scratch, np.int64(0)
    for task in claimed(tasks):
        start, stop = span(task, _TILES_PER_TASK * LANES, len(X))
        for first in range(start, stop, LANES):
            pack_tile(X, rows, first, frame, tile.values[0], tile.norms[0])
            count = fill_distances(
                formula, targets, zero, _Side(X[first:], tile), zero, lanes, rdists
            )
            for lane in range(min(LANES, stop - first)):
                line = result[first + lane]
                for j in range(count):
                    line[j] = rdists[j, lane]


@inline
def store_turned(rdists: Any, lanes: Any, width: int, result: Any, row: int, column: int) -> None:
    """Store the first `width` columns of `rdists` as rows of `result`."""
    whole = width - width % 8
    for j in range(0, whole, 8):
        for i in range(0, LANES, 8):
            square = load_square(rdists, load(lanes, i, 8), j)
            store_transposed(result, (row + j, column + i), square)
    for j in range(whole, width):
        for i in range(LANES):
            result[row + j, column + i] = rdists[i, j]


@kernel
def _sum_pairs(
    tasks: Any,
    size: int,
    mirrored: bool,
    formula: _Formula,
    left: _Side,
    right: _Side,
    lanes: Any,
    groups: Any,
    weights: Any,
    sums: Any,
    given: Any,
    rdists: Any,
) -> None:
    for strip in claimed(tasks):
        first, last = span(strip, size, len(left.tiles.norms))
        for b in range(first if mirrored else 0, len(right.tiles.norms)):
            for a in range(first, min(last, b + 1) if mirrored else last):
                count = fill_distances(formula, left, a, right, b, lanes, rdists[0])
                if mirrored and a != b:
                    _add_rows(rdists[0], count, groups, weights, a, given[strip:], b)
                store_turned(rdists[0], lanes, np.int64(LANES), rdists[1], np.int64(0), np.int64(0))
                _add_rows(
                    rdists[1], min(LANES, len(right.X) - b * LANES), groups, weights, b, sums, a
                )


@inline
def _add_rows(
    rdists: Any, count: int, groups: Any, weights: Any, source: int, sums: Any, target: int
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
