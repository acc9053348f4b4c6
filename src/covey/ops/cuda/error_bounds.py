"""The bounds of `covey.ops.error_bounds`, compiled by Triton, with the kernels' own constants."""

import math
from collections.abc import Callable
from types import FunctionType

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from covey.ops import error_bounds as shared
from covey.ops.error_bounds import ErrorBound
from covey.ops.exact_sums import ValueRange

# From this many columns on, scores come from the tensor cores.
WIDE = 8
Array = tensor  # Triton evaluates the annotations of the shared source
_FLOAT32_ROUNDING = constexpr(shared.FLOAT32_ROUNDING)
_HALF_ROUNDING = constexpr(shared.HALF_ROUNDING)
_SUM_ROUNDING, _PADDING = constexpr(shared.SUM_ROUNDING), constexpr(shared.PADDING)


def scale_for(value_range: ValueRange) -> float:
    """The power of two that brings any difference of two values below 2^14."""
    return math.ldexp(1.0, 13 - max(math.frexp(value_range.largest)[1], -400))


@triton.jit
def error_bound(norms: tensor, d: tensor, floor: tensor, PRODUCTS: constexpr) -> ErrorBound:
    """The bound for rows with these squared lengths, in float16 `PRODUCTS` or float32 differences.

    `floor` is any earlier rounding of the two rows, as a length.
    """
    columns = d.to(tl.float32)
    g = (columns + 128) * _SUM_ROUNDING  # with room for index bits that are packed into a score
    if PRODUCTS:
        u = tl.full((), _HALF_ROUNDING, tl.float32)
        floor += tl.sqrt(columns) * 2.0**-23  # subnormal float16 has steps of 2^-24
        cancellation = 3 * g * norms * (1 + g)
    else:
        u = tl.full((), _FLOAT32_ROUNDING, tl.float32)
        floor += 2.0**-56  # the squares of shorter distances may underflow
        cancellation = tl.zeros_like(norms)
    return ErrorBound(u + _PADDING, g, 2 * u * tl.sqrt(norms) * (1 + g) + floor, cancellation)


@triton.jit
def root(square: tensor) -> tensor:
    return tl.sqrt(tl.maximum(square, 0.0))


@triton.jit
def if_positive(distance: tensor, score: tensor) -> tensor:
    return tl.where(distance > 0, score, -float("inf"))


def _compiled(bound: Callable[..., tensor]) -> triton.JITFunction:
    """The same source, calling this module's `root` and `if_positive`."""
    return triton.jit(FunctionType(bound.__code__, globals()))


distance_above = _compiled(shared.distance_above)
distance_below = _compiled(shared.distance_below)
score_above = _compiled(shared.score_above)
score_below = _compiled(shared.score_below)


@triton.jit
def scaled_distance(rdist: tensor, scale: tensor) -> tensor:
    """A float64 squared distance as a distance in the filter's units."""
    return tl.sqrt((rdist * scale * scale).to(tl.float32))
