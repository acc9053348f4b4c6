"""The graph of nearest neighbors, in which equal rows are one node.

Otherwise duplicates would fill each other's lists, and every repeated row would be a component.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from covey.data.graphs import neighbor_graph
from covey.distances.equal_rows import EqualRows
from covey.distances.neighbors import search_own_rows
from covey.distances.space import Space
from covey.ops import Finish, Term, to_host

_GAP = 2.0  # a link's length, over that of the longest in a nearby list


class Lists(NamedTuple):
    """Each distinct row's nearest distinct rows, itself first. Empty places hold -1."""

    distances: np.ndarray
    indices: np.ndarray
    equal: EqualRows


def distinct_neighbors(space: Space, k: int, n_clusters: int) -> Lists:
    """Lists of at most `k`."""
    n = space.n
    distances, indices = map(to_host, search_own_rows(space, min(k, n), include_self=True))
    equal = EqualRows.of_lists(distances[:, 1:], indices[:, 1:])
    if (m := len(equal.firsts)) == n:
        return Lists(distances, indices, equal)
    # Among few distinct rows, lists of the full length would span the clusters.
    k = min(k, m, max(2, m // n_clusters, -(-k * m // n)))
    rdists, found = map(to_host, space.nearest_distinct(equal, k))
    return Lists(space.distance.from_rdists(rdists), found, equal)


def neighbor_affinity(
    space: Space, k: int, n_clusters: int
) -> tuple[sparse.csr_matrix, sparse.csr_matrix, np.ndarray | None]:
    """The affinities of the rows, those of the nodes, and each row's node if any rows are equal.

    A link is 1 where two nodes are each among the other's `k` nearest, and 1/2 where only one is.
    It counts once for each pair of their rows, where no row is in two pairs. So dense regions stay
    strongly linked, and yet one much repeated row does not outweigh its surroundings.
    """
    distances, indices, equal = distinct_neighbors(space, k, n_clusters)
    m, halves = len(indices), np.full(indices.shape, 0.5)
    if m == space.n:
        links = neighbor_graph(halves, indices, m)
        return (matrix := links + links.T), matrix, None
    # Duplicates that could fill a list get no link across a gap, just as a tight group has none.
    distance = space.distance
    gap = _GAP**2 if distance.term == Term.SQUARED and distance.finish == Finish.NONE else _GAP
    longest = gap * distances[indices, -1].min(axis=1, keepdims=True)
    halves[(indices < 0) | ((distances > longest) & (equal.counts[:, None] >= k))] = 0
    links = neighbor_graph(halves, indices.clip(min=0), m)
    links = sparse.coo_matrix(links + links.T)
    pairs = np.minimum(equal.counts[links.row], equal.counts[links.col])
    nodes = sparse.csr_matrix((links.data * pairs, (links.row, links.col)), (m, m))
    return _between_rows(links, pairs, equal), nodes, equal.sets


def _between_rows(
    links: sparse.coo_matrix, pairs: np.ndarray, equal: EqualRows
) -> sparse.csr_matrix:
    """Link the i-th rows of linked sets, and each copy to the first row of its set."""
    members, starts = np.argsort(equal.sets, kind="stable"), equal.counts.cumsum() - equal.counts
    ranks = np.arange(pairs.sum()) - (pairs.cumsum() - pairs).repeat(pairs)
    one, other = (members[starts[ends].repeat(pairs) + ranks] for ends in (links.row, links.col))
    copies, n = equal.copies, len(members)
    firsts = equal.firsts[equal.sets[copies]]
    values = np.concatenate([links.data.repeat(pairs), np.ones(2 * len(copies))])
    places = np.concatenate([one, copies, firsts]), np.concatenate([other, firsts, copies])
    return sparse.csr_matrix((values, places), (n, n))
