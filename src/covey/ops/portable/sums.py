"""Magnitudes, and exact sums by group."""

import math
from functools import partial

import numpy as np
from scipy import sparse

from covey.ops import reference
from covey.ops.arrays import Array, block_size, namespace, row_blocks, slices, to_host
from covey.ops.exact_sums import SumGrid, ValueRange
from covey.ops.indexing import gather, true_places
from covey.ops.portable.sizes import is_small
from covey.ops.reference.centers import sum_by_group


def value_range(X: Array) -> ValueRange:
    xp, found = namespace(X), []
    for rows in row_blocks(X, *X.shape):
        sizes = xp.abs(X[rows, :])
        largest, most = xp.max(sizes), xp.finfo(X.dtype).max
        sizes += xp.astype(sizes == 0, X.dtype) * most  # `where` is slow on scattered zeros
        found.append(xp.stack([largest, xp.min(sizes)]))
    largest, smallest = to_host(xp.stack(found)).T
    if np.isnan(largest).any():
        return reference.value_range(X)
    least = float(smallest.min()) if largest.any() else math.inf
    return ValueRange(float(largest.max()), least, 24 if X.dtype == xp.float32 else 53)


def move_rows(
    sums: Array, grid: SumGrid, X: Array, weights: Array | None, old: Array | None, new: Array
) -> Array:
    xp, (n, d) = namespace(X), X.shape
    if is_small(X, 32 * n * d):
        return reference.move_rows(sums, grid, X, weights, old, new)
    moved = None if old is None else true_places(old != new)
    size = block_size(X, 64, 2**18) // (d + 1)
    for block in slices(n if moved is None else moved.shape[0], size):
        part = partial(_part, block=block, chosen=moved)
        values = xp.empty((block.stop - block.start, d + 1), dtype=xp.float64, device=X.device)
        values[:, :d], values[:, d] = part(X), grid.unit
        if weights is not None:
            values *= part(weights)[:, None]
        _add_parts(sums, grid, values, None if old is None else part(old), part(new))
    return sums


def _part(array: Array, block: slice, chosen: Array | None) -> Array:
    return array[block, ...] if chosen is None else gather(array, chosen[block])


def _add_parts(sums: Array, grid: SumGrid, values: Array, old: Array | None, new: Array) -> None:
    """Move `values`, which are used up, between groups."""
    k = sums.shape[1]
    changes = _signed_groups(old, new, k) if isinstance(values, np.ndarray) else None
    for part, rounder in enumerate(grid.rounders):
        if part + 1 < len(grid.rounders):
            rounded = values + rounder
            rounded -= rounder
            values -= rounded
        else:
            rounded = values
            rounded += rounder
            rounded -= rounder
        if changes is not None:  # NumPy's running sums are ten times as slow as this product
            sums[part, ...] += changes @ rounded
            continue
        if old is not None:
            sums[part, ...] -= sum_by_group(rounded, old, k)
        sums[part, ...] += sum_by_group(rounded, new, k)


def _signed_groups(old: np.ndarray | None, new: np.ndarray, k: int) -> sparse.csc_array:
    """A column for each row, with 1 for the group that it joins and -1 for the one it leaves."""
    groups = new[:, None] if old is None else np.stack([new, old], axis=1)
    n, width = groups.shape
    starts = np.arange(0, n * width + 1, width, dtype=np.int32)
    return sparse.csc_array((np.tile([1.0, -1.0][:width], n), groups.ravel(), starts), (k, n))
