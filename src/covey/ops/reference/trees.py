"""The searches between clusters, by brute force."""

import math
from collections.abc import Iterable, Iterator

from covey.ops.arrays import Array, namespace, to_host
from covey.ops.distance import Distance
from covey.ops.reference.matrices import rdist_blocks, sum_runs
from covey.ops.reference.searches import SearchIndex, rdists_between


def nearest_other_cluster(
    points: SearchIndex,
    distance: Distance,
    k: int,
    groups: Array,
    floors: Array,
    spreads: Array,
    limits: Array,
) -> tuple[Array, Array]:
    xp = namespace(groups)
    costs = xp.full((groups.shape[0], k), math.inf, dtype=xp.float64, device=groups.device)
    found = xp.full(costs.shape, -1, dtype=xp.int64, device=groups.device)
    # Another backend may have built the index, so only its rows are read.
    points = SearchIndex(points.X, xp.arange(groups.shape[0], device=groups.device), distance)
    stop = 0
    for rdists in rdists_between(points, points):
        start, stop = stop, stop + rdists.shape[0]
        own = slice(start, stop), None
        every = xp.maximum(rdists / (spreads[own] + spreads), xp.maximum(floors[own], floors))
        every = xp.where((groups[own] != groups) & (every <= limits[own]), every, math.inf)
        least, rows = _least(every, k)
        costs[start:stop, : rows.shape[1]] = least
        found[start:stop, : rows.shape[1]] = xp.where(least < math.inf, rows, -1)
    return costs, found


def group_distances(X: Array, starts: Array, shares: Array | None, distance: Distance) -> Array:
    xp, m = namespace(X), starts.shape[0] - 1
    result = xp.empty((m, m), dtype=xp.float64, device=X.device)
    for first, block in _group_blocks(X, starts, shares, distance):
        result[first : first + block.shape[0], :] = block
    return result


def nearest_groups(
    X: Array, starts: Array, shares: Array | None, distance: Distance, k: int
) -> tuple[Array, Array]:
    return nearest_in_blocks(_group_blocks(X, starts, shares, distance), k)


def nearest_in_blocks(blocks: Iterable[tuple[int, Array]], k: int) -> tuple[Array, Array]:
    """The `k` least values off the diagonal of a matrix, which comes as (first row, rows)."""
    lists = []
    for first, block in blocks:
        xp = namespace(block)
        columns = xp.arange(block.shape[1], device=block.device)
        own = columns[first : first + block.shape[0], None] == columns
        lists.append(_least(xp.where(own, math.inf, block), k))
    return xp.concat([values for values, _ in lists]), xp.concat([rows for _, rows in lists])


def _least(values: Array, k: int) -> tuple[Array, Array]:
    xp = namespace(values)
    if k == 1:
        order = xp.argmin(values, axis=1, keepdims=True)
    else:
        order = xp.argsort(values, axis=1, stable=True)[:, : min(k, values.shape[1])]
    # The copy lets go of the whole sorted block.
    return xp.take_along_axis(values, order, axis=1), xp.astype(order, xp.int64, copy=True)


def _group_blocks(
    X: Array, starts: Array, shares: Array | None, distance: Distance
) -> Iterator[tuple[int, Array]]:
    xp, edges = namespace(X), to_host(starts)
    combine = xp.maximum if shares is None else xp.add
    unfinished = None  # a group may span blocks of rows
    for rows, rdists in rdist_blocks(X, X, distance):
        values = distance.from_rdists(rdists)
        if shares is not None:
            values = values * shares * shares[rows, None]
        first = int(edges.searchsorted(rows.start, "right")) - 1
        last = int(edges.searchsorted(rows.stop))
        own = xp.clip(starts[first : last + 1], rows.start, rows.stop) - rows.start
        block = sum_runs(sum_runs(values.T, own, combine).T, starts, combine)
        if unfinished is not None:
            block[0, :] = combine(block[0, :], unfinished)
        unfinished = block[-1, :] if edges[last] > rows.stop else None
        if done := last - first - (unfinished is not None):
            yield first, block[:done, :]
