"""The order of a k-d tree's leaves, by one sort for each level of the tree."""

from typing import NamedTuple

from covey.ops.arrays import Array, namespace
from covey.ops.indexing import along, arange, flat, gather, in_runs

_MOST_COLUMNS = 64  # more than any path from the root can cut


type Cuts = list[tuple[Array, Array]]  # for each level from the root, its nodes' columns and values


class KdOrder(NamedTuple):
    order: Array  # runs of a leaf times 2^i rows are compact
    cuts: Cuts


def kd_order(X: Array, leaf: int) -> KdOrder:
    """Each run of rows is sorted along its longest side, and its halves are the next level's runs.

    Cuts go by rank, so remote values and unlike units cannot unbalance them.
    """
    xp, (n, d) = namespace(X), X.shape
    kept, order, cuts = arange(d, X), arange(n, X), []
    if d > _MOST_COLUMNS:
        kept = xp.argsort(-_half_sides(X, 0), stable=True)[:_MOST_COLUMNS]
        X = gather(X, kept, axis=1)
    columns = xp.reshape(flat(X.T), (-1, n))
    for level in range(((n - 1) // leaf).bit_length(), 0, -1):
        size = leaf << level
        runs = in_runs(order, size)
        values, count = gather(columns, runs, axis=1), runs.shape[0]
        longest = xp.argmax(_half_sides(values, 2), axis=0)
        keys = gather(xp.reshape(values, (-1, size)), longest * count + arange(count, X))
        if n % size:
            keys[-1, n % size :] = xp.inf  # the padding stays at the end
        places = xp.argsort(keys, axis=1, stable=False)
        order = flat(along(runs, places))[:n]
        cuts.append((gather(kept, longest), along(keys, places[:, size // 2, None])[:, 0]))
    return KdOrder(order, cuts)


def leaves_of(X: Array, cuts: Cuts) -> Array:
    """The number of the leaf that each of some other rows falls in."""
    xp = namespace(X)
    nodes = xp.zeros(X.shape[0], dtype=xp.int64, device=X.device)
    for columns, values in cuts:
        is_above = along(X, gather(columns, nodes)[:, None])[:, 0] >= gather(values, nodes)
        nodes = 2 * nodes + xp.astype(is_above, xp.int64)
    return nodes


def _half_sides(values: Array, axis: int) -> Array:
    """Halved, so that the difference cannot overflow."""
    xp = namespace(values)
    return xp.max(values, axis=axis) / 2 - xp.min(values, axis=axis) / 2
