"""The order of a k-d tree's leaves, by one sort for each level of the tree."""

from covey.ops.arrays import Array, namespace
from covey.ops.indexing import along, arange, flat, gather, in_runs


def kd_order(columns: Array, tile: int) -> Array:
    """An order of the points, given by column, in which runs of `tile` times 2^i are compact.

    Each run is sorted along its longest side, and its halves are the next level's runs. Cuts go by
    rank, so remote values and unlike units cannot unbalance them.
    """
    xp, n = namespace(columns), columns.shape[1]
    order = arange(n, columns)
    for level in range(((n - 1) // tile).bit_length(), 0, -1):
        size = tile << level
        runs = in_runs(order, size)
        values = gather(columns, runs, axis=1)
        # Halved, so that the difference cannot overflow.
        longest = xp.argmax(xp.max(values, axis=2) / 2 - xp.min(values, axis=2) / 2, axis=0)
        count = runs.shape[0]
        keys = gather(xp.reshape(values, (-1, size)), longest * count + arange(count, columns))
        if n % size:
            keys[-1, n % size :] = xp.inf  # the padding stays at the end
        order = flat(along(runs, xp.argsort(keys, axis=1, stable=False)))[:n]
    return order
