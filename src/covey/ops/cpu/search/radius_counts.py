"""Counting the rows within a radius."""

import math
from typing import Any

import numpy as np

from covey.config import get_config
from covey.ops.cpu.runtime.atomics import atomic_add, atomic_or, count_bits, first_bit
from covey.ops.cpu.runtime.jit import aligned, inline, kernel
from covey.ops.cpu.runtime.pool import chunks, claimed, run, span
from covey.ops.cpu.search.index import Ruler, SearchIndex, Tree, fold_upward
from covey.ops.cpu.search.traversal import (
    GUIDE,
    covering_lanes,
    descend,
    measure,
    new_walk,
    search_work,
    set_reach,
    start,
    tile_of,
    tiles_per_task,
    within,
)
from covey.ops.cpu.simd.vector import LANES, bits, full_like, load, mask_of, store, total, where
from covey.ops.distance import Term


def radius_counts(
    queries: SearchIndex,
    targets: SearchIndex,
    limit: float,
    weights: np.ndarray | None = None,
    enough: float = math.inf,
) -> np.ndarray:
    n, tiles = len(queries.X), len(queries.tree.rows)
    if weights is None:
        lane_weights, leaves = (
            np.empty((0, LANES)),
            np.bitwise_count(targets.tree.alive).astype(float),
        )
    else:
        lane_weights = weights.take(targets.tree.rows) * targets.is_alive
        leaves = lane_weights.sum(axis=1)
    # Where a pair of tiles is costly, the first of the two to come to it counts for both.
    pairs = tiles * (tiles - 1) // 2
    shared = queries is targets and weights is None and not queries.ruler.boxes_are_tight
    shared = shared and (queries.ruler.formula is None or queries.ruler.formula.term != Term.KL)
    shared = shared and pairs // 8 <= get_config().memory_budget
    taken = np.zeros(chunks(pairs, 64) if shared else 0, np.int64)
    received, counts = np.zeros(n if taken.size else 0, np.int32), np.empty(n)
    size, make_walk = tiles_per_task(queries), new_walk(targets)
    run(
        _count,
        chunks(tiles, size),
        search_work(queries, targets),
        *(size, queries.ruler, queries.tree, targets.tree, limit, float(enough)),
        *(lane_weights, fold_upward(leaves, np.add, 0), taken, received, counts),
        scratch=lambda: (make_walk(), aligned((LANES,), float)),
    )
    return np.minimum(counts + received, enough) if received.size else counts


@kernel
def _count(
    tasks: Any,
    size: int,
    ruler: Ruler,
    queries: Tree,
    targets: Tree,
    limit: float,
    enough: float,
    weights: Any,
    node_weights: Any,
    taken: Any,
    received: Any,
    result: Any,
    scratch: Any,
) -> None:
    walk, counts = scratch
    for task in claimed(tasks):
        first, last = span(task, size, len(queries.rows))
        for a in range(first, last):
            store(counts, 0, full_like(load(counts, 0), 0.0))
            set_reach(ruler.filter, queries, a, full_like(load(counts, 0), limit), walk)
            depth, wanting = start(ruler, queries, a, targets, np.int64(1), walk), queries.alive[a]
            while depth and wanting:
                depth -= 1
                node, lanes = walk.stack[depth, 0], walk.stack[depth, 1] & wanting
                covered = lanes & covering_lanes(ruler, queries, a, targets, node, walk)
                if covered:
                    own = load(counts, 0)
                    store(counts, 0, where(mask_of(covered), own + node_weights[node], own))
                    lanes ^= covered
                    wanting &= bits(load(counts, 0) < enough)
                if not lanes:
                    continue
                b = tile_of(targets, node)
                if b < 0:
                    depth = descend(ruler, queries, a, targets, node, lanes, walk, depth)
                    continue
                for_both = taken.size > 0 and a != b
                if for_both:
                    if not _take_pair(taken, a, b):
                        continue
                    lanes = queries.alive[a] & bits(
                        load(walk.gaps, depth) <= load(walk.reach, GUIDE)
                    )
                for i in range(measure(ruler, queries, a, targets, b, lanes, walk)):
                    near = within(ruler.filter, queries, a, targets, b, walk, i, limit)
                    if weights.size:
                        counts[walk.picks[i]] += total(where(mask_of(near), load(weights, b), 0.0))
                    else:
                        counts[walk.picks[i]] += count_bits(near)
                    if for_both:
                        owed = load(walk.own, 0)
                        store(walk.own, 0, where(mask_of(near), owed + 1.0, owed))
                if for_both:
                    _hand_over(walk.own, received, targets.rows[b])
                wanting &= bits(load(counts, 0) < enough)
            for lane in range(count_bits(queries.alive[a])):
                result[np.uint32(queries.rows[a, lane])] = min(counts[lane], enough)


@inline
def _take_pair(taken: Any, a: int, b: int) -> bool:
    """Whether this is the first visit to a pair of tiles."""
    pair = max(a, b) * (max(a, b) - 1) // 2 + min(a, b)
    return not atomic_or(taken, pair // 64, 1 << pair % 64) >> pair % 64 & 1


@inline
def _hand_over(owed: Any, received: Any, rows: Any) -> None:
    lanes = bits(load(owed, 0) > 0.0)
    while lanes:
        lane = first_bit(lanes)
        lanes &= lanes - 1
        atomic_add(received, np.int64(rows[lane]), np.int32(owed[lane]))
        owed[lane] = 0
