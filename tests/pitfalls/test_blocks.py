"""A seed gives the same labels however the rows are cut into blocks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import covey
from covey.partition.mixture.init import START_METHODS
from tests.backends import host
from tests.reference import blobs

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X, WEIGHTS = blobs(1500, 4, spread=3), np.arange(1500) % 3


@pytest.fixture(params=["disk", "dask"])
def in_blocks(request, tmp_path):
    def convert(rows):
        if request.param == "dask":
            return pytest.importorskip("dask.array").from_array(rows, chunks=(431, -1))
        np.save(tmp_path / "X.npy", rows)
        return np.load(tmp_path / "X.npy", mmap_mode="r")

    return convert


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_random_responsibilities(backend, in_blocks, weights):
    model = covey.GaussianMixture(6, init_params="random", max_iter=3, random_state=0)
    labels = host(model.fit_predict(backend.array(X), sample_weight=weights))
    with covey.config_context(memory_budget=2**15):
        model.fit(in_blocks(X), sample_weight=weights)
    assert_array_equal(model.predict(X), labels)


@pytest.mark.parametrize(
    "model",
    [
        *(covey.GaussianMixture(4, init_params=name, max_iter=2) for name in START_METHODS),
        *(covey.KMeans(4, init=name, n_init=1) for name in ("random", "k-means||", "coreset")),
        covey.MiniBatchKMeans(4, batch_size=100, max_iter=2),
    ],
    ids=str,
)
def test_every_start_beside_a_remote_row(in_blocks, model):
    rows = np.vstack([X, np.full(4, 1e36)])
    labels = model.set_params(random_state=0).fit(rows).predict(rows)
    spreads = getattr(model, "covariances_", 0)
    with covey.config_context(memory_budget=2**15):
        model.fit(in_blocks(rows))
    assert_array_equal(model.predict(rows), labels)
    assert_allclose(getattr(model, "covariances_", 0), spreads, rtol=1e-7)
