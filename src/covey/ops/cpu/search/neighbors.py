"""The k nearest rows, for short lists: an insertion sort in all the lanes of a tile at once."""

import math
from typing import NamedTuple

import numpy as np

from covey.config import get_config
from covey.ops.core_distances import CoreNeighbors, core_rdists_of
from covey.ops.cpu.runtime.atomics import first_bit
from covey.ops.cpu.runtime.jit import Floats, Ints, aligned, inline, kernel
from covey.ops.cpu.runtime.pool import Tasks, claimed
from covey.ops.cpu.search import traversal
from covey.ops.cpu.search.boxes import NO_ROW
from covey.ops.cpu.search.index import SearchIndex
from covey.ops.cpu.search.long_lists import most_needed, select_nearest
from covey.ops.cpu.search.traversal import OUTSIDE, ROOT, Walk, run_walks, set_reach, true_rdist
from covey.ops.cpu.simd.lowering import HELD_DOUBLES
from covey.ops.cpu.simd.vector import LANES, bits, full_like, load, maximum, minimum, store, where

# Insertion into sorted lists costs k^2 a query, and beyond these lengths quickselect is quicker.
_LONGEST_SORTED, _LONGEST_FOR_CORES = 384, 96


class _Lists(NamedTuple):
    """A tile's neighbors so far. Rows are held as floats, so that they move as the rdists do."""

    rdists: np.ndarray  # (1 + k, LANES), sorted in each lane; the first is below any rdist
    rows: np.ndarray
    candidates: np.ndarray  # (3, LANES): for each lane an rdist, the float before that, and a row
    waiting: np.ndarray  # (LANES, 2): a pick, and the lanes of a leaf that it has yet to try


def nearest(
    queries: SearchIndex, targets: SearchIndex, k: int, limit: float = math.inf
) -> tuple[np.ndarray, np.ndarray]:
    if k > _LONGEST_SORTED:
        return select_nearest(queries, targets, k, limit)[:2]
    rdists, rows = np.empty((len(queries.X), k)), np.empty((len(queries.X), k), np.int64)
    run_walks(find_nearest, queries, targets, limit, rdists, rows, scratch=lambda: _new_lists(k))
    return rdists, rows


def core_neighbors(
    queries: SearchIndex,
    targets: SearchIndex,
    k: int,
    enough: int,
    weights: np.ndarray | None = None,
) -> CoreNeighbors:
    longest = max(k, most_needed(enough, weights))
    fits = longest <= 2 * k or 64 * len(queries.X) * longest <= get_config().memory_budget
    if longest > _LONGEST_FOR_CORES or not fits:
        return select_nearest(queries, targets, k, math.inf, enough, weights)
    rdists, rows = nearest(queries, targets, longest)
    return CoreNeighbors(rdists[:, :k], rows[:, :k], core_rdists_of(rdists, rows, enough, weights))


def _new_lists(k: int) -> _Lists:
    rdists, rows = aligned((2, 1 + k, LANES), float)
    rdists[0] = -1
    return _Lists(rdists, rows, aligned((3, LANES), float), np.empty((LANES, 2), np.int64))


@kernel
def find_nearest(
    tasks: Tasks, limit: float, all_rdists: Floats, all_rows: Ints, scratch: tuple[Walk, _Lists]
) -> None:
    walk, lists = scratch
    rdists, rows, k = lists.rdists, lists.rows, all_rdists.shape[1]
    worst = rdists[k]  # the rdist that each lane's next neighbor must not pass
    for a in claimed(tasks):
        for place in range(1, k + 1):
            store(rdists, place, full_like(load(worst, 0), limit))
            store(rows, place, full_like(load(worst, 0), NO_ROW))
        depth = traversal.start(walk, a, ROOT, load(worst, 0))
        while depth:
            depth -= 1
            node, lanes = (
                walk.stack[depth, 0],
                walk.stack[depth, 1] & traversal.in_reach(walk, depth),
            )
            # Among duplicates only a lower row can win, which keeps them from being quadratic.
            full = bits(load(worst, 0) <= 0.0)
            lanes &= ~(full & bits(load(rows, k) < walk.targets.boxes.first_row[node]))
            depth, count = traversal.visit(walk, a, node, lanes, depth)
            if count:
                _insert_tile(walk, a, traversal.tile_of(walk, node), count, lists)
        for lane in range(LANES):
            if walk.queries.alive[a] >> lane & 1:
                query = walk.queries.rows[a, lane]
                for place in range(k):
                    rdist, row = rdists[place + 1, lane], rows[place + 1, lane]
                    all_rdists[query, place] = rdist if row != NO_ROW else math.inf
                    all_rows[query, place] = row if row != NO_ROW else -1


@inline
def _insert_tile(walk: Walk, a: int, b: int, count: int, lists: _Lists) -> None:
    """Insert the rows of tile `b` in the picks' lists, in rounds of one candidate for each pick.

    The lists then move together, with no branch on where each row belongs.
    """
    candidates, waiting = lists.candidates, lists.waiting
    for i in range(count):
        waiting[i, 0], waiting[i, 1] = i, walk.targets.alive[b]
    count = _keep_in_reach(waiting, count, walk)
    while count:
        store(candidates, 0, full_like(load(candidates, 0), math.inf))
        store(candidates, 2, full_like(load(candidates, 0), math.inf))
        for j in range(count):
            i, lanes = waiting[j, 0], waiting[j, 1]
            pick, lane = np.uint32(walk.picks[np.uint64(i)]), np.uint64(first_bit(lanes))
            waiting[j, 1] = lanes & (lanes - 1)
            rdist = true_rdist(walk, a, b, np.uint64(i), lane, walk.filter)
            before = np.int64(np.float64(rdist).view(np.int64) - 1).view(np.float64)
            candidates[0, pick], candidates[1, pick] = rdist, before if rdist > 0 else -0.5
            candidates[2, pick] = walk.targets.rows[np.uint64(b), lane]
        for first in range(0, LANES, HELD_DOUBLES):
            _insert(lists, first)
        set_reach(walk, a, load(lists.rdists, len(lists.rdists) - 1), walk.filter)
        count = _keep_in_reach(waiting, count, walk)


@inline
def _keep_in_reach(waiting: Ints, count: int, walk: Walk) -> int:
    """Drop the waiting lanes that are out of reach, and the picks that then have none."""
    kept = np.uint64(0)
    for j in range(count):
        i = np.uint64(waiting[j, 0])
        reach = walk.reach[OUTSIDE, np.uint32(walk.picks[i])]
        lanes = waiting[j, 1] & bits(load(walk.rdists, i) <= reach)
        waiting[kept, 0], waiting[kept, 1] = i, lanes
        kept += np.uint64(lanes != 0)
    return int(np.int64(kept))


@inline
def _insert(lists: _Lists, first: int) -> None:
    """Insert the candidates of some lanes. Of equal rdists, the lower row goes first."""
    rdists, rows, place = lists.rdists, lists.rows, len(lists.rdists) - 1
    rdist = load(lists.candidates, (0, first), HELD_DOUBLES)
    before, row = (
        load(lists.candidates, (1, first), rdist),
        load(lists.candidates, (2, first), rdist),
    )
    own_rdists, own_rows = load(rdists, (place, first), rdist), load(rows, (place, first), rdist)
    moves = own_rdists > where(own_rows > row, before, rdist)
    while bits(moves):
        left = place - 1, first
        left_rdists, left_rows = load(rdists, left, rdist), load(rows, left, rdist)
        left_moves = left_rdists > where(left_rows > row, before, rdist)
        store(rdists, (place, first), maximum(left_rdists, minimum(rdist, own_rdists)))
        store(rows, (place, first), where(left_moves, left_rows, where(moves, row, own_rows)))
        own_rdists, own_rows, moves, place = left_rdists, left_rows, left_moves, place - 1
