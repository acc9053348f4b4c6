"""CuPy's linear algebra raises nothing, and what it returns after a failure can be finite."""

import numpy as np
import pytest

import covey
from covey.partition.mixture.covariances import CovarianceType

INDEFINITE = np.array([[1.0, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]])
X = np.random.default_rng(0).normal(size=(20, 3))


@pytest.mark.parametrize("matrix", [INDEFINITE, np.ones((3, 3))], ids=["indefinite", "singular"])
def test_a_failed_factor_is_never_used(cupy, matrix):
    matrices, full = cupy.asarray(np.stack([np.eye(3), matrix])), CovarianceType("full")
    assert np.isnan(full.factors(matrices).get()[1]).all()
    with pytest.raises(ValueError, match="not positive definite"):
        full.colored(cupy.asarray(X), matrices, 1)
    with pytest.raises(ValueError, match="precisions_init must be symmetric positive definite"):
        covey.GaussianMixture(2, precisions_init=matrices).fit(cupy.asarray(X))


@pytest.mark.parametrize("kind", ["full", "tied"])
def test_a_collapsed_mixture_is_an_error(cupy, kind):
    line = np.tile([[-1.0, -1], [1, 1]], (8, 1))
    with pytest.raises(ValueError, match="not positive definite"):
        covey.GaussianMixture(1, covariance_type=kind, reg_covar=0).fit(cupy.asarray(line))


def test_a_matrix_with_no_eigenvectors_is_an_error(cupy):
    VI = np.where(np.eye(3), 1e-300, 1e100)
    with pytest.raises(ValueError, match="eigenvectors"):
        covey.pairwise_distances(cupy.asarray(X), metric="mahalanobis", VI=VI)
