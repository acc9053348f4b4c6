"""Where brute force is quickest."""

from covey.ops import arrays
from covey.ops.arrays import Array

_FEWEST_TERMS = 2**17
_DEVICE_FACTOR = 32  # there a call does more in the same time, and brute force never waits


def is_small(like: Array, terms: int) -> bool:
    """Whether so many subtractions take less time than the array calls that would avoid them."""
    return terms < _FEWEST_TERMS * (1 if arrays.is_on_host(like) else _DEVICE_FACTOR)
