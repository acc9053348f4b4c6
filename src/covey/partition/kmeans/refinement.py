"""Moving centers from where they are least use to where they are most.

Lloyd's algorithm cannot carry a center across the data: two may share one cluster while a third
serves two. Like Fritzke's breathing k-means (arXiv 2006.15666), this takes centers from the first
kind of place to the second. It keeps their number fixed, so that Lloyd's bounds stay valid, and it
measures both sides of a move: what merging two clusters costs, and what halving one gains.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from covey.data import Random, Rows
from covey.data.randomness import RowSampler
from covey.ops import Array, to_host
from covey.ops.two_means import nearer_child
from covey.partition.kmeans.lloyd import Lloyd, Solution
from covey.partition.scales import nearest_other_centers
from covey.partition.ties import is_cheaper

_HALVING_STEPS, _TRIAL_STEPS, _SAMPLE_PER_CLUSTER = 3, 4, 64
# The passes that the trials may make, however few the first run needed.
_LEAST_PASSES = 24
# A move whose gain is this share of its cost is tried, since the neighbors settling adds more.
_HOPEFUL = 0.2
# Lloyd's steps alone gain a little. A trial must gain this share of one cluster's cost a move.
_WORTHWHILE = 0.02


class _Move(NamedTuple):
    kept: int  # takes the merged cluster
    freed: int  # takes one half of the split one
    split: int
    is_certain: bool


class _Plan(NamedTuple):
    moves: list[_Move]  # on different clusters, best first
    values: Array  # k rows each of: the centers, their merges, first halves and second halves


def refine(
    lloyd: Lloyd,
    start: Solution,
    random: Random,
    max_iter: int,
    tol: float,
    tick: Callable[[], object],
) -> Solution:
    """A solution that costs no more than `start`, from half as many passes as that took."""
    if lloyd.k < 3 or start.cost == 0:
        return start
    best, n_iter, most_moves, plan = start, start.n_iter, lloyd.k, None
    last = min(n_iter + max(n_iter // 2, _LEAST_PASSES), max_iter - _TRIAL_STEPS)
    # A sample is enough to propose moves, since all the rows then judge them.
    rows, size = lloyd.rows, _SAMPLE_PER_CLUSTER * lloyd.k + 2048
    sample = random.sample(rows, size)[0] if rows.n > size else rows.take(rows.arange(rows.n))
    while n_iter < last and most_moves > 0:
        plan = plan or _plan(lloyd, sample, best.centers, random)
        certain = sum(move.is_certain for move in plan.moves)
        count = min(certain or len(plan.moves), most_moves)
        if count == 0:
            break
        trial = lloyd.run(_moved(lloyd, plan, count), _TRIAL_STEPS, tol, tick)
        n_iter += trial.n_iter
        if trial.cost > best.cost * (1 - _WORTHWHILE * count / lloyd.k):
            most_moves = count // 2
        if is_cheaper(trial.cost, than=best.cost * (1 - _WORTHWHILE / 4 / lloyd.k)):
            best, plan = trial, None
    if best is not start:
        best = lloyd.run(best.centers, max_iter - n_iter, tol, tick)
        n_iter += best.n_iter
    return best._replace(n_iter=n_iter)


def _plan(lloyd: Lloyd, sample: Rows, centers: Array, random: Random) -> _Plan:
    xp, k = lloyd.rows.xp, lloyd.k
    lloyd.assign(centers)
    partners, costs = nearest_other_centers(lloyd.rows, centers, lloyd.means.weights)
    both = lloyd.sums + xp.take(lloyd.sums, partners, axis=1)
    merged = lloyd.rows.ops.means(both, lloyd.job.grid, centers, lloyd.spherical).centers
    halves, gains = _halve(lloyd, sample, centers, random)
    found = to_host(xp.stack([xp.astype(partners, xp.float64), costs, gains])).tolist()
    values = xp.concat([centers, merged, halves[:k, :], halves[k:, :]])
    return _Plan(_pair_up(*found), values)


def _halve(lloyd: Lloyd, sample: Rows, centers: Array, random: Random) -> tuple[Array, Array]:
    """The means of every cluster's two halves after a few steps of 2-means, and what they gain."""
    xp, ops, k = sample.xp, sample.ops, lloyd.k
    clusters, grid = ops.nearest_center(sample.X, centers, lloyd.job.value_range), sample.sum_grid()
    # Rows lie along the directions in which the data varies, so the first cut faces a random row.
    faced = sample.values_at(RowSampler(sample, random).draw(k))
    halves, old = xp.concat([faced, 2 * centers - faced]), None
    sums, unsplit = grid.zeros(2 * k, sample.X), xp.concat([centers, centers])
    for _ in range(_HALVING_STEPS):
        new = nearer_child(ops, sample.X, clusters, halves)
        sums, old = ops.move_rows(sums, grid, sample.X, sample.weights, old, new), new
        halves, weights, _ = ops.means(sums, grid, unsplit, lloyd.spherical)
    both = weights[:k] + weights[k:]
    share = weights[:k] / xp.where(both > 0, both, 1.0)
    squares = xp.sum(xp.square(halves[:k, :] - halves[k:, :]), axis=1)
    return halves, squares * share * (1 - share) * lloyd.means.weights


def _pair_up(partners: list[float], costs: list[float], gains: list[float]) -> list[_Move]:
    """The greatest gains with the cheapest merges, using no cluster twice."""
    clusters = range(len(costs))
    # A merge is listed from both ends, and rounding must not choose between them.
    merges = sorted(clusters, key=lambda c: (_rounded(costs[c]), c))[::-1]
    moves, used = [], set()
    for split in sorted(clusters, key=lambda c: (-_rounded(gains[c]), c)):
        if split in used:
            continue
        used.add(split)
        while merges and used & {merges[-1], int(partners[merges[-1]])}:
            merges.pop()
        if not merges or gains[split] <= _HOPEFUL * costs[merges[-1]]:
            break
        kept = merges.pop()
        used |= {kept, int(partners[kept])}
        moves.append(_Move(kept, int(partners[kept]), split, gains[split] > costs[kept]))
    return moves


def _rounded(value: float) -> float:
    mantissa, exponent = math.frexp(value)
    return math.ldexp(round(mantissa * 2**24), exponent - 24)


def _moved(lloyd: Lloyd, plan: _Plan, count: int) -> Array:
    k = lloyd.k
    sources = list(range(k))
    for kept, freed, split, _ in plan.moves[:count]:
        sources[kept], sources[split], sources[freed] = k + kept, 2 * k + split, 3 * k + split
    xp = lloyd.rows.xp
    return xp.take(plan.values, xp.asarray(sources, device=lloyd.rows.device), axis=0)
