"""Steps of the searches that meet their pairs one at a time."""

from typing import Any

import numpy as np

from covey.ops.cpu.jit import inline


@inline
def insert(keys: Any, found: Any, i: int, size: int, key: float, j: int) -> int:
    """Put target `j` into query `i`'s sorted list of `size` targets, and return the new size."""
    place, room = size, keys.shape[1]
    while place and (key, j) < (keys[i, place - 1], found[i, place - 1]):
        if place < room:
            keys[i, place], found[i, place] = keys[i, place - 1], found[i, place - 1]
        place -= 1
    if place < room:
        keys[i, place], found[i, place] = key, j
    return min(size + 1, room)


def roots(parent: np.ndarray) -> np.ndarray:
    """The root of each point, in a forest that `unite` has built."""
    while (parent[parent] != parent).any():
        parent = parent[parent]
    return parent.astype(np.int64)
