"""Some tiles of queries, each against its own list of tiles of targets."""

import math
import sys
from collections.abc import Callable
from typing import Protocol

from covey.ops.arrays import Array, namespace
from covey.ops.distance import Term
from covey.ops.indexing import flat, gather, put, true_places
from covey.ops.portable.filter import RECHECK_COST, ScoreBounds, filters_for, typical_row
from covey.ops.portable.recheck import squares_between
from covey.ops.portable.search.index import SearchIndex, Tiles
from covey.ops.reference.matrices import rdists_of


class Bounds(Protocol):
    """See `ScoreBounds`."""

    def rdist_above(self, scores: Array) -> Array: ...
    def score_above(self, rdists: Array) -> Array: ...
    def score_below(self, rdists: Array) -> Array: ...


class _Exact:
    """The bounds of scores that are the rdists themselves."""

    def rdist_above(self, scores: Array) -> Array:
        return scores

    def score_above(self, rdists: Array) -> Array:
        return namespace(rdists).clip(rdists, max=sys.float_info.max)

    score_below = score_above


class Block:
    """Pairs have the shape (tiles, queries of a tile, its targets), and are named by flat index."""

    def __init__(
        self, X: Array, queries: Tiles, targets: SearchIndex, lists: Array, is_listed: Array
    ) -> None:
        self._xp = xp = namespace(X)
        self._X, self._queries, self._targets, self._lists = X, queries, targets, lists
        tree, shape = targets.tree, (lists.shape[0], 1, -1)
        self.rows = queries.rows[:, :, None]
        self.others = xp.reshape(gather(tree.tiles.rows, lists), shape)
        self._is_target = xp.reshape(gather(tree.is_row, lists) & is_listed[:, :, None], shape)

    def select(self, choose: Callable[[Array, Bounds], Array], expected: int = 0) -> Array:
        """The pairs that ``choose(scores, bounds)`` marks for measuring.

        If they are far more than `expected` for each query, it chooses again from finer scores.
        """
        xp, targets = self._xp, self._targets
        x, y = self._queries.values, gather(targets.tree.tiles.values, self._lists, axis=1)
        d, count, size = x.shape
        y = xp.reshape(y, (d, count, -1))
        if targets.distance.term != Term.SQUARED:
            x, y = xp.astype(x, xp.float64), xp.astype(y, xp.float64)
            rdists = rdists_of(x[:, :, :, None], y[:, :, None, :], targets.distance)
            self._rdists = xp.where(self._is_target, rdists, math.inf)
            return true_places(choose(self._rdists, _Exact()))
        # Each tile is its own origin, so the error follows local distances and not the data's
        # range.
        origin = typical_row(x, axis=2)[:, :, None]
        for filter in filters_for(x, targets.value_range):
            own, others = (xp.moveaxis(filter.rounded(a, origin), 0, 1) for a in (x, y))
            scores = xp.matrix_transpose(-2 * own) @ others
            others *= others
            scores += xp.where(self._is_target, xp.sum(others, axis=1, keepdims=True), math.inf)
            bounds = ScoreBounds(filter, xp.sum(own * own, axis=1)[:, :, None], d)
            pairs = true_places(choose(scores, bounds))
            if pairs.shape[0] <= count * size * (expected + 1 + y.shape[2] / RECHECK_COST):
                break
        return pairs

    def measure(self, pairs: Array) -> tuple[Array, Array, Array]:
        """For each pair, its query's flat index, its target's row number, and its rdist."""
        size, width = self.rows.shape[1], self.others.shape[2]
        owners = pairs // width
        others = gather(flat(self.others), pairs - (owners - owners // size) * width)
        if self._targets.distance.term != Term.SQUARED:
            return owners, others, gather(flat(self._rdists), pairs)
        rows = gather(flat(self.rows), owners)
        return owners, others, squares_between(self._X, rows, self._targets.X, others)

    def within(self, limits: Array, allowed: Array | None = None) -> Array:
        """Which pairs, of those `allowed`, are within their query's limit, given by row."""
        xp, near, limits = self._xp, None, gather(limits, self.rows)

        def doubtful(scores: Array, bounds: Bounds) -> Array:
            nonlocal near
            near = scores <= bounds.score_above(limits)
            if allowed is not None:
                near &= allowed
            return near & (scores >= bounds.score_below(limits))

        pairs = self.select(doubtful)
        near = flat(near)
        owners, _, rdists = self.measure(pairs)
        put(near, pairs, rdists <= gather(flat(limits), owners))
        return xp.reshape(near, (*self.rows.shape[:2], -1))
