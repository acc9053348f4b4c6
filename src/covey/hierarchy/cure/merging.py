"""CURE's merges. Each moves the representatives that the next one compares, so on the host.

A cluster is named by its first row. It remembers the nearest cluster that it last saw, which may
have merged since. Of the closest pair now, the younger has seen the elder, so the least remembered
distance is never above the true least; and if its partner is unchanged, it is the true least.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from covey.hierarchy.linkage.clusters import origin_of
from covey.ops import SQUARED_EUCLIDEAN
from covey.ops.cpu.runtime.jit import aligned, inline, kernel, routine
from covey.ops.cpu.search.dynamic_tree import WORK_PER_CALL, MovingTree, build, refit, search
from covey.ops.cpu.simd.vector import LANES, full_like, highest, load, lowest, minimum, store, where

# Moving representatives stretch the boxes, so the tree is rebuilt when this share is left.
_REBUILT_AT = 0.6


class _Clusters(NamedTuple):
    X: np.ndarray
    sizes: np.ndarray  # 0 once a cluster has merged into another, or been dropped
    lengths: np.ndarray  # of the lists of members, which hold one of each set of equal rows
    sums: np.ndarray
    parents: np.ndarray
    next_member: np.ndarray  # lists of rows, which end in -1
    last_member: np.ndarray
    first_slot: np.ndarray  # lists of the representatives' places in the tree
    next_slot: np.ndarray


class _Nearest(NamedTuple):
    rdists: np.ndarray
    partners: np.ndarray
    partner_sizes: np.ndarray  # as they were when seen
    winners: np.ndarray  # a tournament of the clusters, won at node 1 by the closest pair
    found: np.ndarray  # scratch for `search`


class _Members(NamedTuple):
    """The rows of the newest cluster, as tiles. A growing cluster only adds to them."""

    tiles: np.ndarray
    rows: np.ndarray  # infinite in the lanes past the last
    closest: np.ndarray
    point: np.ndarray
    owner: np.ndarray


class Merging:
    """The clusters of the float64 rows `X`, given each row's nearest other row and its rdist.

    Each row stands for as many equal rows as `counts` says.
    """

    def __init__(
        self,
        X: np.ndarray,
        counts: np.ndarray,
        rdists: np.ndarray,
        partners: np.ndarray,
        most: int,
        shrink: float,
    ) -> None:
        n, d = X.shape
        self.count, self._rule = n, (min(most, n), shrink)
        self._origin = origin_of(X)
        X, rows = X - self._origin, np.arange(n)
        ends = np.full((3, n), -1)
        totals = counts.copy(), np.ones_like(rows), X * counts[:, None]
        self._clusters = _Clusters(X, *totals, rows.copy(), ends[0], rows.copy(), ends[1], ends[2])
        winners = np.concatenate([rows, rows])
        self._nearest = _Nearest(
            np.array(rdists), np.array(partners), counts[partners], winners, np.empty((2, 1))
        )
        _hold_tournament(self._nearest)
        count = -(-n // LANES)
        lanes = aligned((2, count, LANES), float)
        tiles = aligned((count, d, LANES), float)
        self._members = _Members(tiles, lanes[0], lanes[1], np.empty(d), np.array([-1]))
        self._plant(X, rows)

    def merge_down_to(self, k: int, tick: Callable[[int], object]) -> None:
        while self.count > k:
            if self.count <= self._rebuild_at:
                self._plant(*self._representatives())
            state = self._tree, self._clusters, self._nearest, self._members
            merged = _merge(*state, *self._rule, self.count - max(k, self._rebuild_at))
            self.count -= merged
            tick(merged)

    def drop_smaller_than(self, size: float, k: int) -> None:
        """Set the small clusters aside, but never one of the `k` largest."""
        sizes = self._clusters.sizes
        lesser = np.argsort(-sizes, kind="stable")[k : self.count]
        sizes[lesser[sizes[lesser] < size]] = 0
        self.count = int(np.count_nonzero(sizes))
        self._plant(*self._representatives())

    def result(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's cluster or -1, the representatives, and the cluster of each of those."""
        names = self._clusters.parents
        for _ in range(len(names).bit_length()):
            names = names[names]
        points, owners = self._representatives()
        order = np.argsort(owners, kind="stable")
        labels = np.where(self._clusters.sizes[names] > 0, names, -1)
        return labels, points[order] + self._origin, owners[order]

    def _representatives(self) -> tuple[np.ndarray, np.ndarray]:
        tiles, lanes = np.nonzero(self._tree.names < math.inf)
        owners = self._tree.names[tiles, lanes].astype(np.int64)
        kept = self._clusters.sizes[owners] > 0
        return self._tree.tiles[tiles[kept], :, lanes[kept]], owners[kept]

    def _plant(self, points: np.ndarray, owners: np.ndarray) -> None:
        self._tree, order = build(np.ascontiguousarray(points), owners, SQUARED_EUCLIDEAN)
        self._clusters.first_slot[:] = -1
        _list_slots(self._clusters, owners[order])
        self._rebuild_at = int(self.count * _REBUILT_AT)


@kernel
def _list_slots(clusters: _Clusters, owners: Any) -> None:
    for slot in range(len(owners)):
        clusters.next_slot[slot] = clusters.first_slot[owners[slot]]
        clusters.first_slot[owners[slot]] = slot


@kernel
def _hold_tournament(nearest: _Nearest) -> None:
    for node in range(len(nearest.rdists) - 1, 0, -1):
        _play(nearest, node)


@inline
def _play(nearest: _Nearest, node: int) -> None:
    a, b = nearest.winners[2 * node], nearest.winners[2 * node + 1]
    nearest.winners[node] = b if _rank(nearest, b) < _rank(nearest, a) else a


@inline
def _rank(nearest: _Nearest, a: int) -> tuple[float, int, int]:
    return nearest.rdists[a], min(a, nearest.partners[a]), max(a, nearest.partners[a])


@kernel
def _merge(
    tree: MovingTree,
    clusters: _Clusters,
    nearest: _Nearest,
    members: _Members,
    most: int,
    shrink: float,
    wanted: int,
) -> int:
    """Make up to `wanted` merges, and return how many were made."""
    merged = work = 0
    while merged < wanted and work < WORK_PER_CALL:
        a = nearest.winners[1]
        b = nearest.partners[a]
        if clusters.sizes[a] and clusters.sizes[b] == nearest.partner_sizes[a]:
            a, b = min(a, b), max(a, b)
            _join(clusters, members, a, b)
            work += _choose_representatives(tree, clusters, members, a, b, most, shrink)
            merged += 1
        work += _look_again(tree, clusters, nearest, a)
    return merged


@routine
def _look_again(tree: MovingTree, clusters: _Clusters, nearest: _Nearest, a: int) -> int:
    rdists, names = nearest.found[0], nearest.found[1]
    rdists[0] = names[0] = math.inf
    slot, work = clusters.first_slot[a], 32
    while slot >= 0:
        work += search(tree, slot, rdists, names)
        slot = clusters.next_slot[slot]
    b = int(names[0]) if names[0] < math.inf else a
    nearest.rdists[a], nearest.partners[a], nearest.partner_sizes[a] = (
        rdists[0],
        b,
        clusters.sizes[b],
    )
    node = (len(nearest.rdists) + a) // 2
    while node:
        _play(nearest, node)
        node //= 2
    return work


@routine
def _join(clusters: _Clusters, members: _Members, a: int, b: int) -> None:
    """Move the rows of cluster `b` to `a`, and make `members` hold them all."""
    sizes, owner, d = clusters.sizes, members.owner[0], len(members.point)
    count = clusters.lengths[owner] if owner in (a, b) else 0
    for cluster in (a, b):
        row = -1 if cluster == owner else cluster
        while row >= 0:
            for c in range(d):
                members.tiles[count // LANES, c, count % LANES] = clusters.X[row, c]
            members.rows[count // LANES, count % LANES] = row
            row, count = clusters.next_member[row], count + 1
    for lane in range(count % LANES or LANES, LANES):
        members.rows[count // LANES, lane] = math.inf
    for c in range(d):
        clusters.sums[a, c] += clusters.sums[b, c]
    clusters.next_member[clusters.last_member[a]] = b
    clusters.last_member[a] = clusters.last_member[b]
    sizes[a], sizes[b], clusters.lengths[a] = sizes[a] + sizes[b], 0, count
    clusters.parents[b] = members.owner[0] = a


@routine
def _choose_representatives(
    tree: MovingTree,
    clusters: _Clusters,
    members: _Members,
    a: int,
    b: int,
    most: int,
    shrink: float,
) -> int:
    """Give the newly joined `a` its representatives, in the slots that it and `b` had."""
    size, d, next_slot = clusters.sizes[a], len(members.point), clusters.next_slot
    slot, length = clusters.first_slot[a], clusters.lengths[a]
    while next_slot[slot] >= 0:
        slot = next_slot[slot]
    next_slot[slot], clusters.first_slot[b] = clusters.first_slot[b], -1
    for c in range(d):
        members.point[c] = clusters.sums[a, c] / size
    slot, last, chosen = clusters.first_slot[a], -1, 0
    while slot >= 0:
        tile, lane = slot // LANES, slot % LANES
        row = _farthest(members, length, chosen) if chosen < min(most, length) else -1
        if row >= 0:
            for c in range(d):
                x = members.point[c] = clusters.X[row, c]
                tree.tiles[tile, c, lane] = x + shrink * (clusters.sums[a, c] / size - x)
            last, chosen = slot, chosen + 1
        tree.names[tile, lane] = a if row >= 0 else math.inf
        refit(tree, tile)
        slot = next_slot[slot]
    next_slot[last] = -1
    return chosen * (length // LANES + 8) * (d + 4)


@inline
def _farthest(members: _Members, size: int, chosen: int) -> int:
    """The first member that is farthest from the mean, or else from those chosen; -1 if at 0.

    `members.point` is the mean, or the last one chosen.
    """
    most = rows = full_like(load(members.rows, 0), -1.0)
    for tile in range((size + LANES - 1) // LANES):
        rdists, here = full_like(most, 0.0), load(members.rows, tile)
        for c in range(len(members.point)):
            gaps = load(members.tiles, (tile, c)) - members.point[c]
            rdists = rdists + gaps * gaps
        rdists = where(here < math.inf, rdists, -1.0)
        if chosen > 1:
            rdists = minimum(rdists, load(members.closest, tile))
        store(members.closest, tile, rdists)
        rows = where(rdists > most, here, where(rdists < most, rows, minimum(rows, here)))
        most = where(rdists > most, rdists, most)
    if chosen and highest(most) == 0:
        return -1
    return int(lowest(where(most >= highest(most), rows, math.inf)))
