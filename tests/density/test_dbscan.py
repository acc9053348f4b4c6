import json

import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_array_equal

import covey
from covey import DBSCAN
from tests import reference
from tests.backends import CPU, host
from tests.memory import with_peak


@pytest.mark.parametrize("seed", range(12))
def test_agrees_with_brute_force(backend, seed):
    random = np.random.default_rng(seed)
    n = random.integers(520, 900) if backend.setting == "kernels" else 200
    d = [1, 2, 3, 6, 20, 140][seed // 2]
    X = (
        reference.lattice(n, d, seed, 2 + 300 // d**3)
        if seed % 2
        else reference.flat_blobs(n, d, seed)
    )
    X = X.astype([np.float32, np.float64][seed % 3 == 0])
    distances = reference.cdist(X, X)
    eps = np.quantile(distances[distances > 0], 5 / n, method="lower") * (1 if seed % 2 else 1.001)
    weights = random.integers(4, size=n) / 2 if seed % 4 > 1 else None
    model = DBSCAN(eps, min_samples=7).fit(backend.array(X), sample_weight=weights)
    labels, cores = reference.dbscan(X, eps, 7, weights)
    assert_array_equal(host(model.labels_), labels)
    assert_array_equal(host(model.core_sample_indices_), cores)
    assert_array_equal(host(model.components_), X[cores])
    assert_array_equal(host(model.predict(backend.array(X))), labels)


def test_cores_and_their_numbers_are_scikit_learns():
    X = reference.blobs(20_000, 3, 30)
    with CPU.activate():
        model = DBSCAN(0.5, min_samples=8).fit(X)
    peer = sklearn.cluster.DBSCAN(0.5, min_samples=8).fit(X)
    cores = peer.core_sample_indices_
    assert_array_equal(model.core_sample_indices_, cores)
    assert_array_equal(model.labels_[cores], peer.labels_[cores])
    assert_array_equal(model.labels_ < 0, peer.labels_ < 0)


def test_watermelon(backend, data_folder):
    book = json.loads((data_folder / "reference/watermelon.json").read_text())
    example = book["dbscan"]
    model = DBSCAN(0.11, min_samples=5).fit(backend.array(np.array(book["X"])))
    labels, movable = host(model.labels_), set(example["computed"]["order_dependent_border_ids"])
    assert (host(model.core_sample_indices_) + 1).tolist() == example["book"]["core_ids"]
    assert (np.flatnonzero(labels < 0) + 1).tolist() == example["book"]["noise_ids"]
    found = {frozenset(np.flatnonzero(labels == c) + 1) - movable for c in range(labels.max() + 1)}
    assert found == {frozenset(ids) - movable for ids in example["book"]["clusters"]}


@pytest.mark.parametrize("step", [1, -1])
def test_a_border_point_joins_its_nearest_core(backend, step):
    X = np.array([0, 0.2, 0.4, 0.6, 1.55, 2.4, 2.7, 2.9, 3.1])[::step, None].copy()
    labels = host(DBSCAN(1, min_samples=4).fit_predict(backend.array(X)))[::step]
    assert reference.as_sets(labels) == reference.as_sets([0] * 4 + [1] * 5)


def test_row_order_does_not_decide_ties(backend):
    X = reference.lattice(400, 2, size=28)
    expected = reference.as_sets(reference.dbscan(X, 1.5, 7)[0])
    for seed in range(3):
        order = np.random.default_rng(seed).permutation(400)
        labels = host(DBSCAN(1.5, min_samples=7).fit_predict(backend.array(X[order])))
        assert reference.as_sets(labels[np.argsort(order)]) == expected


def test_fractional_weights_add_up_the_same_in_any_order(backend):
    weights = np.r_[np.full(10, 0.1), 0.7, 0.3]
    for order in (weights, weights[::-1].copy()):
        labels = DBSCAN(min_samples=2).fit_predict(
            backend.array(np.zeros((12, 1))), sample_weight=order
        )
        assert not host(labels).any()


@pytest.mark.parametrize("d", [1, 15, 16, 17, 64])
def test_bursts_at_a_large_offset(backend, d):
    X = np.zeros((18, d))
    X[:, 0] = 1.8e9 + np.arange(18) + 4 * (np.arange(18) // 6)
    labels = DBSCAN(1.5, min_samples=2).fit_predict(backend.array(X))
    assert_array_equal(host(labels), np.arange(18) // 6)


def test_a_row_at_exactly_eps_is_inside(backend):
    X = backend.array(np.array([[0.0, 0, 0], [1, 1, 1]]))
    eps = np.sqrt(3)  # its square is just under 3
    assert host(covey.radius_counts(X, eps)).tolist() == [2, 2]
    assert host(covey.radius_counts(X, np.nextafter(eps, 0))).tolist() == [1, 1]


def test_all_noise(backend):
    X = backend.array(np.eye(4))
    model = DBSCAN().fit(X)
    assert host(model.labels_).tolist() == host(model.predict(X)).tolist() == [-1] * 4
    assert model.components_.shape == (0, 4)


def test_predict_far_beyond_the_fit(backend):
    X = reference.blobs(200, 8, 2, spread=0.1)
    model = DBSCAN(1).fit(backend.array(X))
    labels = model.predict(backend.array(np.r_[X[:3] + 0.01, np.full((1, 8), 1e60)]))
    assert host(labels).tolist() == [*host(model.labels_)[:3], -1]


@pytest.mark.parametrize("setting", ["kernels", "portable"])
def test_memory_is_linear_when_every_pair_is_near(setting):
    X = np.random.default_rng(0).random((5000, 2))
    with covey.config_context(backend=setting):
        labels, peak = with_peak(DBSCAN(2).fit_predict, X)
    assert not labels.any() and peak < 1000 * len(X)
