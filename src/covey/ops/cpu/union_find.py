"""A lock-free union-find forest, in which ``parent[i] == i`` marks a root."""

import numpy as np

from covey.ops.cpu.runtime.atomics import int64, swap_if
from covey.ops.cpu.runtime.jit import Ints, inline


@inline
def root_of(parent: Ints, node: int) -> int:
    """Find, with path halving."""
    while parent[np.uint64(node)] != node:
        above = int64(parent[np.uint64(node)])
        top = int64(parent[np.uint64(above)])
        # A race here is harmless: whichever ancestor is written, it stays an ancestor.
        if top != above:
            parent[np.uint64(node)] = top
        node = top
    return node


@inline
def unite(parent: Ints, a: int, b: int) -> None:
    """Join two sets under the lower root, so that the result does not depend on the threads."""
    while True:
        a, b = root_of(parent, a), root_of(parent, b)
        if a == b or swap_if(parent, max(a, b), max(a, b), min(a, b)):
            return


def all_roots(parent: np.ndarray) -> np.ndarray:
    while (parent[parent] != parent).any():
        parent = parent[parent]
    return parent.astype(np.int64)
