"""Distances from rows to other rows of the same set, which need no matrix of them all."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from covey.config import get_config
from covey.data import Random, Rows
from covey.data.randomness import RowSampler
from covey.ops import Array, Distance, Term, namespace
from covey.ops.arrays import row_blocks

# A batch of candidates has about this many distances. It decides the order of the swaps, so the
# memory budget has no say in it.
_BATCH_PAIRS, _BATCH_STEP = 2**20, 32
# Narrower rows cost less to measure again than to keep.
_NARROWEST_KEPT = 24
# What stands for an infinite KL divergence. A finite one is below 745.
_VAST = 1e6
# Costs that differ by less than this share are equal, for `pairwise` rounds by up to 1e-11.
NOISE = 1e-10


class Nearest(NamedTuple):
    """For each row, its nearest center and the next nearest, with their distances."""

    labels: Array
    first: Array
    runners_up: Array
    second: Array


class Dissimilarities:
    """The distances among `rows`, which are transformed, or are those of a square matrix."""

    def __init__(self, rows: Rows, distance: Distance) -> None:
        self.rows, self._distance = rows, distance
        self._matrix = rows.X if distance.term == Term.PRECOMPUTED else None
        # Each batch reads all the rows again, which for wide rows needs more candidates to repay.
        wide = rows.d // 64 if self._matrix is None else 0
        steps = max(1, _BATCH_PAIRS // (rows.n * _BATCH_STEP), min(wide, 8))
        width = steps * _BATCH_STEP
        self.batches = [slice(i, min(i + width, rows.n)) for i in range(0, rows.n, width)]

    def keep_matrix(self) -> None:
        """Measure every pair once and for all, if that saves time and fits the budget."""
        rows, term = self.rows, self._distance.term
        costly = rows.d >= _NARROWEST_KEPT or term >= Term.POWER or len(self.batches) == 1
        copies = 3 if term == Term.KL else 1
        fits = 8 * copies * rows.n**2 <= get_config().memory_budget * 3 / 4
        if self._matrix is None and costly and fits:
            self._matrix = self._measure(rows.X, rows.X)

    def to_batch(self, batch: slice) -> Array:
        """From every row to one of `batches`."""
        if self._matrix is None:
            return self._measure(self.rows.X, self.rows.X[batch, :])
        return self.rows.xp.astype(self._matrix[:, batch], self.rows.xp.float64, copy=False)

    def to_rows(self, targets: Array, sources: Array | None = None) -> Array:
        """From the rows `sources`, which are by default all, to the rows `targets`."""
        xp, X = self.rows.xp, self.rows.X
        if self._matrix is None:
            own = X if sources is None else xp.take(X, sources, axis=0)
            return self._measure(own, xp.take(X, targets, axis=0))
        if sources is None and self._distance.term not in (Term.PRECOMPUTED, Term.KL):
            return xp.take(self._matrix, targets, axis=0).T  # rows are read faster than columns
        sources = self.rows.arange(self.rows.n) if sources is None else sources
        return xp.astype(self._matrix[sources[:, None], targets[None, :]], xp.float64, copy=False)

    def _measure(self, X: Array, Y: Array) -> Array:
        xp = self.rows.xp
        found = self.rows.ops.pairwise(X, Y, self._distance, xp.float64)
        return xp.where(found < _VAST, found, _VAST) if self._distance.term == Term.KL else found

    def nearest(self, targets: Array, sources: Array) -> Nearest:
        """The two nearest of the rows `targets`, for each of the rows `sources`."""
        copied = self.rows.d // 8 if self._matrix is None else 0
        blocks = row_blocks(self.rows.X, sources.shape[0], targets.shape[0] + copied)
        return two_nearest(self.to_rows(targets, sources[block]) for block in blocks)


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
            candidates, blocks = everyone, map(table.to_batch, table.batches)
        else:
            shares = replace(rows, weights=weights * closest if step else weights)
            drawn = RowSampler(shares, random).draw(_BATCH_STEP - 1)
            # Once no cost is left, the rows that are drawn may all be taken.
            candidates = xp.concat([drawn, xp.argmin(xp.astype(taken, xp.int8), keepdims=True)])
            blocks = map(table.to_rows, [candidates])
        costs = xp.concat([_costs(block, closest, weights) for block in blocks])
        costs = xp.where(xp.take(taken, candidates), xp.inf, costs)
        chosen.append(xp.take(candidates, first_least(costs, xp.min(costs) * NOISE)))
        closest = xp.minimum(closest, table.to_rows(chosen[-1])[:, 0])
        taken = taken | (everyone == chosen[-1])
    return xp.concat(chosen)


def first_least(values: Array, slack: Array) -> Array:
    """The first place, of shape (1,), within `slack` of the least: rounding must not choose."""
    xp = namespace(values)
    return xp.argmax(xp.astype(values <= xp.min(values) + slack, xp.int8), keepdims=True)


def _costs(distances: Array, closest: Array, weights: Array) -> Array:
    """The cost if each column's candidate were one more medoid."""
    return weights @ namespace(distances).minimum(distances, closest[:, None])
