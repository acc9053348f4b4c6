"""Cutting many small clusters in two at once."""

from typing import Protocol

from covey.ops.arrays import Array
from covey.ops.contracts.centers import Centers
from covey.ops.exact_sums import SumGrid, ValueRange


class TwoMeans(Protocol):
    def fit_two_means(
        self,
        ops: Centers,
        X: Array,
        weights: Array | None,
        value_range: ValueRange,
        grid: SumGrid,
        clusters: Array,
        halves: Array,
        max_steps: int,
        least_shifts: Array,
        spherical: bool,
    ) -> Array:
        """The centers of each cluster's halves after up to `max_steps` steps of 2-means.

        `clusters` is int32, rising, and from 0 to g - 1. Cluster c starts from ``halves[c]`` and
        ``halves[g + c]``, and a row that is as near to both takes the first. A half with no rows
        keeps its center. A cluster stops after a step whose squared shift is within its
        `least_shifts`. With `spherical`, means are scaled to length 1. `value_range` covers the
        rows and their means.

        May wait for the device once a step.
        """
