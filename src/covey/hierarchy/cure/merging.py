"""CURE's merges. Each moves the representatives that the next one compares, so they are sequential.

A cluster is identified by its first row. Its key in the queue is the rdist to its nearest cluster
when it was last searched from, which may have merged since. Of the closest pair, the one that was
formed later was searched from while the other existed. So the least key is never above the true
least rdist, and equals it if that partner is unchanged.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from covey.graphs.priority_queue import Tournament, set_key
from covey.hierarchy.linkage.clusters import CENTROID, END, Clusters, join, origin_of
from covey.ops import SQUARED_EUCLIDEAN
from covey.ops.host import (
    NO_ID,
    WORK_PER_CALL,
    DynamicTree,
    Floats,
    Ints,
    PointTable,
    farthest_point,
    inline,
    kernel,
    move_point,
    put_point,
    remove_point,
    routine,
    search_tree,
)

# Moving representatives stretch the boxes, so the tree is rebuilt when this share is left.
_REBUILT_AT = 0.6


class _Representatives(NamedTuple):
    tree: DynamicTree  # a point's id is its cluster
    first_slot: Ints  # by cluster: a linked list of its slots in the tree, which ends in END
    next_slot: Ints
    most: int
    shrink: float


class _Nearest(NamedTuple):
    queue: Tournament  # ties go to the lowest pair of clusters
    ties: Ints  # the queue's own
    partners: Ints
    partner_sizes: Floats  # as they were when the partner was found
    rdists: Floats  # this and `ids` are a heap of one place, for `search_tree`
    ids: Ints


class _Members(NamedTuple):
    X: Floats  # all the rows
    lengths: Ints  # by cluster: its rows, where a set of duplicates counts once
    table: PointTable  # the rows of the newest cluster, so that a growing cluster only adds to them
    owner: Ints  # (1,): that cluster
    point: Floats  # scratch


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
        self.count, self._most, self._shrink = n, min(most, n), shrink
        self._origin = origin_of(X)
        X, rows, sizes = X - self._origin, np.arange(n), counts.astype(float)
        # A cluster's mass is 0 once it has merged into another, or been dropped.
        self._clusters = Clusters.of_rows(CENTROID, X, sizes, SQUARED_EUCLIDEAN)._replace(
            X=X.copy()
        )
        queue = Tournament.of(rdists, np.minimum(rows, partners) * n + np.maximum(rows, partners))
        heap = np.empty(1), np.empty(1, np.int32)
        self._nearest = _Nearest(
            queue, np.asarray(queue.ties), np.array(partners), sizes[partners], *heap
        )
        table = PointTable.empty(n, d)
        self._members = _Members(X, np.ones_like(rows), table, np.array([END]), np.empty(d))
        self._build_tree(X, rows)

    def merge_down_to(self, k: int, tick: Callable[[int], object]) -> None:
        while self.count > k:
            if self.count <= self._rebuild_at:
                self._build_tree(*self._representatives())
            wanted = self.count - max(k, self._rebuild_at)
            merged = _merge(self._chosen, self._clusters, self._nearest, self._members, wanted)
            self.count -= merged
            tick(merged)

    def drop_smaller_than(self, size: float, k: int) -> None:
        """Set the small clusters aside, but never one of the `k` largest."""
        sizes = self._clusters.masses
        lesser = np.argsort(-sizes, kind="stable")[k : self.count]
        sizes[lesser[sizes[lesser] < size]] = 0
        self.count = int(np.count_nonzero(sizes))
        self._build_tree(*self._representatives())

    def result(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's cluster or -1, the representatives, and the cluster of each of those."""
        live = np.flatnonzero(self._clusters.masses)
        (rows, starts), labels = self._clusters.members(live), np.full(len(self._members.X), -1)
        labels[rows[: starts[-1]]] = live.repeat(np.diff(starts))
        points, owners = self._representatives()
        order = np.argsort(owners, kind="stable")
        return labels, points[order] + self._origin, owners[order]

    def _representatives(self) -> tuple[np.ndarray, np.ndarray]:
        table = self._chosen.tree.table
        slots = np.flatnonzero(table.ids != NO_ID)
        slots = slots[self._clusters.masses[table.ids[slots]] > 0]
        return table.points(slots), table.ids[slots].astype(np.int64)

    def _build_tree(self, points: np.ndarray, owners: np.ndarray) -> None:
        tree = DynamicTree.of(np.ascontiguousarray(points), owners, SQUARED_EUCLIDEAN)
        first_slot, next_slot = np.full(len(self._members.X), END), np.full(len(points), END)
        self._chosen = _Representatives(tree, first_slot, next_slot, self._most, self._shrink)
        _link_slots(tree.table.ids, first_slot, next_slot)
        self._rebuild_at = int(self.count * _REBUILT_AT)


@kernel
def _link_slots(owners: Ints, first_slot: Ints, next_slot: Ints) -> None:
    for slot in range(len(next_slot)):
        next_slot[slot], first_slot[owners[slot]] = first_slot[owners[slot]], slot


@kernel
def _merge(
    chosen: _Representatives, clusters: Clusters, nearest: _Nearest, members: _Members, wanted: int
) -> int:
    """Make up to `wanted` merges, and return how many were made."""
    merged = work = 0
    while merged < wanted and work < WORK_PER_CALL:
        a = np.int64(nearest.queue.winners[1])
        b = nearest.partners[a]
        if clusters.masses[a] and clusters.masses[b] == nearest.partner_sizes[a]:
            a, b = min(a, b), max(a, b)
            _gather_members(members, clusters.following, a, b)
            join(clusters, a, b)
            work += _choose_representatives(chosen, members, clusters.X[a], a, b)
            merged += 1
        work += _find_partner(chosen, clusters.masses, nearest, a)
    return merged


@routine
def _find_partner(chosen: _Representatives, sizes: Floats, nearest: _Nearest, a: int) -> int:
    rdists, ids, slot, work = nearest.rdists, nearest.ids, chosen.first_slot[a], 32
    rdists[0], ids[0] = math.inf, NO_ID
    while slot != END:
        work += search_tree(chosen.tree, slot, rdists, ids)
        slot = chosen.next_slot[slot]
    b = a if ids[0] == NO_ID else ids[0]
    nearest.partners[a], nearest.partner_sizes[a] = b, sizes[b]
    nearest.ties[a] = min(a, b) * len(sizes) + max(a, b)
    set_key(nearest.queue, a, rdists[0])
    return work


@inline
def _gather_members(members: _Members, following: Ints, a: int, b: int) -> None:
    """Make `members.table` hold the rows of clusters `a` and `b`, which are about to become `a`."""
    owner = members.owner[0]
    count = members.lengths[owner] if owner in (a, b) else 0
    for cluster in (a, b):
        row = END if cluster == owner else cluster
        while row != END:
            put_point(members.table, count, members.X[row], row)
            row, count = following[row], count + 1
    members.owner[0], members.lengths[a] = a, count


@routine
def _choose_representatives(
    chosen: _Representatives, members: _Members, mean: Floats, a: int, b: int
) -> int:
    """Give the newly joined `a` its representatives, in the slots that it and `b` had.

    The first is the row farthest from the mean, and each other is farthest from those before it.
    """
    slot, next_slot, length = chosen.first_slot[a], chosen.next_slot, members.lengths[a]
    while next_slot[slot] != END:
        slot = next_slot[slot]
    next_slot[slot], chosen.first_slot[b] = chosen.first_slot[b], END
    slot, last, count, x = chosen.first_slot[a], END, 0, mean
    while slot != END and count < min(chosen.most, length):
        row, square = farthest_point(members.table, length, x, count > 1)
        if count and square == 0:
            break
        x = members.X[row]
        for c in range(len(x)):
            members.point[c] = x[c] + chosen.shrink * (mean[c] - x[c])
        move_point(chosen.tree, slot, members.point, a)
        slot, last, count = next_slot[slot], slot, count + 1
    while slot != END:
        remove_point(chosen.tree, slot)
        slot = next_slot[slot]
    next_slot[last] = END
    return count * (length // 32 + 8) * (len(mean) + 4)
