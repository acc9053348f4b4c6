"""Rdists and distances of all pairs, a block of rows at a time."""

import itertools
import operator
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

from covey.ops.arrays import Array, namespace, row_blocks
from covey.ops.distance import CLOSE_SERIES, CLOSE_SHARE, Distance, Term


def squares(x: Array, y: Array) -> Array:
    """Squared distances along the first axis, which broadcast along the others.

    The sum runs in eight lanes and then over the columns left, as the CPU kernels' does, so that
    the two agree to the bit.
    """
    d = x.shape[0]
    whole = d - d % 8

    def square(columns: int | slice) -> Array:
        gaps = x[columns, ...] - y[columns, ...]
        gaps *= gaps
        return gaps

    found = []
    if whole:
        lanes = _add(square(slice(c, c + 8)) for c in range(0, whole, 8))
        for half in (4, 2, 1):
            lanes = lanes[:half, ...] + lanes[half:, ...]
        found = [lanes[0, ...]]
    return _add(itertools.chain(found, map(square, range(whole, d))))


def by_column(X: Array) -> Array:
    """``X.T`` as float64, with each column's values side by side in memory."""
    xp = namespace(X)
    return xp.reshape(xp.astype(xp.reshape(X.T, (-1,)), xp.float64, copy=False), X.T.shape)


def rdist_blocks(X: Array, Y: Array, distance: Distance) -> Iterator[tuple[slice, Array]]:
    """The rdists from each block of `X` to all of `Y`."""
    y = by_column(Y)
    for rows in row_blocks(X, X.shape[0], Y.shape[0] * min(X.shape[1], 8) + X.shape[1] // 8):
        x = by_column(X[rows, :])
        # Array operations are quickest along a long last axis.
        if x.shape[1] > y.shape[1]:
            yield rows, rdists_of(x[:, None, :], y[:, :, None], distance).T
        else:
            yield rows, rdists_of(x[:, :, None], y[:, None, :], distance)


def pairwise(X: Array, Y: Array, distance: Distance, dtype: Any) -> Array:
    xp = namespace(X)
    result = xp.empty((X.shape[0], Y.shape[0]), dtype=dtype, device=X.device)
    for rows, rdists in rdist_blocks(X, Y, distance):
        result[rows, :] = xp.astype(distance.from_rdists(rdists), dtype)
    return result


def distance_sums(
    X: Array, Y: Array, starts: Array, distance: Distance, weights: Array | None = None
) -> Array:
    xp = namespace(X)
    blocks = []
    for _, rdists in rdist_blocks(X, Y, distance):
        values = distance.from_rdists(rdists)
        blocks.append(sum_runs(values if weights is None else values * weights, starts))
    return xp.concat(blocks)


def sum_runs(values: Array, starts: Array, add: Callable[..., Array] = operator.add) -> Array:
    """The sums of the runs of columns that begin at `starts`. `add` must ignore a 0.

    Differences of one running sum would lose a small run beside large ones, so this is a scan
    that doubles its stride and never crosses the start of a run.
    """
    xp = namespace(values)
    m = values.shape[1]
    columns = xp.arange(m, dtype=xp.int64, device=values.device)
    first = xp.take(starts, xp.searchsorted(starts, columns, side="right") - 1)
    for step in range((m - 1).bit_length()):
        earlier = xp.roll(values, 2**step, axis=1)
        values = add(values, xp.where(columns - 2**step >= first, earlier, 0.0))
    return xp.take(values, starts[1:] - 1, axis=1)


def rdists_of(x: Array, y: Array, distance: Distance) -> Array:
    """The rdists of float64 coordinates along the first axis, broadcast along the others."""
    xp = namespace(x)
    d = x.shape[0]

    def terms(term: Callable[[Array, Array], Array]) -> Iterator[Array]:
        return (term(x[c, ...], y[c, ...]) for c in range(d))

    def gap(a: Array, b: Array) -> Array:
        return xp.abs(a - b)

    def toward_mean(a: Array, b: Array) -> Array:
        return a * xp.log(xp.where(a > 0, 2 * a / _or_one(a + b), 1.0))

    def divergence(a: Array, b: Array) -> Array:
        share = xp.square((a - b) / _or_one(a + b))
        series = reduce(lambda value, term: value * share + term, CLOSE_SERIES)
        close = (a + b) * share * series
        return xp.where(share < CLOSE_SHARE, close, toward_mean(a, b) + toward_mean(b, a))

    match distance.term:
        case Term.SQUARED:
            return squares(x, y)
        case Term.ABSOLUTE:
            return _add(terms(gap))
        case Term.MAXIMUM:
            return reduce(xp.maximum, terms(gap))
        case Term.UNEQUAL:
            return _add(terms(lambda a, b: xp.astype(a != b, xp.float64)))
        case Term.POWER:
            largest = reduce(xp.maximum, terms(gap))
            unit = _or_one(largest)
            total = _add(terms(lambda a, b: (gap(a, b) / unit) ** distance.p))
            return largest * total ** (1 / distance.p)
        case Term.JACCARD:
            return _add(terms(gap)) / _or_one(_add(terms(xp.maximum)))
        case Term.KL:
            half = d // 2
            total = 0.0
            for c in range(half):
                present = x[c, ...] > 0
                log_x = xp.where(present, x[half + c, ...], 0.0)
                total = total + x[c, ...] * (log_x - xp.where(present, y[half + c, ...], 0.0))
            return xp.clip(total, min=0.0)
        case Term.JENSEN_SHANNON:
            return _add(terms(divergence)) / 2
    raise ValueError(f"{distance.term!r} is not computed from coordinates.")


def _add(terms: Iterator[Array]) -> Array:
    total = next(terms)
    for term in terms:
        total += term
    return total


def _or_one(values: Array) -> Array:
    return namespace(values).where(values > 0, values, 1.0)
