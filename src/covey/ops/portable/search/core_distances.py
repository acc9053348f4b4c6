"""Core distances: from short lists where those reach enough weight, and else by bisection.

A list of all the rows within a core distance can be most of the data, if they are light. Counts
take whole nodes at once, so they bracket the distance, and only the rows between are listed.
"""

import math
from collections.abc import Iterator

from covey.config import get_config
from covey.ops import reference
from covey.ops.arrays import Array, namespace, slices
from covey.ops.core_distances import BYTES_PER_ENTRY, CoreNeighbors, core_rdists_of, usual_length
from covey.ops.indexing import flat, gather, put, true_places
from covey.ops.portable.search.blocks import Block, Bounds
from covey.ops.portable.search.index import (
    SearchIndex,
    Tiles,
    index_queries,
    subset,
    takes_brute_force,
)
from covey.ops.portable.search.neighbors import Nearest, nearest
from covey.ops.portable.search.radius import counts_within
from covey.ops.portable.search.traversal import Nodes, lie_within, traverse

_LONGEST_LIST, _SHORT_LIST, _GROWTH = 256, 32, 4
_BRACKET = 1 + 2.0**-5  # the ratio of rdists at which bisection stops


def core_neighbors(
    queries: SearchIndex, targets: SearchIndex, k: int, enough: int, weights: Array | None = None
) -> CoreNeighbors:
    if takes_brute_force(queries, targets):
        return reference.core_neighbors(queries, targets, k, enough, weights)
    found, least = _by_lists(queries, targets, k, enough, weights)
    cores = found.core_rdists
    if weights is not None and (short := true_places(cores == math.inf)).shape[0]:
        some = index_queries(gather(queries.X, short), targets)
        put(cores, short, _without_light_rows(some, targets, enough, weights))
    _bisect_the_rest(cores, least, queries, targets, enough, weights)
    return found


def _by_lists(
    queries: SearchIndex, targets: SearchIndex, k: int, enough: float, weights: Array | None
) -> tuple[CoreNeighbors, Array]:
    """Also each list's last rdist. Where a list falls short, its core rdist is infinite."""
    xp, X, parts = namespace(queries.X), queries.X, []
    length = usual_length(targets.rows.shape[0], enough, weights)
    length = max(k, length if length <= _LONGEST_LIST else _SHORT_LIST)
    for block in _blocks(X.shape[0], length):
        is_whole = block.stop - block.start == X.shape[0]
        some = queries if is_whole else index_queries(X[block, :], targets)
        rdists, rows = nearest(some, targets, length)
        kept = (xp.asarray(a, copy=True) for a in (rdists[:, :k], rows[:, :k], rdists[:, -1]))
        parts.append((*kept, core_rdists_of(rdists, rows, enough, weights)))
    rdists, rows, last, cores = (xp.concat(part) for part in zip(*parts, strict=True))
    return CoreNeighbors(rdists, rows, cores), last


def _without_light_rows(
    queries: SearchIndex, targets: SearchIndex, enough: int, weights: Array
) -> Array:
    """The core rdists that all the lightest rows together cannot change, and else infinity."""
    xp, own = namespace(weights), gather(weights, targets.rows)
    is_heavy = 4 * own.shape[0] * own >= 1
    heavy = true_places(is_heavy)
    if heavy.shape[0] in (0, own.shape[0]):
        return xp.full_like(queries.rows, math.inf, dtype=xp.float64)
    targets, cores = subset(targets, gather(targets.rows, heavy)), []
    for weight in (enough, enough - float(xp.sum(xp.where(is_heavy, 0.0, own)))):
        cores.append(_by_lists(queries, targets, 1, weight, weights)[0].core_rdists)
    return xp.where(cores[0] == cores[1], cores[0], math.inf)


def _bisect_the_rest(
    cores: Array,
    least: Array,
    queries: SearchIndex,
    targets: SearchIndex,
    enough: int,
    weights: Array | None,
) -> None:
    """Replace the infinite `cores`, unless all the targets together weigh too little."""
    xp, rows, short = namespace(least), targets.rows, true_places(cores == math.inf)
    if not short.shape[0]:
        return
    if (rows.shape[0] if weights is None else float(xp.sum(gather(weights, rows)))) >= enough:
        some = index_queries(gather(queries.X, short), targets)
        bracket = _bracket(some, targets, gather(least, short), enough, weights)
        put(cores, short, _within_bracket(some.X, targets, *bracket, enough, weights))


def _blocks(n: int, length: int) -> Iterator[slice]:
    return slices(n, get_config().memory_budget // (BYTES_PER_ENTRY * length))


def _bracket(
    queries: SearchIndex, targets: SearchIndex, least: Array, enough: int, weights: Array | None
) -> tuple[Array, Array, Array]:
    """Rdists that hold too little weight and enough, and the weight within the first.

    No core rdist is under `least`.
    """
    xp, trials, active, factor = namespace(least), least, queries.rows, 2.0
    low, high, inside = (
        xp.full_like(least, -1.0),
        xp.full_like(least, math.inf),
        xp.zeros_like(least),
    )
    while active.shape[0]:
        counts = gather(
            counts_within(subset(queries, active), targets, trials, weights, enough), active
        )
        tried, is_enough = gather(trials, active), counts >= enough
        put(high, active, xp.where(is_enough, tried, gather(high, active)))
        put(low, active, xp.where(is_enough, gather(low, active), tried))
        put(inside, active, xp.where(is_enough, gather(inside, active), counts))
        # The steps outward grow, so that even a remote bound is found in a few.
        factor, start = min(factor * factor, 2.0**256), xp.clip(low, min=2.0**-1000)
        trials = xp.where(xp.isinf(high), start * factor, xp.sqrt(start) * xp.sqrt(high))
        active = true_places((low >= 0) & (high > start * _BRACKET))
    return low, high, inside


def _within_bracket(
    X: Array,
    targets: SearchIndex,
    low: Array,
    high: Array,
    inside: Array,
    enough: int,
    weights: Array | None,
) -> Array:
    xp, length = namespace(X), _SHORT_LIST
    cores = xp.where(low < 0, high, math.inf)  # there, the least possible rdist was enough
    while (short := true_places(xp.isinf(cores))).shape[0]:
        for block in _blocks(short.shape[0], length):
            rows = short[block]
            search = _Shell(targets, length, gather(low, rows), gather(high, rows))
            traverse(
                search, index_queries(gather(X, rows), targets), targets, length, _LONGEST_LIST
            )
            missing = enough - gather(inside, rows)[:, None]
            listed = (
                xp.ones_like(search.costs)
                if weights is None
                else gather(weights, xp.clip(search.found, min=0))
            )
            reached = xp.where(xp.cumulative_sum(listed, axis=1) >= missing, search.costs, math.inf)
            # A list that ends early holds the whole bracket, however its sum has rounded.
            put(
                cores,
                rows,
                xp.minimum(
                    xp.min(reached, axis=1),
                    xp.where(search.found[:, -1] < 0, gather(high, rows), math.inf),
                ),
            )
        length *= _GROWTH
    return cores


class _Shell(Nearest):
    """The nearest targets with rdists above `low` and up to `high`."""

    def __init__(self, targets: SearchIndex, k: int, low: Array, high: Array) -> None:
        super().__init__(targets, k, high)
        self._low, self._term = low, targets.distance.term

    def _least_costs(self, queries: Tiles, nodes: Nodes) -> Array:
        if not self._term.traits.tight_boxes:
            return nodes.gaps
        is_inside = lie_within(gather(self._low, queries.rows), queries, nodes, self._term)
        return self._xp.where(is_inside, math.inf, nodes.gaps)

    def _candidates(self, block: Block, reach: Array) -> tuple[Array, Array, Array]:
        xp, low = self._xp, gather(self._low, block.rows)

        def choose(scores: Array, bounds: Bounds) -> Array:
            return (scores >= bounds.score_below(low)) & (scores <= bounds.score_above(reach))

        owners, others, rdists = block.measure(block.select(choose, 2 * self._k))
        return owners, others, xp.where(rdists > gather(flat(low), owners), rdists, math.inf)
