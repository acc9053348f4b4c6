"""Keeping the least (rdist, row) pairs: in a heap, or in a buffer that quickselect cuts back."""

import numpy as np

from covey.ops.cpu.runtime.atomics import int64
from covey.ops.cpu.runtime.jit import Floats, Ints, inline, routine


@inline
def precedes(rdist: float, row: int, other_rdist: float, other_row: int) -> bool:
    return (rdist < other_rdist) | ((rdist == other_rdist) & (row < other_row))


@inline
def push(rdists: Floats, rows: Ints, rdist: float, row: int) -> float:
    """Offer a pair to a max-heap, which starts full of infinities. Returns its greatest rdist."""
    if precedes(rdist, row, rdists[0], rows[0]):
        _sift_down(rdists, rows, len(rdists), rdist, row)
    return rdists[0]


@inline
def sort_heap(rdists: Floats, rows: Ints) -> None:
    """Put a max-heap in rising order."""
    for last in range(len(rdists) - 1, 0, -1):
        rdist, row = rdists[last], rows[last]
        rdists[last], rows[last] = rdists[0], rows[0]
        _sift_down(rdists, rows, last, rdist, row)


@inline
def _sift_down(rdists: Floats, rows: Ints, size: int, rdist: float, row: int) -> None:
    """Replace the root of the heap in the first `size` places."""
    place = 0
    while 2 * place + 1 < size:
        left, right = np.uint64(2 * place + 1), np.uint64(min(2 * place + 2, size - 1))
        child = right if precedes(rdists[left], rows[left], rdists[right], rows[right]) else left
        if not precedes(rdist, row, rdists[child], rows[child]):
            break
        rdists[np.uint64(place)], rows[np.uint64(place)] = rdists[child], rows[child]
        place = int64(child)
    rdists[np.uint64(place)], rows[np.uint64(place)] = rdist, row


@routine
def select(
    rdists: Floats, rows: Ints, count: int, weights: Floats, enough: float, spare: int
) -> int:
    """Move the fewest least pairs that are `count` and weigh `enough` to the front.

    Returns their number, which may be `spare` too many. The greatest of them is their last. If all
    the pairs fall short, the number is one more than there are.
    """
    low, high, weight = 0, len(rdists) + 1, 0.0
    while high - low > 1 + (spare if high <= len(rdists) else 0):
        end, total = _partition(rdists, rows, low, high - 1) + 1, weight
        for i in range(low, end if enough > 0 else low):
            total += weights[np.uint32(rows[np.uint64(i)])]
        if end >= count and total >= enough:
            high = end
        else:
            low, weight = end, total
    return high


@routine
def quicksort(rdists: Floats, rows: Ints, stack: Ints) -> None:
    """`stack` needs 64 pairs of integers, since the shorter part is always sorted first."""
    stack[0, 0], stack[0, 1], depth = 0, len(rdists), 1
    while depth:
        depth -= 1
        low, high = stack[depth, 0], stack[depth, 1]
        while high - low > 1:
            split = _partition(rdists, rows, low, high)
            if split - low < high - split:
                stack[depth, 0], stack[depth, 1], high = split + 1, high, split
            else:
                stack[depth, 0], stack[depth, 1], low = low, split, split + 1
            depth += 1


@inline
def _partition(rdists: Floats, rows: Ints, low: int, high: int) -> int:
    """Lomuto's partition, without branches. Returns the place of the pivot."""
    # Hashing a pair's row picks the pivot, so that no order of the rdists is always a bad one.
    last, first = np.uint64(high - 1), np.uint64(low)
    drawn = np.uint64(np.uint32(rows[last] * 2654435761 + high))
    chosen = first + (drawn * np.uint64(high - low) >> np.uint64(32))
    pivot_rdist, pivot_row, split = rdists[chosen], rows[chosen], first
    rdists[chosen], rows[chosen] = rdists[last], rows[last]
    for i in range(first, last):
        rdist, row = rdists[i], rows[i]
        rdists[i], rows[i] = rdists[split], rows[split]
        rdists[split], rows[split] = rdist, row
        split += np.uint64(precedes(rdist, row, pivot_rdist, pivot_row))
    rdists[last], rows[last] = rdists[split], rows[split]
    rdists[split], rows[split] = pivot_rdist, pivot_row
    return int64(split)
