"""Core distances from lists of neighbors, for the backends that have no kernel for them."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from scipy import sparse

from covey.config import get_config
from covey.ops.arrays import Array, namespace

_GROWTH = 4
BYTES_PER_ENTRY = 96  # an rdist, a row, and the temporaries of a running sum of weights


class CoreNeighbors(NamedTuple):
    rdists: Array  # of each query's nearest targets
    rows: Array
    core_rdists: Array  # infinite where all the targets together weigh too little


def on_grid(weights: Array, enough: int) -> Array:
    """`weights` rounded up so that sums below `enough` are exact, and so the same in any order."""
    step = math.ldexp(1.0, enough.bit_length() - 52)
    return namespace(weights).ceil(weights / step) * step


def by_lists(
    nearest: Callable[..., tuple[Array, Array]],
    index_queries: Callable[[Array, Any], Any],
    X: Array,
    targets: Any,
    n_targets: int,
    k: int,
    enough: int,
    weights: Array | None,
) -> CoreNeighbors:
    """`Backend.core_neighbors` of the rows `X`. Only those whose lists fall short search again."""
    xp = namespace(X)

    def search(X: Array, length: int) -> CoreNeighbors:
        size, parts = max(1, get_config().memory_budget // (BYTES_PER_ENTRY * length)), []
        for start in range(0, X.shape[0], size):
            block = X[start : min(start + size, X.shape[0]), :]
            found = nearest(index_queries(block, targets), targets, length)
            core = core_rdists_of(*found, enough, weights)
            # A list that ends early or at infinity already holds all that there is to find.
            is_short = xp.isinf(core) & xp.isfinite(found[0][:, -1])
            parts.append((*(xp.asarray(a[:, :k], copy=True) for a in found), core, is_short))
        rdists, rows, cores, is_short = (xp.concat(part) for part in zip(*parts, strict=True))
        may_grow = weights is not None and length < n_targets
        if may_grow and (short := xp.nonzero(is_short)[0]).shape[0]:
            again = X[short] if sparse.issparse(X) else xp.take(X, short, axis=0)
            cores[is_short] = search(again, min(_GROWTH * length, n_targets)).core_rdists
        return CoreNeighbors(rdists, rows, cores)

    return search(X, max(k, usual_length(n_targets, enough, weights)))


def usual_length(n_targets: int, enough: float, weights: Array | None) -> int:
    """How long a list must be to reach `enough` weight, if its rows are average ones."""
    if weights is None:
        return math.ceil(min(enough, n_targets))
    xp = namespace(weights)
    return math.ceil(min(enough / float(xp.mean(xp.clip(weights, max=float(enough)))), n_targets))


def core_rdists_of(rdists: Array, rows: Array, enough: float, weights: Array | None) -> Array:
    """The rdist at which each sorted list reaches `enough` weight, or infinity."""
    xp = namespace(rdists)
    if weights is None:
        if enough > rdists.shape[1]:
            return xp.full_like(rdists[:, 0], math.inf)
        return xp.asarray(rdists[:, math.ceil(enough) - 1], copy=True)
    listed = xp.reshape(xp.take(weights, xp.clip(xp.reshape(rows, (-1,)), min=0)), rows.shape)
    return xp.min(xp.where(xp.cumulative_sum(listed, axis=1) >= enough, rdists, math.inf), axis=1)
