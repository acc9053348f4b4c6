"""Centroid linkage. A union can be nearer than its halves, so merges go strictly one at a time."""

import math
from typing import Any

import numpy as np

from covey.data import Rows
from covey.graphs.linkage_matrix import Merges
from covey.graphs.priority_queue import Tournament, run_steps, set_key
from covey.hierarchy.linkage.clusters import END, Clusters, join
from covey.ops import SQUARED_EUCLIDEAN, to_host
from covey.ops.cpu.error_bounds import Frame
from covey.ops.cpu.runtime.atomics import first_bit
from covey.ops.cpu.runtime.jit import inline, kernel
from covey.ops.cpu.runtime.pool import claimed
from covey.ops.cpu.simd.terms import SQUARED, fill_terms
from covey.ops.cpu.simd.tiles import pack, row_table
from covey.ops.cpu.simd.vector import LANES, bits, load


def merge_centroids(rows: Rows, clusters: Clusters) -> Merges:
    """All the merges of `clusters`, which begin as the `rows`, in their order."""
    n, d = clusters.X.shape
    points = rows.ops.build_index(rows.X, SQUARED_EUCLIDEAN, rows.value_range)
    rdists, found = map(to_host, rows.ops.nearest(points, points, 2))
    nearest = np.where(found[:, 0] == np.arange(n), found[:, 1], found[:, 0])
    tiles = pack(clusters.X, row_table(np.arange(n)), Frame(np.zeros(d), 1.0), np.float64).values
    merges, holders = Merges.empty(n - 1), np.arange(n)
    state = tiles, holders, holders.copy(), nearest, np.zeros((2, n), np.int32)
    run_steps(_merge, n * n * d, clusters, Tournament.of(rdists[:, 1]), *state, merges)
    return merges


@kernel
def _merge(
    tasks: Any,
    clusters: Clusters,
    queue: Tournament,
    tiles: Any,
    holders: Any,
    places: Any,
    nearest: Any,
    times: Any,
    merges: Merges,
) -> None:
    """The means of the live clusters fill the first places of `tiles`, which `holders` name.

    A cluster's rdist is its distance to its `nearest` when it last looked. No pair is nearer than
    the rdist of whichever looked later, so the least rdist is the least of all if it is still
    current.
    """
    looked, changed, done = times[0], times[1], 0
    for _ in claimed(tasks):
        a = np.int64(queue.winners[1])
        b = nearest[a]
        if changed[b] <= looked[a]:
            a, b = min(a, b), max(a, b)
            merges.first[done], merges.second[done], merges.heights[done] = a, b, queue.keys[1]
            done += 1
            if done == len(holders) - 1:
                return
            join(clusters, a, b)
            set_key(queue, b, math.inf)
            changed[a] = changed[b] = done
            last = holders[len(holders) - done]
            holders[places[b]], places[last] = last, places[b]
            for moved in (a, last):
                for c in range(tiles.shape[1]):
                    tiles[places[moved] // LANES, c, places[moved] % LANES] = clusters.X[moved, c]
        rdist, nearest[a] = _look(clusters, tiles, holders[: len(holders) - done], places[a])
        looked[a] = done
        set_key(queue, a, rdist)


@inline
def _look(clusters: Clusters, tiles: Any, holders: Any, own: int) -> tuple[float, Any]:
    least, nearest, rdists = math.inf, np.int64(END), clusters.rdists
    pick = clusters.lanes[own % LANES :]
    for t in range(-(-len(holders) // LANES)):
        fill_terms(SQUARED, 2.0, tiles[t], tiles[own // LANES], pick, np.int64(1), rdists)
        lanes = bits(load(rdists, 0) <= least)
        while lanes:
            place = t * LANES + first_bit(lanes)
            lanes &= lanes - 1
            if place >= len(holders) or place == own:
                continue
            if (rdists[0, place % LANES], holders[place]) < (least, nearest):
                least, nearest = rdists[0, place % LANES], holders[place]
    return least, nearest
