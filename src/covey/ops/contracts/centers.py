"""The passes over rows under the methods that have centers."""

from typing import Protocol

from covey.ops.arrays import Array
from covey.ops.exact_sums import Means, SumGrid, ValueRange


class Assigner(Protocol):
    """Finds the nearest centers of the same rows again and again, as the centers move."""

    def assign(self, X: Array, centers: Array) -> Array:
        """The same as `Centers.nearest_center`, in a new array.

        `X` holds the same values each time, but they may have been read anew in between.
        It may keep `centers`, and bounds within the memory budget, to skip work next time.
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


class Centers(Protocol):
    def value_range(self, X: Array) -> ValueRange:
        """The magnitudes in `X`, which may hold NaN and infinity. Waits for the device."""

    def nearest_center(self, X: Array, centers: Array, value_range: ValueRange) -> Array:
        """The int32 index of each row's nearest center. `value_range` covers rows and centers."""

    def assigner(self, X: Array, k: int, value_range: ValueRange) -> Assigner:
        """An `Assigner` for `k` centers. `value_range` covers the rows and every center to come."""

    def paired_squares(self, X: Array, centers: Array, labels: Array) -> Array:
        """The squared distance from each row to ``centers[labels]``; labels are int32."""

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
        centers: Array,
        spherical: bool,
        counts: Array | None = None,
    ) -> Means:
        """Each group's mean, or with `spherical` its direction. If it has none, its center stays.

        With `counts`, each center is averaged in as a row of that weight.
        """

    def seeder(
        self, X: Array, weights: Array | None, first: int, value_range: ValueRange, k: int
    ) -> Seeder:
        """A `Seeder` with row `first` as its one seed, and room for `k`."""
