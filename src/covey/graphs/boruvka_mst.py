"""The minimum spanning tree, by Borůvka's rounds: each piece takes its cheapest edge outward.

Most of those edges are in the rows' lists of neighbors. A row searches only when its list is used
up and something beyond the list might still beat the best edge of its piece.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from covey.data import Rows
from covey.graphs.linkage_matrix import Merges
from covey.ops import Distance, Term, to_host
from covey.ops.contracts import SearchIndex
from covey.ops.host import kernel, root_of


class Neighbors(NamedTuple):
    """Each row's nearest few, itself among them, on the host."""

    rdists: np.ndarray
    rows: np.ndarray  # int32


class _Offers(NamedTuple):
    """By piece, the cheapest edge so far."""

    costs: np.ndarray
    sources: np.ndarray
    targets: np.ndarray


def list_length(rows: Rows) -> int:
    """How many neighbors are worth keeping. The wider the rows, the dearer a search."""
    return min(rows.n, 6 if rows.d <= 4 else 16)


def spanning_tree(
    rows: Rows,
    points: SearchIndex,
    distance: Distance,
    near: Neighbors,
    floors: np.ndarray,
    report: Callable[[int], object],
) -> Merges:
    """The tree's edges, in no useful order. Each costs its rdist, or its ends' floors if more."""
    n = rows.n
    parents, pieces = np.arange(n, dtype=np.int32), np.arange(n)
    offers = _Offers(np.empty(n), np.empty(n, np.int32), np.empty(n, np.int32))
    edges, limits = Merges.empty(n - 1), np.empty(n)
    # No row of another piece that is not in a row's list costs less than this.
    beyond = np.maximum(near.rdists[:, -1], floors)
    count = 0
    if distance.term != Term.PRECOMPUTED:
        # Copies hang on their first and then keep out of the way, or ties would be quadratic.
        copies = np.flatnonzero(near.rows[:, 0] != pieces)
        count, parents[copies] = len(copies), near.rows[copies, 0]
        for field, values in zip(edges, (copies, parents[copies], floors[copies]), strict=True):
            field[:count] = values
        floors = floors.copy()
        floors[copies] = beyond[copies] = np.inf
    listing = np.flatnonzero(floors < np.inf)
    fixed = rows.to_device(floors), rows.to_device(np.full(n, 0.5))
    report(count)
    while count < n - 1:
        left, searches = _offer_listed(
            near, floors, beyond, parents, pieces, listing, offers, limits
        )
        listing, before = listing[:left], count
        if searches:
            traits = rows.to_device(pieces), *fixed, rows.to_device(limits)
            costs, targets = map(
                to_host, rows.dense_ops.nearest_other_cluster(points, distance, 1, *traits)
            )
            _offer_found(costs.ravel(), targets.ravel(), pieces, limits, offers, beyond)
            del costs, targets
        count = _take_offers(offers, parents, edges, count)
        if count == before:  # the pieces that are left are infinitely far apart
            roots = np.unique(pieces)
            edges.first[count:], edges.second[count:] = roots[0], roots[1:]
            edges.heights[count:], count = np.inf, n - 1
        report(count - before)
    return edges


@kernel
def _offer_listed(
    near: Neighbors,
    floors: Any,
    beyond: Any,
    parents: Any,
    pieces: Any,
    listing: Any,
    offers: _Offers,
    limits: Any,
) -> tuple[int, int]:
    """Begin a round with the listed edges, and set `limits` for the rows that must search.

    Returns how many of `listing` still list another piece, and how many rows must search.
    """
    costs, sizes = offers.costs, offers.sources
    for row in range(len(pieces)):
        pieces[row], costs[row], sizes[row] = root_of(parents, row), math.inf, 0
    largest = pieces[0]
    for piece in pieces:
        sizes[piece] += 1
        largest = piece if sizes[piece] > sizes[largest] else largest
    # The largest piece is the dearest to search from, and the others make progress without it.
    costs[largest] = -1.0
    left = searches = 0
    for row in listing:
        piece, is_useful = pieces[row], False
        for place in range(near.rows.shape[1]):
            cost = max(near.rdists[row, place], floors[row])
            if cost >= costs[piece]:
                is_useful = True
                break
            other = np.uint32(near.rows[row, place])
            if pieces[other] != piece:
                cost, is_useful = max(cost, floors[other]), True
                if cost < costs[piece]:
                    costs[piece], offers.sources[piece], offers.targets[piece] = cost, row, other
        listing[left] = row
        left += is_useful
    for row in range(len(pieces)):
        must_search = beyond[row] < costs[pieces[row]]
        limits[row] = costs[pieces[row]] if must_search else -1.0
        searches += must_search
    return left, searches


@kernel
def _offer_found(
    costs: Any, targets: Any, pieces: Any, limits: Any, offers: _Offers, beyond: Any
) -> None:
    for row in range(len(pieces)):
        piece = pieces[row]
        if targets[row] >= 0 and costs[row] < offers.costs[piece]:
            offers.costs[piece] = costs[row]
            offers.sources[piece], offers.targets[piece] = row, targets[row]
    for row in range(len(pieces)):
        if limits[row] >= 0:
            beyond[row] = offers.costs[pieces[row]]


@kernel
def _take_offers(offers: _Offers, parents: Any, edges: Merges, count: int) -> int:
    # Offers can only close a loop if they all cost the same, and then any one may be dropped.
    for piece in range(len(parents)):
        if 0 <= offers.costs[piece] < math.inf:
            source, target = offers.sources[piece], offers.targets[piece]
            a, b = root_of(parents, np.int64(source)), root_of(parents, np.int64(target))
            if a != b:
                parents[max(a, b)] = min(a, b)
                edges.first[count], edges.second[count] = source, target
                edges.heights[count] = offers.costs[piece]
                count += 1
    return count
