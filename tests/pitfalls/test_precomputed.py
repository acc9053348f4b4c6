"""Precomputed distances as people compute them: rounded, half filled, or partly unknown."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist

import covey
from covey.metrics import silhouette_samples
from tests.backends import host
from tests.reference import as_sets, blobs

PRECOMPUTED = {"metric": "precomputed"}
CALLS = {
    "linkage": lambda D: covey.linkage(D, "average", **PRECOMPUTED),
    "DBSCAN": lambda D: covey.DBSCAN(0.01, **PRECOMPUTED).fit_predict(D),
    "HDBSCAN": lambda D: covey.HDBSCAN(**PRECOMPUTED).fit_predict(D),
    "DIANA": lambda D: covey.DIANA(3, **PRECOMPUTED).fit_predict(D),
    "KMedoids": lambda D: covey.KMedoids(3, **PRECOMPUTED).fit_predict(D),
    "silhouette": lambda D: silhouette_samples(D, np.arange(D.shape[0]) % 3, **PRECOMPUTED),
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
TWO = np.random.default_rng(0).normal(size=(60, 2)) + 30 * (np.arange(60) % 2)[:, None]


def cosine_distances(dtype):
    U = blobs(60, 8).astype(dtype)
    U[1::10] = U[::10]
    U /= np.linalg.norm(U, axis=1, keepdims=True)
    return 1 - U @ U.T


@each_call
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_below_zero_is_clipped(backend, call, dtype):
    D = cosine_distances(dtype)
    assert D.min() < 0
    assert_array_equal(host(call(backend.array(D))), host(call(backend.array(D.clip(min=0)))))
    assert D.min() < 0


def test_rounding_below_zero_in_a_graph():
    D = cosine_distances(np.float64)
    assert_array_equal(CALLS["DBSCAN"](sparse.csr_array(D + 1e-300)), CALLS["DBSCAN"](D))


@each_call
@pytest.mark.parametrize("triangle", [np.triu, np.tril])
def test_one_triangle_stands_for_both(backend, call, triangle):
    D = cosine_distances(np.float64).clip(min=0)
    assert_array_equal(host(call(backend.array(triangle(D)))), host(call(backend.array(D))))


def test_an_upper_triangle_gives_scipys_tree(backend):
    tree = CALLS["linkage"](backend.array(np.triu(cdist(TWO, TWO))))
    assert_allclose(host(tree), hierarchy.linkage(pdist(TWO), "average"))


@pytest.mark.parametrize("share", [0.05, 1.0])
def test_infinity_is_an_unknown_distance(backend, share):
    D, truth = cdist(TWO, TWO), np.arange(60) % 2
    unknown = np.triu(np.random.default_rng(1).random(D.shape) <= share) & (D > 15)
    D[unknown | unknown.T] = np.inf
    for layout in (backend.array, sparse.csr_array):
        for model in covey.HDBSCAN(12, **PRECOMPUTED), covey.DBSCAN(4, **PRECOMPUTED):
            assert as_sets(host(model.fit_predict(layout(D)))) == as_sets(truth)
            assert_array_equal(host(model.predict(layout(D))), host(model.labels_))


def test_a_row_with_no_known_distance_is_noise(backend):
    D = cdist(TWO, TWO)
    D[0, 1:] = D[1:, 0] = np.inf
    labels = host(covey.HDBSCAN(12, **PRECOMPUTED).fit_predict(backend.array(D)))
    assert as_sets(labels) == as_sets(np.r_[-1, np.arange(1, 60) % 2])
    with pytest.raises(ValueError, match="Row 0"):
        covey.nearest_neighbors(backend.array(D), 2, **PRECOMPUTED)
    with pytest.raises(ValueError, match="infinity"):
        CALLS["linkage"](backend.array(D))


@pytest.mark.parametrize(
    ("place", "value", "call", "message"),
    [
        ((3, 5), 9.0, "DBSCAN", "symmetric"),
        ((3, 5), np.inf, "HDBSCAN", "symmetric"),
        ((3, 5), -1.0, "DBSCAN", "Negative"),
        ((3, 5), -np.inf, "DBSCAN", "infinity"),
        ((3, 5), np.nan, "HDBSCAN", "NaN"),
        ((3, 3), 1.0, "silhouette", "diagonal"),
    ],
)
def test_a_remote_row_excuses_no_bad_entry(backend, place, value, call, message):
    X = np.r_[[[1e36, 0]], TWO]
    D = cdist(X, X)
    D[place] = value
    with pytest.raises(ValueError, match=message):
        CALLS[call](backend.array(D))


@each_call
def test_small_negated_distances_are_refused(call):
    with pytest.raises(ValueError, match="Negative values"):
        call(-1e-8 * cdist(TWO, TWO))


@pytest.mark.parametrize("kind", [covey.DBSCAN, covey.HDBSCAN, covey.KMedoids])
def test_a_triangle_predicts_as_it_fits(backend, kind):
    triangle = backend.array(np.triu(cdist(TWO, TWO)))
    model = kind(**PRECOMPUTED).fit(triangle)
    assert_array_equal(host(model.predict(triangle)), host(model.labels_))
    assert_array_equal(host(covey.pairwise_distances(triangle, **PRECOMPUTED)), host(triangle))


def test_a_zero_in_new_distances_makes_no_triangle():
    model = covey.KMedoids(2, init=[0, 1], **PRECOMPUTED).fit([[0, 3], [3, 0]])
    assert_array_equal(model.transform([[1, 2], [0, 3]]), [[1, 2], [0, 3]])
