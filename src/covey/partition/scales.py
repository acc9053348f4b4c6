"""Scales for defaults and tolerances, which neither remote rows nor far groups can set."""

import math
from dataclasses import replace

from covey.data import Random, Rows
from covey.ops import SQUARED_EUCLIDEAN, Array, namespace
from covey.ops.arrays import contiguous, row_blocks

# A row is remote if it is this many times as far from its center as nine rows in ten are.
_REMOTE = 100.0
# The same for a row outside a sample, with the distances taken from one of the sample's rows.
_OUTSIDE = 10.0
_MOST_SAMPLED = 2**22  # numbers


def remote_limit(rows: Rows, distances: Array, power: int = 1) -> Array:
    """The distance beyond which a row is remote, of shape (1,). Distances may be to a `power`.

    Rows that lie on their centers say nothing of the scale, and are not counted.
    """
    xp = rows.xp
    if rows.weights is None:
        ordered = xp.sort(distances, stable=False)
        zeros = rows.n - xp.count_nonzero(distances, keepdims=True)
        place = zeros + (rows.n - zeros - 1) * 9 // 10
    else:
        order = xp.argsort(distances, stable=False)
        ordered = xp.take(distances, order)
        running = xp.cumulative_sum(xp.where(ordered > 0, xp.take(rows.weights, order), 0.0))
        place = xp.count_nonzero(running < 0.9 * running[-1], keepdims=True)
    return xp.take(ordered, place) * _REMOTE**power


def sample_with_remote_rows(rows: Rows, size: int, random: Random) -> Rows:
    """`size` rows drawn by weight, and the rows that lie far outside those, which need a center."""
    if rows.n <= size:
        return rows.take(rows.arange(rows.n))
    xp, (sample, drawn) = rows.xp, random.sample(rows, size)
    origin = sample.values_at(rows.arange(1))
    squares = xp.sort(_squares_from(sample, origin), stable=False)
    limit = _OUTSIDE**2 * float(squares[(size - 1) * 9 // 10])
    # The magnitudes are known already, and spare most inputs a pass over the rows.
    own, whole = sample.ops.value_range(sample.X), rows.value_range
    beyond = max(whole.largest - own.largest, min(own.smallest, own.largest) - whole.smallest)
    if limit == 0 or beyond <= math.sqrt(limit):
        return sample
    found = xp.concat(rows.map(_rows_beyond, origin, limit))
    stride = 1 + found.shape[0] // size
    found = found[::stride]
    if rows.weights is None:
        shares = xp.full(found.shape, 1 / rows.n, dtype=xp.float64, device=rows.device)
    else:
        shares = xp.take(rows.weights, found) / xp.sum(rows.weights)
    weights = xp.concat([xp.ones_like(squares), shares * (size * stride)])
    return replace(rows.take(xp.concat([drawn, found])), weights=weights)


def _squares_from(block: Rows, origin: Array) -> Array:
    labels = block.xp.zeros(block.n, dtype=block.xp.int32, device=block.device)
    return block.ops.paired_squares(block.X, origin, labels)


def _rows_beyond(block: Rows, origin: Array, limit: float) -> Array:
    return block.xp.nonzero(_squares_from(block, origin) > limit)[0] + block.first


def nearest_other_centers(
    rows: Rows, centers: Array, weights: Array | None = None
) -> tuple[Array, Array]:
    """Each center's nearest other and their squared distance, which is infinite if it is alone.

    With `weights`, the measure is Ward's: what merging their clusters would add to the cost.
    """
    xp, k = rows.xp, centers.shape[0]
    numbers, nearest, least = rows.arange(k), [], []
    for span in row_blocks(centers, k, min(k, 2048)):
        squares = rows.dense_ops.pairwise(centers[span, :], centers, SQUARED_EUCLIDEAN, xp.float64)
        if weights is not None:
            squares /= 1 / weights[span][:, None] + 1 / weights
        own = numbers[span]
        squares[:, span] = xp.where(own[:, None] == own, math.inf, squares[:, span])
        nearest.append(xp.argmin(squares, axis=1))
        least.append(xp.min(squares, axis=1))
    return xp.concat(nearest), xp.concat(least)


def column_widths(rows: Rows, k: int) -> Array:
    """How wide each column would be without the gaps between `k` groups. 0 if it seems constant.

    This is a short step between neighboring values of a sample, times the number of steps. For
    normal values it is about twice their standard deviation.
    """
    xp, size = rows.xp, min(512 + 8 * k, max(32, _MOST_SAMPLED // rows.d))
    X = Random(0).sample(rows, size)[0].X
    spans = row_blocks(X, rows.d, size)
    return xp.concat([_widths(contiguous(X[:, some].T, xp.float64)) for some in spans])


def _widths(columns: Array) -> Array:
    xp, size = namespace(columns), columns.shape[1]
    ordered = xp.sort(columns, axis=1, stable=False)
    steps = ordered[:, 1:] - ordered[:, :-1]
    places = xp.argsort(xp.astype(steps == 0, xp.int8), axis=1, stable=True)
    steps = xp.take_along_axis(steps, places, axis=1)
    # A step counts as often as the rarer of its two values occurs, so that the steps to a few
    # remote values cannot outnumber those of a discrete column.
    ends, edge = xp.where(steps > 0, places + 1, size), xp.zeros_like(places[:, :1])
    ends = xp.concat([edge, ends, edge + size], axis=1)
    repeats = ends[:, 1:] - ends[:, :-1]
    counts = xp.minimum(repeats[:, 1:], repeats[:, :-1])
    order = xp.argsort(steps, axis=1, stable=False)
    running = xp.cumulative_sum(xp.take_along_axis(counts, order, axis=1), axis=1)
    eighth = xp.count_nonzero(8 * running < running[:, -1:], axis=1, keepdims=True)
    short = xp.take_along_axis(steps, xp.take_along_axis(order, eighth, axis=1), axis=1)[:, 0]
    return 4 * short * xp.astype(xp.count_nonzero(steps, axis=1), xp.float64)
