"""The two halves of a step of EM for a mixture of Gaussians."""

from typing import NamedTuple, Protocol

from covey.ops.arrays import Array

# A responsibility below this is 0. It could change no sum, and most are far smaller.
NEGLIGIBLE = 1e-30
# Squared Mahalanobis distances stop here, so that a remote row still has a finite density.
FARTHEST = 1e300


class Gaussians(NamedTuple):
    """Component j has the weighted log density ``offsets[j] - |(x - means[j]) F[j]|^2 / 2``."""

    means: Array  # (k, d)
    # F, as upper triangles (k, d, d) or as diagonals (k, d). A first length of 1 is shared by all.
    factors: Array
    offsets: Array  # (k,), finite


class Mixtures(Protocol):
    """Both compute in float64 and subtract first, in an order that the shapes alone decide."""

    def posteriors(self, X: Array, gaussians: Gaussians) -> tuple[Array, Array]:
        """Each row's log density, and the responsibilities, of shape (k, n)."""

    def moments(self, X: Array, shares: Array, origins: Array, diagonal: bool) -> Array:
        """Sums over the rows, weighted by `shares`, of shape (k, n), about each of `origins`.

        With g the row minus the origin, followed by a 1, they are of the outer product of g, in
        the shape (k, d + 1, d + 1), with zeros below the diagonal. With `diagonal` they are of
        g * g and of g, in the shape (k, 2, d + 1).
        """
