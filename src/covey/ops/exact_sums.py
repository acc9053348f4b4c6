"""Sums of rows that are exact, and so the same in any order, on any device and in any blocks.

Each number is cut into parts that lie on fixed binary grids, from coarse to fine. A grid leaves
enough of float64's 53 bits free that adding its parts never rounds. A row can therefore also be
taken out of a sum again, leaving no trace.
"""

import math
from typing import NamedTuple

from covey.ops.arrays import Array, namespace

# Enough for numbers that are 1e100 apart. Smaller ones are rounded to the finest grid.
_MOST_PARTS = 16


class ValueRange(NamedTuple):
    """The magnitudes in an array."""

    largest: float  # not finite if any number is NaN or infinite
    smallest: float  # the least that is not zero; infinite if all are zero
    digits: int  # the bits of precision in the array's type

    def including(self, other: "ValueRange") -> "ValueRange":
        return ValueRange(
            max(self.largest, other.largest),
            min(self.smallest, other.smallest),
            max(self.digits, other.digits),
        )


class Means(NamedTuple):
    """What the sums of some groups give."""

    centers: Array
    weights: Array
    shifts: Array  # how far each center moved, squared; infinite for a group with no weight


class SumGrid(NamedTuple):
    """The layout of exact sums: float64 of shape (parts, groups, d + 1).

    A row x of weight w adds ``w * x``, and ``w * unit`` in the last column. For each of `rounders`
    in turn, ``part = (value + rounder) - rounder`` goes to that part's sum, and `value` keeps
    the rest.
    """

    rounders: tuple[float, ...]
    unit: float  # a power of two that brings the weights onto the same grids as the rows

    @classmethod
    def for_rows(cls, n: int, rows: ValueRange, weights: ValueRange | None = None) -> "SumGrid":
        """The grids for sums of up to `n` rows."""
        top = _exponent(rows.largest)
        bottom = _exponent(min(rows.smallest, rows.largest)) - rows.digits
        unit = math.ldexp(1.0, top)
        if weights is not None:
            top += _exponent(weights.largest)
            bottom += _exponent(min(weights.smallest, weights.largest)) + rows.digits - 54
        width = 51 - n.bit_length()
        parts = min(-((bottom - top) // width), _MOST_PARTS)
        steps = (max(top - width * (part + 1), -1074) for part in range(parts))
        return cls(tuple(math.ldexp(1.5, step + 52) for step in steps), unit)

    def zeros(self, groups: int, like: Array) -> Array:
        """Empty sums for rows like those of `like`."""
        xp = namespace(like)
        shape = (len(self.rounders), groups, like.shape[1] + 1)
        return xp.zeros(shape, dtype=xp.float64, device=getattr(like, "device", None))

    def totals(self, sums: Array) -> tuple[Array, Array]:
        """Each group's weighted sum of rows, and its weight."""
        total = sums[0, ...]
        for part in range(1, len(self.rounders)):
            total = total + sums[part, ...]
        return total[:, :-1], total[:, -1] / self.unit


def _exponent(magnitude: float) -> int:
    """The least e with ``magnitude < 2**e``."""
    return math.frexp(magnitude)[1]
