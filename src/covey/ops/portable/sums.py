"""Magnitudes, and exact sums by group."""

import math

import numpy as np
from scipy import sparse

from covey.ops import reference
from covey.ops.arrays import Array, namespace, row_blocks, to_host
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
    if is_small(32 * n * d):
        return reference.move_rows(sums, grid, X, weights, old, new)
    moved = None if old is None else true_places(old != new)
    for block in row_blocks(X, n if moved is None else moved.shape[0], d + 1):
        rows, scales, *groups = (
            a if a is None else a[block, ...] if moved is None else gather(a, moved[block])
            for a in (X, weights, old, new)
        )
        values = xp.empty((rows.shape[0], d + 1), dtype=xp.float64, device=X.device)
        values[:, :d], values[:, d] = rows, grid.unit
        if scales is not None:
            values *= scales[:, None]
        _add_parts(sums, grid, values, *groups)
    return sums


def _add_parts(sums: Array, grid: SumGrid, values: Array, old: Array | None, new: Array) -> None:
    """Move `values`, which are used up, between groups."""
    k = sums.shape[1]
    changes = _signed_groups(old, new, k) if isinstance(values, np.ndarray) else None
    for part, rounder in enumerate(grid.rounders):
        rounded = values + rounder
        rounded -= rounder
        if part + 1 < len(grid.rounders):
            values -= rounded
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
