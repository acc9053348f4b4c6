"""Counts and connected components within a radius."""

import math
from collections.abc import Iterator

from covey.ops import reference
from covey.ops.arrays import Array, namespace
from covey.ops.indexing import arange, gather, put, true_places
from covey.ops.portable.search.blocks import Block
from covey.ops.portable.search.index import SearchIndex, Tiles, takes_brute_force
from covey.ops.portable.search.traversal import (
    Dropped,
    Nodes,
    lie_within,
    share_one_label,
    traverse,
)
from covey.ops.rounds import joined

_WIDEST_FIRST_BEAM = 512


def radius_counts(
    queries: SearchIndex,
    targets: SearchIndex,
    limit: float,
    weights: Array | None = None,
    enough: float = math.inf,
) -> Array:
    if takes_brute_force(queries, targets):
        return reference.radius_counts(queries, targets, limit, weights, enough)
    xp = namespace(queries.X)
    limits = xp.full_like(queries.rows, limit, dtype=xp.float64)
    return xp.clip(counts_within(queries, targets, limits, weights, enough), max=float(enough))


def counts_within(
    queries: SearchIndex, targets: SearchIndex, limits: Array, weights: Array | None, enough: float
) -> Array:
    """`radius_counts` with a limit for each row, by row number. Counts may run past `enough`."""
    search = _Counts(targets, limits, weights, enough)
    traverse(search, queries, targets, beam=min(enough, _WIDEST_FIRST_BEAM))
    return search.counts


def radius_components(points: SearchIndex, limit: float) -> Array:
    if takes_brute_force(points, points):
        return reference.radius_components(points, limit)
    search = _Components(points, limit)
    traverse(search, points, points)
    return namespace(points.X).searchsorted(points.rows, gather(search.labels, points.rows))


class _Counts:
    def __init__(
        self, targets: SearchIndex, limits: Array, weights: Array | None, enough: float
    ) -> None:
        self._xp = xp = namespace(limits)
        self._limits, self._weights, self._enough = limits, weights, enough
        self._term = targets.distance.term
        if weights is None:
            weights = xp.ones(targets.X.shape[0], dtype=xp.float64, device=limits.device)
        self._node_weights = targets.tree.sums(weights)
        self.counts = xp.zeros_like(limits)
        # The weight of the nodes that are wholly inside the radius, by each tile's first query.
        self._inside = xp.zeros_like(self.counts)

    def bounds(self, queries: Tiles, nodes: Nodes) -> Array:
        xp, limits = self._xp, gather(self._limits, queries.rows)
        is_open = nodes.gaps <= xp.max(limits, axis=1, keepdims=True)
        if self._term.traits.tight_boxes:
            is_inside = nodes.is_listed & lie_within(limits, queries, nodes, self._term)
            firsts = queries.rows[:, 0]
            weights = xp.where(
                is_inside, gather(self._node_weights[nodes.level], nodes.numbers), 0.0
            )
            inside = gather(self._inside, firsts) + xp.sum(weights, axis=1)
            put(self._inside, firsts, inside)
            is_open &= ~is_inside & (inside < self._enough)[:, None]
        return xp.where(is_open, nodes.gaps, math.inf)

    def visit(self, rows: Array, blocks: Iterator[Block]) -> None:
        xp = self._xp
        counts = gather(self._inside, rows[:, :1]) + xp.zeros_like(rows, dtype=xp.float64)
        for block in blocks:
            near = block.within(self._limits)
            if self._weights is None:
                counts += xp.sum(xp.astype(near, xp.int32), axis=2, dtype=xp.float64)
            else:
                counts += xp.sum(
                    xp.astype(near, xp.float64) * gather(self._weights, block.others), axis=2
                )
            if bool(xp.all(counts >= self._enough)):
                break
        put(self.counts, rows, counts)

    def pending(self, rows: Array, dropped: Dropped) -> Array:
        self._inside[...] = 0.0
        return (dropped.bounds < math.inf) & (gather(self.counts, rows) < self._enough)

    def widens(self) -> bool:
        return True


class _Components:
    """In a round, each point links to the least label, other than its own, within the radius."""

    def __init__(self, points: SearchIndex, limit: float) -> None:
        self._xp = namespace(points.X)
        self._points, self._limit, self._n = points, limit, points.X.shape[0]
        self._limits = self._xp.full(
            (self._n,), limit, dtype=self._xp.float64, device=points.X.device
        )
        self._anchor: Array | None = None
        self._relabel(arange(self._n, points.X))

    def _relabel(self, labels: Array) -> None:
        xp, tree = self._xp, self._points.tree
        self.labels, self._links = labels, xp.full_like(labels, self._n)
        # Counted down from n, so that the greatest is the least label and 0 is none.
        self._ranks = xp.astype(self._n - labels, xp.int32)
        self._least, self._most = tree.extremes(labels, xp.min), tree.extremes(labels, xp.max)

    def bounds(self, queries: Tiles, nodes: Nodes) -> Array:
        is_joined = share_one_label(self.labels, self._least, self._most, queries, nodes)
        return self._xp.where((nodes.gaps <= self._limit) & ~is_joined, nodes.gaps, math.inf)

    def visit(self, rows: Array, blocks: Iterator[Block]) -> None:
        xp, own = self._xp, gather(self._ranks, rows)
        best = xp.zeros_like(own)
        for block in blocks:
            others = gather(self._ranks, block.others)
            ranks = xp.astype(block.within(self._limits, others != own[:, :, None]), xp.int32)
            ranks *= others
            best = xp.maximum(best, xp.max(ranks, axis=2))
        put(self._links, rows, self._n - xp.astype(best, xp.int64))

    def pending(self, rows: Array, dropped: Dropped) -> Array:
        xp, has_link = self._xp, self._links < self._n
        linked = true_places(has_link)
        self._relabel(joined(self.labels, linked, gather(self._links, linked)))
        self._is_stalled = 2 * linked.shape[0] < math.prod(rows.shape)
        is_pending = gather(has_link, rows) | (dropped.bounds < math.inf)
        # A link is seen from both ends, so one component need not search: best the largest.
        if self._anchor is None and self._is_stalled:
            labels = xp.sort(gather(self.labels, self._points.rows), stable=False)
            sizes = xp.searchsorted(labels, labels, side="right") - arange(labels.shape[0], labels)
            self._anchor = gather(labels, xp.argmax(sizes, axis=0, keepdims=True))
        if self._anchor is not None:
            is_pending &= gather(self.labels, rows) != gather(self.labels, self._anchor)
        return is_pending

    def widens(self) -> bool:
        return self._is_stalled
