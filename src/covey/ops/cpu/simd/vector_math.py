"""Logarithms and exponentials of float64 vectors, good to a few units in the last place."""

import math

from covey.ops.cpu.runtime.jit import inline
from covey.ops.cpu.simd.vector import (
    Vector,
    biased_exponent,
    fma,
    full_like,
    mantissa,
    maximum,
    power_of_two,
    where,
)

_BIAS = 2.0**52 + 1023
# log 2 in two parts, the first short enough that its product with an exponent is exact.
_LOG2_HIGH, _LOG2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_ODD_RECIPROCALS = tuple(1 / n for n in range(21, 0, -2))
_INVERSE_FACTORIALS = tuple(1 / math.factorial(n) for n in range(13, -1, -1))


@inline
def log(x: Vector) -> Vector:
    """For finite x >= 0. It is about -709 for 0 and for anything subnormal."""
    m, exponent = mantissa(x), biased_exponent(x) - _BIAS
    high = m > math.sqrt(2.0)
    m, exponent = where(high, m * 0.5, m), where(high, exponent + 1.0, exponent)
    s = (m - 1.0) / (m + 1.0)  # log m = 2 atanh s
    series = polynomial(s * s, _ODD_RECIPROCALS) * (s + s)
    return fma(exponent, _LOG2_HIGH, fma(exponent, _LOG2_LOW, series))


@inline
def exp(x: Vector) -> Vector:
    """For x < 709. It is 0 below -708."""
    bounded = maximum(x, -708.0)
    biased = fma(bounded, 1 / math.log(2.0), _BIAS)  # the addition rounds to an integer
    exponent = biased - _BIAS
    rest = fma(exponent, -_LOG2_LOW, fma(exponent, -_LOG2_HIGH, bounded))
    return where(x > -708.0, polynomial(rest, _INVERSE_FACTORIALS) * power_of_two(biased), 0.0)


@inline
def polynomial(x: Vector, coefficients: tuple[float, ...]) -> Vector:
    value = full_like(x, coefficients[0])
    for i in range(1, len(coefficients)):
        value = fma(value, x, coefficients[i])
    return value
