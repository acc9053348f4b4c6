"""Low-precision squared distances ("scores"), and the proven bounds that tie them to true ones.

Rows are centered, scaled and rounded. Let x and y be two rounded rows, s = |x| and R = |x - y|,
and let D be the true distance in the same units. Since |y| <= s + R:

- Rounding moved each row by at most u times its length, plus a small floor. So D is within
  ``u R + absolute`` of R, where ``absolute = 2 u s + floor``.
- A score ``|x|^2 + |y|^2 - 2 x.y`` from float32 sums, even truncated ones in any order, is within
  ``g (|x|^2 + |y|^2) <= 2 g R^2 + 3 g s^2`` of R^2, with g = (d + 8) 2^-22. A subtract-first
  score has no s^2 term, and for it all this holds in the 1-norm and the maximum norm too.

Triton compiles the four bounds too, so they use only operators and the two functions after them.
"""

import math
from typing import NamedTuple

from covey.ops.arrays import Array, namespace

# u, for rows rounded to float32, and to the 11 bits that float16 and TF32 multiply exactly.
FLOAT32_ROUNDING, HALF_ROUNDING = 2.0**-22, 1.01 * 2.0**-11
SUM_ROUNDING = 2.0**-22  # g, for each term of a float32 sum
# Added to u, for the rounding of these formulas in float32 and of the rdists in float64.
PADDING = 2.0**-19


class ErrorBound(NamedTuple):
    """The error bound of each of some rows, against any other row."""

    u: Array  # relative, in a distance, from rounding the rows
    g: Array  # relative, in a score, from its sums
    absolute: Array  # in a distance
    cancellation: Array  # absolute, in a score: the s^2 term


def distance_above(score: Array, error: ErrorBound) -> Array:
    """No pair with at most this score is farther apart."""
    rounded = root((score + error.cancellation) / (1 - 2 * error.g))
    return rounded * (1 + error.u) + error.absolute


def distance_below(score: Array, error: ErrorBound) -> Array:
    """No pair with at least this score is nearer."""
    rounded = root((score - error.cancellation) / (1 + 2 * error.g))
    return rounded * (1 - error.u) - error.absolute


def score_above(distance: Array, error: ErrorBound) -> Array:
    """No pair within this distance scores more."""
    rounded = (distance + error.absolute) / (1 - error.u)
    return rounded * rounded * (1 + 2 * error.g) + error.cancellation


def score_below(distance: Array, error: ErrorBound) -> Array:
    """Any pair that scores less is within this distance."""
    rounded = (distance - error.absolute) / (1 + error.u)
    return if_positive(rounded, rounded * rounded * (1 - 2 * error.g) - error.cancellation)


def root(square: Array) -> Array:
    xp = namespace(square)
    return xp.sqrt(xp.clip(square, min=0.0))


def if_positive(distance: Array, score: Array) -> Array:
    return namespace(score).where(distance > 0, score, -math.inf)
