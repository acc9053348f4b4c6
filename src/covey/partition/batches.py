"""Centres as the running means of the batches that they have been given."""

from covey.data import Rows
from covey.ops import Array, Extent, SumGrid
from covey.partition.distinct import farthest_rows, replace_centres
from covey.partition.lloyd import cluster_means


class RunningMeans:
    """Centres, each with the weight of the rows that it has averaged so far (Sculley, 2010)."""

    def __init__(self, centres: Array, counts: Array, extent: Extent, spherical: bool) -> None:
        self.centres, self.counts = centres, counts
        self._extent, self._spherical = extent, spherical

    def step(self, batch: Rows, grid: SumGrid) -> Array:
        """Average in one batch, and return each of its rows' squared distance before that."""
        ops, k = batch.ops, self.centres.shape[0]
        labels = ops.nearest_centre(batch.X, self.centres, self._extent)
        squares = ops.paired_squares(batch.X, self.centres, labels)
        sums = ops.move_rows(grid.zeros(k, batch.X), grid, batch.X, batch.weights, None, labels)
        totals, weights = grid.totals(sums)
        totals = totals + self.centres * self.counts[:, None]
        self.counts = self.counts + weights
        # A count of 0 marks the centres that got no row, and those stay exactly where they are.
        changed = batch.xp.where(weights > 0, self.counts, 0.0)
        self.centres = cluster_means(totals, changed, self.centres, self._spherical)
        return squares

    def reassign(self, batch: Rows, squares: Array, ratio: float) -> None:
        """Move starved centres to the rows of `batch` that were served worst, where that pays.

        A centre is starved if its count is below `ratio` times the largest. Giving its rows, and
        one more, to the next centre must cost less than the move saves. So the centre of a rare,
        remote cluster stays.
        """
        xp, ops, k = batch.xp, batch.ops, self.centres.shape[0]
        starved = xp.nonzero(self.counts < ratio * xp.max(self.counts))[0]
        if starved.shape[0] == 0:
            return
        fed = self.centres[self.counts >= min(ratio, 1.0) * xp.max(self.counts)]
        idle = xp.take(self.centres, starved, axis=0)
        gaps = ops.paired_squares(idle, fed, ops.nearest_centre(idle, fed, self._extent))
        unit = 1.0 if batch.weights is None else xp.mean(batch.weights)
        losses = (xp.take(self.counts, starved) + unit) * gaps
        far = farthest_rows(batch, squares, starved.shape[0])
        # The cheapest centres to give up are paired with the farthest rows.
        cheapest = xp.argsort(losses, stable=True)[: far.shape[0]]
        count = int(xp.count_nonzero(xp.take(losses, cheapest) < unit * xp.take(squares, far)))
        if count:
            leaving = xp.take(starved, cheapest[:count])
            chosen = xp.any(batch.arange(k)[:, None] == leaving, axis=1)
            self.centres = replace_centres(
                self.centres, chosen, batch.values_at(far[:count]), batch
            )
            self.counts = xp.where(chosen, unit, self.counts)
