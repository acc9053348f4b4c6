"""Comparisons that rounding cannot decide, so that every backend makes the same choice."""

from covey.ops import Array, namespace

# Costs that differ by less than this share are equal, for `pairwise` rounds by up to 1e-11.
TOLERANCE = 1e-10


def is_cheaper(cost: float | Array, than: float | Array) -> bool | Array:
    return cost < than * (1 - TOLERANCE)


def first_least(values: Array, margin: Array) -> Array:
    """The first position, of shape (1,), whose value is within `margin` of the least."""
    xp = namespace(values)
    return xp.argmax(xp.astype(values <= xp.min(values) + margin, xp.int8), keepdims=True)
