"""Responsibilities and moments, a few components at a time."""

from functools import reduce
from operator import add

from covey.ops.arrays import Array, namespace, row_blocks
from covey.ops.contracts.mixtures import FARTHEST, NEGLIGIBLE, Gaussians


def posteriors(X: Array, gaussians: Gaussians) -> tuple[Array, Array]:
    parts = [_squares(X[rows, :], gaussians) for rows in row_blocks(X, *X.shape)]
    return from_squares(namespace(X).concat(parts, axis=1), gaussians.offsets)


def moments(X: Array, shares: Array, origins: Array, diagonal: bool) -> Array:
    blocks = row_blocks(X, *X.shape)
    return reduce(add, (_moments(X[b, :], shares[:, b], origins, diagonal) for b in blocks))


def from_squares(squares: Array, offsets: Array) -> tuple[Array, Array]:
    """`posteriors`, from the squared Mahalanobis distances, of shape (k, n)."""
    xp = namespace(squares)
    logs = offsets[:, None] - xp.where(squares < FARTHEST, squares, FARTHEST) / 2
    largest = xp.max(logs, axis=0)
    terms = xp.exp(logs - largest)
    total = xp.sum(terms, axis=0)
    shares = terms / total
    return largest + xp.log(total), xp.where(shares < NEGLIGIBLE, 0.0, shares)


def _squares(X: Array, gaussians: Gaussians) -> Array:
    xp, (means, factors, _) = namespace(X), gaussians
    X, squares = xp.astype(X, xp.float64, copy=False), []
    for some in row_blocks(X, means.shape[0], X.shape[0] * X.shape[1]):
        gaps = X - means[some, None, :]
        own = factors if factors.shape[0] == 1 else factors[some, ...]
        white = gaps @ own if factors.ndim == 3 else gaps * own[:, None, :]
        squares.append(xp.vecdot(white, white))
    return xp.concat(squares)


def _moments(X: Array, shares: Array, origins: Array, diagonal: bool) -> Array:
    xp, parts = namespace(X), []
    X = xp.astype(X, xp.float64, copy=False)
    X = xp.concat([X, xp.ones_like(X[:, :1])], axis=1)
    origins = xp.concat([origins, xp.zeros_like(origins[:, :1])], axis=1)
    for some in row_blocks(X, origins.shape[0], X.shape[0] * X.shape[1]):
        gaps = X - origins[some, None, :]
        if diagonal:
            own = shares[some, None, :]
            parts.append(xp.concat([own @ (gaps * gaps), own @ gaps], axis=1))
        else:
            parts.append(xp.triu(xp.matrix_transpose(gaps * shares[some, :, None]) @ gaps))
    return xp.concat(parts)
