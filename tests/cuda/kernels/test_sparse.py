"""The sparse product, and the methods that need no other new kernel, through the CUDA dispatch."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from covey.hierarchy.diana.estimator import DIANA
from covey.ops.cuda import spmm as sparse
from covey.spectral.clustering import SpectralClustering
from covey.spectral.eigen import chebyshev as eigensolver
from tests.backends import brute_force
from tests.cuda.simulation.mock_cupy import counts
from tests.ops.test_spmm import check_product
from tests.reference import blobs


@pytest.mark.parametrize(("n", "width"), [(1, 8), (70, 24)])
def test_multiply(cupy, n, width):
    check_product(cupy.asarray, sparse, n, width)


@pytest.mark.parametrize(
    "model",
    [
        SpectralClustering(3, affinity="rbf", assign_labels="cluster_qr", random_state=0),
        SpectralClustering(3, affinity="rbf", assign_labels="discretize", random_state=0),
        DIANA(3),
    ],
    ids=lambda model: type(model).__name__,
)
def test_fit_equals_the_reference_fit(cupy, model):
    X = blobs(140 if isinstance(model, DIANA) else 70, 2, k=1)
    with brute_force():
        expected = clone(model).fit_predict(X)
    assert expected.max() > 0
    assert_array_equal(clone(model).fit_predict(cupy.asarray(X)).get(), expected, strict=True)


@pytest.mark.cuda_offline
def test_the_eigensolver_waits_only_between_polynomials(simulated, monkeypatch):
    waits, filtered = [], eigensolver._filtered

    def watched(*arguments):
        before = counts["synchronizations"]
        block = filtered(*arguments)
        waits.append(counts["synchronizations"] - before)
        return block

    monkeypatch.setattr(eigensolver, "_filtered", watched)
    model = SpectralClustering(3, eigen_tol=1e-3, assign_labels="cluster_qr", random_state=0)
    model.fit(simulated.asarray(blobs(70, 2, k=1)))
    assert set(waits) == {0} and counts["synchronizations"] > 0


@pytest.mark.cuda_offline
def test_a_long_graph_is_solved_through_its_levels(simulated):
    X = np.arange(200.0)[:, None]
    model = SpectralClustering(2, n_neighbors=3, assign_labels="cluster_qr", random_state=0)
    expected = clone(model).fit(X)
    model.fit(simulated.asarray(X))
    assert model.n_iter_ < 80
    assert_allclose(model.eigenvalues_.get(), expected.eigenvalues_, atol=1e-9)
    assert_array_equal(model.labels_.get(), expected.labels_)
