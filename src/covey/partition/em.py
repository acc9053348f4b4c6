"""Expectation maximisation: map one step over the blocks of rows, and add the small results."""

import math
from collections.abc import Callable
from typing import NamedTuple

from covey.data import Random, Rows
from covey.ops import Array, namespace, to_host
from covey.partition.covariances import COLLAPSED, CovarianceType
from covey.partition.mixture_blocks import Sums, em_sums, nearest_sums, random_sums

_RELATIVE_RIDGE = 1e-6
# Moments about a point this many variances from the mean have lost too many of their digits.
_MOST_SQUARED_SHIFT = 1e5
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

    def __init__(self, rows: Rows, kind: CovarianceType, ridge: float | None) -> None:
        """`ridge` is added to every variance. None is a small share of its column's own."""
        self.kind, self._rows, xp = kind, rows, rows.xp
        # About one of the rows, a constant column has exactly no mean and no variance.
        self._mean = rows.values_at(rows.arange(1))
        for _ in range(2):
            moments = self._rows.add(nearest_sums, self._mean, True).moments
            counts, shifts, variances = _central(moments, diagonal=True)
            self._mean = self._mean + shifts
        self._weight = counts[0]
        if ridge is None:
            varies = variances[0, :] > 0
            mean = xp.mean(variances)
            usual = xp.where(mean > 0, mean, 1.0)
            self._ridge = _RELATIVE_RIDGE * xp.where(varies, variances[0, :], usual)
        else:
            self._ridge = xp.full_like(variances[0, :], ridge)

    def around(self, centres: Array) -> Mixture:
        """The mixture of the rows that are nearest to each centre, not yet factored."""
        sums = self._rows.add(nearest_sums, centres, self.kind.is_diagonal)
        return self._maximise(sums, centres)

    def at_random(self, k: int, random: Random) -> Mixture:
        """The mixture that random responsibilities give, not yet factored."""
        origins = namespace(self._mean).tile(self._mean, (k, 1))
        seed = int(random.generator.integers(2**62))
        sums = self._rows.add(random_sums, origins, self.kind.is_diagonal, seed)
        return self._maximise(sums, origins)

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
        xp, origins = namespace(old.means), old.means
        gaussians = self.kind.gaussians(old.weights, old.means, old.factors)
        for _ in range(2):
            sums = self._rows.add(em_sums, gaussians, origins)
            new = self._maximise(sums, origins)
            variances = self.kind.variances(new.covariances)
            cancelled = xp.square(new.means - origins) / _MOST_SQUARED_SHIFT > variances
            checks = xp.any(cancelled), xp.all(xp.isfinite(gaussians.offsets))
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
        return new._replace(factors=self.kind.factors(new.covariances)), float(bound)

    def _maximise(self, sums: Sums, origins: Array) -> Mixture:
        xp = namespace(origins)
        counts, shifts, spreads = _central(sums.moments, self.kind.is_diagonal)
        weights = counts / xp.sum(counts)
        weights = xp.where(weights > _LEAST_WEIGHT, weights, _LEAST_WEIGHT)
        covariances = self.kind.pooled(spreads, weights, self._ridge)
        return Mixture(weights, origins + shifts, covariances, None)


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
