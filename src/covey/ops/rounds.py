"""Connected components by rounds, for backends that cannot chase pointers one at a time."""

from collections.abc import Callable

from covey.ops.arrays import Array, namespace


def components_by_rounds(least_label: Callable[[Array], Array], n: int, like: Array) -> Array:
    """Label each of `n` points with the first point of its component.

    `least_label(labels)` gives each point the least label among its neighbors and itself. In a
    round, every label hooks onto the least one that any of its points can see.
    """
    xp = namespace(like)
    points = xp.arange(n, dtype=xp.int64, device=like.device)
    labels = points
    while True:
        least = least_label(labels)
        if bool(xp.all(least == labels)):
            return labels
        # The array API has no scatter. Sorted pairs start each label's run with its least.
        pairs = xp.sort(labels * n + least, stable=False)
        firsts = xp.searchsorted(pairs, labels * n)
        labels = xp.take(pairs, firsts) % n
        for _ in range(n.bit_length()):
            labels = xp.take(labels, labels)
