"""Euclidean distances of all pairs by float64 products, measured again where those cancel."""

import math
from collections.abc import Iterator
from typing import Any

from covey.ops import reference
from covey.ops.arrays import Array, block_size, namespace, slices, to_host
from covey.ops.blas import one_blas_thread
from covey.ops.distance import Distance, Term
from covey.ops.indexing import arange, flat, put, true_places
from covey.ops.portable.filter import FLOAT64, typical_row
from covey.ops.portable.recheck import squares_between
from covey.ops.portable.sizes import is_small

_ACCURACY = 1e-11
_WIDE = 32  # with fewer columns, subtracting first costs little more than storing the result


def pairwise(X: Array, Y: Array, distance: Distance, dtype: Any) -> Array:
    if X.shape[1] < _WIDE or not _products_pay(X, Y, distance):
        return reference.pairwise(X, Y, distance, dtype)
    xp = namespace(X)
    result = xp.empty((X.shape[0], Y.shape[0]), dtype=dtype, device=X.device)
    with one_blas_thread():
        for rows, columns, squares in _square_blocks(X, Y):
            values = xp.astype(distance.from_rdists(squares), dtype, copy=False)
            result[rows, columns] = values
            if X is Y:
                result[columns, rows] = values.T
    return result


def distance_sums(
    X: Array, Y: Array, starts: Array, distance: Distance, weights: Array | None = None
) -> Array:
    if not _products_pay(X, Y, distance):
        return reference.distance_sums(X, Y, starts, distance, weights)
    xp, edges = namespace(X), to_host(starts)
    sums = xp.zeros((X.shape[0], len(edges) - 1), dtype=xp.float64, device=X.device)
    places = arange(Y.shape[0], Y)[:, None]

    def add(rows: slice, columns: slice, values: Array) -> None:
        first = int(edges.searchsorted(columns.start, "right")) - 1
        last = int(edges.searchsorted(columns.stop))
        own = places[columns, :]
        members = xp.astype(
            (starts[first:last] <= own) & (own < starts[first + 1 : last + 1]), xp.float64
        )
        if weights is not None:
            members *= weights[columns, None]
        sums[rows, first:last] += values @ members

    with one_blas_thread():
        for rows, columns, squares in _square_blocks(X, Y):
            add(rows, columns, values := distance.from_rdists(squares))
            if X is Y and rows != columns:
                add(columns, rows, values.T)
    return sums


def _products_pay(X: Array, Y: Array, distance: Distance) -> bool:
    n, m = X.shape[0], Y.shape[0]
    return distance.term == Term.SQUARED and min(n, m) > 1 and not is_small(X, n * m * X.shape[1])


def _square_blocks(X: Array, Y: Array) -> Iterator[tuple[slice, slice, Array]]:
    """Blocks of squared distances. If `X` is `Y`, only those from the diagonal on."""
    xp, d = namespace(X), X.shape[1]
    numbers = block_size(X)
    most = 2 * numbers // d
    width = height = min(math.isqrt(numbers), most)
    if X is not Y and Y.shape[0] < min(2 * width, most):
        width, height = Y.shape[0], min(numbers // Y.shape[0], most)
    # A square errs by up to 2 (d + 4) 2^-53 times the two squared lengths, and the second length
    # is at most the first plus the distance. Squares above this share of the first are accurate.
    error = (d + 4) * 2.0**-52
    share = 3 * error / (_ACCURACY - 2 * error) if 4 * error < _ACCURACY else math.inf
    for rows in slices(X.shape[0], height):
        origin = typical_row(X[rows, :])
        x = FLOAT64.rounded(X[rows, :], origin)
        norms = xp.vecdot(x, x)[:, None]
        least = (norms + 2.0**-900) * share  # the addend covers squares that underflow
        x *= -2
        for columns in slices(Y.shape[0], width):
            if X is Y and columns.start < rows.start:
                continue
            y = FLOAT64.rounded(Y[columns, :], origin)
            squares = x @ y.T
            squares += norms
            squares += xp.vecdot(y, y)
            close, (n, m), squares = true_places(squares <= least), squares.shape, flat(squares)
            put(squares, close, squares_between(X[rows, :], close // m, Y[columns, :], close % m))
            squares = xp.reshape(squares, (n, m))
            is_diagonal = X is Y and rows == columns
            yield rows, columns, xp.minimum(squares, squares.T) if is_diagonal else squares
