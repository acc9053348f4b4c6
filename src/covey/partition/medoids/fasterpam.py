"""FasterPAM (Schubert and Rousseeuw), with the candidates taken a batch at a time."""

from collections.abc import Callable

from covey.ops import Array, to_host
from covey.partition.medoids.dissimilarities import Dissimilarities, Nearest
from covey.partition.scales import remote_limit
from covey.partition.ties import TOLERANCE, first_least

_HARMLESS = 100


class Swaps:
    """Improves some medoids by swapping them for other rows."""

    def __init__(self, table: Dissimilarities, medoids: Array) -> None:
        self._table, self.medoids, rows = table, medoids, table.rows
        self._nearest = table.nearest(medoids, rows.arange(rows.n))
        self.n_iter, self.converged = 0, False
        self._limit: Array | None = None  # set while some rows are remote from every medoid

    @property
    def cost(self) -> Array:
        return self._table.rows.weighted_sum(self._nearest.first)

    def run(self, max_iter: int, tick: Callable[[], object]) -> None:
        """Cycle through the batches until no swap lowers the cost, for up to `max_iter` rounds."""
        count, settled = len(self._table.batches), 0
        for step in range(max_iter * count):
            rounds, number = divmod(step, count)
            batch = self._table.batches[number]
            distances = self._table.to(batch)
            if number == 0 or self._limit is not None:
                self._find_remote_rows()
            settled += 1
            for _ in range(self._table.rows.n):
                if not self._swap_best(distances, batch.start):
                    break
                settled = 1
            else:
                settled = 0
            self.n_iter, self.converged = rounds + 1, settled == count
            tick()
            if self.converged:
                return

    def _find_remote_rows(self) -> None:
        rows, first = self._table.rows, self._nearest.first
        limit = remote_limit(rows, first)
        # Nearer rows than these leave the margin far below any gain that matters.
        self._limit = limit if bool(rows.xp.any(first > _HARMLESS * limit)) else None

    def _swap_best(self, distances: Array, start: int) -> bool:
        """Make the best swap with a batch of rows from `start` on, if it lowers the cost."""
        rows, k = self._table.rows, self.medoids.shape[0]
        xp, (labels, first, _, second) = rows.xp, self._nearest
        cost, compared = self.cost, distances
        if self._limit is not None:
            # The margin for a remote row's rounding would hide the gains of all the other rows. So
            # its rounding is removed instead, and it adds little to the margin.
            cost, own = rows.weighted_sum(xp.minimum(first, self._limit)), first[:, None]
            is_same = (own > self._limit) & (xp.abs(distances - own) <= TOLERANCE * own)
            compared = xp.where(is_same, own, distances)
        changes = rows.dense_ops.swap_changes(compared, labels, first, second, rows.weights, k)
        changes = xp.reshape(changes.T, (-1,))
        margin = xp.maximum(cost, -xp.min(changes)) * TOLERANCE
        # The best must gain twice the margin, so that its equals gain for certain too.
        best = int(
            to_host(xp.where(xp.min(changes) < -2 * margin, first_least(changes, margin), -1))[0]
        )
        if best < 0:
            return False
        column, leaving = divmod(best, k)
        self.medoids = xp.where(rows.arange(k) == leaving, start + column, self.medoids)
        self._nearest = self._after_swap(leaving, distances[:, column])
        return True

    def _after_swap(self, place: int, distances: Array) -> Nearest:
        """The two nearest, now that the medoid at `place` is a new one at these `distances`."""
        xp, (labels, first, runners_up, second) = self._table.rows.xp, self._nearest
        distances = xp.asarray(distances, copy=True)  # a column is slow to read more than once
        wins, places = distances < first, distances < second
        updated = Nearest(
            xp.where(wins, place, labels),
            xp.minimum(distances, first),
            xp.where(wins, labels, xp.where(places, place, runners_up)),
            xp.minimum(xp.maximum(distances, first), second),
        )
        # Only the rows that have lost one of their two must look at all the medoids again.
        stale = (labels == place) | (runners_up == place)
        sources = xp.nonzero(stale)[0]
        if sources.shape[0]:
            for values, found in zip(
                updated, self._table.nearest(self.medoids, sources), strict=True
            ):
                values[stale] = found
        return updated
