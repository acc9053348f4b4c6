"""Subtract-first float64 for the pairs that a filter leaves in doubt."""

import math

import numpy as np

from covey.ops.arrays import Array, block_size, namespace, slices
from covey.ops.indexing import along, arange, gather, order_by

_LANES = 8


def squares_between(X: Array, rows: Array | None, Y: Array, others: Array) -> Array:
    """The squared distances from ``X[rows]``, or from each row of `X`, to ``Y[others]``."""
    xp = namespace(X)
    squares = xp.empty(others.shape, dtype=xp.float64, device=X.device)
    for block in slices(others.shape[0], block_size(X, 64, 2**16) // X.shape[1]):
        gaps = xp.astype(gather(Y, others[block]), xp.float64, copy=False)
        gaps -= X[block, :] if rows is None else gather(X, rows[block])
        gaps *= gaps
        squares[block] = _row_sums(gaps)
    return squares


def _row_sums(terms: Array) -> Array:
    """Sums in the order that every backend keeps: eight lanes, and then the columns left."""
    xp, (n, d) = namespace(terms), terms.shape
    whole = d - d % _LANES
    columns = [terms[:, c] for c in range(whole, d)]
    if whole:
        steps = xp.reshape(terms[:, :whole], (n, -1, _LANES))
        if isinstance(terms, np.ndarray):
            lanes = np.einsum("ijk->ik", steps)  # NumPy adds along an outer axis in order
        else:
            lanes = sum((steps[:, s, :] for s in range(1, steps.shape[1])), steps[:, 0, :])
        a, b, c, e = (lanes[:, lane] + lanes[:, lane + 4] for lane in range(4))
        columns.insert(0, (a + c) + (b + e))
    return sum(columns[1:], columns[0])


def cheapest(owners: Array, n: int, costs: Array, rows: Array, k: int) -> tuple[Array, Array]:
    """For each of `n` owners, the costs and rows of its `k` first pairs by cost and then row.

    `owners` rises. Lists are padded with infinity and -1. Waits for the device.
    """
    xp, count = namespace(owners), owners.shape[0]
    starts = xp.searchsorted(owners, arange(n + 1, owners))
    width = max(k, int(xp.max(starts[1:] - starts[:-1])))
    # Short sorts are quicker than one of all the pairs, unless a few long lists pad the rest.
    is_uneven = n * (width - k) > 4 * count
    if is_uneven:
        order = order_by(costs, rows)
        order = gather(order, xp.argsort(gather(owners, order), stable=True))
        costs, rows, width = gather(costs, order), gather(rows, order), k
    places = starts[:-1, None] + arange(width, owners)
    places = xp.where(places < starts[1:, None], places, count)
    costs, rows = (
        gather(xp.concat([a, xp.full((1,), fill, dtype=a.dtype, device=a.device)]), places)
        for a, fill in ((costs, math.inf), (rows, -1))
    )
    return (costs, rows) if is_uneven else first_by_cost(costs, rows, k)


def first_by_cost(costs: Array, rows: Array, k: int) -> tuple[Array, Array]:
    """The first `k` of each list, by cost and then by row."""
    order = order_by(costs, rows)[:, :k]
    return along(costs, order), along(rows, order)
