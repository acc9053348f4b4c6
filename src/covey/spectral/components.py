"""What a graph's components settle without an eigensolver."""

from covey.data import Rows
from covey.distances.space import Space
from covey.ops import Array


def ranked_by_size(labels: Array, rows: Rows) -> Array:
    """Labels that are numbered by first row, renumbered from the largest cluster down."""
    xp = rows.xp
    edges = xp.searchsorted(xp.sort(labels), rows.arange(int(xp.max(labels)) + 2))
    order = xp.argsort(edges[:-1] - edges[1:], stable=True)
    return xp.take(xp.argsort(order), labels)


def gather_components(ranks: Array, k: int, rows: Rows, space: Space | None) -> Array:
    """Keep the `k` largest components, and put each other one, whole, with one of them.

    It joins the one that comes nearest to it, or the last where there are no distances to go by.
    """
    xp = rows.xp
    labels, spare = xp.clip(ranks, max=k - 1), ranks >= k
    if space is None or not bool(xp.any(spare)):
        return labels
    rdists, found = space.queries(xp.nonzero(spare)[0]).nearest(1, among=xp.nonzero(~spare)[0])
    own = ranks[spare]
    order = xp.argsort(rdists[:, 0], stable=True)
    order = xp.take(order, xp.argsort(xp.take(own, order), stable=True))
    closest = xp.take(order, xp.searchsorted(xp.take(own, order), own))
    labels[spare] = xp.take(ranks, xp.take(found[:, 0], closest))
    return labels
