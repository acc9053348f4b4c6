"""Lists of row numbers, built from masks with no branch for the CPU to mispredict."""

import numpy as np

from covey.ops.cpu.runtime.atomics import count_bits
from covey.ops.cpu.runtime.jit import Ints, inline
from covey.ops.cpu.simd.vector import LANES, load, store

# For each byte, the places of its set bits come first.
_BITS = np.arange(256)[:, None] >> np.arange(8) & 1
_PLACES = np.argsort(1 - _BITS, stable=True).astype(np.int32)


@inline
def enqueue(queue: Ints, count: int, first: int, lanes: int) -> int:
    """Append ``first + lane`` for each bit of `lanes`, and return the new count.

    The queue must have room for all the lanes.
    """
    for start in range(0, LANES, 8):
        byte = lanes >> start & 255
        store(queue, count, load(_PLACES, byte, 8) + (first + start))
        count += count_bits(byte)
    return count


@inline
def fill_last_tile(queue: Ints, count: int) -> int:
    """Repeat the last row until the tiles are whole, and return the new count."""
    whole = -(-count // LANES) * LANES
    for i in range(count, whole):
        queue[i] = queue[count - 1]
    return whole
