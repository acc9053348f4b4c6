"""BIRCH's tree of cluster features in flat arrays. Rows go in one at a time, on the host.

A feature is a count, a mean and a sum of squared deviations from that mean, as in BETULA. The
original's sums of squares lose a cluster's radius to cancellation far from the origin.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from covey.ops.cpu.runtime.jit import aligned, frozen, inline, kernel, routine
from covey.ops.cpu.simd.vector import full_like, load, lowest, minimum, where

_WIDTH = 16  # the entries of a node that are compared at once
_LANE_NUMBERS = np.arange(_WIDTH, dtype=float)
# Numbers read in one call of the kernel, between which Ctrl-C is heard.
_WORK_PER_CALL = 2**26
# An origin is remote in a column beyond this many thresholds, and this many times a row's value.
_REMOTE_THRESHOLDS, _REMOTE_VALUES = 2.0**16, 16.0
_ROOT, _USED, _DEPTH = range(3)


class CFTree(NamedTuple):
    branching: int
    origin: np.ndarray  # values of the rows, from which means round alike wherever the data lies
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
    entries = (min(tree.branching, rows) // _WIDTH + 1) * _WIDTH
    if entries % 32 == 0:
        entries += 8  # or an entry's columns would all fall in the same few sets of the cache
    tree, done = _resized(tree, max(len(tree.sizes), 4), entries), 0
    step = max(1, _WORK_PER_CALL // (entries * (X.shape[1] + 8) * 4))
    while done < len(X):
        if not _has_room.py_func(tree):
            tree = _resized(tree, len(tree.sizes) * 3 // 2 + int(tree.state[_DEPTH]) + 1, entries)
        path, point = np.empty((len(tree.sizes), 2), np.int64), np.empty((3, X.shape[1]))
        block = _settle_origin(tree, X[done : done + step], threshold)
        added = _insert(tree, frozen(block), threshold * threshold, path, point)
        done += added
        tick(added)
    return tree


def _settle_origin(tree: CFTree, X: np.ndarray, threshold: float) -> np.ndarray:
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
def _insert(tree: CFTree, X: Any, limit: float, path: Any, scratch: Any) -> int:
    """Insert rows while there is room, and return how many."""
    x = scratch[0]
    for i in range(len(X)):
        if not _has_room(tree):
            return i
        for c in range(len(x)):
            x[c] = X[i, c] - tree.origin[c]
        node, level = tree.state[_ROOT], 0
        while level < tree.state[_DEPTH] - 1:
            entry = _closest(tree, node, x)[0]
            _add_row(tree, node, entry, x)
            path[level, 0], path[level, 1] = node, entry
            node, level = tree.children[node, entry], level + 1
        entry, rdist = _closest(tree, node, x)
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
            _split_upward(tree, node, level, path, scratch)
    return len(X)


@inline
def _squares(tree: CFTree, node: int, first: int, x: Any) -> Any:
    rdists = full_like(load(tree.counts, node, _WIDTH), 0.0)
    for c in range(len(x)):
        gaps = load(tree.means, (node, c, first), _WIDTH) - x[c]
        rdists = rdists + gaps * gaps
    return rdists


@inline
def _closest(tree: CFTree, node: int, x: Any) -> tuple[int, float]:
    """The first of the entries nearest to `x`, and its squared distance."""
    lanes = load(_LANE_NUMBERS, 0, _WIDTH)
    least, entries = full_like(lanes, math.inf), lanes
    for first in range(0, tree.sizes[node], _WIDTH):
        rdists = _squares(tree, node, first, x)
        entries, least = where(rdists < least, lanes + first, entries), minimum(rdists, least)
    rdist = lowest(least)
    return int(lowest(where(least <= rdist, entries, math.inf))), rdist


@inline
def _add_row(tree: CFTree, node: int, entry: int, x: Any) -> None:
    tree.counts[node, entry] += 1
    share = 1 / tree.counts[node, entry]
    for c in range(len(x)):
        tree.means[node, c, entry] += (x[c] - tree.means[node, c, entry]) * share


@routine
def _split_upward(tree: CFTree, node: int, level: int, path: Any, scratch: Any) -> None:
    """Split an overfull leaf, and then each ancestor that this overfills."""
    state = tree.state
    tree.next_leaf[state[_USED]], tree.next_leaf[node] = tree.next_leaf[node], state[_USED]
    while tree.sizes[node] > tree.branching:
        sibling = state[_USED]
        state[_USED] += 1
        _share_entries(tree, node, sibling, scratch[1], scratch[2])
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
def _share_entries(tree: CFTree, node: int, sibling: int, one: Any, other: Any) -> None:
    """Find the two entries farthest apart. Those nearer the first stay, and the rest move."""
    size, d, means = tree.sizes[node], len(one), tree.means
    lanes, widest, first, second = load(_LANE_NUMBERS, 0, _WIDTH), 0.0, 0, 1
    for i in range(size - 1):
        for c in range(d):
            one[c] = means[node, c, i]
        for start in range((i + 1) // _WIDTH * _WIDTH, size, _WIDTH):
            negated = where(lanes < size - start, 0.0 - _squares(tree, node, start, one), 0.0)
            if -lowest(negated) > widest:
                widest, first = -lowest(negated), i
                second = start + int(lowest(where(negated <= -widest, lanes, math.inf)))
    for c in range(d):
        one[c], other[c] = means[node, c, first], means[node, c, second]
    tree.sizes[node] = 0
    for i in range(size):
        to_one = to_other = 0.0
        for c in range(d):
            to_one += (means[node, c, i] - one[c]) ** 2
            to_other += (means[node, c, i] - other[c]) ** 2
        target = node if to_one < to_other or i == first else sibling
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
