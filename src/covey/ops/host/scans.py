"""Vectorized passes: distances from one point to many, and the greatest of many numbers."""

import math
from typing import NamedTuple

import numpy as np

from covey.ops.cpu.runtime.atomics import first_bit
from covey.ops.cpu.runtime.jit import Floats, Ints, aligned, inline
from covey.ops.cpu.runtime.pool import chunks
from covey.ops.cpu.search.boxes import NO_ROW as NO_ID
from covey.ops.cpu.search.top_k import push
from covey.ops.cpu.simd import vector
from covey.ops.cpu.simd.terms import fill_terms
from covey.ops.cpu.simd.tiles import ALL_LANES, first_lanes
from covey.ops.cpu.simd.vector import LANES, Vector, bits, full_like, load, minimum, store, where

COLUMN_STEP = 16  # the columns of an array that are compared at once
_COLUMNS = np.arange(COLUMN_STEP, dtype=float)


class PointTable(NamedTuple):
    """Float64 points in numbered slots. Of points that are equally far, the lowest id is chosen."""

    tiles: Floats  # private to this package
    ids: Ints  # by slot; NO_ID marks an empty one
    rdists: Floats  # by slot: what `fill_rdists` found

    @classmethod
    def empty(cls, slots: int, d: int) -> "PointTable":
        count = chunks(slots, LANES)
        ids = np.full(count * LANES, NO_ID, np.int32)
        return cls(aligned((count, d, LANES), float), ids, aligned(ids.shape, float))

    @classmethod
    def of(cls, X: np.ndarray, ids: np.ndarray) -> "PointTable":
        table, slots = cls.empty(*X.shape), np.arange(len(X))
        table.tiles[slots // LANES, :, slots % LANES], table.ids[slots] = X, ids
        return table

    def points(self, slots: np.ndarray) -> np.ndarray:
        return self.tiles[slots // LANES, :, slots % LANES]


@inline
def put_point(table: PointTable, slot: int, point: Floats, id: int) -> None:
    table.ids[slot] = id
    for c in range(table.tiles.shape[1]):
        table.tiles[slot // LANES, c, slot % LANES] = point[c]


@inline
def fill_rdists(table: PointTable, count: int, term: int, p: float, point: Floats) -> None:
    """Set `table.rdists` for the first `count` slots, under any `Term` of coordinates."""
    for first in range(0, count, LANES):
        tile, rdists = table.tiles[first // LANES], table.rdists[first:]
        fill_terms(term, p, tile, point[:, None], ALL_LANES, np.int64(1), rdists)


@inline
def search_table(
    table: PointTable, count: int, point: Floats, own: int, rdists: Floats, ids: Ints
) -> None:
    """As `search_tree`, by squared Euclidean distance to the first `count` slots but id `own`."""
    for t in range(-(-count // LANES)):
        squares = _squares(table.tiles[t], 0, point, load(table.rdists, 0))
        if bits(squares <= rdists[0]):
            store(table.rdists, 0, squares)
            push_tile(table, t, own, rdists, ids)


@inline
def push_tile(table: PointTable, t: int, own: int, rdists: Floats, ids: Ints) -> None:
    """Push tile `t`, whose rdists are the first of `table.rdists`, on a heap. Skip id `own`."""
    others, found = load(table.ids, t * LANES), load(table.rdists, 0)
    lanes = bits(others != own) & bits(others != NO_ID) & bits(found <= rdists[0])
    while lanes:
        lane = first_bit(lanes)
        worst = push(rdists, ids, table.rdists[lane], table.ids[t * LANES + lane])
        lanes &= (lanes - 1) & bits(found <= worst)


@inline
def farthest_point(table: PointTable, count: int, point: Floats, adds: bool) -> tuple[int, float]:
    """The id and squared distance of the farthest of the first `count` slots from a set of points.

    The set is `point`, and with `adds` also the last call's set: a farthest-first traversal.
    """
    most = ids = full_like(load(table.rdists, 0), -1.0)
    for first in range(0, count, LANES):
        squares = _squares(table.tiles[first // LANES], 0, point, most)
        squares = where(vector.mask_of(first_lanes(count - first)), squares, -1.0)
        if adds:
            squares = minimum(squares, load(table.rdists, first))
        store(table.rdists, first, squares)
        here = vector.convert(load(table.ids, first), most)
        ids = where(squares > most, here, where(squares < most, ids, minimum(ids, here)))
        most = vector.maximum(squares, most)
    square = vector.highest(most)
    return int(vector.lowest(where(most >= square, ids, math.inf))), square


@inline
def nearest_column(columns: Floats, count: int, point: Floats) -> tuple[int, float]:
    """The first of `count` columns that is nearest to `point`, and its squared distance.

    Columns are read up to a multiple of `COLUMN_STEP`, and the spare ones must be infinitely far.
    """
    lanes = load(_COLUMNS, 0, COLUMN_STEP)
    least, nearest = full_like(lanes, math.inf), lanes
    for first in range(0, count, COLUMN_STEP):
        squares = _squares(columns, first, point, lanes)
        nearest, least = where(squares < least, lanes + first, nearest), minimum(squares, least)
    square = vector.lowest(least)
    return int(vector.lowest(where(least <= square, nearest, math.inf))), square


@inline
def column_squares(columns: Floats, start: int, stop: int, point: Floats, out: Floats) -> None:
    """Set ``out[start:stop]``, widened to multiples of `COLUMN_STEP`, to squared distances."""
    for first in range(start - start % COLUMN_STEP, stop, COLUMN_STEP):
        store(out, first, _squares(columns, first, point, load(_COLUMNS, 0, COLUMN_STEP)))


@inline
def _squares(columns: Floats, first: int, point: Floats, like: Vector) -> Vector:
    squares = full_like(like, 0.0)
    for c in range(len(point)):
        gaps = load(columns, (c, first), like) - point[c]
        squares = squares + gaps * gaps
    return squares


@inline
def greatest(values: Floats) -> float:
    most = full_like(vector.convert(load(ALL_LANES, 0), values), -math.inf)
    for first in range(0, len(values) - LANES + 1, LANES):
        most = vector.maximum(most, load(values, first))
    result = vector.highest(most)
    for value in values[len(values) - len(values) % LANES :]:
        result = max(result, value)
    return result


@inline
def first_at_least(values: Floats, least: float) -> int:
    """The first place whose value is at least `least`. There must be one."""
    place = 0
    while place + LANES <= len(values) and not bits(load(values, place) >= least):
        place += LANES
    while values[place] < least:
        place += 1
    return place
