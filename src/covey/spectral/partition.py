"""From a matrix of affinities to labels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from covey.data import Random, Rows
from covey.labels import numbered_by_first_row
from covey.ops import Array, to_host
from covey.spectral.affinity import Built
from covey.spectral.assignment import assign
from covey.spectral.components import gather_components, ranked_by_size
from covey.spectral.eigen.chebyshev import Eigenpairs, Limits, top_eigenpairs
from covey.spectral.eigen.operator import Graph, dense_graph, sparse_graph

_SMALL = 0.1  # a component, as a share of the mean size of a cluster
# The share of the eigenvectors' variance that may stay within clusters. Across a bottleneck they
# are nearly steps. Halving an even strip, the best cut that has none, leaves 1 - 8 / pi^2 = 0.19.
_CLEAR_CUT = 0.15
# The same where the components alone make the clusters. A thin spot can reach 0.13 by chance.
_VERY_CLEAR_CUT = 0.1
_MOST_RETRIES = 4


@dataclass(frozen=True)
class Partitioner:
    """The settings of a fit, apart from its affinity."""

    k: int
    size: int  # of the embedding
    method: str
    runs: int
    limits: Limits
    random: Random
    tick: Callable[[int], object]

    def partition(self, built: Built, data: Rows) -> tuple[Array, Eigenpairs, int]:
        """The labels, the eigenvalues that gave them, and the number of components."""
        xp, k = data.xp, self.k
        nodes = np.arange(data.n) if built.nodes is None else built.nodes
        graph = _graph(built.links, nodes, data)
        ranks = ranked_by_size(numbered_by_first_row(xp.take(graph.components, graph.nodes)), data)
        sizes = np.bincount(host_ranks := to_host(ranks))
        count, large = len(sizes), int(np.sum(sizes >= _SMALL * data.n / k))
        ones = xp.ones(k, dtype=xp.float64, device=data.device)
        if built.few is not None:
            return data.to_device(built.few), Eigenpairs(ones[: min(count, k)], None), count
        is_large = host_ranks < large
        kept = np.unique(nodes[is_large]) if large < min(count, k) else nodes[:0]
        if len(kept) > k and 2 * is_large.sum() > data.n:
            del graph  # its memory
            graph = _graph(built.links, kept.searchsorted(nodes[is_large]), data, kept)
            cut, found, taken = self._cut_large(graph, large, count - large, data)
            ranks += taken - large
            ranks[data.to_device(is_large)] = xp.astype(cut, ranks.dtype)
            found = found._replace(values=xp.concat([ones[: k - taken], found.values]))
            del graph
            labels = gather_components(ranks, k, data, built.space)
            return *self._without_dangling(built, nodes, labels, found, is_large, data), count
        if count >= k:
            return gather_components(ranks, k, data, built.space), Eigenpairs(ones, None), count
        found = self._embed(graph, count, data)
        del graph
        labels = assign(self.method, found.vectors, k, self.runs, data, self.random)
        return *self._without_dangling(built, nodes, labels, found, is_large, data), count

    def _without_dangling(
        self,
        built: Built,
        nodes: np.ndarray,
        labels: Array,
        found: Eigenpairs,
        is_large: np.ndarray,
        data: Rows,
    ) -> tuple[Array, Eigenpairs]:
        """Set aside small clusters of the large components, if the rest has `k` clear clusters.

        A few rows with only faint links to the others are nearly a component, and as cheap to cut.
        """
        k, cut, left = self.k, to_host(labels), np.arange(data.n)
        for _ in range(_MOST_RETRIES):
            is_small = (np.bincount(cut) < _SMALL * data.n / k)[cut]
            if not (is_small & is_large[left]).any():
                break
            left = left[~is_small & is_large[left]]
            if len(kept := np.unique(nodes[left])) <= k:
                break
            graph = _graph(built.links, kept.searchsorted(nodes[left]), data, kept)
            if (count := int(data.xp.max(graph.components)) + 1) >= k:
                break
            again = self._embed(graph, count, data)
            cut = to_host(assign(self.method, again.vectors, k, self.runs, data, self.random))
            share = _share_within(
                again.vectors[:, count : min(k, again.values.shape[0])], cut, graph
            )
            del graph
            if np.bincount(cut, minlength=k).min() >= _SMALL * data.n / k and share < _CLEAR_CUT:
                return _by_strongest_links(built, left, cut, k, data), again
        return labels, found

    def _cut_large(
        self, graph: Graph, large: int, small: int, data: Rows
    ) -> tuple[Array, Eigenpairs, int]:
        """Cut the large components into as many clusters as are clear, and return that number.

        Cutting off a small component costs nothing, so it would else always take a cluster first.
        """
        xp = data.xp
        found, least = self._embed(graph, large, data), max(large, self.k - small)
        most = _VERY_CLEAR_CUT if large + small == self.k else _CLEAR_CUT
        for taken in range(self.k, least - 1, -1):
            width = max(found.values.shape[0] - (self.k - taken), large + 1)
            if taken == large:
                labels, width = xp.take(graph.components, graph.nodes), large
                break
            vectors = found.vectors[:, :width]
            labels = assign(self.method, vectors, taken, self.runs, data, self.random)
            if _share_within(vectors[:, large : min(taken, width)], labels, graph) < most:
                break
        return labels, found._replace(values=found.values[:width]), taken

    def _embed(self, graph: Graph, count: int, data: Rows) -> Eigenpairs:
        """The random walk's eigenvectors by row: one for each of `count` components, and more."""
        xp, roots = data.xp, graph.roots[:, None]
        steps = xp.astype(graph.components[:, None] == data.arange(count), xp.float64)
        steps /= xp.linalg.vector_norm(steps * roots, axis=0)
        wanted = max(1, min(self.size, roots.shape[0]) - count)
        found = top_eigenpairs(
            graph, steps * roots, wanted, self.limits, data, self.random, self.tick
        )
        return found._replace(
            values=xp.concat([xp.ones_like(steps[0, :]), found.values]),
            vectors=xp.take(xp.concat([steps, found.vectors / roots], axis=1), graph.nodes, axis=0),
        )


def _by_strongest_links(
    built: Built, labeled: np.ndarray, cut: np.ndarray, k: int, data: Rows
) -> Array:
    """`cut` for the `labeled` rows, and for each other the cluster it has most affinity to."""
    labels, members = np.full(data.n, k), np.zeros((data.n, k))
    labels[labeled], members[labeled, cut] = cut, 1.0
    is_sparse, others = sparse.issparse(built.matrix), np.flatnonzero(labels == k)
    votes = to_host(built.matrix @ (members if is_sparse else data.to_device(members)))
    if built.nodes is not None:  # equal rows vote together
        totals = np.zeros_like(votes)
        np.add.at(totals, built.nodes, votes)
        votes = totals[built.nodes]
    # A row with no link to any cluster is placed as a component is.
    labels[others] = np.where(votes[others].any(axis=1), votes[others].argmax(axis=1), k + others)
    return gather_components(data.to_device(labels), k, data, built.space)


def _graph(links: Any, nodes: np.ndarray, data: Rows, kept: np.ndarray | None = None) -> Graph:
    """The graph of `links`, or of its `kept` nodes, for rows that lie at `nodes` of it."""
    if sparse.issparse(links):
        graph = sparse_graph(links if kept is None else links[kept][:, kept], data)
    else:
        graph = dense_graph(links, data, None if kept is None else data.to_device(kept))
    return graph._replace(nodes=data.xp.take(graph.nodes, data.to_device(nodes)))


def _share_within(vectors: Array, labels: Array, graph: Graph) -> float:
    """The mean share of the vectors' variance that is within clusters, with nodes by degree."""
    nodes, firsts = np.unique(to_host(graph.nodes), return_index=True)
    degrees, labels = to_host(graph.roots)[nodes] ** 2, to_host(labels)[firsts]
    volumes = np.bincount(labels, degrees)
    # Each vector has a mean of 0 and a sum of squares of 1.
    sums = np.array([np.bincount(labels, degrees * v) for v in to_host(vectors)[firsts].T])
    return 1 - float((sums[:, volumes > 0] ** 2 / volumes[volumes > 0]).sum(axis=1).mean())
