"""Centroid linkage. A union can be nearer than both its parts, so merges go one at a time."""

import math
from typing import NamedTuple

import numpy as np

from covey.data import Rows
from covey.graphs.linkage_matrix import Merges
from covey.graphs.priority_queue import Tournament, set_key
from covey.hierarchy.linkage.clusters import Clusters, join
from covey.ops import SQUARED_EUCLIDEAN, to_host
from covey.ops.host import (
    NO_ID,
    Floats,
    Ints,
    PointTable,
    Steps,
    each_step,
    kernel,
    put_point,
    run_steps,
    search_table,
)


class _Means(NamedTuple):
    table: PointTable  # the live clusters' means fill its first slots
    slots: Ints  # this and the rest are by cluster
    nearest: Ints  # when it was last searched from
    searched: Ints  # the number of merges made by then
    changed: Ints  # the number of merges made when it last changed


def merge_centroids(rows: Rows, clusters: Clusters) -> Merges:
    """All the merges of `clusters`, which begin as the `rows`, in their order."""
    n, d = clusters.X.shape
    points = rows.ops.build_index(rows.X, SQUARED_EUCLIDEAN, rows.value_range)
    rdists, found = map(to_host, rows.ops.nearest(points, points, 2))
    nearest = np.where(found[:, 0] == np.arange(n), found[:, 1], found[:, 0])
    merges, queue = Merges.empty(n - 1), Tournament.of(rdists[:, 1])
    means = _Means(
        PointTable.of(clusters.X, np.arange(n)), np.arange(n), nearest, *np.zeros((2, n), np.int32)
    )
    heap = np.empty(1), np.empty(1, np.int32)
    run_steps(_merge, n * n * d, clusters, queue, means, merges, heap)
    return merges


@kernel
def _merge(
    steps: Steps,
    clusters: Clusters,
    queue: Tournament,
    means: _Means,
    merges: Merges,
    heap: tuple[Floats, Ints],
) -> None:
    """A cluster's key is its squared distance to its `nearest`, which may have changed since.

    No pair is nearer than the key of whichever was searched from later. So if the least key is
    still current, it belongs to the closest pair.
    """
    (table, slots, nearest, searched, changed), (rdists, ids), done = means, heap, 0
    for _ in each_step(steps):
        a = np.int64(queue.winners[1])
        b = nearest[a]
        if changed[b] <= searched[a]:
            a, b = min(a, b), max(a, b)
            merges.first[done], merges.second[done], merges.heights[done] = a, b, queue.keys[1]
            done += 1
            if done == len(slots) - 1:
                return
            join(clusters, a, b)
            set_key(queue, b, math.inf)
            changed[a] = changed[b] = done
            last = np.int64(table.ids[len(slots) - done])
            slots[last] = slots[b]
            for moved in (last, a):
                put_point(table, slots[moved], clusters.X[moved], moved)
            table.ids[len(slots) - done] = NO_ID
        rdists[0], ids[0] = math.inf, NO_ID
        search_table(table, len(slots) - done, clusters.X[a], a, rdists, ids)
        nearest[a], searched[a] = ids[0], done
        set_key(queue, a, rdists[0])
