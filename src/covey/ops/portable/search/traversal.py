"""A beam search down the tree for every tile of queries at once.

In a round, each tile keeps its most promising nodes at every level, up to the beam's width, and
measures the tiles that it ends with. Queries for which a dropped node might matter go again, with
what they have learned and a wider beam. So all arrays are rectangular, and rounds are few.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from covey.ops.arrays import Array, block_size, namespace, slices, to_host
from covey.ops.distance import Distance, Term
from covey.ops.indexing import along, arange, flat, gather, order_by, true_places
from covey.ops.portable.search.blocks import Block
from covey.ops.portable.search.index import FAN, SearchIndex, Tiles
from covey.ops.reference.matrices import rdists_of

_FIRST_ROWS = 128  # the targets that a query meets in the first round
_GROWTH = 8
_FEW_COLUMNS = 6  # with more, boxes prune too little to repay small tiles of queries


class Nodes(NamedTuple):
    """Nodes of one level, of shape (tiles of queries, nodes for each)."""

    level: int
    numbers: Array
    is_listed: Array  # and not padding
    low: Array
    high: Array
    gaps: Array  # no pair of a query and a target has a lower rdist


class Dropped(NamedTuple):
    """For each tile of queries, the least bound of the nodes that its beam had no room for."""

    bounds: Array
    first_rows: Array  # the first row under any node with that bound


class Search(Protocol):
    def bounds(self, queries: Tiles, nodes: Nodes) -> Array:
        """The least that each node can cost, or infinity if it need not be visited."""

    def visit(self, rows: Array, blocks: Iterator[Block]) -> None:
        """Measure tiles of queries against this round's targets, of which there may be none."""

    def pending(self, rows: Array, dropped: Dropped) -> Array:
        """End a round, and tell which queries need another."""

    def widens(self) -> bool:
        """Whether the next round needs a wider beam."""


def traverse(
    search: Search, queries: SearchIndex, targets: SearchIndex, k: int = 1, beam: float = 1
) -> None:
    """Run `search` until no query is pending.

    It keeps `k` results for each query, and the first round should meet the `beam` nearest targets.
    """
    xp, X = namespace(queries.X), queries.X
    tiles, (count, size) = queries.tree.tiles, targets.tree.tiles.rows.shape
    width = math.ceil(min(max(_FIRST_ROWS, 3 * beam) / size, count))
    while True:
        width = min(width, count)
        parts = []
        for part in slices(
            tiles.rows.shape[0], block_size(X, 128) // _beam_numbers(X, width, count)
        ):
            some = Tiles(tiles.rows[part, :], *(a[:, part, ...] for a in tiles[1:]))
            lists, lengths, dropped = _near_tiles(search, some, targets, width)
            _visit(search, X, some, targets, lists, lengths, k)
            parts.append(dropped)
        dropped = Dropped(*(xp.concat(part)[:, None] for part in zip(*parts, strict=True)))
        is_pending = search.pending(tiles.rows, dropped)
        rows = gather(flat(tiles.rows), true_places(is_pending))
        if not rows.shape[0]:
            return
        size = tiles.rows.shape[1]
        if size > 1 and X is not targets.X and _are_sparser(tiles, targets.tree.tiles):
            # Such a tile's box is near many nodes that none of its queries is near.
            rows = xp.unique_values(rows)
            tiles = Tiles.of(queries, rows, min(max(1, size // _GROWTH), rows.shape[0]))
        elif rows.shape[0] > 0.7 * math.prod(is_pending.shape) and tiles.rows.shape[0] > 1:
            tiles = tiles.take(true_places(xp.any(is_pending, axis=1)))
        else:
            rows = xp.unique_values(rows)
            tiles = Tiles.of(queries, rows, min(size, rows.shape[0]))
        if search.widens():
            # A beam over much of the tree would mostly be measured twice.
            width = width * _GROWTH if 4 * width * _GROWTH < count else count


def _are_sparser(queries: Tiles, targets: Tiles) -> bool:
    """Whether the queries' boxes are, by their medians, several times as long as the targets'."""
    if queries.low.shape[0] > _FEW_COLUMNS:
        return False
    xp = namespace(queries.low)
    ours, theirs = (xp.sort(xp.max(t.high - t.low, axis=0)) for t in (queries, targets))
    return bool(ours[ours.shape[0] // 2] > 3 * theirs[theirs.shape[0] // 2])


def _beam_numbers(X: Array, width: int, count: int) -> int:
    return min(FAN * width, count) * (X.shape[1] + 2) // 2


def _near_tiles(
    search: Search, queries: Tiles, targets: SearchIndex, width: int
) -> tuple[Array, Array, Dropped]:
    """For each tile of queries, a padded list of target tiles, its length, and what it lacks."""
    xp, tree, n = namespace(queries.rows), targets.tree, queries.rows.shape[0]
    term = targets.distance.term.traits.box_term
    assert term is not None
    sizes = [level.shape[0] for level in tree.first_rows]
    top = next(level for level, size in enumerate(sizes) if size <= FAN * min(width, 16))
    numbers = xp.broadcast_to(arange(sizes[top], queries.rows), (n, sizes[top]))
    is_listed = numbers >= 0
    own_low, own_high = queries.low[:, :, None], queries.high[:, :, None]
    least, first = [xp.full_like(own_low[0, ...], math.inf)], [numbers[:, :1]]
    for level in range(top, -1, -1):
        low, high = (gather(ends[level], numbers, axis=1) for ends in (tree.low, tree.high))
        gaps = _box_rdists(xp.clip(xp.maximum(low - own_high, own_low - high), min=0.0), term)
        bounds = search.bounds(queries, Nodes(level, numbers, is_listed, low, high, gaps))
        bounds = xp.where(is_listed, bounds, math.inf)
        lengths = xp.count_nonzero(bounds < math.inf, axis=1)
        longest = int(xp.max(lengths))
        if longest > width:
            # Many boxes touch a tile's own, and of those the nearest to its middle are the best.
            middle = (own_low + own_high) / 2
            offsets = _box_rdists(xp.clip(xp.maximum(low - middle, middle - high), min=0.0), term)
            first_rows = gather(tree.first_rows[level], numbers)
            order = order_by(bounds + offsets / 4, first_rows)
            least.append(along(bounds, order[:, width:]))
            first.append(along(first_rows, order[:, width:]))
        else:
            order = xp.argsort(bounds, axis=1, stable=False)
        kept = max(1, min(longest, width))
        numbers, lengths = along(numbers, order[:, :kept]), xp.clip(lengths, max=width)
        if level:
            numbers = xp.reshape(numbers[:, :, None] * FAN + arange(FAN, numbers), (n, -1))
            is_listed = arange(kept * FAN, numbers) < FAN * lengths[:, None]
            is_listed &= numbers < sizes[level - 1]
            numbers = xp.where(is_listed, numbers, 0)
    bounds, first_rows = xp.concat(least, axis=1), xp.concat(first, axis=1)
    bound = xp.min(bounds, axis=1)
    first_rows = xp.where(bounds == bound[:, None], first_rows, targets.X.shape[0])
    return numbers, lengths, Dropped(bound, xp.min(first_rows, axis=1))


def lie_within(limits: Array, queries: Tiles, nodes: Nodes, term: Term) -> Array:
    """Whether all of a node is within the limit of each query of a tile, under tight boxes."""
    xp, low, high = namespace(limits), queries.low[:, :, None], queries.high[:, :, None]
    spans = _box_rdists(xp.maximum(nodes.high - low, high - nodes.low), term)
    return spans <= xp.min(limits, axis=1, keepdims=True)


def share_one_label(
    labels: Array, least: list[Array], most: list[Array], queries: Tiles, nodes: Nodes
) -> Array:
    """Whether a tile and a node have one label in all, given the tree's `extremes` of `labels`."""
    xp, own = namespace(labels), gather(labels, queries.rows)
    low, high = (gather(ends[nodes.level], nodes.numbers) for ends in (least, most))
    return (xp.min(own, axis=1, keepdims=True) == high) & (
        xp.max(own, axis=1, keepdims=True) == low
    )


def _box_rdists(gaps: Array, term: Term) -> Array:
    """The rdists across `gaps`, by column. They round as rows' rdists do, and so bound those."""
    xp = namespace(gaps)
    return rdists_of(gaps, xp.zeros_like(gaps[:, :1, :1]), Distance(term))


def _visit(
    search: Search,
    X: Array,
    queries: Tiles,
    targets: SearchIndex,
    lists: Array,
    lengths: Array,
    k: int,
) -> None:
    """Visit the tiles in batches whose lists are of like length, so that little is padding."""
    xp, size = namespace(X), queries.rows.shape[1]
    order = xp.argsort(lengths, stable=False)
    rising = to_host(gather(lengths, order))
    room = block_size(X, 128, min(256 * targets.tile_size**2, 2**20))
    if targets.distance.term != Term.SQUARED:
        room = min(room, block_size(X, 128, 2**16))
    per_tile = targets.tile_size * (size + X.shape[1] // 4)
    stop = len(rising)
    while stop:
        longest = int(rising[stop - 1])
        most = max(1, room // (longest * per_tile + size * (k + X.shape[1])))
        # A few short lists are better padded than given calls of their own.
        alike = (
            int(np.searchsorted(rising, 0.7 * longest)) if longest * stop * per_tile > 2**17 else 0
        )
        start = max(stop - most, alike)
        chosen = order[start:stop]
        some, own = queries.take(chosen), gather(lists, chosen)
        is_listed = arange(longest, X) < gather(lengths, chosen)[:, None]
        parts = slices(longest, room // (per_tile * (stop - start)))
        search.visit(
            some.rows, (Block(X, some, targets, own[:, p], is_listed[:, p]) for p in parts)
        )
        stop = start
