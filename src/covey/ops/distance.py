"""A distance as the kernels see it: a reduced distance, and a rising function of it.

The reduced distance, or rdist, is cheaper and has the same order: under the Euclidean metric it is
the square. Searches compare rdists.
"""

import math
import struct
from enum import IntEnum
from typing import NamedTuple

from covey.ops.arrays import Array, namespace


class Term(IntEnum):
    """How the coordinates of two rows x and y make their rdist."""

    SQUARED = 0  # sum (x - y)^2
    ABSOLUTE = 1  # sum |x - y|
    MAXIMUM = 2  # max |x - y|
    UNEQUAL = 3  # the count of x != y
    POWER = 4  # m (sum (|x - y| / m)^p)^(1 / p), where m = max |x - y| keeps it in range
    JACCARD = 5  # sum |x - y| / sum max(x, y) on rows of 0 and 1; 0 for two empty rows
    KL = 6  # sum x (log x - log y) over x > 0, where a row is its values and then their logs
    JENSEN_SHANNON = 7  # sum (x log(x / m) + y log(y / m)) / 2, where m = (x + y) / 2
    PRECOMPUTED = 8  # x[j], where j is the number of row y: the rows are those of a distance matrix

    @property
    def traits(self) -> "Traits":
        return _TRAITS[self]


class Traits(NamedTuple):
    """What searches and methods may assume of a term."""

    # The term whose value on the gaps between two boxes is at most the rdist of any rows in them.
    # Without one, a search compares all pairs.
    box_term: Term | None = None
    tight_boxes: bool = False  # that term on the boxes' farthest corners is at least each rdist
    symmetric: bool = True
    triangle: bool = True  # it keeps the triangle inequality
    needs_root: bool = False  # but only after a `Finish`, since it is a square
    costly: bool = False  # far slower than a subtraction for each coordinate


_TRAITS = {
    Term.SQUARED: Traits(Term.SQUARED, tight_boxes=True, needs_root=True),
    Term.ABSOLUTE: Traits(Term.ABSOLUTE, tight_boxes=True),
    Term.MAXIMUM: Traits(Term.MAXIMUM, tight_boxes=True),
    Term.UNEQUAL: Traits(Term.UNEQUAL),
    Term.POWER: Traits(Term.MAXIMUM, costly=True),
    Term.JACCARD: Traits(costly=True),
    Term.KL: Traits(symmetric=False, triangle=False, costly=True),
    Term.JENSEN_SHANNON: Traits(needs_root=True, costly=True),
    Term.PRECOMPUTED: Traits(triangle=False, costly=True),
}


# The two logarithms of a JENSEN_SHANNON term cancel where s = ((x - y) / (x + y))^2 is below
# CLOSE_SHARE. There the term is (x + y) s P(s) / 2, and these are P's coefficients, highest first.
CLOSE_SHARE = 2.0**-10
CLOSE_SERIES = tuple(1 / (2 * n * (2 * n - 1)) for n in range(5, 0, -1))


class Finish(IntEnum):
    """How an rdist becomes a distance."""

    NONE = 0
    ROOT = 1
    ARC = 2  # the angle under a chord of the unit sphere, from the chord's square


class Distance(NamedTuple):
    """``finish(rdist) / divisor``. Rdists are never negative, and only KL's can be infinite."""

    term: Term
    finish: Finish = Finish.NONE
    divisor: float = 1.0
    p: float = 2.0

    @property
    def has_triangle_inequality(self) -> bool:
        traits = self.term.traits
        return traits.triangle and (self.finish != Finish.NONE or not traits.needs_root)

    def from_rdists(self, rdists: Array) -> Array:
        xp = namespace(rdists)
        if self.finish != Finish.NONE:
            rdists = xp.sqrt(rdists)
        if self.finish == Finish.ARC:
            rdists = xp.where(xp.isinf(rdists), rdists, 2 * xp.asin(xp.clip(rdists / 2, max=1.0)))
        return rdists if self.divisor == 1 else rdists / self.divisor

    def rdist_limit(self, radius: float) -> float:
        """The largest finite rdist whose distance is at most `radius`.

        Squaring the radius would round, and so misjudge pairs at exactly that distance.
        """
        # Floats that are not negative have the order of their bit patterns.
        inside, outside = 0, 0x7FF << 52
        while outside - inside > 1:
            middle = (inside + outside) // 2
            if self._from_rdist(_float_of(middle)) <= radius:
                inside = middle
            else:
                outside = middle
        return _float_of(inside)

    def _from_rdist(self, rdist: float) -> float:
        if self.finish != Finish.NONE:
            rdist = math.sqrt(rdist)
        if self.finish == Finish.ARC:
            rdist = 2 * math.asin(min(rdist / 2, 1.0))
        return rdist / self.divisor


def _float_of(bits: int) -> float:
    return struct.unpack("d", struct.pack("q", bits))[0]


EUCLIDEAN = Distance(Term.SQUARED, Finish.ROOT)
SQUARED_EUCLIDEAN = Distance(Term.SQUARED)
