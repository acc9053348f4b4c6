"""Each row's cheapest rows in other groups, under Ward's criterion or a mutual reachability."""

import math

from covey.ops import reference
from covey.ops.arrays import Array
from covey.ops.distance import Distance
from covey.ops.error_bounds import PADDING
from covey.ops.indexing import arange, flat, gather, order_by, put, true_places
from covey.ops.portable.search.blocks import Block, Bounds
from covey.ops.portable.search.index import (
    SearchIndex,
    Tiles,
    subset,
    takes_brute_force,
)
from covey.ops.portable.search.neighbors import Nearest
from covey.ops.portable.search.traversal import Dropped, Nodes, share_one_label, traverse


def nearest_other_cluster(
    points: SearchIndex,
    distance: Distance,
    k: int,
    groups: Array,
    floors: Array,
    spreads: Array,
    limits: Array,
) -> tuple[Array, Array]:
    # The CPU backend brings its own index of a precomputed matrix.
    if not isinstance(points, SearchIndex) or takes_brute_force(points, points):
        return reference.nearest_other_cluster(points, distance, k, groups, floors, spreads, limits)
    search = _OtherClusters(points, k, groups, floors, spreads, limits)
    rows = true_places((floors <= limits) & (floors < math.inf))
    if rows.shape[0]:
        queries = points if rows.shape[0] == groups.shape[0] else subset(points, rows)
        traverse(search, queries, points, k, beam=k)
    return search.costs, search.found


class _OtherClusters(Nearest):
    def __init__(
        self,
        points: SearchIndex,
        k: int,
        groups: Array,
        floors: Array,
        spreads: Array,
        limits: Array,
    ) -> None:
        super().__init__(points, k, limits)
        xp, tree = self._xp, points.tree
        self._groups, self._floors, self._spreads = xp.astype(groups, xp.int32), floors, spreads
        self._group_range = tree.extremes(self._groups, xp.min), tree.extremes(self._groups, xp.max)
        self._least_floors = tree.extremes(floors, xp.min)
        self._most_spreads = tree.extremes(spreads, xp.max)

    def pending(self, rows: Array, dropped: Dropped) -> Array:
        # No list matters beyond the least last cost in its group.
        xp, queries = self._xp, flat(rows)
        groups, last = gather(self._groups, queries), gather(self.costs[:, -1], queries)
        order = order_by(groups, last)
        least = gather(last, gather(order, xp.searchsorted(gather(groups, order), groups)))
        reach = gather(self._reach, queries)
        put(
            self._last_rows,
            queries,
            xp.where(least < reach, self._no_row, gather(self._last_rows, queries)),
        )
        put(self._reach, queries, xp.minimum(least, reach))
        return super().pending(rows, dropped) & (
            gather(self._floors, rows) <= gather(self._reach, rows)
        )

    def _least_costs(self, queries: Tiles, nodes: Nodes) -> Array:
        xp, level = self._xp, nodes.level
        spreads = xp.max(gather(self._spreads, queries.rows), axis=1, keepdims=True)
        floors = xp.min(gather(self._floors, queries.rows), axis=1, keepdims=True)
        least = nodes.gaps / (spreads + gather(self._most_spreads[level], nodes.numbers))
        floors = xp.maximum(floors, gather(self._least_floors[level], nodes.numbers))
        is_own = share_one_label(self._groups, *self._group_range, queries, nodes)
        return xp.where(is_own, math.inf, xp.maximum(least, floors))

    def _candidates(self, block: Block, reach: Array) -> tuple[Array, Array, Array]:
        xp, k, (count, size, _) = self._xp, self._k, block.rows.shape
        floors, width = gather(self._floors, block.others), block.others.shape[2]
        is_foreign = gather(self._groups, block.rows) != gather(self._groups, block.others)
        spreads = xp.max(gather(self._spreads, block.others), axis=2, keepdims=True)
        spreads = (spreads + gather(self._spreads, block.rows)) * (1 + PADDING)

        def choose(scores: Array, bounds: Bounds) -> Array:
            scores, most = xp.where(is_foreign & (floors < math.inf), scores, math.inf), reach
            # The exact costs of the nearest few bound those of the cheapest.
            if k == 1 or (k <= width and bool(xp.any(reach == math.inf))):
                if k == 1:
                    places = xp.argmin(scores, axis=2, keepdims=True)
                else:
                    places = xp.argsort(scores, axis=2, stable=False)[:, :, :k]
                pairs = flat(places + xp.reshape(arange(count * size, scores), reach.shape) * width)
                costs = xp.where(
                    gather(flat(scores), pairs) < math.inf, self._priced(block, pairs)[2], math.inf
                )
                most = xp.minimum(
                    reach, xp.max(xp.reshape(costs, places.shape), axis=2, keepdims=True)
                )
            return (scores <= bounds.score_above(most * spreads)) & (floors <= most)

        return self._priced(block, block.select(choose, 8 * k))

    def _priced(self, block: Block, pairs: Array) -> tuple[Array, Array, Array]:
        xp, (owners, others, rdists) = self._xp, block.measure(pairs)
        rows = gather(flat(block.rows), owners)
        costs = rdists / (gather(self._spreads, rows) + gather(self._spreads, others))
        floors = xp.maximum(gather(self._floors, rows), gather(self._floors, others))
        return owners, others, xp.maximum(costs, floors)
