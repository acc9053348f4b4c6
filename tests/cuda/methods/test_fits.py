"""Whole fits through the CUDA dispatch code: their answers, launches and synchronizations."""

from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import covey
from tests.backends import brute_force
from tests.cuda.simulation.mock_cupy import counts

offline = pytest.mark.cuda_offline


def blobs(n, d, dtype=np.float32):
    random = np.random.default_rng(d)
    centers = random.normal(size=(4, d)) * 3 + 10
    return (centers[np.arange(n) % 4] + random.normal(size=(n, d))).astype(dtype)


def model_for(name, d):
    return {
        "kmeans": covey.KMeans(6, random_state=0, max_iter=6),
        "spherical": covey.KMeans(3, metric="cosine", init="random", n_init=1, random_state=0),
        "minibatch": covey.MiniBatchKMeans(5, batch_size=64, max_iter=5, random_state=0),
        "dbscan": covey.DBSCAN(0.5 if d == 2 else 4.2, min_samples=4),
    }[name]


@pytest.mark.parametrize("name", ["kmeans", "spherical", "minibatch", "dbscan"])
@pytest.mark.parametrize(("d", "dtype", "weighted"), [(2, np.float32, False), (17, float, True)])
def test_fit_equals_the_reference_fit(cupy, name, d, dtype, weighted):
    X, weights = blobs(150, d, dtype), np.arange(150) % 3 if weighted else None
    with brute_force():
        expected = model_for(name, d).fit(X, sample_weight=weights)
        predicted = expected.predict(X[:20] + 0.1)
    model = clone(expected).fit(cupy.asarray(X), sample_weight=weights)
    assert expected.labels_.max() > 0
    assert_array_equal(model.labels_.get(), expected.labels_, strict=True)
    assert_array_equal(model.predict(cupy.asarray(X[:20] + 0.1)).get(), predicted)
    if name != "dbscan":
        assert_allclose(model.cluster_centers_.get(), expected.cluster_centers_, rtol=1e-14)
        assert_allclose(model.inertia_, expected.inertia_, rtol=1e-12)


def test_host_rows_with_ties_and_empty_clusters(cupy):
    X = np.array([0, 1, 2, 3, 6, 9, 10, 11, 12, 12], dtype=np.int16)[:, None]
    for model in covey.DBSCAN(3, min_samples=5), covey.KMeans(3, init=[[0], [90], [99]]):
        labels = clone(model).set_params(device="cuda").fit_predict(X)
        with brute_force():
            assert_array_equal(labels, model.fit_predict(X), strict=True)


def counted(function, *arguments, **options):
    """What a call asks of the device."""
    counts.clear()
    function(*arguments, **options)
    return Counter(counts)


@offline
def test_a_lloyd_iteration_waits_once(simulated):
    X = simulated.asarray(np.random.default_rng(0).random((200, 2)))
    short, long = (counted(covey.KMeans(6, init=X[:6], max_iter=n, tol=0).fit, X) for n in (1, 3))
    assert (long - short)["synchronizations"] == 2
    assert (long - short)["launches"] == 2 * 8
    assert long["bytes to host"] < X.nbytes / 10


@offline
def test_seeding_a_center_never_waits(simulated):
    X, weights = simulated.asarray(blobs(100, 2)), np.arange(1, 101)
    few, many = (counted(covey.kmeans_plusplus, X, k, sample_weight=weights) for k in (2, 5))
    assert many["synchronizations"] == few["synchronizations"]
    assert (many - few)["launches"] == 3 * 3


@offline
def test_a_mini_batch_never_waits(simulated):
    X, weights = simulated.asarray(blobs(64, 2)), np.arange(1, 65)
    models = (covey.MiniBatchKMeans(2, batch_size=32, max_iter=n, random_state=0) for n in (1, 3))
    few, many = (counted(model.fit, X, sample_weight=weights) for model in models)
    assert many["synchronizations"] == few["synchronizations"]
    assert (many - few)["launches"] == 4 * 4
    assert (many - few)["array operations"] <= 4 * 8


@offline
def test_a_dbscan_round_waits_once(simulated):
    X = simulated.asarray(blobs(100, 2))
    found = counted(covey.DBSCAN(0.7, min_samples=4).fit, X)
    assert 2 <= found["_hook"] <= 5
    assert found["synchronizations"] - found["_hook"] <= 9
    assert found["bytes to host"] < X.nbytes / 10
