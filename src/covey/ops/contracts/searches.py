"""Neighbor searches. They compare rdists: see `covey.ops.distance`."""

import math
from typing import Any, Protocol

from covey.ops.arrays import Array
from covey.ops.core_distances import CoreNeighbors
from covey.ops.distance import Distance
from covey.ops.exact_sums import ValueRange

# A backend's own structure over some rows, such as a tree. Only that backend reads it.
type SearchIndex = Any


class Searches(Protocol):
    def build_index(self, X: Array, distance: Distance, value_range: ValueRange) -> SearchIndex:
        """`X` made ready for searches. `value_range` covers it and all later queries."""

    def index_queries(self, X: Array, points: SearchIndex) -> SearchIndex:
        """`X` made ready to be searched against `points` and its subsets."""

    def subset(self, points: SearchIndex, rows: Array) -> SearchIndex:
        """Only the given `rows` of a whole index: int64, rising, and at least one.

        They keep their numbers. A subset can be searched in, but is never the queries.
        """

    def radius_counts(
        self,
        queries: SearchIndex,
        targets: SearchIndex,
        limit: float,
        weights: Array | None = None,
        enough: float = math.inf,
    ) -> Array:
        """For each query, the weight of the targets with rdist <= `limit`, or `enough` if less.

        `weights` go by the targets' row numbers, are not negative, and are 1 if not given.
        """

    def radius_components(self, points: SearchIndex, limit: float) -> Array:
        """The connected components, where pairs with rdist <= `limit` are joined.

        For each of the points, in rising order of row, the int64 position in that order of its
        component's first point. Waits for the device at most once a round.
        """

    def nearest(
        self, queries: SearchIndex, targets: SearchIndex, k: int, limit: float = math.inf
    ) -> tuple[Array, Array]:
        """The rdists and int64 row numbers of each query's `k` nearest targets, nearest first.

        Only rdists <= `limit` count. Places that stay empty hold infinity and -1.
        """

    def core_neighbors(
        self,
        queries: SearchIndex,
        targets: SearchIndex,
        k: int,
        enough: int,
        weights: Array | None = None,
    ) -> CoreNeighbors:
        """`nearest`, and the least rdist within which each query has `enough` weight of targets.

        `weights` are `on_grid`, positive, and go by the targets' row numbers. Memory stays within
        the budget however large `enough` is. May wait for the device.
        """


class PrecomputedBackend(Searches, Protocol):
    """The primitives for rows of a matrix of distances, which are searched with `PRECOMPUTED`."""

    def asymmetry(self, X: Array, share: float) -> Array:
        """How far, at most, an entry less `share` of it is above its mirror image; 0-d."""

    def column_sums(self, X: Array, columns: Array, starts: Array) -> Array:
        """`Matrices.distance_sums`, where group g is ``columns[starts[g]:starts[g + 1]]``."""
