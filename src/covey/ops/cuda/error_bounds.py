"""Low-precision squared distances ("scores"), and the proven bounds that tie them to true ones.

Rows are centered, scaled into float16's range and rounded. Let x and y be two rounded rows, s = |x|
and R = |x - y|, and let D be the true distance in the same units. Since |y| <= s + R:

- Rounding moved each row by at most u times its length, plus a small floor. So D is within
  ``u R + absolute`` of R, where ``absolute = 2 u s + floor``.
- A score ``|x|^2 + |y|^2 - 2 x.y`` from exact products and float32 sums, even truncated ones in any
  order, is within ``g (|x|^2 + |y|^2) <= 2 g R^2 + 3 g s^2`` of R^2, with g = (d + 128) 2^-22. The
  128 covers index bits that are packed into a score. A subtract-first score has no s^2 term.

For subtract-first scores all this holds in the 1-norm and the maximum norm too.

The constants are padded for the float32 rounding of these formulas, and of float64 rdists.
"""

import math
from typing import NamedTuple

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from covey.ops.exact_sums import ValueRange

# From this many columns on, scores come from the tensor cores.
WIDE = 8


class ErrorBound(NamedTuple):
    """The error bound of each of some rows, against any other row."""

    u: tensor  # relative, in a distance, from rounding the rows
    g: tensor  # relative, in a score, from float32 sums
    absolute: tensor  # in a distance
    cancellation: tensor  # absolute, in a score: the s^2 term


def scale_for(value_range: ValueRange) -> float:
    """The power of two that brings any difference of two values below 2^14."""
    return math.ldexp(1.0, 13 - max(math.frexp(value_range.largest)[1], -400))


@triton.jit
def error_bound(norms: tensor, d: tensor, floor: tensor, PRODUCTS: constexpr) -> ErrorBound:
    """The bound for rows with these squared lengths, in float16 `PRODUCTS` or float32 differences.

    `floor` is any earlier rounding of the two rows, as a length.
    """
    columns = d.to(tl.float32)
    g = (columns + 128) * 2.0**-22
    if PRODUCTS:
        u = tl.full((), 1.01 * 2.0**-11, tl.float32)
        floor += tl.sqrt(columns) * 2.0**-23  # subnormal float16 has steps of 2^-24
        cancellation = 3 * g * norms * (1 + g)
    else:
        u = tl.full((), 2.0**-22, tl.float32)
        floor += 2.0**-56  # the squares of shorter distances may underflow
        cancellation = tl.zeros_like(norms)
    return ErrorBound(u + 2.0**-19, g, 2 * u * tl.sqrt(norms) * (1 + g) + floor, cancellation)


@triton.jit
def distance_above(score: tensor, error: ErrorBound) -> tensor:
    """No pair with at most this score is farther apart."""
    rounded = tl.sqrt(tl.maximum(score + error.cancellation, 0.0) / (1 - 2 * error.g))
    return rounded * (1 + error.u) + error.absolute


@triton.jit
def distance_below(score: tensor, error: ErrorBound) -> tensor:
    """No pair with at least this score is nearer."""
    rounded = tl.sqrt(tl.maximum(score - error.cancellation, 0.0) / (1 + 2 * error.g))
    return rounded * (1 - error.u) - error.absolute


@triton.jit
def score_above(distance: tensor, error: ErrorBound) -> tensor:
    """No pair within this distance scores more."""
    rounded = (distance + error.absolute) / (1 - error.u)
    return rounded * rounded * (1 + 2 * error.g) + error.cancellation


@triton.jit
def score_below(distance: tensor, error: ErrorBound) -> tensor:
    """Any pair that scores less is within this distance."""
    rounded = (distance - error.absolute) / (1 + error.u)
    return tl.where(
        rounded > 0, rounded * rounded * (1 - 2 * error.g) - error.cancellation, -float("inf")
    )


@triton.jit
def scaled_distance(rdist: tensor, scale: tensor) -> tensor:
    """A float64 squared distance as a distance in the filter's units."""
    return tl.sqrt((rdist * scale * scale).to(tl.float32))
