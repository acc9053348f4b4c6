"""Squared distances by a matrix product, as scores with the bounds of `covey.ops.error_bounds`."""

import math
import sys
from typing import Any, NamedTuple

import array_api_compat as compat
import numpy as np

from covey.ops import error_bounds as bounds
from covey.ops.arrays import Array, namespace
from covey.ops.exact_sums import ValueRange

# Scaled values stop here, so that float32 holds their squares. That only shortens distances, and
# shortens none that are under half of this from a row within a quarter of it.
_CLAMP = 2.0**44
_ORDINARY = 2.0**-10, 2.0**40  # magnitudes that need neither scaling nor clamping
# Measuring a pair again costs about as much as scoring this many in float64.
RECHECK_COST = 32


class Filter(NamedTuple):
    """How rows are rounded for the product."""

    digits: int  # 53, 24, or 11 where the library may multiply in TF32
    scale: float = 1.0
    clamps: bool = False

    def rounded(self, values: Array, origin: Array) -> Array:
        """`values` less `origin`, scaled and rounded, in a new array."""
        xp = namespace(values)
        if self.digits == 53 or self.scale != 1 or self.clamps:
            values = xp.astype(values, xp.float64, copy=False)
        values = values - origin
        if self.digits == 53:
            return values
        if self.scale != 1:
            values *= self.scale
        if self.clamps:
            values = xp.clip(values, -_CLAMP, _CLAMP)
        values = xp.astype(values, xp.float32, copy=False)
        if self.digits == 24:
            return values
        spread = values * (2.0 ** (24 - self.digits) + 1)  # Veltkamp's splitting
        return spread - (spread - values)


FLOAT64 = Filter(53)


def filters_for(like: Array, value_range: ValueRange) -> tuple[Filter, ...]:
    """The filters to try in turn, until one leaves few pairs in doubt."""
    if compat.is_torch_array(like) and _may_multiply_in_bfloat16(like):
        return (FLOAT64,)
    largest, (least, most) = value_range.largest, _ORDINARY
    # Values far above the smallest are taken to be remote, and do not set the scale.
    top = largest if largest <= most else min(largest, value_range.smallest * 2.0**50)
    scale = 1.0 if least <= top <= most else math.ldexp(1.0, 20 - max(math.frexp(top)[1], -380))
    return Filter(24 if isinstance(like, np.ndarray) else 11, scale, top < largest), FLOAT64


def _may_multiply_in_bfloat16(tensor: Any) -> bool:
    torch, kind = sys.modules["torch"], tensor.device.type
    is_cast = torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)
    return is_cast or torch.backends.mkldnn.matmul.fp32_precision == "bf16"


def typical_row(rows: Array, axis: int = 0) -> Array:
    """Each column's median in a few of the rows: an origin that remote rows do not move."""
    xp = namespace(rows)
    sample = xp.moveaxis(rows, axis, -1)[..., :: max(1, rows.shape[axis] // 7)]
    return xp.sort(sample, axis=-1, stable=False)[..., sample.shape[-1] // 2]


class ScoreBounds:
    """What the scores of some queries say of their rdists.

    A score here is ``|y|^2 - 2 x.y``, without the query's own squared length, which is in `norms`.
    A threshold is finite, so a score of infinity leaves a pair out.
    """

    def __init__(self, filter: Filter, norms: Array, d: int) -> None:
        self._xp = xp = namespace(norms)
        self._filter, self._dtype = filter, norms.dtype
        self._norms = norms = xp.astype(norms, xp.float64, copy=False)
        # The floors cover squares that underflow.
        if filter.digits == 53:
            u, g, floor, self._farthest = 2.0**-51, (d + 8) * 2.0**-51, 2.0**-500, 2.0**500
            padding = g
        else:
            u = bounds.FLOAT32_ROUNDING if filter.digits == 24 else bounds.HALF_ROUNDING
            g, floor, self._farthest = (d + 8) * bounds.SUM_ROUNDING, 2.0**-50, 2.0**60
            padding = bounds.PADDING
        absolute = xp.sqrt(norms) * (2 * u * (1 + g)) + floor
        self._error = bounds.ErrorBound(u + padding, g, absolute, norms * (3 * g * (1 + g)))

    def distance_above(self, scores: Array) -> Array:
        """No pair with at most this score is farther apart."""
        found = bounds.distance_above(scores + self._norms, self._error)
        if self._filter.clamps:
            found = self._xp.where(self._is_unclamped(found), found, math.inf)
        return found / self._filter.scale

    def distance_below(self, scores: Array) -> Array:
        """No pair with at least this score is nearer."""
        return bounds.distance_below(scores + self._norms, self._error) / self._filter.scale

    def rdist_above(self, scores: Array) -> Array:
        return self._xp.square(self.distance_above(scores))

    def score_above(self, rdists: Array) -> Array:
        """No pair within this rdist scores more."""
        return self._threshold(bounds.score_above(self._scaled(rdists), self._error))

    def score_below(self, rdists: Array) -> Array:
        """Any pair that scores less is within this rdist."""
        distances = self._scaled(rdists)
        if self._filter.clamps:
            distances = self._xp.clip(distances, max=_CLAMP / 2)
            distances = self._xp.where(self._is_unclamped(distances), distances, 0.0)
        return self._threshold(bounds.score_below(distances, self._error))

    def _is_unclamped(self, distances: Array) -> Array:
        return (distances <= _CLAMP / 2) & (self._norms <= (_CLAMP / 4) ** 2)

    def _scaled(self, rdists: Array) -> Array:
        return self._xp.clip(self._xp.sqrt(rdists) * self._filter.scale, max=self._farthest)

    def _threshold(self, scores: Array) -> Array:
        return self._xp.astype(scores - self._norms, self._dtype, copy=False)
