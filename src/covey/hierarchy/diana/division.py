"""DIANA's clusters and the order of their splits.

Lists of rows are kept on the host, and distances are measured on the rows' device.
"""

import heapq
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from covey.config import get_config
from covey.distances.space import Space
from covey.graphs.linkage_matrix import Merges, linkage_matrix
from covey.hierarchy.diana.splinter import splinter_group
from covey.ops import Array, namespace, to_host

# A cluster this small fetches its matrix once, for itself and all that it splits into.
_LARGEST_STORED = 128
_NUMBERS_PER_BLOCK, _FEWEST_ROWS_PER_BLOCK = 2**20, 64


class Cluster:
    """Some rows, in rising order, and what is known of the distances between them."""

    def __init__(self, space: Space, members: np.ndarray, matrix: np.ndarray | None = None) -> None:
        self.space, self.members, self.size = space, members, len(members)
        if matrix is None and self.size <= _LARGEST_STORED:
            matrix = self._measure(members, self._to(members))
        self._matrix = matrix

    @cached_property
    def sums(self) -> np.ndarray:
        """Each member's sum of distances to the others."""
        if self._matrix is not None:
            return self._matrix.sum(axis=1)
        group = map(self.space.rows.to_device, (self.members, np.array([0, self.size])))
        return np.concatenate([to_host(sums)[:, 0] for _, sums in self.space.sums_by_group(*group)])

    @cached_property
    def diameter(self) -> float:
        if self._matrix is not None:
            return float(self._matrix.max())
        xp, ends = self.space.rows.xp, self.members
        if self.space.distance.has_triangle_inequality:
            # Both ends of a pair that beats a good guess must be far from the most central row.
            extremes = self.members[[self.sums.argmin(), self.sums.argmax()]]
            central, remote = self._measure(extremes, self._to(self.members))
            ends = ends[central + central.max() >= remote.max() * (1 - 1e-6)]
        return float(xp.max(xp.stack([xp.max(block) for block in self._blocks(ends)])))

    @property
    def error(self) -> float:
        """The sum of squared distances over pairs, by the size: to the mean, if Euclidean."""
        blocks = self._blocks(self.members) if self._matrix is None else [self._matrix]
        squares = [namespace(block).sum(block * block, axis=1) for block in blocks]
        xp = namespace(squares[0])
        return float(xp.sum(xp.concat(squares))) / (2 * self.size)

    def children(self) -> list["Cluster"]:
        """The splinter group and the rest."""
        matrix, members = self._matrix, self.members
        if matrix is not None:
            leaves = splinter_group(self.sums, self.diameter, lambda _: matrix, self.size)
        else:
            targets = self._to(members)
            leaves = splinter_group(
                self.sums,
                self.diameter,
                lambda picks: self._measure(members[picks], targets),
                min(_rows_per_block(self.size), _FEWEST_ROWS_PER_BLOCK),
            )
        return [
            Cluster(self.space, members[side], None if matrix is None else matrix[side][:, side])
            for side in (leaves, ~leaves)
        ]

    def _to(self, members: np.ndarray) -> Space:
        return self.space.to(self.space.rows.to_device(members))

    def _measure(self, members: np.ndarray, targets: Space) -> np.ndarray:
        return to_host(targets.block(targets.rows.to_device(members)))

    def _blocks(self, members: np.ndarray) -> Iterator[Array]:
        targets, step = self._to(members), _rows_per_block(len(members))
        for start in range(0, len(members), step):
            yield targets.block(targets.rows.to_device(members[start : start + step]))


class Division:
    """Splits clusters in turn, each time that of the greatest "diameter", "error" or "size"."""

    def __init__(self, space: Space, order: str) -> None:
        self.count, self._order = 1, order
        self.labels = np.zeros(space.n, np.int64)  # the first row of each row's cluster
        self._merges = Merges.empty(space.n - 1)  # the splits, from the end
        self._waiting: list[tuple[bool, float, int, Cluster]] = []
        self._new = [Cluster(space, np.arange(space.n))]  # not yet measured

    def divide(self, k: int, least_diameter: float, tick: Callable[[], object]) -> None:
        """Go on until there are `k` clusters, or the next one is too narrow."""
        while self.count < k:
            while self._new:
                part = self._new.pop()
                if part.size > 1:
                    # Duplicate rows are split last, however many they are.
                    rank = part.diameter == 0, -getattr(part, self._order), int(part.members[0])
                    heapq.heappush(self._waiting, (*rank, part))
            if self._waiting[0][-1].diameter < least_diameter:
                return
            self._split(heapq.heappop(self._waiting)[-1])
            tick()

    def _split(self, cluster: Cluster) -> None:
        self._new, (first, second, heights) = cluster.children(), self._merges
        first[-self.count], second[-self.count] = (part.members[0] for part in self._new)
        heights[-self.count] = cluster.diameter
        for part in self._new:
            self.labels[part.members] = part.members[0]
        self.count += 1

    def tree(self) -> tuple[np.ndarray, float]:
        """The whole tree, and Kaufman and Rousseeuw's divisive coefficient."""
        n = len(self.labels)
        linkage = linkage_matrix(self._merges, n)
        if n == 1 or linkage[-1, 2] == 0:
            return linkage, 0.0
        last_diameters = (linkage[:, :2] < n).sum(axis=1) * linkage[:, 2]
        return linkage, 1 - float(last_diameters.sum() / (n * linkage[-1, 2]))


def _rows_per_block(width: int) -> int:
    wanted = max(_FEWEST_ROWS_PER_BLOCK, _NUMBERS_PER_BLOCK // width)
    return max(1, min(wanted, get_config().memory_budget // (32 * width)))
