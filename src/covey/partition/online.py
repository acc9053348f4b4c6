"""Online updates for Canopy and LVQ. Each row may move a center, so they run in order."""

import math
from typing import NamedTuple

import numpy as np

from covey.data import Rows
from covey.ops import Array, to_host
from covey.ops.host import Floats, Ints, exact_square, frozen, inline, kernel, or_no_weights

# Coordinates to compare in one call, so that Ctrl-C is seen soon.
_WORK_PER_CALL, _MOST_ROWS_PER_CALL = 2**28, 2**15
# LVQ1 diverges where a prototype is pushed more than it is pulled. So no push may take one farther
# from its start than this many times the rows' root mean square distance to their prototypes.
_MOST_RADII = 4.0


def rows_per_call(k: int, d: int) -> int:
    """How many rows to give to a loop that has `k` centers and may add one for each row."""
    pairs = _WORK_PER_CALL // (d + 8)
    return max(1, min(pairs // max(k, 1), math.isqrt(pairs), _MOST_ROWS_PER_CALL))


class Leaders:
    """Hartigan's leader algorithm: a row beyond `limit`, squared, of all centers is a new one."""

    def __init__(self, d: int, limit: float, moving: bool) -> None:
        self.count, self._limit, self._moving = 0, limit, moving
        self._centers, self._masses = np.empty((0, d)), np.empty(0)

    @property
    def centers(self) -> Array:
        return self._centers[: self.count]

    def visit(self, rows: Rows, first: int = 0) -> None:
        """Take `rows` in order. They are known to be far from the centers before `first`."""
        if (needed := self.count + rows.n) > len(self._masses):
            self._centers = np.resize(self._centers, (2 * needed, rows.d))
            self._masses = np.resize(self._masses, 2 * needed)
        weights = or_no_weights(None if rows.weights is None else to_host(rows.weights))
        state = self._centers[first:], self._masses[first:], self.count - first
        self.count = first + _add_leaders(
            _on_host(rows.X), weights, *state, self._limit, self._moving
        )


class _Rule(NamedTuple):
    classes: Ints  # by prototype
    start: Floats
    limit: float  # a row whose squared distance to every prototype is above this is ignored
    most_drift: float  # the squared distance from its start beyond which no prototype is pushed


class Prototypes:
    """Centers that each belong to a class, and learn by the LVQ1 rule."""

    def __init__(self, start: Array, classes: Array, limit: float, mean_square: float) -> None:
        """A row whose squared distance to every prototype is above `limit` moves none.

        `mean_square` is the other rows' mean squared distance to their nearest in `start`.
        """
        self.centers = np.array(to_host(start), order="C")
        origins = _on_host(self.centers.copy())
        self._rule = _Rule(_on_host(classes), origins, limit, _MOST_RADII**2 * mean_square)
        self.skipped = 0  # pushes

    def learn(self, X: Array, classes: Array, rate: float, fall: float) -> None:
        """Take the rows in order. The rate starts at `rate`, and drops by `fall` after each."""
        self.skipped += _learn(_on_host(X), _on_host(classes), self.centers, self._rule, rate, fall)


def _on_host(array: Array) -> np.ndarray:
    return frozen(np.ascontiguousarray(to_host(array)))


@inline
def _nearest(X: Floats, i: int, centers: Floats, count: int) -> tuple[int, float]:
    best, least = 0, math.inf
    for j in range(count):
        square = exact_square(X, i, centers, j)
        if square < least:
            best, least = j, square
    return best, least


@inline
def _move(centers: Floats, j: int, X: Floats, i: int, share: float) -> None:
    for c in range(X.shape[1]):
        centers[j, c] += share * (X[i, c] - centers[j, c])


@kernel
def _add_leaders(
    X: Floats,
    weights: Floats,
    centers: Floats,
    masses: Floats,
    count: int,
    limit: float,
    moving: bool,
) -> int:
    for i in range(len(X)):
        weight = weights[i] if weights.size else 1.0
        j, square = _nearest(X, i, centers, count)
        if square > limit:
            for c in range(X.shape[1]):
                centers[count, c] = X[i, c]
            masses[count] = weight
            count += 1
        elif moving:
            masses[j] += weight
            _move(centers, j, X, i, weight / masses[j])
    return count


@kernel
def _learn(X: Floats, classes: Ints, centers: Floats, rule: _Rule, rate: float, fall: float) -> int:
    """Returns the number of pushes that were skipped."""
    skipped = 0
    for i in range(len(X)):
        j, square = _nearest(X, i, centers, len(centers))
        if square > rule.limit:
            continue
        share, drift = rate - fall * i, 0.0
        if rule.classes[j] != classes[i]:
            share = -share
            for c in range(X.shape[1]):
                drift += (centers[j, c] + share * (X[i, c] - centers[j, c]) - rule.start[j, c]) ** 2
        if drift <= rule.most_drift:
            _move(centers, j, X, i, share)
        else:
            skipped += 1
    return skipped
