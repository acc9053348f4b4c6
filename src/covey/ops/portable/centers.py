"""Nearest centers: a product proposes, float64 settles close calls, and bounds skip rows."""

import math

from covey.ops import reference
from covey.ops.arrays import Array, block_size, namespace, slices
from covey.ops.error_bounds import PADDING
from covey.ops.exact_sums import ValueRange
from covey.ops.indexing import arange, flat, gather, put, true_places
from covey.ops.portable.filter import RECHECK_COST, Filter, ScoreBounds, filters_for, typical_row
from covey.ops.portable.recheck import cheapest, squares_between
from covey.ops.portable.sizes import is_small


def nearest_center(X: Array, centers: Array, value_range: ValueRange) -> Array:
    return Assigner(X, centers.shape[0], value_range).assign(X, centers)


def paired_squares(X: Array, centers: Array, labels: Array) -> Array:
    return squares_between(X, None, centers, labels)


class Assigner:
    """Keeps a bound on how much nearer each row's center is than any other (Hamerly, 2010)."""

    def __init__(self, X: Array, k: int, value_range: ValueRange) -> None:
        self._value_range = value_range
        self._centers: Array | None = None

    def assign(self, X: Array, centers: Array) -> Array:
        xp, (n, d), k = namespace(X), X.shape, centers.shape[0]
        if k == 1:
            return xp.zeros(n, dtype=xp.int32, device=X.device)
        if is_small(X, n * k * d):
            return reference.nearest_center(X, centers, self._value_range)
        stale = None
        if self._centers is None:
            self._labels = xp.empty(n, dtype=xp.int64, device=X.device)
            self._margins = xp.empty(n, dtype=xp.float64, device=X.device)
        else:
            self._margins -= gather(_lost_margins(self._centers, centers), self._labels)
            stale = true_places(self._margins <= 0)
        self._centers = xp.asarray(centers, copy=True)
        search = _Search(X, centers, filters_for(X, self._value_range))
        size = block_size(X, 64, 2**19) // (k + d + 16)
        if stale is None or stale.shape[0] > 0.9 * n:
            for block in slices(n, size):
                self._labels[block], self._margins[block] = search.nearest(X[block, :])
        else:
            for block in slices(stale.shape[0], size):
                labels, margins = search.nearest(gather(X, stale[block]))
                put(self._labels, stale[block], labels)
                put(self._margins, stale[block], margins)
        return xp.astype(self._labels, xp.int32)


def _lost_margins(old: Array, new: Array) -> Array:
    """For each center, its own move and the longest of any other's."""
    xp, moves = namespace(new), new - old
    # The least move covers squares that underflow.
    moves = xp.sqrt(xp.vecdot(moves, moves)) * (1 + PADDING) + 2.0**-500
    rising = xp.sort(moves, stable=False)
    return moves + xp.where(moves == rising[-1], rising[-2], rising[-1])


class _Search:
    """One set of centers, rounded for each filter when it is first needed."""

    def __init__(self, X: Array, centers: Array, filters: tuple[Filter, ...]) -> None:
        self._xp = xp = namespace(X)
        self._centers, self._filters = centers, filters
        most = xp.finfo(X.dtype).max
        self._origin = xp.astype(xp.clip(typical_row(centers), -most, most), X.dtype)
        self._rounded: dict[Filter, tuple[Array, Array]] = {}

    def nearest(self, X: Array, attempt: int = 0) -> tuple[Array, Array]:
        """Each row's center, and a distance by which every other is farther."""
        xp, n, k = self._xp, X.shape[0], self._centers.shape[0]
        scores, bounds = self._scores(X, self._filters[attempt])
        labels, starts, scores = xp.argmin(scores, axis=1), arange(n, X) * k, flat(scores)
        best = gather(scores, starts + labels)
        put(scores, starts + labels, xp.full_like(best, math.inf))
        table = xp.reshape(scores, (n, k))
        second = gather(scores, starts + xp.argmin(table, axis=1))
        above = bounds.distance_above(best)
        margins = bounds.distance_below(second) - above * (1 + PADDING)
        close = true_places(margins <= 0)
        if not (count := close.shape[0]):
            return labels, margins
        rivals = gather(table, close) <= gather(bounds.score_above(above * above), close)[:, None]
        pairs = true_places(rivals | (gather(labels, close)[:, None] == arange(k, X)))
        if attempt + 1 < len(self._filters) and pairs.shape[0] > count * (3 + k / RECHECK_COST):
            settled, renewed = self.nearest(gather(X, close), attempt + 1)
            put(margins, close, renewed)
        else:
            owners, centers = pairs // k, pairs % k
            squares = squares_between(X, gather(close, owners), self._centers, centers)
            settled = cheapest(owners, count, squares, centers, 1)[1][:, 0]
        put(labels, close, settled)
        return labels, margins

    def _scores(self, X: Array, filter: Filter) -> tuple[Array, ScoreBounds]:
        xp = self._xp
        if filter not in self._rounded:
            y = filter.rounded(self._centers, self._origin)
            self._rounded[filter] = (-2 * y).T, xp.vecdot(y, y)
        x, (y, norms) = filter.rounded(X, self._origin), self._rounded[filter]
        scores = x @ y
        scores += norms
        return scores, ScoreBounds(filter, xp.vecdot(x, x), X.shape[1])
