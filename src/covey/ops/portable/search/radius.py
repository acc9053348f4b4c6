"""Counts and connected components within a radius."""

import math
from collections.abc import Iterator

from covey.ops import reference
from covey.ops.arrays import Array, namespace
from covey.ops.indexing import arange, gather, put, true_places
from covey.ops.portable.search.blocks import Block
from covey.ops.portable.search.index import SearchIndex, Tiles, takes_brute_force
from covey.ops.portable.search.traversal import Dropped, Nodes, box_rdists, traverse
from covey.ops.rounds import joined


def radius_counts(
    queries: SearchIndex,
    targets: SearchIndex,
    limit: float,
    weights: Array | None = None,
    enough: float = math.inf,
) -> Array:
    if takes_brute_force(queries, targets):
        return reference.radius_counts(queries, targets, limit, weights, enough)
    search = _Counts(queries, targets, limit, weights, enough)
    # With no count to stop at, a narrow beam could finish no query.
    traverse(search, queries, targets, beam=enough)
    return namespace(queries.X).clip(search.counts, max=float(enough))


def radius_components(points: SearchIndex, limit: float) -> Array:
    if takes_brute_force(points, points):
        return reference.radius_components(points, limit)
    search = _Components(points, limit)
    traverse(search, points, points)
    return namespace(points.X).searchsorted(points.rows, gather(search.labels, points.rows))


class _Counts:
    def __init__(
        self,
        queries: SearchIndex,
        targets: SearchIndex,
        limit: float,
        weights: Array | None,
        enough: float,
    ) -> None:
        self._xp = xp = namespace(queries.X)
        self._limit, self._weights, self._enough = limit, weights, enough
        self._term = targets.distance.term
        if weights is None:
            weights = xp.ones(targets.X.shape[0], dtype=xp.float64, device=queries.X.device)
        self._node_weights = targets.tree.sums(weights)
        self.counts = xp.zeros_like(queries.rows, dtype=xp.float64)
        # The weight of the nodes that are wholly inside the radius, by each tile's first query.
        self._inside = xp.zeros_like(self.counts)

    def bounds(self, queries: Tiles, nodes: Nodes) -> Array:
        xp, is_open = self._xp, nodes.gaps <= self._limit
        if self._term.traits.tight_boxes:
            low, high = queries.low[:, :, None], queries.high[:, :, None]
            spans = box_rdists(xp.maximum(nodes.high - low, high - nodes.low), self._term)
            is_inside, firsts = nodes.is_listed & (spans <= self._limit), queries.rows[:, 0]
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
            near = block.within(self._limit)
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
            ranks = xp.astype(block.within(self._limit, others != own[:, :, None]), xp.int32)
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


def share_one_label(
    labels: Array, least: list[Array], most: list[Array], queries: Tiles, nodes: Nodes
) -> Array:
    """Whether a tile and a node have one label in all, given the tree's `extremes` of `labels`."""
    xp, own = namespace(labels), gather(labels, queries.rows)
    low, high = (gather(ends[nodes.level], nodes.numbers) for ends in (least, most))
    return (xp.min(own, axis=1, keepdims=True) == high) & (
        xp.max(own, axis=1, keepdims=True) == low
    )
