"""The minimum spanning tree by Borůvka's rounds: each component takes its cheapest edge outward.

Most of those edges are in the rows' lists of neighbors. A row searches only when its list has no
other component left, and something beyond the list might still beat its component's best edge.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from covey.data import Rows
from covey.distances.space import Space
from covey.graphs.linkage_matrix import Merges
from covey.ops import Array, to_host
from covey.ops.host import Floats, Ints, kernel, root_of


class Neighbors(NamedTuple):
    """Each row's nearest few, itself among them, on the host."""

    rdists: np.ndarray
    rows: np.ndarray  # int32

    @classmethod
    def on_host(cls, rdists: Array, rows: Array) -> Self:
        return cls(np.ascontiguousarray(to_host(rdists)), to_host(rows).astype(np.int32))


class _BestEdges(NamedTuple):
    """By component, the cheapest edge so far."""

    costs: np.ndarray
    sources: np.ndarray
    targets: np.ndarray


def list_length(rows: Rows) -> int:
    """How many neighbors are worth keeping. The wider the rows, the costlier a search."""
    return min(rows.n, 6 if rows.d <= 4 else 16)


def spanning_tree(
    space: Space, near: Neighbors, floors: np.ndarray, report: Callable[[int], object]
) -> Merges:
    """Edges that include the tree's, in no order. Each costs its rdist, or an end's floor if more.

    The floors are HDBSCAN's core distances, or 0. The space's search index is freed.
    """
    rows, n = space.rows, space.n
    if (graph := space.graph) is not None:
        report(n - 1)
        return _graph_edges(graph, floors)
    parents, components = np.arange(n, dtype=np.int32), np.arange(n)
    best = _BestEdges(np.empty(n), np.empty(n, np.int32), np.empty(n, np.int32))
    edges, limits = Merges.empty(n - 1), np.empty(n)
    # No row of another component that is not in a row's list costs less than this.
    beyond = np.maximum(near.rdists[:, -1], floors)
    count = 0
    if not space.metric.is_precomputed:
        # Duplicates join their first row and leave the search, or their ties would be quadratic.
        copies = np.flatnonzero(near.rows[:, 0] != components)
        count, parents[copies] = len(copies), near.rows[copies, 0]
        for field, values in zip(edges, (copies, parents[copies], floors[copies]), strict=True):
            field[:count] = values
        floors = floors.copy()
        floors[copies] = beyond[copies] = np.inf
    listing = np.flatnonzero(floors < np.inf)
    device_floors, spreads = rows.to_device(floors), rows.to_device(np.full(n, 0.5))
    report(count)
    while count < n - 1:
        left, searches = _scan_lists(
            near, floors, beyond, parents, components, listing, best, limits
        )
        listing, before = listing[:left], count
        if searches:
            costs, targets = map(
                to_host,
                space.nearest_other_cluster(
                    1, rows.to_device(components), device_floors, spreads, rows.to_device(limits)
                ),
            )
            _scan_found(costs.ravel(), targets.ravel(), components, limits, best, beyond)
            del costs, targets
        count = _add_best_edges(best, parents, edges, count)
        if count == before:  # the components that are left are infinitely far apart
            roots = np.unique(components)
            edges.first[count:], edges.second[count:] = roots[0], roots[1:]
            edges.heights[count:], count = np.inf, n - 1
        report(count - before)
    space.drop_index()
    return edges


def _graph_edges(graph: sparse.coo_array, floors: np.ndarray) -> Merges:
    """Every edge of a sparse graph, and edges of infinite length to join its components."""
    costs, n = np.maximum(graph.data, np.maximum(floors[graph.row], floors[graph.col])), len(floors)
    bridges = Merges(np.zeros(n, np.int64), np.arange(n), np.full(n, np.inf))
    return Merges.chain(Merges(graph.row, graph.col, costs), bridges)


@kernel
def _scan_lists(
    near: Neighbors,
    floors: Floats,
    beyond: Floats,
    parents: Ints,
    components: Ints,
    listing: Ints,
    best: _BestEdges,
    limits: Floats,
) -> tuple[int, int]:
    """Begin a round with the listed edges, and set `limits` for the rows that must search.

    Returns how many of `listing` still list another component, and how many rows must search.
    """
    costs, sizes = best.costs, best.sources
    for row in range(len(components)):
        components[row], costs[row], sizes[row] = root_of(parents, row), math.inf, 0
    largest = components[0]
    for component in components:
        sizes[component] += 1
        largest = component if sizes[component] > sizes[largest] else largest
    # The largest component is the costliest to search from, and the others make progress without
    # it.
    costs[largest] = -1.0
    left = searches = 0
    for row in listing:
        component, is_useful = components[row], False
        for place in range(near.rows.shape[1]):
            cost = max(near.rdists[row, place], floors[row])
            if cost >= costs[component]:
                is_useful = True
                break
            other = np.uint32(near.rows[row, place])
            if components[other] != component:
                cost, is_useful = max(cost, floors[other]), True
                if cost < costs[component]:
                    costs[component], best.sources[component], best.targets[component] = (
                        cost,
                        row,
                        other,
                    )
        listing[left] = row
        left += is_useful
    for row in range(len(components)):
        must_search = beyond[row] < costs[components[row]]
        limits[row] = costs[components[row]] if must_search else -1.0
        searches += must_search
    return left, searches


@kernel
def _scan_found(
    costs: Floats, targets: Ints, components: Ints, limits: Floats, best: _BestEdges, beyond: Floats
) -> None:
    for row in range(len(components)):
        component = components[row]
        if targets[row] >= 0 and costs[row] < best.costs[component]:
            best.costs[component] = costs[row]
            best.sources[component], best.targets[component] = row, targets[row]
    for row in range(len(components)):
        if limits[row] >= 0:
            beyond[row] = best.costs[components[row]]


@kernel
def _add_best_edges(best: _BestEdges, parents: Ints, edges: Merges, count: int) -> int:
    # The best edges can only close a cycle if they all cost the same, and then any one may be
    # dropped.
    for component in range(len(parents)):
        if 0 <= best.costs[component] < math.inf:
            source, target = best.sources[component], best.targets[component]
            a, b = root_of(parents, np.int64(source)), root_of(parents, np.int64(target))
            if a != b:
                parents[max(a, b)] = min(a, b)
                edges.first[count], edges.second[count] = source, target
                edges.heights[count] = best.costs[component]
                count += 1
    return count
