"""Rows in k-d order, cut into tiles, and put under a tree of boxes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from covey.config import get_config
from covey.ops import reference
from covey.ops.arrays import Array, namespace
from covey.ops.distance import Distance, Term
from covey.ops.exact_sums import ValueRange
from covey.ops.indexing import arange, flat, gather, in_runs
from covey.ops.kd_order import kd_order
from covey.ops.portable.sizes import is_small
from covey.ops.reference import searches

FAN = 4  # the children of a node


class Tiles(NamedTuple):
    """Copies of the last row fill the last tile."""

    rows: Array  # (tiles, size), the row numbers
    values: Array  # (d, tiles, size)
    low: Array  # (d, tiles), the corners of the boxes in float64
    high: Array

    @classmethod
    def of(cls, index: "SearchIndex", rows: Array, size: int) -> "Tiles":
        xp, X = namespace(index.X), index.X
        order = kd_order(_with_remote_pattern(gather(X, rows), index.value_range), size).order
        rows = in_runs(gather(rows, order), size)
        values = xp.reshape(flat(gather(X, flat(rows)).T), (-1, *rows.shape))
        low, high = (xp.astype(end(values, axis=2), xp.float64) for end in (xp.min, xp.max))
        return cls(rows, values, low, high)

    def take(self, tiles: Array) -> "Tiles":
        return Tiles(gather(self.rows, tiles), *(gather(a, tiles, axis=1) for a in self[1:]))


def _with_remote_pattern(X: Array, value_range: ValueRange) -> Array:
    """`X` and, if a few of its values are remote, a longest column that tells where they are.

    Cuts by rank would leave fill values that are scattered over the columns in nearly every box.
    """
    xp, largest = namespace(X), value_range.largest
    if largest <= 2.0**50 * value_range.smallest:
        return X
    is_remote = xp.astype(xp.abs(X) > largest * 2.0**-20, xp.float64)
    bits = 2.0 ** xp.astype(arange(X.shape[1], X) % 50 + 2, xp.float64) * largest
    pattern = xp.where(xp.mean(is_remote) < 1 / 8, is_remote @ bits, 0.0)
    X = xp.astype(X, xp.float64)
    # With a coordinate added, a cut among the rows that have no remote value is still a plane.
    return xp.concat([X, pattern[:, None] + X[:, :1]], axis=1)


class Tree:
    """Level 0 is the tiles. Node i of a level has the `FAN` nodes from ``FAN * i`` below it."""

    def __init__(self, tiles: Tiles, n: int) -> None:
        xp = namespace(tiles.rows)
        self.tiles = tiles
        places = xp.reshape(arange(math.prod(tiles.rows.shape), tiles.rows), tiles.rows.shape)
        self.is_row = places < n  # and not padding
        self.low, self.high = _levels(tiles.low, xp.min), _levels(tiles.high, xp.max)
        self.first_rows = _levels(xp.min(tiles.rows, axis=1), xp.min)

    def extremes(self, by_row: Array, extreme: Callable[..., Array]) -> list[Array]:
        """For each level, the `min` or the `max` of the values under each node."""
        return _levels(extreme(gather(by_row, self.tiles.rows), axis=1), extreme)

    def sums(self, by_row: Array) -> list[Array]:
        """For each level, the sum of the values under each node."""
        xp = namespace(by_row)
        levels = [xp.sum(xp.where(self.is_row, gather(by_row, self.tiles.rows), 0.0), axis=1)]
        while (count := levels[-1].shape[0]) > 1:
            zeros = xp.zeros(-count % FAN, dtype=by_row.dtype, device=by_row.device)
            levels.append(xp.sum(in_runs(xp.concat([levels[-1], zeros]), FAN), axis=1))
        return levels


def _levels(by_tile: Array, extreme: Callable[..., Array]) -> list[Array]:
    levels = [by_tile]
    while levels[-1].shape[-1] > 1:
        levels.append(extreme(in_runs(levels[-1], FAN), axis=-1))
    return levels


@dataclass(frozen=True)
class SearchIndex(searches.SearchIndex):
    value_range: ValueRange

    @cached_property
    def tile_size(self) -> int:
        """Boxes prune less as rows widen, and a product needs more rows to repay its operands."""
        d = self.X.shape[1]
        size = (
            32
            if d <= 4 or self.distance.term != Term.SQUARED
            else 64
            if d <= 8
            else 128
            if d <= 64
            else 256
        )
        while size > 8 and 64 * size * (size + d) > get_config().memory_budget:
            size //= 2
        return size

    @cached_property
    def tree(self) -> Tree:
        return Tree(Tiles.of(self, self.rows, self.tile_size), self.rows.shape[0])


def build_index(X: Array, distance: Distance, value_range: ValueRange) -> SearchIndex:
    return SearchIndex(
        X, reference.build_index(X, distance, value_range).rows, distance, value_range
    )


def index_queries(X: Array, points: SearchIndex) -> SearchIndex:
    return (
        points
        if X is points.X and _is_whole(points)
        else replace(points, X=X, rows=arange(X.shape[0], X))
    )


def subset(points: SearchIndex, rows: Array) -> SearchIndex:
    return replace(points, rows=rows)


def _is_whole(points: SearchIndex) -> bool:
    return points.rows.shape[0] == points.X.shape[0]


def takes_brute_force(queries: SearchIndex, targets: SearchIndex) -> bool:
    """Whether boxes bound nothing under the metric, or would not repay their building."""
    n, m, d = queries.rows.shape[0], targets.rows.shape[0], queries.X.shape[1]
    return (
        targets.distance.term.traits.box_term is None
        or n < 4
        or is_small(queries.X, n * m * (d + 4))
    )
