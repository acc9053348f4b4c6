"""The coordinates that float32 filters work in, and bounds on their rounding errors."""

import math
from typing import Any, NamedTuple

import numpy as np

from covey.ops.arrays import row_blocks
from covey.ops.cpu.runtime.jit import inline
from covey.ops.cpu.simd.vector import Vector
from covey.ops.exact_sums import ValueRange

# Up to this width a filter subtracts first. Beyond it, it takes dot products.
WIDEST_SUBTRACTED = 16
# Dot products are added up in runs of this many columns. That keeps both operands in the first
# cache, and the rounding error grows with the run, not with d.
RUN = 64
NORM_RUN = 8  # likewise for norms, whose runs are then added in float64

_UNIT = 2.0**-24  # float32's rounding error
_UNDERFLOW = 2.0**-100
_TOP = 40  # coordinates in a frame are within about 2 to this power
_WIDEST_RANGE = 2.0**60  # of values over typical distances, whose squares would then underflow


class Frame(NamedTuple):
    """A row x is seen as ``(x - origin) * scale``, which is computed in the origin's type."""

    origin: np.ndarray
    scale: float

    def in_float64(self) -> "Frame":
        return Frame(self.origin.astype(np.float64, copy=False), self.scale)


class ErrorBound(NamedTuple):
    """A float32 squared distance and the true one differ by at most ``relative * s + of_norm * n``.

    s is either of the two, and n is the squared norm in the frame of either row: the other row is
    no farther from the origin than the first plus their distance. So a remote outlier does not
    loosen the bounds of the other rows.
    """

    relative: float
    of_norm: float


def centered_frame(X: np.ndarray, value_range: ValueRange | None, dtype: Any = np.float64) -> Frame:
    """A frame amid the rows. With `value_range`, it keeps their squares within float32's range.

    Rows whose `dtype` is float32 can enter it without being widened, unless they are extreme.
    """
    sample = np.sort(X[:: max(1, len(X) // 16)], axis=0)
    is_moderate = value_range is not None and 2.0**-80 < value_range.largest < 2.0**120
    origin = sample[len(sample) // 2].astype(dtype if is_moderate else np.float64)
    return Frame(origin, 1.0 if value_range is None else scale_for(value_range))


def clamping_frame(X: np.ndarray, value_range: ValueRange) -> Frame | None:
    """A frame scaled to the typical rows, if there are remote ones that must be `clamped`."""
    sample = X[:: max(1, len(X) // 16)].astype(float)
    origin = np.sort(sample, axis=0)[len(sample) // 2]
    offsets = np.sort(abs(sample - origin).max(axis=1))
    offsets = offsets[offsets > 0]
    if not offsets.size or value_range.largest < _WIDEST_RANGE * (
        typical := offsets[offsets.size // 4]
    ):
        return None
    return Frame(origin, math.ldexp(1.0, -max(math.frexp(typical)[1], -400)))


def clamped(X: np.ndarray, frame: Frame) -> np.ndarray:
    """The rows in a frame, as float32. Clamping can shrink a distance, but never grow one."""
    result = np.empty(X.shape, np.float32)
    for block in row_blocks(X, *X.shape):
        result[block] = np.clip((X[block] - frame.origin) * frame.scale, -(2.0**_TOP), 2.0**_TOP)
    return result


def largest_unclamped(error: ErrorBound) -> float:
    """A squared distance up to which no clamped pair can pass for being surely within reach.

    Such a pair is half the frame apart, or its query is that far out and has a larger error bound.
    """
    return error.of_norm * 4.0**_TOP / 8


def scale_for(value_range: ValueRange) -> float:
    return math.ldexp(1.0, _TOP - max(math.frexp(value_range.largest)[1], -400))


def error_bound_for(d: int, moved: float = _UNIT) -> ErrorBound:
    """The bound for `d` columns, where entering the frame moves a row by `moved` of its norm."""
    # Moving both rows changes s by under 4.1 * moved * sqrt(n s) + 2.1 * moved * s, and the root
    # is at most (t s + n / t) / 2 for any t. The balance t favors pairs that are close together.
    t = max(1.0, 2.0**-14 / moved)
    relative, of_norm = moved * (2.1 * t + 2.1), moved * (2.1 / t + 9 * moved)
    if d <= WIDEST_SUBTRACTED:
        relative += (d + 16) * _UNIT
    else:
        # The products err by RUN units of 2 |x| |y| <= 3 n + s, and the norms by NORM_RUN units of
        # their sum, which is at most 3 n + 2 s. Each later addition errs by a unit of
        # (|x| + |y|)^2 <= 8 n + 2 s. The last term is for a sum of squares in 32 lanes.
        run, additions = min(d, RUN), d // RUN + 6
        relative += (run + 2 * NORM_RUN + 2 * additions + 16 + d / 32) * _UNIT
        of_norm += (3 * (run + NORM_RUN) + 8 * additions) * _UNIT
    # The margin lets s be the computed value, and covers the rounding of the bounds themselves.
    return ErrorBound(1.25 * relative, 1.25 * of_norm)


@inline
def at_most(error: ErrorBound, square: Vector | float, norm: Vector | float) -> Vector:
    """Given one of a computed and a true squared distance, an upper bound on the other."""
    return square * (1 + error.relative) + (norm * error.of_norm + _UNDERFLOW)


@inline
def at_least(error: ErrorBound, square: Vector | float, norm: Vector | float) -> Vector:
    """Likewise a lower bound, which may be negative."""
    return square * (1 - error.relative) - (norm * error.of_norm + _UNDERFLOW)
