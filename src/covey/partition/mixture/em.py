"""Expectation maximization: map one step over the blocks of rows, and add the small results."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from covey.data import Random, Rows
from covey.ops import Array, namespace, to_host
from covey.partition.mixture.block_sums import Sums, em_sums, nearest_sums, random_sums
from covey.partition.mixture.covariances import COLLAPSED, CovarianceType
from covey.partition.scales import column_widths

_RELATIVE_RIDGE = 1e-6
# A component that spans remote rows has rounding errors above that ridge. These shares of its own
# variances, and of its squared shift from the origin of its moments, cover them.
_SHARE_OF_VARIANCE, _SHARE_OF_SHIFT = 1e-10, 1e-13
# Moments about a point this many variances from the mean have lost too many of their digits.
_MOST_SQUARED_SHIFT = 1e5
# Each pass about the last one's means gains 15 digits, and input spans up to 200.
_MOST_PASSES = 14
# The least weight of a component, which keeps one that has no rows in the mixture.
_LEAST_WEIGHT = 1e-25


class Mixture(NamedTuple):
    weights: Array
    means: Array
    covariances: Array
    factors: Array


class Run(NamedTuple):
    mixture: Mixture
    bounds: list[float]  # the mean log likelihood before each step
    converged: bool


class EM:
    """Fits mixtures to one set of rows, from any number of starts."""

    def __init__(self, rows: Rows, k: int, kind: CovarianceType, ridge: float | None) -> None:
        """`ridge` is added to every variance. None is a small share of its column's scale."""
        self.kind, self._rows, xp = kind, rows, rows.xp
        # About one of the rows, a constant column has exactly no mean and no variance.
        self._mean = rows.values_at(rows.arange(1))
        for _ in range(2):
            moments = self._rows.map_sum(nearest_sums, self._mean, True, self._mean).moments
            counts, shifts, variances = _central(moments, diagonal=True)
            self._mean = self._mean + shifts
        self._weight, self._is_automatic = counts[0], ridge is None
        if ridge is None:
            self._ridge = _RELATIVE_RIDGE * _column_scales(rows, k, kind, variances[0, :])
        else:
            self._ridge = xp.full_like(variances[0, :], ridge)

    def around(self, centers: Array) -> Mixture:
        """The mixture of the rows that are nearest to each center, not yet factored."""
        sums = partial(self._rows.map_sum, nearest_sums, centers, self.kind.is_diagonal)
        mixture = self._estimate(sums, centers, centers)[0]
        if not self._is_automatic or self.kind.name == "tied":
            return mixture
        # A given mean replaces that of its rows, and must still reach them if they are all equal.
        reach = _RELATIVE_RIDGE * self._rows.xp.square(mixture.means - centers)
        reach = self._rows.xp.mean(reach, axis=1) if self.kind.name == "spherical" else reach
        covariances = self.kind.with_variances_raised(mixture.covariances, reach)
        return mixture._replace(covariances=covariances)

    def at_random(self, k: int, random: Random) -> Mixture:
        """The mixture that random responsibilities give, not yet factored."""
        origins = namespace(self._mean).tile(self._mean, (k, 1))
        seed = int(random.generator.integers(2**62))
        sums = self._rows.map_sum(random_sums, origins, self.kind.is_diagonal, seed)
        return self._maximize(sums, origins)

    def run(
        self, mixture: Mixture, bound: float, max_iter: int, tol: float, tick: Callable[[], object]
    ) -> Run:
        """Step until the mean log likelihood, which was last `bound`, changes by under `tol`."""
        bounds, converged = [bound], False
        while len(bounds) <= max_iter and not converged:
            mixture, bound = self._step(mixture)
            converged = abs(bound - bounds[-1]) < tol
            bounds.append(bound)
            tick()
        if not bool(namespace(mixture.factors).all(mixture.factors < math.inf)):
            raise ValueError(COLLAPSED)
        return Run(mixture, bounds[1:], converged)

    def _step(self, old: Mixture) -> tuple[Mixture, float]:
        gaussians = self.kind.gaussians(old.weights, old.means, old.factors)
        sums = partial(self._rows.map_sum, em_sums, gaussians)
        new, bound = self._estimate(sums, old.means, gaussians.offsets)
        return new._replace(factors=self.kind.factors(new.covariances)), bound

    def _estimate(
        self, sums_about: Callable[[Array], Sums], origins: Array, finite: Array
    ) -> tuple[Mixture, float]:
        """The M step and the mean log likelihood. A collapse makes `finite` NaN or infinite."""
        xp = namespace(origins)
        for _ in range(_MOST_PASSES):
            sums = sums_about(origins)
            new = self._maximize(sums, origins)
            variances = self.kind.variances(new.covariances)
            canceled = xp.square(new.means - origins) / _MOST_SQUARED_SHIFT > variances
            checks = xp.any(canceled), xp.all(xp.isfinite(finite))
            report = [
                sums.log_likelihood / self._weight,
                *(xp.astype(c, xp.float64) for c in checks),
            ]
            bound, again, sound = to_host(xp.stack(report))
            if not sound:
                raise ValueError(COLLAPSED)
            if not again:
                break
            origins = new.means
        return new, float(bound)

    def _maximize(self, sums: Sums, origins: Array) -> Mixture:
        xp = namespace(origins)
        counts, shifts, spreads = _central(sums.moments, self.kind.is_diagonal)
        weights = counts / xp.sum(counts)
        weights = xp.where(weights > _LEAST_WEIGHT, weights, _LEAST_WEIGHT)
        if self._is_automatic:
            own = spreads if self.kind.is_diagonal else xp.linalg.diagonal(spreads)
            errors = _SHARE_OF_VARIANCE * xp.abs(own) + _SHARE_OF_SHIFT * xp.square(shifts)
            spreads = self.kind.with_variances_raised(spreads, errors)
        covariances = self.kind.pooled(spreads, weights, self._ridge)
        return Mixture(weights, origins + shifts, covariances, None)


def _column_scales(rows: Rows, k: int, kind: CovarianceType, variances: Array) -> Array:
    """Each column's variance, or its squared width without the gaps between groups if less."""
    xp, squares = rows.xp, rows.xp.square(column_widths(rows, k))
    scales = xp.where(squares > 0, xp.minimum(squares, variances), variances)
    rising = xp.sort(xp.where(scales > 0, scales, math.inf))
    rising = xp.where(rising < math.inf, rising, 1.0)
    if kind.name == "spherical":  # a column that only tells far groups apart would set the mean
        return xp.broadcast_to(rising[:1], scales.shape)
    median = xp.take(rising, xp.count_nonzero(scales > 0, keepdims=True) // 2)
    return xp.where(scales > 0, scales, median)


def _central(moments: Array, diagonal: bool) -> tuple[Array, Array, Array]:
    """Each component's weight, its mean less its origin, and its variances or covariance."""
    xp, counts = namespace(moments), moments[:, -1, -1]
    means = moments / xp.where(counts > 0, counts, 1.0)[:, None, None]
    if diagonal:
        shifts = means[:, 1, :-1]
        return counts, shifts, means[:, 0, :-1] - shifts * shifts
    shifts, upper = means[:, :-1, -1], means[:, :-1, :-1]
    lower = xp.matrix_transpose(xp.triu(upper, k=1))
    return counts, shifts, upper + lower - shifts[:, :, None] * shifts[:, None, :]
