"""Reductions and list building that many kernels share."""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

INFINITY = constexpr(float("inf"))


@triton.jit
def block_range(block: tensor, SIZE: constexpr) -> tensor:
    """The indices in a block, as int64 so that no offset made from them can wrap."""
    return tl.cast(block, tl.int64) * SIZE + tl.arange(0, SIZE)


@triton.jit
def any_of(flags: tensor) -> tensor:
    return tl.max(flags.to(tl.int32), 0) > 0


@triton.jit
def first_of(flags: tensor) -> tensor:
    """For each column, the first row that is flagged, or the number of rows if none is."""
    rows = tl.arange(0, flags.shape[0])[:, None]
    return tl.min(tl.where(flags, rows, flags.shape[0]), 0)


@triton.jit
def append(items: tensor, count: tensor, values: tensor, chosen: tensor) -> None:
    """Add the `chosen` of `values` to a list whose length is at `count`.

    The order of the list depends on scheduling, so no result may depend on it.
    """
    ones = chosen.to(tl.int32)
    total = tl.sum(ones, 0)
    if total > 0:
        start = tl.atomic_add(count, total, sem="relaxed")
        tl.store(items + (start + tl.cumsum(ones, 0) - 1), values.to(tl.int32), mask=chosen)
