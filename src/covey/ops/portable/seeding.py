"""The costs that k-means++ draws from, measured only where a candidate may lower them."""

from covey.ops import reference
from covey.ops.arrays import Array, namespace, row_blocks
from covey.ops.contracts import Seeder
from covey.ops.exact_sums import ValueRange
from covey.ops.indexing import flat, gather, put, true_places
from covey.ops.portable.filter import ScoreBounds, filters_for, typical_row
from covey.ops.portable.recheck import squares_between
from covey.ops.portable.sizes import is_small


def seeder(X: Array, weights: Array | None, first: int, value_range: ValueRange, k: int) -> Seeder:
    kind = reference.seeder if is_small(X, 16 * X.shape[0] * X.shape[1]) else _FilteredSeeder
    return kind(X, weights, first, value_range, k)


class _FilteredSeeder(reference.seeder):
    def __init__(
        self, X: Array, weights: Array | None, first: int, value_range: ValueRange, k: int
    ) -> None:
        self._xp = xp = namespace(X)
        self._X, (n, d) = X, X.shape
        seeds = xp.full((n,), first, dtype=xp.int64, device=X.device)
        self._closest = squares_between(X, None, X, seeds)
        self._weights = xp.ones_like(self._closest) if weights is None else weights
        filter, origin = filters_for(X, value_range)[0], typical_row(X)
        self._rounded = xp.concat([filter.rounded(X[b, :], origin) for b in row_blocks(X, n, d)])
        self._norms = xp.vecdot(self._rounded, self._rounded)
        self._filter = filter
        self._thresholds = ScoreBounds(filter, self._norms, d).score_above(self._closest)

    def gains(self, candidates: Array) -> Array:
        xp, n = self._xp, self._X.shape[0]
        scores = (-2 * gather(self._rounded, candidates)) @ self._rounded.T
        scores += gather(self._norms, candidates)[:, None]
        pairs = true_places(scores <= self._thresholds)
        self._trials = pairs // n
        self._rows = rows = pairs - self._trials * n
        squares = squares_between(self._X, rows, self._X, gather(candidates, self._trials))
        closest = gather(self._closest, rows)
        self._squares = xp.minimum(squares, closest)
        # Summed in their rows' places, so that the rounding does not depend on the filter.
        saved = xp.zeros_like(flat(scores), dtype=xp.float64)
        put(saved, pairs, (closest - self._squares) * gather(self._weights, rows))
        return xp.sum(xp.reshape(saved, (-1, n)), axis=1)

    def accept(self, position: Array) -> None:
        own = true_places(self._trials == position)
        rows, squares = gather(self._rows, own), gather(self._squares, own)
        bounds = ScoreBounds(self._filter, gather(self._norms, rows), self._X.shape[1])
        put(self._closest, rows, squares)
        put(self._thresholds, rows, bounds.score_above(squares))
