"""k-means by cosine distance."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

import covey
from tests.backends import host
from tests.reference import blobs

ESTIMATORS = [covey.KMeans, covey.MiniBatchKMeans]


def unit(X):
    return X / np.linalg.norm(X, axis=-1, keepdims=True)


def rays(n=200):
    """Four directions, at lengths so unlike that Euclidean clusters would cut across them."""
    random, classes = np.random.default_rng(0), np.arange(n) % 4
    X = np.eye(4, 6)[classes] + 0.08 * random.normal(size=(n, 6))
    return X * 2.0 ** random.integers(-8, 8, size=(n, 1)), classes


def test_lloyd_matches_brute_force(backend):
    X, weights = blobs(150, 4, spread=4), 1 + np.arange(150) % 3
    centers = X[:5]
    for _ in range(100):
        labels = cdist(X, centers, "cosine").argmin(axis=1)
        centers = unit(np.array([(weights * (labels == c)) @ unit(X) for c in range(5)]))
    model = covey.KMeans(5, init=X[:5], tol=0, metric="cosine")
    model.fit(backend.array(X), sample_weight=weights)
    np.testing.assert_array_equal(host(model.labels_), labels)
    np.testing.assert_allclose(host(model.cluster_centers_), centers, atol=1e-12)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_fitted_methods_go_by_direction(backend, estimator):
    X, classes = rays()
    model = estimator(4, metric="cosine", random_state=0).fit(backend.array(X))
    centers, labels = host(model.cluster_centers_), host(model.labels_)
    distances = cdist(X, centers, "cosine")
    assert adjusted_rand_score(classes, labels) == 1
    np.testing.assert_allclose(np.linalg.norm(centers, axis=1), 1)
    np.testing.assert_array_equal(labels, distances.argmin(axis=1))
    np.testing.assert_array_equal(host(model.predict(backend.array(3 * X))), labels)
    np.testing.assert_allclose(host(model.transform(backend.array(X))), distances, atol=1e-12)
    assert model.inertia_ == pytest.approx(distances.min(axis=1).sum())
    assert model.score(backend.array(X)) == pytest.approx(-model.inertia_)


@pytest.mark.parametrize("estimator", [*ESTIMATORS, covey.BisectingKMeans])
def test_zero_rows_move_no_center(backend, estimator):
    X = rays()[0]
    plain = estimator(4, metric="cosine", random_state=0).fit(backend.array(X))
    padded = estimator(4, metric="cosine", random_state=0)
    padded.fit(backend.array(np.r_[X, np.zeros((3, 6))]))
    np.testing.assert_allclose(host(padded.cluster_centers_), host(plain.cluster_centers_))
    np.testing.assert_array_equal(host(padded.labels_), np.r_[host(plain.labels_), 0, 0, 0])
    assert padded.inertia_ == pytest.approx(plain.inertia_ + 3)
    with pytest.raises(ValueError, match="direction"):
        padded.fit(backend.array(np.zeros((5, 2))))


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_opposite_rows_still_give_a_unit_center(backend, estimator):
    model = estimator(1, metric="cosine", random_state=0).fit(backend.array([[2.0, 0], [-1, 0]]))
    assert np.linalg.norm(host(model.cluster_centers_)) == pytest.approx(1)
    assert model.inertia_ == pytest.approx(2)


def test_partial_fit(backend):
    X, classes = rays()
    model = covey.MiniBatchKMeans(4, metric="cosine", random_state=0)
    for part in np.split(X, 4):
        model.partial_fit(backend.array(part))
    np.testing.assert_allclose(np.linalg.norm(host(model.cluster_centers_), axis=1), 1)
    assert adjusted_rand_score(classes, host(model.predict(backend.array(X)))) == 1
