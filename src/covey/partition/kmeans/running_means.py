"""Centers as the running means of the batches that they have been given."""

from typing import Any

from covey.data import Rows
from covey.distances.transforms import unit_length
from covey.ops import Array, SumGrid, ValueRange
from covey.partition.kmeans.distinct import far_candidates, farthest_rows, replace_centers
from covey.partition.kmeans.splits import sums_by_group

_TOWARD_ROW = 0.25


class RunningMeans:
    """Centers, each with the weight of the rows that it has averaged so far (Sculley, 2010)."""

    def __init__(
        self, centers: Array, counts: Array, value_range: ValueRange, spherical: bool
    ) -> None:
        self.centers, self.counts = centers, counts
        self._value_range, self._spherical = value_range, spherical
        self._sums: Array | None = None

    def step(self, batch: Rows, grid: SumGrid) -> Array:
        """Average in one batch, and return each of its rows' squared distance before that.

        `grid` must have room for all the batches until the next `reassign`.
        """
        ops = batch.ops
        if self._sums is None:
            self._before = self.centers, self.counts
            self._sums = grid.zeros(self.centers.shape[0], batch.X)
        labels = ops.nearest_center(batch.X, self.centers, self._value_range)
        squares = ops.paired_squares(batch.X, self.centers, labels)
        self._sums = ops.move_rows(self._sums, grid, batch.X, batch.weights, None, labels)
        centers, counts = self._before
        self.centers, weights, _ = ops.means(self._sums, grid, centers, self._spherical, counts)
        self.counts = counts + weights
        return squares

    def reassign(self, batch: Rows, squares: Array, ratio: float, give_up: bool = False) -> None:
        """Move low-count centers to points among the rows of `batch`, where that lowers the cost.

        A count is low if it is below `ratio` times the largest. Giving its rows, and
        one more, to the next center must cost less than the move saves. So the center of a rare,
        remote cluster stays. With `give_up`, a center that has had no row for long costs nothing.
        """
        xp, ops, k = batch.xp, batch.ops, self.centers.shape[0]
        self._sums = None
        starved = xp.nonzero(self.counts < ratio * xp.max(self.counts))[0]
        if starved.shape[0] == 0:
            return
        fed = self.centers[self.counts >= min(ratio, 1.0) * xp.max(self.counts)]
        idle = xp.take(self.centers, starved, axis=0)
        nearest = ops.nearest_center(batch.stored(idle), fed, self._value_range)
        gaps = ops.paired_squares(idle, fed, nearest)
        unit = 1.0 if batch.weights is None else xp.mean(batch.weights)
        losses = (xp.take(self.counts, starved) + unit) * gaps
        if give_up:
            is_late = ratio * xp.sum(self.counts) > 10 * k * unit
            losses = xp.where(is_late & (xp.take(self.counts, starved) == 0), 0.0, losses)
        gains, places = self._best_places(batch, squares, starved.shape[0], unit)
        # The cheapest centers to give up are paired with the best places.
        cheapest = xp.argsort(losses, stable=True)[: gains.shape[0]]
        count = int(xp.count_nonzero(xp.take(losses, cheapest) < gains))
        if count:
            leaving = xp.take(starved, cheapest[:count])
            chosen = xp.any(batch.arange(k)[:, None] == leaving, axis=1)
            self.centers = replace_centers(self.centers, chosen, places[:count, :], batch)
            self.counts = xp.where(chosen, unit, self.counts)

    def _best_places(
        self, batch: Rows, squares: Array, count: int, unit: Any
    ) -> tuple[Array, Array]:
        """Up to `count` places, best first, and what a center there would save on the rows seen."""
        xp, ops = batch.xp, batch.ops
        _, far = farthest_rows(batch, [far_candidates(batch, squares, count)], count)
        typical = batch.values_at(batch.arange(batch.n)[:: max(1, batch.n // (2 * count + 8))])
        own = ops.nearest_center(batch.stored(typical), self.centers, self._value_range)
        # In many dimensions a row is nearer to no other row than a mean is, but a place a short way
        # from the mean toward it splits the cluster.
        means = xp.take(self.centers, own, axis=0)
        splits = means + _TOWARD_ROW * (typical - means)
        places = xp.concat([far, unit_length(splits) if self._spherical else splits])
        nearest = ops.nearest_center(batch.X, places, self._value_range)
        left = ops.paired_squares(batch.X, places, nearest)
        # Other rows stand for their share of all those seen. A candidate's own row may be a lone
        # outlier.
        share = xp.sum(self.counts) / (unit * batch.n)
        saved = (squares - xp.minimum(left, squares)) * xp.where(left > 0, share, 1.0)
        gains = sums_by_group(batch, saved, batch.weights, nearest, places.shape[0])[0]
        order = xp.argsort(-gains, stable=True)[: min(count, places.shape[0])]
        return xp.take(gains, order), xp.take(places, order, axis=0)
