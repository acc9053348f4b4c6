"""Lloyd's algorithm: assign each block of rows, add the blocks' sums, and move the centres."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from covey.data import Rows
from covey.distances.transforms import unit_length
from covey.ops import Array, Extent, SumGrid, namespace, to_host
from covey.partition.distinct import distinct_rows, farthest_rows, replace_centres


class Solution(NamedTuple):
    centres: Array
    labels: Array
    cost: float
    n_iter: int
    n_filled: int  # fewer than the centres only if the distinct rows are


class _Block:
    """Some rows, with the labels, bounds and sums that stay beside them."""

    def __init__(self, rows: Rows, k: int, extent: Extent, grid: SumGrid) -> None:
        self.rows, self.grid = rows, grid
        self.assigner = rows.ops.assigner(rows.X, k, extent)
        self.labels: Array | None = None
        self.sums = grid.zeros(k, rows.X)

    def assign(self, centres: Array) -> Array:
        rows, old = self.rows, self.labels
        self.labels = self.assigner.assign(centres)
        self.sums = rows.ops.move_rows(self.sums, self.grid, rows.X, rows.weights, old, self.labels)
        return self.sums


class Lloyd:
    """Runs k-means on one set of rows, from any number of starts.

    `extent` covers the rows and the starts. With `spherical`, centres are kept at unit length.
    """

    def __init__(self, rows: Rows, k: int, extent: Extent, spherical: bool = False) -> None:
        self.rows, self.k, self.spherical = rows, k, spherical
        self._grid = rows.sum_grid()
        self._blocks = [_Block(block, k, extent, self._grid) for block in rows.blocks()]

    def run(
        self, centres: Array, max_iter: int, tol: float, tick: Callable[[], object]
    ) -> Solution:
        """Iterate until the centres' squared shift is within `tol` of the columns' mean variance.

        The sums are exact, so the shift is exactly 0 once no label changes.
        """
        xp = self.rows.xp
        for n_iter in range(1, max_iter + 1):  # noqa: B007
            self.assign(centres)
            moved = self.means(centres)
            report = xp.stack([xp.sum(xp.square(moved - centres)), xp.min(self.weights)])
            shift, least_weight = to_host(report)
            if least_weight == 0:
                filled = self._fill_empty(centres)
                if self.n_filled < self.k:
                    return self.solution(filled, n_iter)
                moved = self.means(filled)
                shift = float(xp.sum(xp.square(moved - centres)))
            centres = moved
            tick()
            if shift == 0:
                return self.solution(centres, n_iter)
            if tol > 0 and shift <= tol * self.variance:
                break
        return self.finish(centres, n_iter)

    def assign(self, centres: Array) -> None:
        """Give each row to its nearest centre, and set each cluster's `totals` and `weights`."""
        first, *others = (block.assign(centres) for block in self._blocks)
        self.totals, self.weights = self._grid.totals(sum(others, first))
        self.n_filled = self.k

    def means(self, centres: Array) -> Array:
        return cluster_means(self.totals, self.weights, centres, self.spherical)

    def finish(self, centres: Array, n_iter: int) -> Solution:
        """The solution with these centres, once none of them is without rows."""
        self.assign(centres)
        return self.solution(self._fill_empty(centres), n_iter)

    def solution(self, centres: Array, n_iter: int) -> Solution:
        """The solution with the centres of the last `assign`."""
        cost = float(self.rows.weighted_sum(self.squares(centres)))
        return Solution(centres, self.labels, cost, n_iter, self.n_filled)

    @property
    def labels(self) -> Array:
        return self.rows.xp.concat([block.labels for block in self._blocks])

    def squares(self, centres: Array) -> Array:
        """Each row's squared distance to its own centre."""
        ops = self.rows.ops
        return self.rows.xp.concat(
            [ops.paired_squares(b.rows.X, centres, b.labels) for b in self._blocks]
        )

    @cached_property
    def variance(self) -> float:
        """The mean of the columns' weighted variances."""
        xp, weight = self.rows.xp, self.rows.xp.sum(self.weights)
        mean = xp.sum(self.totals, axis=0, keepdims=True) / weight
        squares = self.squares(xp.tile(mean, (self.k, 1)))
        return float(self.rows.weighted_sum(squares) / weight) / self.rows.d

    @cached_property
    def _distinct(self) -> Array:
        return distinct_rows(self.rows, self.k)

    def _fill_empty(self, centres: Array) -> Array:
        """Move the centres that the last `assign` left empty to the rows farthest from theirs."""
        rows, xp = self.rows, self.rows.xp
        # A centre on a row keeps that row, so each round fills at least one for good.
        for _ in range(self.k):
            empty = self.weights == 0
            count = int(xp.count_nonzero(empty))
            if count == 0:
                break
            if (found := self._distinct.shape[0]) < self.k:
                centres = rows.values_at(xp.take(self._distinct, rows.arange(self.k) % found))
                self.assign(centres)
                self.n_filled = found
                break
            far = farthest_rows(rows, self.squares(centres), count)
            centres = replace_centres(centres, empty, rows.values_at(far), rows)
            self.assign(centres)
        return centres


def cluster_means(totals: Array, weights: Array, previous: Array, spherical: bool) -> Array:
    """Each cluster's mean, or its mean direction. A cluster that has none keeps its centre."""
    xp = namespace(totals)
    means = totals / xp.where(weights > 0, weights, 1.0)[:, None]
    if spherical:
        means = unit_length(means)
        weights = xp.vecdot(means, means)
    return xp.where((weights > 0)[:, None], means, previous)
