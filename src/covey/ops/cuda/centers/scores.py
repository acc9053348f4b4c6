"""Rounded copies of rows and centers, and the scores between them."""

from typing import NamedTuple

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from covey.ops.arrays import Array, namespace
from covey.ops.cuda.error_bounds import WIDE, ErrorBound, error_bound
from covey.ops.cuda.reductions import block_range
from covey.ops.cuda.runtime.launch import Aligned, AlignedArray, Fixed, Kernel, blocks_of

# The rows that pad the centers to whole tiles score far above any real one.
_FAR, _FAR_VALUE = constexpr(1e30), constexpr(1e14)
# Up to this many columns, a tile of rows is loaded once and reused for every tile of centers.
MAX_HELD_COLUMNS = 128
_MAX_NARROW = constexpr(WIDE - 1)


class Rounded(NamedTuple):
    """Centered, scaled rows: float32 if narrow, and else float16, padded with zero columns."""

    data: AlignedArray
    norms: AlignedArray  # squared lengths


def padded_width(d: int) -> int:
    if d < WIDE:
        return d
    return max(32, triton.next_power_of_2(d)) if d <= MAX_HELD_COLUMNS else 64 * blocks_of(d, 64)


def round_rows(X: Array, origin: Array, scale: float, multiple: int = 1) -> Rounded:
    """``(X - origin) * scale``, rounded, and padded to a `multiple` of rows."""
    xp, (n, d) = namespace(X), X.shape
    padded, width = multiple * blocks_of(n, multiple), padded_width(d)
    values = xp.empty((padded, width), dtype=xp.float32 if d < WIDE else xp.float16)
    rounded = Rounded(Aligned(values), Aligned(xp.empty(padded, dtype=xp.float32)))
    rows, columns = (256, 4) if d < WIDE else (32, 32)
    programs = blocks_of(padded, rows)
    _round_rows(
        programs, X, origin, scale, rounded, n, d, padded, width, Fixed(rows), Fixed(columns)
    )
    return rounded


@Kernel
def _round_rows(
    X: tensor,
    origin: tensor,
    scale: tensor,
    rounded: Rounded,
    n: tensor,
    d: tensor,
    padded: tensor,
    width: tensor,
    ROWS: constexpr,
    COLUMNS: constexpr,
) -> None:
    rows = block_range(tl.program_id(0), ROWS)
    norms = tl.zeros((ROWS, COLUMNS), tl.float32)
    for start in range(0, width, COLUMNS):
        columns = start + tl.arange(0, COLUMNS)[None, :]
        real = (rows < n)[:, None] & (columns < d)
        x = tl.load(X + rows[:, None] * d + columns, real, 0.0).to(tl.float64)
        x = tl.where(real, (x - tl.load(origin + columns, columns < d, 0.0)) * scale, 0.0)
        if rounded.data.dtype.element_ty == tl.float32:
            x = tl.where((rows < n)[:, None], x, _FAR_VALUE)
        x = x.to(tl.float32).to(rounded.data.dtype.element_ty)
        stored = (rows < padded)[:, None] & (columns < width)
        tl.store(rounded.data + rows[:, None] * width + columns, x, stored)
        norms += x.to(tl.float32) * x.to(tl.float32)
    tl.store(rounded.norms + rows, tl.where(rows < n, tl.sum(norms, 1), _FAR), rows < padded)


@triton.jit
def row_error_bound(rounded: Rounded, norms: tensor, d: tensor) -> ErrorBound:
    return error_bound(
        norms, d, tl.zeros((), tl.float32), rounded.data.dtype.element_ty == tl.float16
    )


@triton.jit
def scores(
    rounded: Rounded,
    rows: tensor,
    norms: tensor,
    centers: Rounded,
    tile: tensor,
    steps: tensor,
    COLUMNS: constexpr,
) -> tensor:
    """The scores of a `tile` of centers (axis 0) and some rows (axis 1), whose `norms` are given.

    A row is `steps` times `COLUMNS` wide.
    """
    x = rounded.data + rows * steps * COLUMNS
    c = centers.data + tile * steps * COLUMNS
    if COLUMNS == 1:
        total = tl.zeros((tile.shape[0], rows.shape[0]), tl.float32)
        for column in tl.static_range(_MAX_NARROW):
            if column < steps:
                gap = tl.load(x[None, :] + column) - tl.load(c[:, None] + column)
                total = tl.fma(gap, gap, total)
    else:
        products = tl.zeros((rows.shape[0], tile.shape[0]), tl.float32)
        for step in range(steps):
            columns = step * COLUMNS + tl.arange(0, COLUMNS)
            a, b = tl.load(x[:, None] + columns[None, :]), tl.load(c[None, :] + columns[:, None])
            products = tl.dot(a, b, products)
        total = tl.fma(products, -2.0, tl.load(centers.norms + tile)[None, :]) + norms[:, None]
        # With rows first in the product, each row's scores lie in four threads of one warp.
        total = tl.trans(total)
    return total
