"""The costs that k-means++ draws from."""

from covey.ops.arrays import Array, namespace
from covey.ops.distance import SQUARED_EUCLIDEAN
from covey.ops.exact_sums import ValueRange
from covey.ops.reference.matrices import pairwise, rdist_blocks


class Seeder:
    def __init__(
        self, X: Array, weights: Array | None, first: int, value_range: ValueRange, k: int
    ) -> None:
        self._xp = xp = namespace(X)
        self._X = X
        self._closest = self._squares_to(X[first : first + 1, :])
        self._weights = xp.ones_like(self._closest) if weights is None else weights

    def draw(self, uniforms: Array) -> Array:
        xp = self._xp
        running = xp.cumulative_sum(self._closest * self._weights)
        rows = xp.searchsorted(running, uniforms * running[-1], side="right")
        return xp.astype(xp.clip(rows, max=running.shape[0] - 1), xp.int64)

    def gains(self, candidates: Array) -> Array:
        xp = self._xp
        self._candidates = xp.take(self._X, candidates, axis=0)
        total: Array = 0.0
        for rows, rdists in rdist_blocks(self._X, self._candidates, SQUARED_EUCLIDEAN):
            saved = xp.clip(self._closest[rows][:, None] - rdists, min=0.0)
            total = total + xp.sum(saved * self._weights[rows][:, None], axis=0)
        return total

    def accept(self, position: Array) -> None:
        xp = self._xp
        seed = xp.take(self._candidates, xp.reshape(position, (1,)), axis=0)
        self._closest = xp.minimum(self._closest, self._squares_to(seed))

    def _squares_to(self, seed: Array) -> Array:
        return pairwise(self._X, seed, SQUARED_EUCLIDEAN, self._xp.float64)[:, 0]
