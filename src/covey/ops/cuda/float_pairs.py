"""Double-float arithmetic (Dekker, 1971): about 48 bits in two float32 numbers.

It relies on each operation rounding once, so kernels are compiled with no implicit fusion.
"""

from typing import NamedTuple

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from covey.ops.arrays import Array, contiguous, namespace


class FloatPair(NamedTuple):
    """The number ``high + low``, where `low` is below the last bit of `high`."""

    high: tensor
    low: tensor


def split(values: Array) -> FloatPair:
    xp = namespace(values)
    high = contiguous(values, xp.float32)
    return FloatPair(high, contiguous(values - high, xp.float32))


@triton.jit
def zero_pairs(ROWS: constexpr, COLUMNS: constexpr) -> FloatPair:
    return FloatPair(tl.zeros((ROWS, COLUMNS), tl.float32), tl.zeros((ROWS, COLUMNS), tl.float32))


@triton.jit
def to_float64(a: FloatPair) -> tensor:
    return a.high.to(tl.float64) + a.low.to(tl.float64)


@triton.jit
def squared_gap(a: FloatPair, b: FloatPair) -> FloatPair:
    """``(a - b)^2``, where the gap is off by at most ``2^-46 (|a| + |b|)``."""
    gap = _two_sum(a.high, -b.high)
    gap = _two_sum(gap.high, gap.low + (a.low - b.low))
    square = gap.high * gap.high
    return FloatPair(
        square, tl.fma(gap.high + gap.high, gap.low, tl.fma(gap.high, gap.high, -square))
    )


@triton.jit
def add_positive(a: FloatPair, b: FloatPair) -> FloatPair:
    """The sum of two numbers that are not negative, to 2^-46 of itself."""
    total = _two_sum(a.high, b.high)
    low = total.low + (a.low + b.low)
    high = total.high + low
    return FloatPair(high, low - (high - total.high))


@triton.jit
def square_root(a: FloatPair) -> FloatPair:
    """To 2^-42 of itself, by one Newton step from the card's approximate root and quotient."""
    root = tl.sqrt(a.high)
    step = (tl.fma(-root, root, a.high) + a.low) / (root + root)
    return FloatPair(root, tl.where(root > 0, step, 0.0))


@triton.jit
def _two_sum(a: tensor, b: tensor) -> FloatPair:
    """``a + b`` exactly (Knuth)."""
    total = a + b
    part = total - a
    return FloatPair(total, (a - (total - part)) + (b - part))
