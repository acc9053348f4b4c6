"""Merging clusters along the edges of a graph, the shortest edge first.

The graph is either a user's connectivity, or a list of each cluster's nearest few. In the second
case each cluster has a floor: a lower bound on its linkage to any cluster that it has no edge to.
Two clusters that are each other's nearest along edges, and within both floors, are reciprocal
nearest neighbors among all clusters. One whose shortest edge is beyond a floor is deferred to the
next pass.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from covey.graphs.linkage_matrix import Merges
from covey.graphs.priority_queue import Tournament, set_key
from covey.hierarchy.linkage.clusters import END, WARD, Clusters, blend, join, linkage_of, share_of
from covey.ops.host import Ints, Steps, each_step, inline, kernel, run_steps

# Tied linkages that were summed in different orders must still count as within a floor.
_ROUNDING = 1 + 2.0**-40
_DEFERRED = -1.0


class _Graph(NamedTuple):
    """An edge has an entry in the linked list of each of its ends."""

    ids: np.ndarray  # by node: its cluster
    floors: np.ndarray  # by node
    heads: np.ndarray  # by node: its first entry, or END
    marks: np.ndarray  # by node: during a merge, its edge to the second cluster, or END
    following: np.ndarray  # by entry
    edges: np.ndarray  # by entry
    ends: np.ndarray  # by edge: the exclusive or of its nodes, or 0 once it is gone
    lengths: np.ndarray  # by edge: the linkage, or NaN until that is needed


def merge_along_edges(
    clusters: Clusters, live: np.ndarray, edges: sparse.csr_array, floors: np.ndarray
) -> Merges:
    """Merge the `live` clusters for as long as that is safe.

    `edges` may give a pair either way or both, with its linkage or with NaN. It is overwritten.
    """
    m, count = len(live), edges.nnz
    # A pair may be given twice. With the edges' numbers as values, both directions pick the same.
    numbers = np.arange(1, count + 1, dtype=edges.indices.dtype)
    numbered = sparse.csr_array((numbers, edges.indices, edges.indptr), (m, m))
    both = numbered.maximum(numbered.T)
    starts, stops = both.indptr[:-1], both.indptr[1:]
    following = np.arange(1, both.nnz + 1, dtype=both.indptr.dtype)
    following[stops[starts < stops] - 1] = END
    ends = np.repeat(np.arange(m, dtype=np.int32), np.diff(edges.indptr))
    np.bitwise_xor(ends, edges.indices, out=ends)
    graph = _Graph(
        ids=live,
        floors=floors,
        heads=np.where(starts < stops, starts, END),
        marks=np.full(m, END, numbers.dtype),
        following=following,
        edges=both.data - 1,
        ends=ends,
        lengths=edges.data,
    )
    del both, numbered, numbers
    merges, done = Merges.empty(m - 1), np.zeros(1, np.int64)
    work = count * len(clusters.X) * clusters.X.shape[1]
    run_steps(_merge, work, clusters, graph, Tournament.of(np.full(m, np.inf)), merges, done)
    return merges.pick(slice(done[0]))


@kernel
def _merge(
    steps: Steps, clusters: Clusters, graph: _Graph, queue: Tournament, merges: Merges, done: Ints
) -> None:
    # A node's key is its shortest edge when it was last searched. No edge is shorter than the key
    # of its end that was searched later, so a least key that is still current is the true least.
    floors, ids = graph.floors, graph.ids
    for step in each_step(steps):
        if step < len(ids):
            set_key(queue, step, _nearest(clusters, graph, step)[0])
            continue
        key, a = queue.keys[1], np.int64(queue.winners[1])
        if key == math.inf:
            return
        length, b = _nearest(clusters, graph, a)
        if length > key:
            set_key(queue, a, length)
        elif done[0] and length > min(floors[a], floors[b]) * _ROUNDING:
            floors[a] = _DEFERRED
            set_key(queue, a, math.inf)
        else:
            a, b, i = min(a, b), max(a, b), done[0]
            merges.first[i], merges.second[i], merges.heights[i] = ids[a], ids[b], length
            done[0] += 1
            _contract(clusters, graph, a, b)
            set_key(queue, b, math.inf)
            set_key(queue, a, _nearest(clusters, graph, a)[0])


@inline
def _nearest(clusters: Clusters, graph: _Graph, a: int) -> tuple[float, np.int64]:
    """A node's shortest edge and its other end. This also unlinks the edges that are gone."""
    least, nearest = math.inf, np.int64(END)
    entry, previous = graph.heads[a], END
    while entry != END:
        edge, after = np.uint64(graph.edges[np.uint64(entry)]), graph.following[np.uint64(entry)]
        if graph.ends[edge]:
            other, previous = graph.ends[edge] ^ a, entry
            if math.isnan(graph.lengths[edge]):
                graph.lengths[edge] = linkage_of(clusters, graph.ids[a], graph.ids[other])
            if (graph.lengths[edge], other) < (least, nearest):
                least, nearest = graph.lengths[edge], other
        elif previous == END:
            graph.heads[a] = after
        else:
            graph.following[previous] = after
        entry = after
    return least, nearest


@inline
def _contract(clusters: Clusters, graph: _Graph, a: int, b: int) -> None:
    """Give node `b` and its edges to node `a`, with one edge to each neighbor of either."""
    ids, ends, lengths, marks = graph.ids, graph.ends, graph.lengths, graph.marks
    method = clusters.method
    share = share_of(method, clusters.masses[ids[b]], clusters.masses[ids[a]])
    entry = graph.heads[b]
    while entry != END:
        edge = graph.edges[entry]
        if ends[edge] == a ^ b:
            ends[edge] = 0
        elif ends[edge]:
            marks[ends[edge] ^ b] = edge
        entry = graph.following[entry]
    tail = END
    for node, partner in ((a, b), (b, a)):
        entry = graph.heads[node]
        while entry != END:
            edge = graph.edges[entry]
            if ends[edge]:
                other = ends[edge] ^ node
                twin, marks[other], ends[edge] = marks[other], END, a ^ other
                has_twin = twin != END and twin != edge
                if has_twin:
                    ends[twin] = 0
                if method >= WARD:
                    lengths[edge] = math.nan
                else:
                    if has_twin:
                        rest = lengths[twin]
                    else:
                        rest = linkage_of(clusters, ids[partner], ids[other])
                    to_a, to_b = (lengths[edge], rest) if node == a else (rest, lengths[edge])
                    lengths[edge] = blend(method, to_a, to_b, share)
            tail = entry if node == a else tail
            entry = graph.following[entry]
    graph.following[tail] = graph.heads[b]
    # Ward's linkage to a union is at least the weighted mean of those to its two parts, too.
    graph.floors[a] = blend(method, graph.floors[a], graph.floors[b], share)
    join(clusters, ids[a], ids[b])
