"""Counting the rows within a radius."""

import math
from typing import NamedTuple

import numpy as np

from covey.config import get_config
from covey.ops.cpu.runtime.atomics import atomic_add, atomic_or, count_bits, first_bit
from covey.ops.cpu.runtime.jit import Floats, Ints, aligned, inline, kernel
from covey.ops.cpu.runtime.pool import Tasks, chunks, claimed
from covey.ops.cpu.search import traversal
from covey.ops.cpu.search.index import SearchIndex
from covey.ops.cpu.search.traversal import ROOT, Walk, run_walks, visit, within
from covey.ops.cpu.simd.vector import LANES, bits, full_like, load, mask_of, store, total, where
from covey.ops.distance import Term


class _Search(NamedTuple):
    limit: float
    enough: float
    weights: Floats  # (tiles, LANES), or empty
    node_weights: Floats
    # Where a pair of tiles is costly, the first of the two to visit it counts for both.
    visited: Ints  # a bit for each pair of tiles, or empty
    received: Ints  # by row: what other tiles have counted for it


def radius_counts(
    queries: SearchIndex,
    targets: SearchIndex,
    limit: float,
    weights: np.ndarray | None = None,
    enough: float = math.inf,
) -> np.ndarray:
    n, tiles, layout = len(queries.X), len(queries.tree.rows), targets.layout
    by_lane, by_tile = np.empty((0, LANES)), np.bitwise_count(targets.tree.alive)
    if weights is not None:
        by_lane = weights.take(targets.tree.rows) * targets.is_alive
        by_tile = by_lane.sum(axis=1)
    pairs = tiles * (tiles - 1) // 2
    shared = queries is targets and weights is None and not layout.tight_boxes
    shared = shared and (layout.formula is None or Term(layout.formula.term).traits.symmetric)
    shared = shared and pairs // 8 <= get_config().memory_budget
    visited = np.zeros(chunks(pairs, 64) if shared else 0, np.int64)
    received, counts = np.zeros(n if visited.size else 0, np.int32), np.empty(n)
    search = _Search(limit, float(enough), by_lane, _sum_by_node(by_tile), visited, received)
    run_walks(_count, queries, targets, search, counts, scratch=lambda: aligned((LANES,), float))
    return np.minimum(counts + received, enough) if received.size else counts


def _sum_by_node(by_tile: np.ndarray) -> np.ndarray:
    width = 1 << (len(by_tile) - 1).bit_length()
    sums = np.zeros(2 * width)
    sums[width : width + len(by_tile)] = by_tile
    while width > 1:
        children, width = sums[width : 2 * width], width // 2
        sums[width : 2 * width] = children[::2] + children[1::2]
    return sums


@kernel
def _count(tasks: Tasks, search: _Search, result: Floats, scratch: tuple[Walk, Floats]) -> None:
    walk, counts = scratch
    for a in claimed(tasks):
        store(counts, 0, full_like(load(counts, 0), 0.0))
        depth = traversal.start(walk, a, ROOT, full_like(load(counts, 0), search.limit))
        alive = counting = walk.queries.alive[a]
        while depth and counting:
            depth -= 1
            node, lanes = walk.stack[depth, 0], walk.stack[depth, 1] & counting
            covered = lanes & traversal.covering_lanes(walk, a, node)
            if covered:
                own = load(counts, 0)
                store(counts, 0, where(mask_of(covered), own + search.node_weights[node], own))
                lanes ^= covered
            b = traversal.tile_of(walk, node)
            for_both = search.visited.size > 0 and lanes != 0 and b >= 0 and a != b
            if for_both:
                is_first = _is_first_visit(search.visited, a, b)
                lanes = alive & traversal.in_reach(walk, depth) if is_first else 0
            depth, count = visit(walk, a, node, lanes, depth)
            for i in range(count):
                near, pick = within(walk, a, b, i, search.limit, walk.filter), walk.picks[i]
                if search.weights.size:
                    counts[pick] += total(where(mask_of(near), load(search.weights, b), 0.0))
                else:
                    counts[pick] += count_bits(near)
                if for_both:
                    theirs = load(walk.own, 0)
                    store(walk.own, 0, where(mask_of(near), theirs + 1.0, theirs))
            if for_both:
                _move_counts(walk.own, search.received, walk.targets.rows[b])
            if covered or count:
                counting &= bits(load(counts, 0) < search.enough)
        for lane in range(count_bits(alive)):
            result[np.uint32(walk.queries.rows[a, lane])] = min(counts[lane], search.enough)


@inline
def _is_first_visit(visited: Ints, a: int, b: int) -> bool:
    pair = max(a, b) * (max(a, b) - 1) // 2 + min(a, b)
    return not atomic_or(visited, pair // 64, 1 << pair % 64) >> pair % 64 & 1


@inline
def _move_counts(counts: Floats, received: Ints, rows: Ints) -> None:
    lanes = bits(load(counts, 0) > 0.0)
    while lanes:
        lane = first_bit(lanes)
        lanes &= lanes - 1
        atomic_add(received, np.int64(rows[lane]), np.int32(counts[lane]))
        counts[lane] = 0
