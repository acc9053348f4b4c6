"""Distances between all pairs of rows."""

from typing import Any, Protocol

from covey.ops.arrays import Array
from covey.ops.distance import Distance


class Matrices(Protocol):
    def pairwise(self, X: Array, Y: Array, distance: Distance, dtype: Any) -> Array:
        """The matrix of distances, computed to 1e-11 of each value or better, as `dtype`.

        Equal rows are at exactly 0.
        """

    def distance_sums(
        self, X: Array, Y: Array, starts: Array, distance: Distance, weights: Array | None = None
    ) -> Array:
        """For each row of `X`, the weighted sum of its `pairwise` distances to each group of `Y`.

        Group g is ``Y[starts[g]:starts[g + 1]]``, which is not empty; `starts` is int64. The
        result has a column for each group, so the caller keeps `X` small enough for that.
        """
