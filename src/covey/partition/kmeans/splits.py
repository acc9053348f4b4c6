"""Splitting clusters in two by 2-means, many clusters at a time."""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

from covey.data import Random, Rows
from covey.data.randomness import exact_running_sum
from covey.ops import Array, SumGrid, portable, to_host
from covey.ops.two_means import nearer_child
from covey.partition.ties import is_cheaper

# The most variance that is believed of a cluster, in squared gaps between its two seeds.
_SQUARED_GAPS_IN_VARIANCE = 4


@dataclass
class Node:
    """A cluster in the tree of splits."""

    members: Array
    center: Array
    weight: float
    cost: float
    children: "tuple[Node, ...] | None" = None  # once tried; empty if its rows are all the same


class Splitter(NamedTuple):
    rows: Rows
    grid: SumGrid
    random: Random
    by_distance: bool  # whether the second seed is drawn as k-means++ draws it
    runs: int
    max_iter: int
    tol: float
    spherical: bool

    def split(self, nodes: list[Node]) -> None:
        """Set the `children` of each node."""
        xp, g = self.rows.xp, len(nodes)
        members = xp.concat([node.members for node in nodes])
        batch = self.rows.take(members)
        ends = list(itertools.accumulate(node.members.shape[0] for node in nodes))
        bounds = xp.asarray([0, *ends], device=batch.device)
        clusters = xp.searchsorted(bounds[1:], batch.arange(batch.n), side="right")
        clusters = xp.astype(clusters, xp.int32)
        shifts = [self.tol * node.cost / node.weight / batch.d for node in nodes]
        least_shifts = xp.asarray(shifts, dtype=xp.float64, device=batch.device)

        best = self._attempt(batch, clusters, bounds, least_shifts)
        for _ in range(1, self.runs):
            other = self._attempt(batch, clusters, bounds, least_shifts)
            old, new = (costs[:g] + costs[g:] for _, _, costs, _ in (best, other))
            wins = xp.tile(is_cheaper(new, than=old), (2,))
            masks = wins[:, None], xp.take(wins, clusters), wins, wins
            best = tuple(map(xp.where, masks, other, best))

        halves, groups, costs, weights = best
        # Within each cluster, the members of the first half come before those of the second.
        first = groups < g
        firsts, seconds = members[first], members[~first]
        passed = xp.cumulative_sum(xp.astype(first, xp.int64), include_initial=True)
        cuts = to_host(xp.take(passed, bounds)).tolist()
        costs, weights = to_host(xp.stack([costs, weights])).tolist()
        for c, (node, start, end) in enumerate(zip(nodes, [0, *ends], ends, strict=False)):
            if weights[c] > 0 and weights[g + c] > 0:
                own = firsts[cuts[c] : cuts[c + 1]], seconds[start - cuts[c] : end - cuts[c + 1]]
                found = zip(own, (c, g + c), strict=True)
                node.children = tuple(Node(m, halves[h, :], weights[h], costs[h]) for m, h in found)
            else:
                node.children, node.center = (), batch.values_at(bounds[c : c + 1])[0, :]

    def _attempt(
        self, batch: Rows, clusters: Array, bounds: Array, least_shifts: Array
    ) -> tuple[Array, ...]:
        """The halves' centers, each row's half, and the halves' costs and weights."""
        xp, ops, g = batch.xp, batch.ops, least_shifts.shape[0]
        weights = (
            xp.ones_like(clusters, dtype=xp.float64) if batch.weights is None else batch.weights
        )
        firsts = self._draw(batch, weights, clusters, bounds, batch.weights is not None)
        squares = ops.paired_squares(batch.X, firsts, clusters)
        chances = squares if self.by_distance else xp.astype(squares > 0, xp.float64)
        uneven = self.by_distance or batch.weights is not None
        halves = xp.concat([firsts, self._draw(batch, chances * weights, clusters, bounds, uneven)])
        # A remote row can set a cluster's variance, but not the gap between two of its other rows.
        gaps = xp.mean(xp.square(halves[:g, :] - halves[g:, :]), axis=1)
        least_shifts = xp.minimum(least_shifts, self.tol * _SQUARED_GAPS_IN_VARIANCE * gaps)
        halves = ops.fit_two_means(
            ops,
            batch.X,
            batch.weights,
            batch.value_range._replace(
                largest=max(batch.value_range.largest, float(self.spherical))
            ),
            self.grid,
            clusters,
            halves,
            self.max_iter,
            least_shifts,
            self.spherical,
        )
        groups = nearer_child(ops, batch.X, clusters, halves)
        squares = ops.paired_squares(batch.X, halves, groups)
        return halves, groups, *sums_by_group(batch, squares, batch.weights, groups, 2 * g)

    def _draw(
        self, batch: Rows, chances: Array, clusters: Array, bounds: Array, uneven: bool
    ) -> Array:
        """The values of one row from each cluster."""
        xp, g = batch.xp, bounds.shape[0] - 1
        if uneven:  # one cluster's chances could vanish beside another's
            totals = sums_by_group(batch, chances, None, clusters, g)[0]
            chances = chances / xp.take(xp.where(totals > 0, totals, 1.0), clusters)
        running = xp.concat([xp.zeros_like(chances[:1]), exact_running_sum(chances)])
        low, high = xp.take(running, bounds[:-1]), xp.take(running, bounds[1:])
        targets = low + self.random.uniform(batch, g) * (high - low)
        found = xp.searchsorted(running, targets, side="right")
        return batch.values_at(xp.minimum(found, bounds[1:]) - 1)


def sums_by_group(
    batch: Rows, values: Array, weights: Array | None, groups: Array, count: int
) -> tuple[Array, Array]:
    """Each group's weighted sum of `values`, and its weight."""
    column = batch.xp.reshape(values, (-1, 1))
    heaviest = None if weights is None else portable.value_range(weights[:, None])
    grid = SumGrid.for_rows(batch.n, batch.ops.value_range(column), heaviest)
    sums = batch.ops.move_rows(grid.zeros(count, column), grid, column, weights, None, groups)
    totals, weight = grid.totals(sums)
    return totals[:, 0], weight
