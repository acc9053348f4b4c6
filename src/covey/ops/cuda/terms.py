"""Reduced distances (rdists) in subtract-first float64, summed in the reference's order."""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from covey.ops.distance import CLOSE_SERIES, CLOSE_SHARE, Term

SQUARED = constexpr(Term.SQUARED.value)
ABSOLUTE = constexpr(Term.ABSOLUTE.value)
MAXIMUM = constexpr(Term.MAXIMUM.value)
UNEQUAL = constexpr(Term.UNEQUAL.value)
POWER = constexpr(Term.POWER.value)
JACCARD = constexpr(Term.JACCARD.value)
KL = constexpr(Term.KL.value)
JENSEN_SHANNON = constexpr(Term.JENSEN_SHANNON.value)
_CLOSE_SHARE, _CLOSE_SERIES = constexpr(CLOSE_SHARE), constexpr(CLOSE_SERIES)
_CLOSE_TERMS = constexpr(len(CLOSE_SERIES))


@triton.jit
def add_gap(total: tensor, gap: tensor, TERM: constexpr) -> tensor:
    """`total` after one more coordinate's difference. For POWER this is the largest gap."""
    if TERM == SQUARED:
        total += gap * gap
    elif TERM == MAXIMUM or TERM == POWER:  # noqa: SIM109 (Triton has no `in`)
        total = tl.maximum(total, tl.abs(gap))
    elif TERM == UNEQUAL:
        total += tl.where(gap != 0, 1.0, 0.0)
    elif TERM == ABSOLUTE or TERM == JACCARD:  # noqa: SIM109
        total += tl.abs(gap)
    else:
        tl.static_assert(False, "The CUDA kernels do not know this term.")
    return total


@triton.jit
def compute_rdists(
    x: tensor, x_step: tensor, y: tensor, y_step: tensor, d: tensor, p: tensor, TERM: constexpr
) -> tensor:
    """The rdists between the float64 rows at `x` and at `y`, pointers that broadcast together.

    A row's next coordinate is one step further on.
    """
    x_step, y_step = x_step.to(tl.int64), y_step.to(tl.int64)
    total = tl.zeros((x.to(tl.int64) + y.to(tl.int64)).shape, tl.float64)
    other = total
    if TERM == KL:
        d = d // 2
    for column in range(d):
        a, b = tl.load(x + column * x_step), tl.load(y + column * y_step)
        if TERM == KL:
            log_a, log_b = tl.load(x + (d + column) * x_step), tl.load(y + (d + column) * y_step)
            total += tl.where(a > 0, a * (log_a - log_b), 0.0)
        elif TERM == JENSEN_SHANNON:
            total += _divergence(a, b)
        else:
            total = add_gap(total, a - b, TERM)
        if TERM == JACCARD:
            other += tl.maximum(a, b)
    if TERM == POWER:
        for column in range(d):
            gap = tl.load(x + column * x_step) - tl.load(y + column * y_step)
            other += _power(tl.abs(gap) / _or_one(total), p)
        total *= _power(other, 1 / p)
    elif TERM == JACCARD:
        total /= _or_one(other)
    elif TERM == KL:
        total = tl.maximum(total, 0.0)
    elif TERM == JENSEN_SHANNON:
        total = total * 0.5
    return total


@triton.jit
def row_squares(x: tensor, y: tensor, d: tensor, live: tensor) -> tensor:
    """The squared distances between the C-ordered rows at the pointers `x` and `y`, pair by pair.

    Eight partial sums keep the loads coalesced, and match the other backends' order of addition.
    """
    lanes = tl.arange(0, 8)[None, :]
    whole = d - d % 8
    sums = tl.zeros((live.shape[0], 8), tl.float64)
    for start in range(0, whole, 8):
        sums += _square(x[:, None] + start + lanes, y[:, None] + start + lanes, live[:, None])
    fours = tl.sum(tl.reshape(sums, (live.shape[0], 2, 4)), 1)
    total = tl.sum(tl.sum(tl.reshape(fours, (live.shape[0], 2, 2)), 1), 1)
    for column in range(whole, d):
        total += _square(x + column, y + column, live)
    return total


@triton.jit
def _square(x: tensor, y: tensor, live: tensor) -> tensor:
    gap = tl.load(x, live, 0.0).to(tl.float64) - tl.load(y, live, 0.0).to(tl.float64)
    return gap * gap


@triton.jit
def _divergence(a: tensor, b: tensor) -> tensor:
    share = (a - b) / _or_one(a + b)
    share *= share
    series = tl.zeros_like(share)
    for term in tl.static_range(_CLOSE_TERMS):
        series = series * share + _CLOSE_SERIES[term]
    far = _relative_entropy(a, b) + _relative_entropy(b, a)
    return tl.where(share < _CLOSE_SHARE, (a + b) * share * series, far)


@triton.jit
def _relative_entropy(a: tensor, b: tensor) -> tensor:
    return a * tl.log(tl.where(a > 0, 2 * a / _or_one(a + b), 1.0))


@triton.jit
def _power(base: tensor, exponent: tensor) -> tensor:
    return tl.exp(exponent * tl.log(base))


@triton.jit
def _or_one(values: tensor) -> tensor:
    return tl.where(values > 0, values, 1.0)
