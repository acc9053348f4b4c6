"""The costs that seeding draws from, for rows in any number of blocks and seeds in any number."""

import uuid
from typing import NamedTuple, cast

from covey.data import Rows
from covey.data.randomness import exact_running_sum
from covey.ops import SQUARED_EUCLIDEAN, Array, SumGrid, ValueRange, to_host
from covey.ops.arrays import row_blocks


class _Seeds(NamedTuple):
    name: str
    values: Array
    value_range: ValueRange


class _Caches(NamedTuple):
    name: str
    known: int  # the seeds that are accounted for
    closest: Array
    owner: Array


class BlockSeeder:
    """A `covey.ops.contracts.Seeder` that can also take many seeds at once."""

    def __init__(self, rows: Rows, seeds: Array) -> None:
        self._rows, self._name, self.seeds = rows, uuid.uuid4().hex, seeds

    def add(self, indices: Array) -> None:
        self.seeds = self._rows.xp.concat([self.seeds, self._rows.values_at(indices)])

    def draw(self, uniforms: Array) -> Array:
        rows, xp = self._rows, self._rows.xp
        firsts, totals = zip(*rows.map(_block_total, self._job()), strict=True)
        running = to_host(xp.stack(totals)).cumsum().tolist()
        self.cost = running[-1]  # as of the last draw
        spans = dict(zip(firsts, zip([0.0, *running], running, strict=False), strict=True))
        return rows.map_sum(_block_draws, self._job(), spans, uniforms * self.cost)

    def gains(self, candidates: Array) -> Array:
        self._candidates = self._rows.values_at(candidates)
        return self._rows.map_sum(_block_gains, self._job(), self._candidates)

    def accept(self, position: Array) -> None:
        xp = self._rows.xp
        chosen = xp.take(self._candidates, xp.reshape(position, (1,)), axis=0)
        self.seeds = xp.concat([self.seeds, chosen])

    def seed_weights(self) -> Array:
        """The weight of the rows nearest to each seed."""
        grid = self._rows.sum_grid(ValueRange(1.0, 1.0, 1))
        return grid.totals(self._rows.map_sum(_block_weights, self._job(), grid))[1]

    def _job(self) -> _Seeds:
        return _Seeds(self._name, self.seeds, self._rows.value_range)


def _updated(block: Rows, seeds: _Seeds) -> _Caches:
    xp, cache = block.xp, cast(_Caches, block.cache.get("seeds"))
    known = cache.known if cache and cache.name == seeds.name else 0
    if known < seeds.values.shape[0]:
        new = seeds.values[known:, :]
        owner = block.ops.nearest_center(block.X, new, seeds.value_range)
        closest = block.ops.paired_squares(block.X, new, owner)
        if known:
            owner = xp.where(closest < cache.closest, owner + known, cache.owner)
            closest = xp.minimum(closest, cache.closest)
        block.cache["seeds"] = cache = _Caches(seeds.name, seeds.values.shape[0], closest, owner)
    return cache


def _block_total(block: Rows, seeds: _Seeds) -> tuple[int, Array]:
    return block.first, block.weighted_sum(_updated(block, seeds).closest)


def _block_draws(
    block: Rows, seeds: _Seeds, spans: dict[int, tuple[float, float]], targets: Array
) -> Array:
    """The rows for the targets that fall in this block's span of the running cost, and else 0."""
    xp, (low, high) = block.xp, spans[block.first]
    closest = _updated(block, seeds).closest
    running = exact_running_sum(closest if block.weights is None else closest * block.weights)
    found = xp.astype(xp.searchsorted(running, targets - low, side="right"), xp.int64)
    found = xp.where(found < block.n, found, block.n - 1) + block.first
    return xp.where((low <= targets) & (targets < high), found, 0)


def _block_gains(block: Rows, seeds: _Seeds, candidates: Array) -> Array:
    xp, closest, total = block.xp, _updated(block, seeds).closest, 0.0
    for span in row_blocks(block.X, block.n, max(candidates.shape[0], block.d // 8)):
        squares = block.ops.pairwise(block.X[span, :], candidates, SQUARED_EUCLIDEAN, xp.float64)
        saved = closest[span][:, None] - xp.minimum(squares, closest[span][:, None])
        weights = 1.0 if block.weights is None else block.weights[span][:, None]
        total = total + xp.sum(saved * weights, axis=0)
    return total


def _block_weights(block: Rows, seeds: _Seeds, grid: SumGrid) -> Array:
    ones = block.xp.ones((block.n, 1), dtype=block.X.dtype, device=block.device)
    sums = grid.zeros(seeds.values.shape[0], ones)
    return block.ops.move_rows(sums, grid, ones, block.weights, None, _updated(block, seeds).owner)
