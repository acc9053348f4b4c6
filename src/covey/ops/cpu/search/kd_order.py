"""Ordering rows by k-d splits, so that each tile and each aligned run of tiles is compact."""

import numpy as np

from covey.ops.cpu.runtime.atomics import int64
from covey.ops.cpu.runtime.jit import Floats, Ints, frozen, inline, kernel
from covey.ops.cpu.runtime.pool import Tasks, chunks, claimed_spans, run, threads_for
from covey.ops.cpu.simd.vector import LANES

_ROW_BITS = 2**32 - 1
_SAMPLE = 32


def kd_order(X: np.ndarray) -> np.ndarray:
    """The order of the rows."""
    n = len(X)
    # Each item has a coordinate in its high half and its row in the low half, so none are equal.
    items = np.arange(n, dtype=np.int64)
    size = LANES << (chunks(n, LANES) - 1).bit_length()
    enough_tasks = 4 * threads_for(30 * n) - 3
    while size > LANES:
        # The top levels go one at a time, until there are enough subtrees for the threads.
        smallest = LANES if chunks(n, size) >= enough_tasks else size // 2
        work = 3 * n * (size // smallest).bit_length()
        run(_split_subtrees, n, work, frozen(X), size, smallest, items, per_task=size)
        size = smallest
    return items.astype(np.int32)


@kernel
def _split_subtrees(tasks: Tasks, X: Floats, size: int, smallest: int, items: Ints) -> None:
    for first, last in claimed_spans(tasks):
        # Depth first, so that a subtree's rows stay in cache.
        for start in range(first, last, 2 * smallest):
            width = size if start == first else (start - first) & (first - start)
            while width > smallest:
                node = items[start : min(start + width, last)]
                width //= 2
                if len(node) > width:
                    _label_by_widest_column(X, node)
                    _select(node, width)


@inline
def _label_by_widest_column(X: Floats, items: Ints) -> None:
    stride, base = max(1, len(items) // _SAMPLE), items[0] & _ROW_BITS
    widest, most = 0, -1.0
    for c in range(X.shape[1]):
        total = squares = count = 0.0
        for i in range(0, len(items), stride):
            gap = np.float64(X[items[i] & _ROW_BITS, c]) - X[base, c]
            total, squares, count = total + gap, squares + gap * gap, count + 1
        if squares - total * total / count > most:
            widest, most = c, squares - total * total / count
    # Offsets from a median keep their leading digits, where those from a remote row would not.
    column, other, last = np.uint64(widest), items[len(items) // 2], items[len(items) - 1]
    x, y, z = X[base, column], X[other & _ROW_BITS, column], X[last & _ROW_BITS, column]
    middle = np.float64(max(min(x, y), min(max(x, y), z)))
    for i in range(len(items)):
        row = items[i] & _ROW_BITS
        pattern = np.float64(X[row, column] - middle).view(np.int64) >> 32
        # With the lower bits of negative numbers flipped, floats are in the order of integers.
        items[i] = (pattern ^ (pattern >> 31 & 0x7FFFFFFF)) << 32 | row


@inline
def _select(items: Ints, rank: int) -> None:
    """Move the `rank` least items to the front."""
    low, high, state = 0, len(items), np.uint64(len(items))
    while low < rank < high:
        # The pivot is the item of a small random sample that is likeliest to have the rank.
        sample = min(high - low, 3 if high - low < 128 else 9 if high - low < 4096 else 63)
        for i in range(low, low + sample):
            state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
            drawn = i + np.int64((state >> np.uint64(32)) * np.uint64(high - i) >> np.uint64(32))
            item, items[drawn] = items[drawn], items[i]
            place = i
            while place > low and items[place - 1] > item:
                items[place] = items[place - 1]
                place -= 1
            items[place] = item
        chosen = low + sample * (rank - low) // (high - low)
        pivot, items[chosen] = items[chosen], items[high - 1]
        split = np.uint64(low)
        for i in range(np.uint64(low), np.uint64(high - 1)):  # swaps always, and so never branches
            item = items[i]
            items[i] = items[split]
            items[split] = item
            split += np.uint64(item < pivot)
        items[high - 1] = items[split]
        items[split] = pivot
        low, high = (int64(split) + 1, high) if int64(split) < rank else (low, int64(split))
