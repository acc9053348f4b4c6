"""Distances from rows to other rows of the same set, which need no matrix of them all."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from covey.config import get_config
from covey.data import Random
from covey.data.randomness import RowSampler
from covey.distances.space import ALL, Selection, Space
from covey.ops import Array, Term, namespace
from covey.ops.arrays import row_blocks
from covey.partition.ties import TOLERANCE, first_least

# A batch of candidates has about this many distances. It decides the order of the swaps, so it
# does not depend on the memory budget.
_BATCH_PAIRS, _BATCH_STEP = 2**20, 32
# Narrower rows cost less to measure again than to keep.
_NARROWEST_KEPT = 24
# What stands for an infinite KL divergence. A finite one is below 745.
_VAST = 1e6


class Nearest(NamedTuple):
    """For each row, its nearest center and the next nearest, with their distances."""

    labels: Array
    first: Array
    runners_up: Array
    second: Array


class Dissimilarities:
    """The distances of a `Space`, all finite, and the batches that its rows are candidates in."""

    def __init__(self, space: Space) -> None:
        self.rows, self._space, n = space.rows, space, space.n
        self._may_be_infinite = space.distance.term == Term.KL
        # Each batch reads all the rows again, which for wide rows needs more candidates to repay.
        steps = max(1, _BATCH_PAIRS // (n * _BATCH_STEP), min(space.n_coordinates // 64, 8))
        width = steps * _BATCH_STEP
        self.batches = [slice(i, min(i + width, n)) for i in range(0, n, width)]

    def keep_matrix(self) -> None:
        """Measure every pair once and for all, if that saves time and fits the budget."""
        space = self._space
        costly = space.n_coordinates >= _NARROWEST_KEPT or space.distance.term.traits.costly
        fits = 8 * space.n**2 <= get_config().memory_budget * 3 / 4
        if fits and (costly or len(self.batches) == 1):
            self._space = space.stored()

    def to(self, targets: Selection, sources: Selection = ALL) -> Array:
        found, xp = self._space.block(sources, targets), self.rows.xp
        return xp.where(found < _VAST, found, _VAST) if self._may_be_infinite else found

    def nearest(self, targets: Array, sources: Array) -> Nearest:
        """The two nearest of the rows `targets`, for each of the rows `sources`."""
        width = targets.shape[0] + self._space.n_coordinates // 8
        blocks = row_blocks(self.rows.X, sources.shape[0], width)
        return two_nearest(self.to(targets, sources[block]) for block in blocks)


def two_nearest(blocks: Iterator[Array]) -> Nearest:
    """The two least of each row of some blocks of distances, with ties to the lowest column."""
    parts = []
    for distances in blocks:
        xp = namespace(distances)
        columns = xp.arange(distances.shape[1], dtype=xp.int64, device=distances.device)
        labels = xp.argmin(distances, axis=1, keepdims=True)
        others = xp.where(columns == labels, xp.inf, distances)
        runners_up = xp.argmin(others, axis=1, keepdims=True)
        first = xp.take_along_axis(distances, labels, axis=1)
        parts.append((labels, first, runners_up, xp.take_along_axis(others, runners_up, axis=1)))
    return Nearest(*(xp.concat(part)[:, 0] for part in zip(*parts, strict=True)))


def greedy_medoids(table: Dissimilarities, k: int, random: Random | None) -> Array:
    """`k` different rows, each the candidate that lowers the cost most.

    With no `random`, every row is a candidate, which is PAM's BUILD. Otherwise a few are drawn,
    by their share of the cost.
    """
    rows, xp = table.rows, table.rows.xp
    everyone, chosen = rows.arange(rows.n), []
    weights = xp.ones_like(everyone, dtype=xp.float64) if rows.weights is None else rows.weights
    closest, taken = xp.full_like(weights, xp.inf), everyone < 0
    for step in range(k):
        if random is None:
            candidates, blocks = everyone, map(table.to, table.batches)
        else:
            shares = replace(rows, weights=weights * closest if step else weights)
            drawn = RowSampler(shares, random).draw(_BATCH_STEP - 1)
            # Once no cost is left, the rows that are drawn may all be taken.
            candidates = xp.concat([drawn, xp.argmin(xp.astype(taken, xp.int8), keepdims=True)])
            blocks = map(table.to, [candidates])
        costs = xp.concat([_costs(block, closest, weights) for block in blocks])
        costs = xp.where(xp.take(taken, candidates), xp.inf, costs)
        chosen.append(xp.take(candidates, first_least(costs, xp.min(costs) * TOLERANCE)))
        closest = xp.minimum(closest, table.to(chosen[-1])[:, 0])
        taken = taken | (everyone == chosen[-1])
    return xp.concat(chosen)


def _costs(distances: Array, closest: Array, weights: Array) -> Array:
    """The cost if each column's candidate were one more medoid."""
    return weights @ namespace(distances).minimum(distances, closest[:, None])
