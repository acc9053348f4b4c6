"""What each primitive computes. The portable, CPU and CUDA packages all provide these.

Rows (`X`, `Y`) are finite, C-ordered float32 or float64, and are never written to. Centres,
weights and every real result are float64. All the arrays of a call are on one device. Whatever
arithmetic a backend filters with, its decisions are those of subtract-first float64, with ties
to the lowest index. No primitive waits for the device unless it says so.
"""

import math
from typing import Any, Protocol

from covey.ops.arrays import Array
from covey.ops.core_distances import CoreNeighbors
from covey.ops.distance import Distance
from covey.ops.exact_sums import Extent, Means, SumGrid

# A backend's own arrangement of some rows for searches. Only that backend reads it.
type Points = Any


class Assigner(Protocol):
    """Finds the nearest centres of the same rows again and again, as the centres move."""

    def assign(self, X: Array, centres: Array) -> Array:
        """The same as `Backend.nearest_centre`, in a new array.

        `X` holds the same values each time, but they may have been read anew in between.
        It may keep `centres`, and bounds within the memory budget, to skip work next time.
        """


class Seeder(Protocol):
    """Keeps each row's cost, its weight times its squared distance to the nearest seed so far."""

    def draw(self, uniforms: Array) -> Array:
        """For each u in [0, 1), the first row where the running cost passes u times the total.

        The result is int64. If no cost is left it is any valid row.
        """

    def gains(self, candidates: Array) -> Array:
        """For each of up to 32 rows, how far the total cost would fall if it were a seed.

        They need be exact only as far as it takes to tell which are within 1e-6 of the greatest,
        and those, if they are different rows, are exact.
        """

    def accept(self, position: Array) -> None:
        """Make a seed of the candidate at `position`, a 0-d array, in the last call of `gains`."""


class Backend(Protocol):
    """The primitives."""

    def extent(self, X: Array) -> Extent:
        """The magnitudes in `X`, which may hold NaN and infinity. Waits for the device."""

    def nearest_centre(self, X: Array, centres: Array, extent: Extent) -> Array:
        """The int32 index of each row's nearest centre. `extent` covers rows and centres."""

    def assigner(self, X: Array, k: int, extent: Extent) -> Assigner:
        """An `Assigner` for `k` centres. `extent` covers the rows and every centre to come."""

    def paired_squares(self, X: Array, centres: Array, labels: Array) -> Array:
        """The squared distance from each row to ``centres[labels]``; labels are int32."""

    def move_rows(
        self,
        sums: Array,
        grid: SumGrid,
        X: Array,
        weights: Array | None,
        old: Array | None,
        new: Array,
    ) -> Array:
        """`sums` after each row leaves group `old`, if given, and joins group `new`.

        Groups are int32. The result may be `sums` itself, changed in place.
        """

    def means(
        self,
        sums: Array,
        grid: SumGrid,
        centres: Array,
        spherical: bool,
        counts: Array | None = None,
    ) -> Means:
        """Each group's mean, or with `spherical` its direction. If it has none, its centre stays.

        With `counts`, each centre is averaged in as a row of that weight.
        """

    def seeder(self, X: Array, weights: Array | None, first: int, extent: Extent, k: int) -> Seeder:
        """A `Seeder` with row `first` as its one seed, and room for `k`."""

    def arrange(self, X: Array, distance: Distance, extent: Extent) -> Points:
        """`X` made ready for searches. `extent` covers it and all that is arranged beside it."""

    def arrange_beside(self, X: Array, points: Points) -> Points:
        """`X` made ready to be searched against `points` and its subsets."""

    def subset(self, points: Points, rows: Array) -> Points:
        """Only the given `rows` of a whole arrangement: int64, rising, and at least one.

        They keep their numbers. A subset can be searched in, but is never the queries.
        """

    def radius_counts(
        self,
        queries: Points,
        targets: Points,
        limit: float,
        weights: Array | None = None,
        enough: float = math.inf,
    ) -> Array:
        """For each query, the weight of the targets with key <= `limit`, or `enough` if less.

        `weights` go by the targets' row numbers, are not negative, and are 1 if not given.
        """

    def radius_components(self, points: Points, limit: float) -> Array:
        """The connected components, where pairs with key <= `limit` are joined.

        For each of the points, in rising order of row, the int64 position in that order of its
        component's first point. Waits for the device at most once a round.
        """

    def nearest(
        self, queries: Points, targets: Points, k: int, limit: float = math.inf
    ) -> tuple[Array, Array]:
        """The keys and int64 row numbers of each query's `k` nearest targets, nearest first.

        Only keys <= `limit` count. Places that stay empty hold infinity and -1.
        """

    def core_neighbors(
        self, queries: Points, targets: Points, k: int, enough: int, weights: Array | None = None
    ) -> CoreNeighbors:
        """`nearest`, and the least key within which each query has `enough` weight of targets.

        `weights` are `on_grid`, positive, and go by the targets' row numbers. Memory stays within
        the budget however large `enough` is. May wait for the device.
        """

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


class GivenBackend(Protocol):
    """What the backends for a matrix of given distances have besides the searches."""

    def asymmetry(self, X: Array, share: float) -> Array:
        """How far, at most, an entry less `share` of it is above its mirror image; 0-d."""

    def column_sums(self, X: Array, columns: Array, starts: Array) -> Array:
        """`Backend.distance_sums`, where group g is ``columns[starts[g]:starts[g + 1]]``."""
