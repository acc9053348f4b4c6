"""A priority queue for host kernels, as a tournament tree over numbered items."""

from typing import NamedTuple

import numpy as np

from covey.ops.host import Floats, Ints, inline, kernel


class Tournament(NamedTuple):
    """``winners[1]`` is the item with the least key, and ``keys[1]`` is that key.

    Of equal keys the lowest of `ties` wins, or the lowest item if `ties` is None.
    """

    keys: Floats  # by node: 1 is the root, and the second half are the items
    winners: Ints
    ties: Ints | None  # by item; `set_key` must follow a change

    @classmethod
    def of(cls, keys: np.ndarray, ties: np.ndarray | None = None) -> "Tournament":
        width = 1 << (len(keys) - 1).bit_length()
        ties = None if ties is None else np.pad(ties, (0, width - len(keys)))
        queue = cls(np.full(2 * width, np.inf), np.arange(-width, width, dtype=np.int32), ties)
        queue.keys[width : width + len(keys)] = keys
        _play_all(queue)
        return queue


@kernel
def _play_all(queue: Tournament) -> None:
    for node in range(len(queue.keys) // 2 - 1, 0, -1):
        better = _better_child(queue, np.uint64(2 * node), queue.ties)
        queue.keys[node], queue.winners[node] = queue.keys[better], queue.winners[better]


@inline
def _better_child(queue: Tournament, left: np.uint64, ties: Ints | None) -> np.uint64:
    """`ties` is an argument so that, where it is None, Numba compiles this with no branch."""
    keys, winners, right = queue.keys, queue.winners, left + np.uint64(1)
    if ties is not None and keys[right] == keys[left]:
        return left + np.uint64(ties[winners[right]] < ties[winners[left]])
    return left + np.uint64(keys[right] < keys[left])


@inline
def set_key(queue: Tournament, item: int, key: float) -> None:
    keys, winners, one = queue.keys, queue.winners, np.uint64(1)
    node = np.uint64(len(keys) // 2 + item)
    keys[node] = key
    while node > one:
        left, node = node & ~one, node >> one
        better = _better_child(queue, left, queue.ties)
        if winners[node] == winners[better] != item:
            return
        keys[node], winners[node] = keys[better], winners[better]
