"""Each query's nearest targets."""

import math
from collections.abc import Iterator

from covey.ops import reference
from covey.ops.arrays import Array, namespace
from covey.ops.indexing import flat, gather, put, true_places
from covey.ops.portable.recheck import cheapest, first_by_cost
from covey.ops.portable.search.blocks import Block, Bounds
from covey.ops.portable.search.index import SearchIndex, Tiles, takes_brute_force
from covey.ops.portable.search.traversal import Dropped, Nodes, traverse


def nearest(
    queries: SearchIndex, targets: SearchIndex, k: int, limit: float = math.inf
) -> tuple[Array, Array]:
    if takes_brute_force(queries, targets) or 4 * k > targets.rows.shape[0]:
        return reference.nearest(queries, targets, k, limit)
    xp = namespace(queries.X)
    search = Nearest(targets, k, xp.full_like(queries.rows, limit, dtype=xp.float64))
    traverse(search, queries, targets, k, beam=k)
    return search.costs, search.found


class Nearest:
    """Lists of the `k` cheapest targets. Here a pair's cost is its rdist."""

    def __init__(self, targets: SearchIndex, k: int, limits: Array) -> None:
        self._xp = xp = namespace(limits)
        self._tree, self._k, self._no_row = targets.tree, k, targets.X.shape[0]
        self.costs = xp.full((limits.shape[0], k), math.inf, dtype=xp.float64, device=limits.device)
        self.found = xp.full_like(self.costs, -1, dtype=xp.int64)
        # Nothing in a query's list comes after this cost and row. The row prunes among ties.
        self._reach = xp.asarray(limits, copy=True)
        self._last_rows = xp.full_like(limits, self._no_row, dtype=xp.int64)

    def bounds(self, queries: Tiles, nodes: Nodes) -> Array:
        xp, least = self._xp, self._least_costs(queries, nodes)
        reach = gather(self._reach, queries.rows)
        most = xp.max(reach, axis=1, keepdims=True)
        last_rows = xp.where(reach == most, gather(self._last_rows, queries.rows), -1)
        first_rows = gather(self._tree.first_rows[nodes.level], nodes.numbers)
        is_open = _is_within(least, first_rows, most, xp.max(last_rows, axis=1, keepdims=True))
        return xp.where(is_open, least, math.inf)

    def visit(self, rows: Array, blocks: Iterator[Block]) -> None:
        xp, k, queries = self._xp, self._k, flat(rows)
        reach, last_rows = gather(self._reach, queries), gather(self._last_rows, queries)
        costs = xp.full((queries.shape[0], k), math.inf, dtype=xp.float64, device=rows.device)
        found = xp.full_like(costs, -1, dtype=xp.int64)
        for number, block in enumerate(blocks):
            owners, others, prices = self._candidates(block, xp.reshape(reach, block.rows.shape))
            counts = _is_within(prices, others, gather(reach, owners), gather(last_rows, owners))
            kept = true_places(counts & (prices < math.inf))
            owners, others, prices = (gather(a, kept) for a in (owners, others, prices))
            more = cheapest(owners, queries.shape[0], prices, others, k)
            if number:
                more = first_by_cost(
                    xp.concat([costs, more[0]], axis=1), xp.concat([found, more[1]], axis=1), k
                )
            costs, found = more
            is_tighter = (found[:, -1] >= 0) & _is_within(
                costs[:, -1], found[:, -1], reach, last_rows
            )
            reach = xp.where(is_tighter, costs[:, -1], reach)
            last_rows = xp.where(is_tighter, found[:, -1], last_rows)
        put(self.costs, queries, costs)
        put(self.found, queries, found)
        put(self._reach, queries, reach)
        put(self._last_rows, queries, last_rows)

    def pending(self, rows: Array, dropped: Dropped) -> Array:
        reach, last_rows = gather(self._reach, rows), gather(self._last_rows, rows)
        return (dropped.bounds < math.inf) & _is_within(*dropped, reach, last_rows)

    def widens(self) -> bool:
        return True

    def _least_costs(self, queries: Tiles, nodes: Nodes) -> Array:
        return nodes.gaps

    def _candidates(self, block: Block, reach: Array) -> tuple[Array, Array, Array]:
        """`Block.measure`, with costs, for all the pairs that may belong in a list."""
        xp = self._xp

        def choose(scores: Array, bounds: Bounds) -> Array:
            rdists = xp.minimum(reach, bounds.rdist_above(_kth_at_most(scores, self._k)))
            return scores <= bounds.score_above(rdists)

        return block.measure(block.select(choose, 2 * self._k))


def _is_within(costs: Array, rows: Array, reach: Array, last_rows: Array) -> Array:
    return (costs < reach) | ((costs == reach) & (rows <= last_rows))


def _kth_at_most(scores: Array, k: int) -> Array:
    """A close upper bound on the `k`th least along the last axis, without sorting it all.

    It is the `k`th of the minima of many interleaved groups, few of which hold two of the least.
    """
    xp, width = namespace(scores), scores.shape[2]
    if k == 1:
        return xp.min(scores, axis=2, keepdims=True)
    if k > width:
        return xp.full_like(scores[:, :, :1], math.inf)
    groups = max(64, 4 * k)
    if width >= 2 * groups:
        whole = scores[:, :, : width - width % groups]
        scores = xp.min(xp.reshape(whole, (*scores.shape[:2], -1, groups)), axis=2)
    return xp.sort(scores, axis=2, stable=False)[:, :, k - 1 : k]
