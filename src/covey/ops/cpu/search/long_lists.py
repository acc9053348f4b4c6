"""Many nearest rows, in time linear in their number.

Each query collects the rows within its reach in a buffer. Whenever that has doubled, quickselect
cuts it back to those that are needed, and the farthest of them sets the new reach.
"""

import math
from typing import NamedTuple

import numpy as np

from covey.config import get_config, thread_count
from covey.ops.core_distances import CoreNeighbors
from covey.ops.cpu.runtime.atomics import count_bits, first_bit
from covey.ops.cpu.runtime.jit import Floats, Ints, inline, kernel, or_no_weights
from covey.ops.cpu.runtime.pool import Tasks, claimed
from covey.ops.cpu.search import traversal
from covey.ops.cpu.search.index import SearchIndex
from covey.ops.cpu.search.top_k import quicksort, select
from covey.ops.cpu.search.traversal import OUTSIDE, ROOT, Walk, run_walks, set_reach, true_rdist
from covey.ops.cpu.simd.vector import LANES, bits, load


class _Need(NamedTuple):
    """A query needs its `k` nearest, and the nearest that are `fewest` and weigh `enough`."""

    k: int
    fewest: int
    enough: float
    weights: np.ndarray


class _Buffers(NamedTuple):
    rdists: np.ndarray  # (lanes searched at once, room)
    rows: np.ndarray
    sizes: np.ndarray  # by lane
    full_sizes: np.ndarray  # by lane: the size at which it is next cut back
    stack: np.ndarray


def most_needed(enough: int, weights: np.ndarray | None) -> int:
    """A number of rows that weigh `enough` whichever they are, or else more than there are."""
    if weights is None:
        return enough
    return int(np.searchsorted(np.sort(weights).cumsum(), enough)) + 1


def select_nearest(
    queries: SearchIndex,
    targets: SearchIndex,
    k: int,
    limit: float,
    enough: int = 1,
    weights: np.ndarray | None = None,
) -> CoreNeighbors:
    """`Backend.core_neighbors`, among the targets with an rdist up to `limit`."""
    n, longest = len(queries.X), max(k, most_needed(enough, weights))
    room = min(3 * (longest + LANES), len(targets.X))
    lanes = min(max(get_config().memory_budget // (24 * room * thread_count()), 1), LANES)
    fewest, weight = (enough, 0.0) if weights is None else (1, float(enough))
    need = _Need(k, fewest, weight, or_no_weights(weights))
    found = CoreNeighbors(np.full((n, k), math.inf), np.full((n, k), -1), np.full(n, math.inf))

    def new_buffers() -> _Buffers:
        rdists, rows = np.empty((lanes, room)), np.empty((lanes, room), np.int32)
        sizes = np.empty((2, LANES), np.int64)
        return _Buffers(rdists, rows, sizes[0], sizes[1], np.empty((64, 2), np.int64))

    work = traversal.search_work(queries, targets) + 40 * n * longest
    run_walks(_select_nearest, queries, targets, limit, need, found, work=work, scratch=new_buffers)
    return found


@kernel
def _select_nearest(
    tasks: Tasks, limit: float, need: _Need, found: CoreNeighbors, scratch: tuple[Walk, _Buffers]
) -> None:
    walk, buffers = scratch
    queries, at_once = walk.queries, len(buffers.rdists)
    for a in claimed(tasks):
        n_lanes = count_bits(queries.alive[a])
        for first in range(0, n_lanes, at_once):
            walk.own[:] = limit  # each lane's reach, as a true rdist
            buffers.sizes[:], buffers.full_sizes[:] = 0, max(need.k, need.fewest)
            depth = traversal.start(walk, a, ROOT, load(walk.own, 0))
            while depth:
                depth -= 1
                node, lanes = walk.stack[depth, 0], walk.stack[depth, 1]
                lanes &= ((1 << at_once) - 1) << first & traversal.in_reach(walk, depth)
                depth, count = traversal.visit(walk, a, node, lanes, depth)
                for i in range(count):
                    _collect(walk, a, traversal.tile_of(walk, node), i, need, buffers, first)
                if count:
                    set_reach(walk, a, load(walk.own, 0), walk.filter)
            for lane in range(first, min(first + at_once, n_lanes)):
                rdists = buffers.rdists[lane - first, : buffers.sizes[lane]]
                rows = buffers.rows[lane - first, : buffers.sizes[lane]]
                _finish(rdists, rows, need, buffers.stack, found, queries.rows[a, lane])


@inline
def _collect(
    walk: Walk, a: int, b: int, i: int, need: _Need, buffers: _Buffers, first: int
) -> None:
    """Add the rows of tile `b` that are within reach of pick `i` to its buffer."""
    pick, targets = np.int64(walk.picks[i]), walk.targets
    rdists, rows = buffers.rdists[pick - first], buffers.rows[pick - first]
    size, reach = np.uint64(buffers.sizes[pick]), walk.own[pick]
    lanes = bits(load(walk.rdists, i) <= walk.reach[OUTSIDE, pick]) & targets.alive[b]
    while lanes:
        lane = np.uint64(first_bit(lanes))
        lanes &= lanes - 1
        rdist = true_rdist(walk, a, b, np.uint64(i), lane, walk.filter)
        rdists[size], rows[size] = rdist, targets.rows[np.uint64(b), lane]
        size += np.uint64(rdist <= reach)
    kept = np.int64(size)
    if kept >= buffers.full_sizes[pick]:
        count, weights = max(need.k, need.fewest), need.weights
        needed = select(rdists[:kept], rows[:kept], count, weights, need.enough, kept // 8)
        if needed <= kept:
            kept, walk.own[pick] = needed, rdists[needed - 1]
        buffers.full_sizes[pick] = 2 * kept
    buffers.sizes[pick] = kept


@inline
def _finish(
    rdists: Floats, rows: Ints, need: _Need, stack: Ints, found: CoreNeighbors, query: int
) -> None:
    exactly = np.int64(0)
    needed = select(rdists, rows, need.fewest, need.weights, need.enough, exactly)
    if needed <= len(rdists):
        found.core_rdists[query] = rdists[needed - 1]
    candidates = needed if needed >= need.k else len(rdists)
    k = select(rdists[:candidates], rows[:candidates], need.k, need.weights, 0.0, exactly)
    k = min(k, len(rdists))
    quicksort(rdists[:k], rows[:k], stack)
    for place in range(k):
        found.rdists[query, place], found.rows[query, place] = rdists[place], rows[place]
