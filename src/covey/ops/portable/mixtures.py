"""Responsibilities and moments, a few components at a time."""

from covey.ops.arrays import Array, namespace, row_blocks
from covey.ops.contracts.mixtures import FARTHEST, NEGLIGIBLE, Gaussians


def posteriors(X: Array, gaussians: Gaussians) -> tuple[Array, Array]:
    xp, (means, factors, offsets) = namespace(X), gaussians
    X, squares = xp.astype(X, xp.float64, copy=False), []
    for some in row_blocks(X, means.shape[0], X.shape[0] * X.shape[1]):
        gaps = X - means[some, None, :]
        own = factors if factors.shape[0] == 1 else factors[some, ...]
        white = gaps @ own if factors.ndim == 3 else gaps * own[:, None, :]
        squares.append(xp.vecdot(white, white))
    found = xp.concat(squares)
    return normalised(offsets[:, None] - xp.where(found < FARTHEST, found, FARTHEST) / 2)


def normalised(logs: Array) -> tuple[Array, Array]:
    """The logarithm of each column's sum of exponentials, and each term's share of that sum."""
    xp = namespace(logs)
    largest = xp.max(logs, axis=0)
    terms = xp.exp(logs - largest)
    total = xp.sum(terms, axis=0)
    shares = terms / total
    return largest + xp.log(total), xp.where(shares < NEGLIGIBLE, 0.0, shares)


def moments(X: Array, shares: Array, origins: Array, diagonal: bool) -> Array:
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
            parts.append(xp.triu((gaps * shares[some, :, None]).mT @ gaps))
    return xp.concat(parts)
