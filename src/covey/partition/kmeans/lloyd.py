"""Lloyd's algorithm: assign each block of rows, add the blocks' sums, and move the centers."""

import math
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from covey.config import config_context, get_config
from covey.data import Rows
from covey.ops import Array, SumGrid, ValueRange, namespace, to_host
from covey.ops.contracts import Assigner
from covey.ops.exact_sums import Means
from covey.partition.kmeans.distinct import (
    distinct_rows,
    far_candidates,
    farthest_rows,
    replace_centers,
)
from covey.partition.scales import nearest_other_centers

# A variance this many times what the gap between two centers accounts for is that of remote rows.
_OUT_OF_PROPORTION = 100
# With magnitudes this far apart, the last bit of one center can outweigh all the other rows' cost.
_WIDE_RANGE = 2.0**40


class Solution(NamedTuple):
    centers: Array
    cost: float
    n_iter: int
    n_filled: int  # fewer than the centers only if the distinct rows are


class Job(NamedTuple):
    """What a block needs to know of a run."""

    name: str
    value_range: ValueRange
    grid: SumGrid


@dataclass
class _BlockCache:
    """What a block keeps from its last assignment."""

    name: str
    assigner: Assigner
    centers: Array | None = None
    labels: Array | None = None
    summed: tuple[Array, Array] | None = None  # some labels, and the sums that they give


def block_labels(block: Rows, job: Job, centers: Array) -> Array:
    cache = block.cache.get("lloyd")
    if cache is None or cache.name != job.name:
        block.cache["lloyd"] = cache = (
            None  # frees the old bounds before the new ones are allocated
        )
        with config_context(memory_budget=1 + get_config().memory_budget * block.share):
            assigner = block.ops.assigner(block.X, centers.shape[0], job.value_range)
        block.cache["lloyd"] = cache = _BlockCache(job.name, assigner)
    if cache.centers is not centers:
        cache.centers, cache.labels = centers, cache.assigner.assign(block.X, centers)
    return cache.labels


def _block_sums(block: Rows, job: Job, centers: Array) -> Array:
    labels, cache = block_labels(block, job, centers), block.cache["lloyd"]
    old, sums = cache.summed or (None, job.grid.zeros(centers.shape[0], block.X))
    if old is not labels:
        sums = block.ops.move_rows(sums, job.grid, block.X, block.weights, old, labels)
    room = max(16 * block.n, get_config().memory_budget * block.share)
    cache.summed = (labels, sums) if 8 * math.prod(sums.shape) <= room else None
    return sums


def _block_squares(block: Rows, job: Job, centers: Array) -> Array:
    return block.ops.paired_squares(block.X, centers, block_labels(block, job, centers))


def _block_cost(block: Rows, job: Job, centers: Array) -> Array:
    return block.weighted_sum(_block_squares(block, job, centers))


def _block_farthest(block: Rows, job: Job, centers: Array, count: int) -> tuple[Array, Array]:
    return far_candidates(block, _block_squares(block, job, centers), count)


def _block_spread(block: Rows, mean: Array) -> Array:
    labels = block.xp.zeros(block.n, dtype=block.xp.int32, device=block.device)
    return block.weighted_sum(block.ops.paired_squares(block.X, mean, labels))


def _relative(shifts: Array, scales: Array) -> Array:
    """Each term stops at 1, so that none overflows."""
    xp = namespace(shifts)
    return xp.sum(xp.minimum(shifts, scales) / xp.where(scales > 0, scales, 1.0))


def _rounded_once(means: Means, sums: Array, old: Array) -> Means:
    """`means` without the rounding of their totals, so that rows of one fill value add no cost."""
    xp, weights = namespace(sums), means.weights[:, None]
    # Dekker's product: `product + error` is exactly the centers times their weights.
    (a, b), (c, d) = _high_and_low(means.centers), _high_and_low(weights)
    product = means.centers * weights
    error, residual = (a * c - product) + a * d + b * c + b * d, -product
    for part in range(sums.shape[0]):
        residual = residual + sums[part, :, :-1]
    centers = means.centers + (residual - error) / xp.where(weights > 0, weights, 1.0)
    shifts = xp.where(means.weights > 0, xp.sum(xp.square(centers - old), axis=1), math.inf)
    return Means(centers, means.weights, shifts)


def _high_and_low(values: Array) -> tuple[Array, Array]:
    scaled = values * (2.0**27 + 1)
    high = scaled - (scaled - values)
    return high, values - high


class Lloyd:
    """Runs k-means on one set of rows, from any number of starts.

    `value_range` covers the rows and the starts. With `spherical`, centers are kept at unit length.
    """

    def __init__(
        self, rows: Rows, k: int, value_range: ValueRange, spherical: bool = False
    ) -> None:
        self.rows, self.k, self.spherical = rows, k, spherical
        self.job = Job(uuid.uuid4().hex, value_range, rows.sum_grid())

    def run(
        self, centers: Array, max_iter: int, tol: float, tick: Callable[[], object]
    ) -> Solution:
        """Iterate until the centers' squared shift is within `tol` of the columns' mean variance.

        It must also be within `tol` by `relative_shift`. The sums are exact, so the shift is
        exactly 0 once no label changes.
        """
        xp, scales = self.rows.xp, None
        for n_iter in range(1, max_iter + 1):
            self.assign(centers)
            shifts = self.means.shifts
            # One number tells both the shift and whether any cluster is empty: one wait, not two.
            if scales is None:
                shift, relative = float(xp.sum(shifts)), 0.0
            else:
                shift, relative = to_host(xp.stack([xp.sum(shifts), _relative(shifts, scales)]))
            if shift == math.inf:
                filled = self._fill_empty(centers)
                if self.n_filled < self.k:
                    return self._solution(filled, n_iter)
                shifts = xp.sum(xp.square(self.means.centers - centers), axis=1)
                shift = float(xp.sum(shifts))
            tick()
            if shift == 0:
                return self._solution(centers, n_iter)
            centers = self.means.centers
            # The scales cost k squared, so they are renewed only when the old ones would stop it.
            if tol > 0 and relative <= tol and shift <= tol * self.variance:
                scales = self._scales(centers)
                if float(_relative(shifts, scales)) <= tol:
                    break
        return self.finish(centers, n_iter)

    def relative_shift(self, shifts: Array, centers: Array) -> Array:
        """The sum of the centers' squared `shifts`, each over a scale that is local to it."""
        return _relative(shifts, self._scales(centers))

    def _scales(self, centers: Array) -> Array:
        """For each center, the variance, as far as the gap to the next center accounts for it.

        k evenly spaced centers have about k squared gaps of variance. Remote rows and far groups
        give much more, and then the scale is the variance of the two centers alone.
        """
        xp, gaps = self.rows.xp, nearest_other_centers(self.rows, centers)[1]
        spanned = self.k * gaps
        scales = xp.where(spanned < self.variance, spanned, self.variance)
        is_remote = _OUT_OF_PROPORTION * spanned < self.variance
        return xp.where(is_remote, gaps / (4 * self.rows.d), scales)

    def assign(self, centers: Array) -> None:
        """Give each row to its nearest center, and set the clusters' `sums` and `means`."""
        self.sums, self.n_filled = self.rows.map_sum(_block_sums, self.job, centers), self.k
        self.means = self.rows.ops.means(self.sums, self.job.grid, centers, self.spherical)
        value_range = self.rows.value_range
        if value_range.largest > _WIDE_RANGE * value_range.smallest and not self.spherical:
            self.means = _rounded_once(self.means, self.sums, centers)

    def finish(self, centers: Array, n_iter: int) -> Solution:
        """The solution with these centers, once none of them is without rows."""
        self.assign(centers)
        return self._solution(self._fill_empty(centers), n_iter)

    def labels(self, centers: Array) -> Array:
        return self.rows.map_concat(block_labels, self.job, centers)

    @cached_property
    def variance(self) -> float:
        """The mean of the columns' weighted variances, from the sums of any `assign`."""
        totals, weight = self.job.grid.totals(self.rows.xp.sum(self.sums, axis=1, keepdims=True))
        mean, weight = totals / weight, weight[0]
        return float(self.rows.map_sum(_block_spread, mean) / weight) / self.rows.d

    @cached_property
    def _distinct(self) -> Array:
        return distinct_rows(self.rows, self.k)

    def _solution(self, centers: Array, n_iter: int) -> Solution:
        cost = float(self.rows.map_sum(_block_cost, self.job, centers))
        return Solution(centers, cost, n_iter, self.n_filled)

    def _fill_empty(self, centers: Array) -> Array:
        """Move the centers that the last `assign` left empty to the rows farthest from theirs."""
        rows, xp = self.rows, self.rows.xp
        # A center on a row keeps that row, so each round fills at least one for good.
        for _ in range(self.k):
            empty = self.means.weights == 0
            count = int(xp.count_nonzero(empty))
            if count == 0:
                break
            if (found := self._distinct.shape[0]) < self.k:
                centers = xp.take(self._distinct, rows.arange(self.k) % found, axis=0)
                self.assign(centers)
                self.n_filled = found
                break
            _, far = farthest_rows(rows, rows.map(_block_farthest, self.job, centers, count), count)
            centers = replace_centers(centers, empty, far, rows)
            self.assign(centers)
        return centers
