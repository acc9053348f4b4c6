"""The center-based methods other than k-means, through the CUDA dispatch code."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from covey.ops import reference, to_host
from covey.ops.cuda import kernels
from covey.ops.cuda.runtime import self_check
from covey.partition.canopy import Canopy
from covey.partition.kmedians import KMedians
from covey.partition.lvq import LVQ
from covey.partition.medoids.estimator import KMedoids
from covey.partition.mixture.estimator import GaussianMixture
from tests.backends import brute_force
from tests.cuda.simulation.mock_cupy import counts
from tests.reference import blobs

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize(
    "check", [*map(self_check.for_mixtures, (False, True)), self_check.MEDOIDS], ids=str
)
def test_kernels_equal_the_reference(cupy, check):
    found = check.results(kernels, cupy.asarray)
    for ours, expected in zip(found, check.results(reference, np.asarray), strict=True):
        assert_allclose(ours, expected, rtol=1e-11)


@pytest.mark.parametrize(
    "model",
    [
        *(
            GaussianMixture(2, covariance_type=kind, max_iter=2, random_state=0)
            for kind in ("full", "tied", "diag", "spherical")
        ),
        KMedoids(3, init="k-medoids++", random_state=0),
        KMedians(2, init="random", n_init=1, max_iter=1, random_state=0),
        Canopy(14, 12),
        LVQ(max_iter=1, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_fit_equals_the_reference_fit(cupy, model):
    n = 400 if isinstance(model, GaussianMixture) else 50
    X, weights = blobs(n, 3, spread=3, dtype=np.float32), np.arange(n) % 4
    y = (X[:, 0] > 0).astype(int)
    with brute_force():
        expected = clone(model).fit(X, y, sample_weight=weights)
    found = clone(model).fit(cupy.asarray(X), y, sample_weight=weights)
    for name in {"cluster_centers_", "means_", "covariances_"} & set(vars(expected)):
        assert_allclose(getattr(found, name).get(), getattr(expected, name), rtol=1e-9)
    assert_array_equal(to_host(found.predict(cupy.asarray(X))), expected.predict(X))


@pytest.mark.cuda_offline
def test_a_step_of_em_waits_once(simulated):
    X = blobs(60, 2, spread=4)

    def waits(steps):
        before = counts["synchronizations"]
        GaussianMixture(2, means_init=X[:2], max_iter=steps, tol=0).fit(simulated.asarray(X))
        return counts["synchronizations"] - before

    assert waits(4) - waits(1) == 3
