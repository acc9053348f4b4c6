"""Distances between groups of rows.

A task takes LANES groups. It reduces their rows' distances to a tile into one vector for each
group, transposes those, and reduces again by the tile's groups. So both reductions are of vectors.
"""

import math

import numpy as np

from covey.ops.cpu.matrices import (
    Pairs,
    fill_distances,
    new_blocks,
    prepare_pairs,
    store_block_transposed,
)
from covey.ops.cpu.runtime.atomics import first_bit
from covey.ops.cpu.runtime.jit import Floats, Ints, inline, kernel, or_no_weights
from covey.ops.cpu.runtime.pool import Tasks, claimed_spans, run
from covey.ops.cpu.search.top_k import push, sort_heap
from covey.ops.cpu.simd.vector import LANES, Vector, bits, fma, full_like, load, maximum, store
from covey.ops.distance import Distance


def group_distances(
    X: np.ndarray, starts: np.ndarray, shares: np.ndarray | None, distance: Distance
) -> np.ndarray:
    m = len(starts) - 1
    return _run(X, starts, shares, distance, np.empty((m, m)), np.empty((0, 0), np.int64))[0]


def nearest_groups(
    X: np.ndarray, starts: np.ndarray, shares: np.ndarray | None, distance: Distance, k: int
) -> tuple[np.ndarray, np.ndarray]:
    shape = len(starts) - 1, k
    return _run(X, starts, shares, distance, np.full(shape, math.inf), np.full(shape, -1))


def _run(
    X: np.ndarray,
    starts: np.ndarray,
    shares: np.ndarray | None,
    distance: Distance,
    values: np.ndarray,
    found: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    pairs, work = prepare_pairs(X, X, distance)
    groups = np.repeat(np.arange(len(values)), np.diff(starts))
    args = pairs, starts, groups, or_no_weights(shares), values, found
    run(_fold_pairs, len(values), work, *args, per_task=LANES, scratch=new_blocks)
    return values, found


@kernel
def _fold_pairs(
    tasks: Tasks,
    pairs: Pairs,
    starts: Ints,
    groups: Ints,
    shares: Floats,
    values: Floats,
    found: Ints,
    scratch: Floats,
) -> None:
    """Fill the lists `values` and `found`, or if `found` is empty the matrix `values`."""
    rdists, lines, transposed, worst = scratch[0], scratch[1], scratch[2], scratch[3, 0]
    zeros, origin = full_like(load(worst, 0), 0.0), np.int64(0)
    for first, last in claimed_spans(tasks):
        low, high = starts[first], starts[last]
        store(worst, 0, full_like(zeros, math.inf))
        total = zeros
        for b in range(0 if found.size else low // LANES, len(pairs.right.norms)):
            line = zeros
            for a in range(low // LANES, (high - 1) // LANES + 1):
                fill_distances(pairs, a, b, b * LANES, rdists)
                for row in range(max(low, a * LANES), min(high, (a + 1) * LANES)):
                    line = _folded(line, load(rdists, row - a * LANES), shares, row)
                    store(lines, groups[row] - first, line)
                    if row + 1 == starts[groups[row] + 1]:
                        line = zeros
            store_block_transposed(lines, np.int64(LANES), transposed, origin, origin)
            for row in range(b * LANES, min((b + 1) * LANES, len(groups))):
                total = _folded(total, load(transposed, row - b * LANES), shares, row)
                group = groups[row]
                if row + 1 < starts[group + 1]:
                    continue
                store(rdists, 0, total)
                if found.size:
                    closer = bits(total < load(worst, 0)) & (1 << last - first) - 1
                    while closer:
                        lane = first_bit(closer)
                        closer &= closer - 1
                        own = first + lane
                        if own != group:
                            worst[lane] = push(values[own], found[own], rdists[0, lane], group)
                elif group >= last:
                    store(values, (group, first), total)
                else:
                    for lane in range(group - first):
                        values[group, first + lane] = rdists[0, lane]
                total = zeros
        for group in range(first, last if found.size else first):
            sort_heap(values[group], found[group])


@inline
def _folded(total: Vector, distances: Vector, shares: Floats, row: int) -> Vector:
    return fma(distances, shares[row], total) if shares.size else maximum(distances, total)
