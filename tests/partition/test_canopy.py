import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from covey.partition import online
from covey.partition.canopy import Canopy
from tests.backends import host
from tests.reference import blobs, lattice


def leaders(X, t2, moving, metric="euclidean"):
    groups, centers = [[X[0]]], [X[0]]
    for x in X[1:]:
        distances = cdist([x], centers, metric)[0]
        if distances.min() > t2:
            groups.append([x])
            centers.append(x)
        elif moving:
            groups[distances.argmin()].append(x)
            centers[distances.argmin()] = np.mean(groups[distances.argmin()], axis=0)
    return np.array(centers)


@pytest.mark.parametrize(
    ("X", "t1", "t2", "moving"),
    [
        (blobs(500, 3), 4, 2.5, False),
        (blobs(500, 3), 4, 2.5, True),
        (blobs(300, 30, dtype=np.float32), 9, 8, False),
        (lattice(500, 2, size=20) + 1.8e9, 5, 3, False),  # rows at exactly t1 and t2
    ],
)
def test_canopies_are_those_of_the_definition(backend, monkeypatch, X, t1, t2, moving):
    monkeypatch.setattr(online, "_MOST_ROWS_PER_CALL", 70)
    model = Canopy(t1, t2, moving_centers=moving).fit(backend.array(X))
    centers = leaders(X.astype(float), t2, moving)
    assert_allclose(host(model.cluster_centers_), centers, rtol=1e-12)
    distances = cdist(X, centers)
    assert_array_equal(model.membership_.toarray(), distances <= t1)
    assert_array_equal(host(model.labels_), distances.argmin(axis=1))
    assert_array_equal(host(model.predict(backend.array(X))), host(model.labels_))
    assert model.membership_.sum(axis=1).min() >= 1


def test_cosine_canopies(backend):
    X = blobs(300, 4)
    model = Canopy(0.1, 0.05, metric="cosine").fit(backend.array(X))
    distances = cdist(X, leaders(X, 0.05, False, "cosine"), "cosine")
    assert_array_equal(model.membership_.toarray(), distances <= 0.1)


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_default_radii_find_separate_clusters(backend, scale):
    model = Canopy().fit(backend.array(blobs(1000, 8, k=12, spread=0.5) * scale))
    assert model.n_clusters_ == 12
    assert model.t1_ > model.t2_


def test_default_radii_find_hundreds_of_clusters(backend):
    grid = 50.0 * np.indices((15, 15)).reshape(2, -1).T
    X = grid.repeat(8, axis=0) + np.random.default_rng(0).normal(size=(1800, 2))
    assert Canopy().fit(backend.array(X)).n_clusters_ == 225


@pytest.mark.parametrize("moving", [False, True])
def test_weights_are_counts(backend, moving):
    X, counts = blobs(200, 2), np.random.default_rng(0).integers(4, size=200)
    X[0], counts[0] = 1e5, 0
    weighted = Canopy(moving_centers=moving).fit(backend.array(X), sample_weight=counts)
    repeated = Canopy(moving_centers=moving).fit(backend.array(X.repeat(counts, axis=0)))
    assert weighted.t2_ == repeated.t2_
    assert_allclose(host(weighted.cluster_centers_), host(repeated.cluster_centers_))
    assert weighted.membership_[0, int(weighted.labels_[0])]


@pytest.mark.parametrize("n", [1, 5])
def test_equal_rows_make_one_canopy(backend, n):
    assert Canopy().fit(backend.array(np.ones((n, 2)))).membership_.shape == (n, 1)


def test_one_radius_gives_the_other():
    assert Canopy(t1=3).fit([[0.0]]).t2_ == 2
    assert Canopy(t2=2).fit([[0.0]]).t1_ == 3
    with pytest.raises(ValueError, match="t1 must be above t2"):
        Canopy(1, 1).fit([[0.0]])
