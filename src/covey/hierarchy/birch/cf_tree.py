"""BIRCH's tree of cluster features in flat arrays. Rows go in one at a time, on the host.

A feature is a count, a mean and a sum of squared deviations from that mean, as in BETULA. The
original's sums of squares lose a cluster's radius to cancellation far from the origin.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from covey.ops.host import (
    COLUMN_STEP,
    Floats,
    Ints,
    aligned,
    column_squares,
    frozen,
    inline,
    kernel,
    nearest_column,
    routine,
)

# Numbers read in one call of the kernel, so that Ctrl-C is handled soon.
_WORK_PER_CALL = 2**26
# An origin is remote in a column beyond this many thresholds, and this many times a row's value.
_REMOTE_THRESHOLDS, _REMOTE_VALUES = 2.0**16, 16.0
_ROOT, _USED, _DEPTH = range(3)


class CFTree(NamedTuple):
    branching: int
    origin: np.ndarray  # means are offsets from this, so that shifting the data changes no rounding
    state: np.ndarray  # the root, the nodes in use, and the depth
    sizes: np.ndarray  # (nodes,)
    next_leaf: np.ndarray  # a list that starts at node 0, and ends when it comes back to it
    means: np.ndarray  # (nodes, d, entries); the first column is infinite past a node's size
    counts: np.ndarray  # (nodes, entries)
    deviations: np.ndarray  # only kept in leaves
    children: np.ndarray


def new_tree(first_row: np.ndarray, branching: int) -> CFTree:
    d, links = len(first_row), (np.zeros(0, np.int64), np.zeros(0, np.int64))
    entries = np.zeros((0, d, 0)), np.zeros((0, 0)), np.zeros((0, 0)), np.zeros((0, 0), np.int64)
    return CFTree(branching, first_row.astype(float), np.array([0, 1, 1]), *links, *entries)


def with_rows(
    tree: CFTree, X: np.ndarray, threshold: float, tick: Callable[[int], object]
) -> CFTree:
    """A new tree that also holds the rows of `X`. The old one is left as it was."""
    # A node never holds more entries than there are rows, however large the branching factor is.
    rows = len(X) + (int(tree.counts[tree.state[_ROOT]].sum()) if len(tree.sizes) else 0)
    entries = (min(tree.branching, rows) // COLUMN_STEP + 1) * COLUMN_STEP
    if entries % 32 == 0:
        entries += 8  # or an entry's columns would all fall in the same few sets of the cache
    tree, done = _resized(tree, max(len(tree.sizes), 4), entries), 0
    point, squares = np.empty(X.shape[1]), np.empty((2, entries))
    step = max(1, _WORK_PER_CALL // (entries * (X.shape[1] + 8) * 4))
    while done < len(X):
        if not _has_room.py_func(tree):
            tree = _resized(tree, len(tree.sizes) * 3 // 2 + int(tree.state[_DEPTH]) + 1, entries)
        path = np.empty((len(tree.sizes), 2), np.int64)
        block = _move_remote_origin(tree, X[done : done + step], threshold)
        added = _insert(tree, frozen(block), threshold * threshold, path, point, squares)
        done += added
        tick(added)
    return tree


def _move_remote_origin(tree: CFTree, X: np.ndarray, threshold: float) -> np.ndarray:
    """Move the origin to the first row where it is remote. Return the rows that it then suits.

    Subtracting a remote origin would erase a row's digits. It only moves toward 0, so seldom.
    """
    origin = tree.origin
    columns = np.flatnonzero(np.abs(origin) > _REMOTE_THRESHOLDS * threshold)
    moved = columns[np.abs(X[0, columns]) < np.abs(origin[columns]) / _REMOTE_VALUES]
    for c in moved:
        tree.means[:, c, :] += origin[c] - X[0, c]
        origin[c] = X[0, c]
    unsuited = (np.abs(X[:, columns]) < np.abs(origin[columns]) / _REMOTE_VALUES).any(axis=1)
    return X[: unsuited.argmax()] if unsuited.any() else X


def subclusters(tree: CFTree) -> tuple[np.ndarray, np.ndarray]:
    """The means, from the tree's origin, and the counts of the leaves' entries."""
    order, following = [0], tree.next_leaf.tolist()
    while following[order[-1]]:
        order.append(following[order[-1]])
    places, entries = np.nonzero(np.arange(tree.counts.shape[1]) < tree.sizes[order, None])
    leaves = np.array(order)[places]
    return np.ascontiguousarray(tree.means[leaves, :, entries]), tree.counts[leaves, entries]


def _resized(tree: CFTree, nodes: int, entries: int) -> CFTree:
    shapes = [(nodes,)] * 2 + [(nodes, len(tree.origin), entries)] + [(nodes, entries)] * 3
    arrays = [aligned(shape, old.dtype) for shape, old in zip(shapes, tree[3:], strict=True)]
    arrays[2][:, 0, :] = math.inf
    for new, old in zip(arrays, tree[3:], strict=True):
        new[tuple(map(slice, old.shape))] = old
    return CFTree(tree.branching, np.array(tree.origin), np.array(tree.state), *arrays)


@inline
def _has_room(tree: CFTree) -> bool:
    """Whether every node on a path could split, and the root get a parent."""
    return tree.state[_USED] + tree.state[_DEPTH] + 1 <= len(tree.sizes)


@kernel
def _insert(tree: CFTree, X: Floats, limit: float, path: Ints, x: Floats, squares: Floats) -> int:
    """Insert rows while there is room, and return how many. The last three arrays are scratch."""
    for i in range(len(X)):
        if not _has_room(tree):
            return i
        for c in range(len(x)):
            x[c] = X[i, c] - tree.origin[c]
        node, level = tree.state[_ROOT], 0
        while level < tree.state[_DEPTH] - 1:
            entry = nearest_column(tree.means[node], tree.sizes[node], x)[0]
            _add_row(tree, node, entry, x)
            path[level, 0], path[level, 1] = node, entry
            node, level = tree.children[node, entry], level + 1
        entry, rdist = nearest_column(tree.means[node], tree.sizes[node], x)
        count = tree.counts[node, entry]
        deviations = tree.deviations[node, entry] + rdist * count / (count + 1)
        if count and deviations <= limit * (count + 1):
            tree.deviations[node, entry] = deviations
            _add_row(tree, node, entry, x)
            continue
        entry = tree.sizes[node]
        tree.sizes[node] += 1
        tree.counts[node, entry], tree.deviations[node, entry] = 1.0, 0.0
        for c in range(len(x)):
            tree.means[node, c, entry] = x[c]
        if tree.sizes[node] > tree.branching:
            _split_upward(tree, node, level, path, squares)
    return len(X)


@inline
def _add_row(tree: CFTree, node: int, entry: int, x: Floats) -> None:
    tree.counts[node, entry] += 1
    share = 1 / tree.counts[node, entry]
    for c in range(len(x)):
        tree.means[node, c, entry] += (x[c] - tree.means[node, c, entry]) * share


@routine
def _split_upward(tree: CFTree, node: int, level: int, path: Ints, squares: Floats) -> None:
    """Split an overfull leaf, and then each ancestor that this overfills."""
    state = tree.state
    tree.next_leaf[state[_USED]], tree.next_leaf[node] = tree.next_leaf[node], state[_USED]
    while tree.sizes[node] > tree.branching:
        sibling = state[_USED]
        state[_USED] += 1
        _split_node(tree, node, sibling, squares[0], squares[1])
        level -= 1
        if level >= 0:
            parent, entry = path[level, 0], path[level, 1]
        else:
            parent, entry = state[_USED], 0
            state[_ROOT], tree.sizes[parent] = parent, 1
            state[_USED] += 1
            state[_DEPTH] += 1
        _summarize(tree, node, parent, entry)
        _summarize(tree, sibling, parent, tree.sizes[parent])
        tree.sizes[parent] += 1
        node = parent


@inline
def _split_node(tree: CFTree, node: int, sibling: int, to_first: Floats, to_second: Floats) -> None:
    """Find the two entries farthest apart. Those nearer the first stay, and the rest move."""
    size, d, means, own = tree.sizes[node], len(tree.origin), tree.means, tree.means[node]
    widest, first, second = 0.0, 0, 1
    for i in range(size - 1):
        column_squares(own, i + 1, size, own[:, i], to_first)
        for j in range(i + 1, size):
            if to_first[j] > widest:
                widest, first, second = to_first[j], i, j
    column_squares(own, np.int64(0), size, own[:, first], to_first)
    column_squares(own, np.int64(0), size, own[:, second], to_second)
    tree.sizes[node] = 0
    for i in range(size):
        target = node if to_first[i] < to_second[i] or i == first else sibling
        entry = tree.sizes[target]
        tree.sizes[target] += 1
        for c in range(d):
            means[target, c, entry] = means[node, c, i]
        tree.counts[target, entry] = tree.counts[node, i]
        tree.deviations[target, entry] = tree.deviations[node, i]
        tree.children[target, entry] = tree.children[node, i]
    for i in range(tree.sizes[node], size):
        means[node, 0, i], tree.counts[node, i] = math.inf, 0.0


@inline
def _summarize(tree: CFTree, node: int, parent: int, entry: int) -> None:
    """Make an entry of `parent` stand for all of `node`."""
    count = 0.0
    for i in range(tree.sizes[node]):
        count += tree.counts[node, i]
    for c in range(len(tree.origin)):
        base, shift = tree.means[node, c, 0], 0.0
        for i in range(1, tree.sizes[node]):
            shift += (tree.means[node, c, i] - base) * tree.counts[node, i]
        tree.means[parent, c, entry] = base + shift / count
    tree.counts[parent, entry], tree.children[parent, entry] = count, node
