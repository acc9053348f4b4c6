"""Trees in SciPy's format, on the host: made from a list of merges, and cut into labels."""

from typing import Any, NamedTuple

import numpy as np

from covey.ops.host import Flags, Floats, Ints, kernel, root_of


class Merges(NamedTuple):
    """Each merge joins the cluster that holds row `first` to the one that holds row `second`."""

    first: np.ndarray
    second: np.ndarray
    heights: np.ndarray

    @classmethod
    def empty(cls, count: int = 0) -> "Merges":
        return cls(np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count))

    @classmethod
    def chain(cls, *parts: "Merges") -> "Merges":
        return cls(*(np.concatenate(field) for field in zip(*parts, strict=True)))

    def pick(self, which: Any) -> "Merges":
        return Merges(self.first[which], self.second[which], self.heights[which])

    def by_height(self) -> "Merges":
        return self.pick(np.argsort(self.heights, stable=True))

    def renamed(self, rows: np.ndarray) -> "Merges":
        """The same merges, where row i is called ``rows[i]``."""
        return Merges(rows[self.first], rows[self.second], self.heights)


def linkage_matrix(merges: Merges, n: int) -> np.ndarray:
    """The tree over `n` rows that `merges` make in their given order.

    A merge within one cluster is skipped. If several clusters are left, the matrix is short.
    """
    tree = np.empty((n - 1, 4))
    parents, ids = np.arange(n, dtype=np.int32), np.arange(n, dtype=np.uint32)
    first, second = (np.ascontiguousarray(rows, np.int64) for rows in merges[:2])
    heights = np.ascontiguousarray(merges.heights, float)
    return tree[: _record(first, second, heights, parents, ids, np.ones(n, np.int32), tree)]


def joining(first: np.ndarray, second: np.ndarray, n: int) -> np.ndarray:
    """Which edges between `n` nodes join two components of the graph of the edges before them."""
    joins = np.empty(len(first), bool)
    _mark_joining(first, second, np.arange(n), joins)
    return joins


def labels_after(tree: np.ndarray, n: int, n_merges: int) -> np.ndarray:
    """Each of `n` rows' cluster after the tree's first `n_merges`, numbered by their first rows."""
    tops, labels = np.arange(n + n_merges), np.empty(n, np.int64)
    _label(tree[:n_merges, :2].astype(np.int64), tops, np.full(len(tops), -1), labels)
    return labels


def merges_below(tree: np.ndarray, threshold: float) -> int:
    """How many merges come before the first whose height is at least `threshold`."""
    too_high = np.flatnonzero(tree[:, 2] >= threshold)
    return int(too_high[0]) if too_high.size else len(tree)


@kernel
def _record(
    first: Ints, second: Ints, heights: Floats, parents: Ints, ids: Ints, sizes: Ints, tree: Floats
) -> int:
    count = 0
    for i in range(len(heights)):
        a, b = root_of(parents, first[i]), root_of(parents, second[i])
        if a == b:
            continue
        if sizes[a] < sizes[b]:
            a, b = b, a
        parents[b] = a
        sizes[a] += sizes[b]
        tree[count, 0], tree[count, 1] = min(ids[a], ids[b]), max(ids[a], ids[b])
        tree[count, 2], tree[count, 3] = heights[i], sizes[a]
        ids[a] = len(parents) + count
        count += 1
    return count


@kernel
def _mark_joining(first: Ints, second: Ints, parents: Ints, joins: Flags) -> None:
    for i in range(len(joins)):
        a, b = root_of(parents, first[i]), root_of(parents, second[i])
        joins[i], parents[max(a, b)] = a != b, min(a, b)


@kernel
def _label(children: Ints, tops: Ints, numbers: Ints, labels: Ints) -> None:
    for i in range(len(children) - 1, -1, -1):
        tops[children[i, 0]] = tops[children[i, 1]] = tops[len(labels) + i]
    count = 0
    for row in range(len(labels)):
        if numbers[tops[row]] < 0:
            numbers[tops[row]] = count
            count += 1
        labels[row] = numbers[tops[row]]
