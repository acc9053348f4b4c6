"""The four shapes of covariance, in scikit-learn's layouts."""

import math
from dataclasses import dataclass

from covey.ops import Array, namespace
from covey.ops.contracts.mixtures import Gaussians

COVARIANCE_TYPES = ("full", "tied", "diag", "spherical")
COLLAPSED = (
    "A component's covariance is not positive definite: it has collapsed onto too few distinct "
    "rows. Raise reg_covar, or lower n_components."
)


@dataclass(frozen=True)
class CovarianceType:
    """The arithmetic that depends on `covariance_type`.

    A factor F of a precision P has ``P = F F'``, and is an upper triangle or a diagonal.
    """

    name: str

    @property
    def is_diagonal(self) -> bool:
        return self.name in ("diag", "spherical")

    def shape(self, k: int, d: int) -> tuple[int, ...]:
        return {"full": (k, d, d), "tied": (d, d), "diag": (k, d), "spherical": (k,)}[self.name]

    def free_parameters(self, k: int, d: int) -> int:
        size = math.prod(self.shape(k, d))
        return size if self.is_diagonal else size // d * (d + 1) // 2

    def pooled(self, spreads: Array, weights: Array, ridge: Array) -> Array:
        """Covariances, from each component's own matrix or variances, with `ridge` added."""
        xp = namespace(spreads)
        if self.is_diagonal:
            variances = xp.where(spreads > 0, spreads, 0.0) + ridge
            return xp.mean(variances, axis=1) if self.name == "spherical" else variances
        if self.name == "tied":
            spreads = xp.sum(spreads * weights[:, None, None], axis=0)
        return self.with_variances_raised(spreads, ridge)

    def with_variances_raised(self, spreads: Array, amounts: Array) -> Array:
        """Matrices or variances, with `amounts` added to the variances."""
        if self.is_diagonal:
            return spreads + amounts
        xp, d = namespace(spreads), amounts.shape[-1]
        return spreads + xp.eye(d, dtype=xp.float64, device=amounts.device) * amounts[..., None]

    def variances(self, covariances: Array) -> Array:
        """The diagonals, in a shape that broadcasts to (k, d)."""
        if not self.is_diagonal:
            return namespace(covariances).linalg.diagonal(covariances)
        return covariances[:, None] if self.name == "spherical" else covariances

    def factors(self, covariances: Array) -> Array:
        """The factors of the inverses. If there is none, this raises or else gives NaN."""
        xp = namespace(covariances)
        variances = covariances if self.is_diagonal else self.variances(covariances)
        scales = 1 / xp.sqrt(xp.where(variances > 0, variances, math.nan))
        if self.is_diagonal:
            return scales
        # With a unit diagonal, the columns' units cannot sway the choice of pivots.
        lower, is_valid = _cholesky(
            covariances * scales[..., None] * scales[..., None, :], COLLAPSED
        )
        factors = xp.triu(_transposed(xp.linalg.inv(lower))) * scales[..., None]
        return xp.where(is_valid, factors, math.nan)

    def factors_of_precisions(self, precisions: Array) -> Array:
        """The factors of a user's `precisions_init`."""
        xp, wrong = namespace(precisions), "precisions_init must be symmetric positive definite."
        if not bool(xp.all(self.variances(precisions) > 0)):
            raise ValueError(wrong)
        if self.is_diagonal:
            return xp.sqrt(precisions)
        roots = xp.sqrt(self.variances(precisions))
        skew = xp.abs(precisions - _transposed(precisions)) / roots[..., None] / roots[..., None, :]
        lower, is_valid = _cholesky(xp.flip(precisions, axis=(-2, -1)), wrong)
        if not bool(xp.all(skew < 1e-5) & is_valid):
            raise ValueError(wrong)
        return xp.flip(lower, axis=(-2, -1))

    def precisions(self, factors: Array) -> Array:
        return factors * factors if self.is_diagonal else factors @ _transposed(factors)

    def gaussians(self, weights: Array, means: Array, factors: Array) -> Gaussians:
        xp, d = namespace(means), means.shape[1]
        if self.name == "spherical":
            factors = xp.tile(factors[:, None], (1, d))
        elif self.name == "tied":
            factors = factors[None, ...]
        diagonals = factors if self.is_diagonal else xp.linalg.diagonal(factors)
        logs = xp.where(weights > 0, xp.log(xp.where(weights > 0, weights, 1.0)), -1e300)
        offsets = logs + xp.sum(xp.log(diagonals), axis=1) - d / 2 * math.log(2 * math.pi)
        return Gaussians(means, factors, offsets)

    def colored(self, noise: Array, covariances: Array, component: int) -> Array:
        """Standard normal rows, given the covariance of one component."""
        own = covariances if self.name == "tied" else covariances[component, ...]
        if self.is_diagonal:
            return noise * own**0.5
        lower, is_valid = _cholesky(own, COLLAPSED)
        if not bool(is_valid):
            raise ValueError(COLLAPSED)
        return noise @ lower.T


def _transposed(matrices: Array) -> Array:
    return namespace(matrices).matrix_transpose(matrices)


def _cholesky(matrices: Array, message: str) -> tuple[Array, Array]:
    """The lower factors, and a 0-d array that says whether all of them are right.

    Where NumPy raises, CuPy returns an unfinished factor, which can be finite. Its row at the
    failed pivot cannot have both a positive diagonal and the right length.
    """
    xp = namespace(matrices)
    try:
        lower = xp.linalg.cholesky(matrices)
    except (ValueError, RuntimeError) as error:
        raise ValueError(message) from error
    diagonal = xp.linalg.diagonal(matrices)
    errors = xp.abs(xp.sum(lower * lower, axis=-1) - diagonal)
    return lower, xp.all((xp.linalg.diagonal(lower) > 0) & (errors <= 1e-9 * diagonal))
