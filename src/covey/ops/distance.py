"""A distance as the kernels see it: a key for each pair of rows, and a rising function of it."""

import math
import struct
from enum import IntEnum
from typing import NamedTuple

from covey.ops.arrays import Array, namespace


class Term(IntEnum):
    """How the coordinates of two rows x and y make their key."""

    SQUARED = 0  # sum (x - y)^2
    ABSOLUTE = 1  # sum |x - y|
    MAXIMUM = 2  # max |x - y|
    UNEQUAL = 3  # the count of x != y
    POWER = 4  # m (sum (|x - y| / m)^p)^(1 / p), where m = max |x - y| keeps it in range
    JACCARD = 5  # sum |x - y| / sum max(x, y) on rows of 0 and 1; 0 for two empty rows
    KL = 6  # sum x (log x - log y) over x > 0, where a row is its values and then their logs
    JENSEN_SHANNON = 7  # sum (x log(x / m) + y log(y / m)) / 2, where m = (x + y) / 2
    GIVEN = 8  # x[j], where j is the number of row y: the rows are those of a distance matrix


# The two logarithms of a JENSEN_SHANNON term cancel where s = ((x - y) / (x + y))^2 is below
# CLOSE_SHARE. There the term is (x + y) s P(s) / 2, and these are P's coefficients, highest first.
CLOSE_SHARE = 2.0**-10
CLOSE_SERIES = tuple(1 / (2 * n * (2 * n - 1)) for n in range(5, 0, -1))


class Finish(IntEnum):
    """How a key becomes a distance."""

    NONE = 0
    ROOT = 1
    ARC = 2  # the angle under a chord of the unit sphere, from the chord's square


class Distance(NamedTuple):
    """``finish(key) / divisor``. Keys are never negative, and only KL's can be infinite."""

    term: Term
    finish: Finish = Finish.NONE
    divisor: float = 1.0
    p: float = 2.0

    def from_keys(self, keys: Array) -> Array:
        xp = namespace(keys)
        if self.finish != Finish.NONE:
            keys = xp.sqrt(keys)
        if self.finish == Finish.ARC:
            keys = xp.where(xp.isinf(keys), keys, 2 * xp.asin(xp.clip(keys / 2, max=1.0)))
        return keys if self.divisor == 1 else keys / self.divisor

    def key_limit(self, radius: float) -> float:
        """The largest finite key whose distance is at most `radius`.

        Squaring the radius would round, and so misjudge pairs at exactly that distance.
        """
        # Floats that are not negative have the order of their bit patterns.
        inside, outside = 0, 0x7FF << 52
        while outside - inside > 1:
            middle = (inside + outside) // 2
            if self._from_key(_float_of(middle)) <= radius:
                inside = middle
            else:
                outside = middle
        return _float_of(inside)

    def _from_key(self, key: float) -> float:
        if self.finish != Finish.NONE:
            key = math.sqrt(key)
        if self.finish == Finish.ARC:
            key = 2 * math.asin(min(key / 2, 1.0))
        return key / self.divisor


def _float_of(bits: int) -> float:
    return struct.unpack("d", struct.pack("q", bits))[0]


EUCLIDEAN = Distance(Term.SQUARED, Finish.ROOT)
SQUARED_EUCLIDEAN = Distance(Term.SQUARED)
