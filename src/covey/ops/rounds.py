"""Connected components by rounds, for backends that cannot chase pointers one at a time.

A point's label is the first point of its component so far. In a round, every label hooks onto the
least label that it is linked to, and then pointer jumping takes each point to its new root.
"""

from collections.abc import Callable

from covey.ops.arrays import Array, namespace
from covey.ops.indexing import arange, gather, put, true_places


def components_by_rounds(least_label: Callable[[Array], Array], n: int, like: Array) -> Array:
    """The labels of `n` points. Waits for the device once a round.

    `least_label(labels)` gives each point the least label among its neighbors and itself.
    """
    xp, labels = namespace(like), arange(n, like)
    while True:
        least = least_label(labels)
        if bool(xp.all(least == labels)):
            return labels
        labels = _hooked(labels, labels, least)


def joined(labels: Array, one: Array, other: Array) -> Array:
    """`labels` once each point ``one[i]`` is linked to ``other[i]``. Waits once a round."""
    xp = namespace(labels)
    while True:
        one, other = gather(labels, one), gather(labels, other)
        apart = true_places(one != other)
        if not apart.shape[0]:
            return labels
        one, other = gather(one, apart), gather(other, apart)
        labels = _hooked(labels, xp.maximum(one, other), xp.minimum(one, other))


def _hooked(labels: Array, roots: Array, lesser: Array) -> Array:
    xp, n = namespace(labels), labels.shape[0]
    # There is no scatter that keeps a minimum. Sorted pairs start each root's run with its least.
    pairs = xp.sort(roots * n + lesser, stable=False)
    roots, parents = pairs // n, arange(n, labels)
    hooks = gather(pairs, xp.searchsorted(roots, roots)) - roots * n
    for _ in range(roots.shape[0].bit_length()):
        put(parents, roots, hooks)
        hooks = gather(parents, hooks)
    put(parents, roots, hooks)
    return gather(parents, labels)
