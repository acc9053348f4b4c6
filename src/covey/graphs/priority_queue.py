"""Tools for the host's merge loops, which go one step at a time."""

from typing import Any, NamedTuple

import numpy as np

from covey.config import config_context
from covey.ops.cpu.runtime.jit import inline
from covey.ops.cpu.runtime.pool import run

_ENDLESS = 2**62


def run_steps(loop: Any, work: float, *args: Any) -> None:
    """Run a kernel on one thread. It claims a task for each step, so that Ctrl-C can end it."""
    with config_context(n_threads=1):
        run(loop, _ENDLESS, work, *args)


class Tournament(NamedTuple):
    """A priority queue of numbered players. Of equal keys, the lowest number wins."""

    keys: np.ndarray  # by node: 1 is the root, and the second half are the players
    winners: np.ndarray

    @classmethod
    def of(cls, keys: np.ndarray) -> "Tournament":
        width = 1 << (len(keys) - 1).bit_length()
        queue = cls(np.full(2 * width, np.inf), np.arange(-width, width, dtype=np.int32))
        queue.keys[width : width + len(keys)] = keys
        while width > 1:
            left = np.arange(width, 2 * width, 2)
            better = left + (queue.keys[left + 1] < queue.keys[left])
            for field in queue:
                field[width // 2 : width] = field[better]
            width //= 2
        return queue


@inline
def set_key(queue: Tournament, player: int, key: float) -> None:
    keys, winners, one = queue.keys, queue.winners, np.uint64(1)
    node = np.uint64(len(keys) // 2 + player)
    keys[node] = key
    while node > one:
        left, node = node & ~one, node >> one
        better = left + np.uint64(keys[left + one] < keys[left])
        if winners[node] == winners[better] != player:
            return
        keys[node], winners[node] = keys[better], winners[better]
