"""Keeping the least (key, row) pairs: in a heap, or in a buffer that quickselect cuts back."""

from typing import Any

import numpy as np

from covey.ops.cpu.jit import inline, routine
from covey.ops.cpu.scalars import int64


@inline
def precedes(key: float, row: int, other_key: float, other_row: int) -> bool:
    return (key < other_key) | ((key == other_key) & (row < other_row))


@inline
def push(keys: Any, rows: Any, key: float, row: int) -> float:
    """Offer a pair to a max-heap, which starts full of infinite keys. Returns its greatest key."""
    if precedes(key, row, keys[0], rows[0]):
        _sift_down(keys, rows, len(keys), key, row)
    return keys[0]


@inline
def sort_heap(keys: Any, rows: Any) -> None:
    """Put a max-heap in rising order."""
    for last in range(len(keys) - 1, 0, -1):
        key, row = keys[last], rows[last]
        keys[last], rows[last] = keys[0], rows[0]
        _sift_down(keys, rows, last, key, row)


@inline
def _sift_down(keys: Any, rows: Any, size: int, key: float, row: int) -> None:
    """Replace the root of the heap in the first `size` places."""
    place = 0
    while 2 * place + 1 < size:
        left, right = np.uint64(2 * place + 1), np.uint64(min(2 * place + 2, size - 1))
        child = right if precedes(keys[left], rows[left], keys[right], rows[right]) else left
        if not precedes(key, row, keys[child], rows[child]):
            break
        keys[np.uint64(place)], rows[np.uint64(place)] = keys[child], rows[child]
        place = int64(child)
    keys[np.uint64(place)], rows[np.uint64(place)] = key, row


@routine
def select(keys: Any, rows: Any, count: int, weights: Any, enough: float, spare: int) -> int:
    """Move the fewest least pairs that are `count` and weigh `enough` to the front.

    Returns their number, which may be `spare` too many. The greatest of them is their last. If all
    the pairs fall short, the number is one more than there are.
    """
    low, high, weight = 0, len(keys) + 1, 0.0
    while high - low > 1 + (spare if high <= len(keys) else 0):
        end, total = _partition(keys, rows, low, high - 1) + 1, weight
        for i in range(low, end if enough > 0 else low):
            total += weights[np.uint32(rows[np.uint64(i)])]
        if end >= count and total >= enough:
            high = end
        else:
            low, weight = end, total
    return high


@routine
def quicksort(keys: Any, rows: Any, stack: Any) -> None:
    """`stack` needs 64 pairs of integers, since the shorter part is always sorted first."""
    stack[0, 0], stack[0, 1], depth = 0, len(keys), 1
    while depth:
        depth -= 1
        low, high = stack[depth, 0], stack[depth, 1]
        while high - low > 1:
            split = _partition(keys, rows, low, high)
            if split - low < high - split:
                stack[depth, 0], stack[depth, 1], high = split + 1, high, split
            else:
                stack[depth, 0], stack[depth, 1], low = low, split, split + 1
            depth += 1


@inline
def _partition(keys: Any, rows: Any, low: int, high: int) -> int:
    """Lomuto's partition, without branches. Returns the place of the pivot."""
    # Hashing a pair's row picks the pivot, so that no order of the keys is always a bad one.
    last, first = np.uint64(high - 1), np.uint64(low)
    drawn = np.uint64(np.uint32(rows[last] * 2654435761 + high))
    chosen = first + (drawn * np.uint64(high - low) >> np.uint64(32))
    pivot_key, pivot_row, split = keys[chosen], rows[chosen], first
    keys[chosen], rows[chosen] = keys[last], rows[last]
    for i in range(first, last):
        key, row = keys[i], rows[i]
        keys[i], rows[i] = keys[split], rows[split]
        keys[split], rows[split] = key, row
        split += np.uint64(precedes(key, row, pivot_key, pivot_row))
    keys[last], rows[last] = keys[split], rows[split]
    keys[split], rows[split] = pivot_key, pivot_row
    return int64(split)


def roots(parent: np.ndarray) -> np.ndarray:
    """The root of each point, in a forest that `unite` has built."""
    while (parent[parent] != parent).any():
        parent = parent[parent]
    return parent.astype(np.int64)
