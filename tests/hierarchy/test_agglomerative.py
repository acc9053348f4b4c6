import json

import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist
from sklearn.neighbors import kneighbors_graph

from covey.hierarchy.linkage.clusters import METHODS
from covey.hierarchy.linkage.estimator import AgglomerativeClustering
from tests.backends import CPU, host
from tests.hierarchy.trees import assert_greedy
from tests.memory import with_peak
from tests.reference import as_sets, blobs


@pytest.mark.parametrize("linkage", ["ward", "complete", "average", "single"])
@pytest.mark.parametrize("cut", [{"n_clusters": 7}, {"n_clusters": None, "distance_threshold": 2}])
def test_agrees_with_scikit_learn(backend, linkage, cut):
    X, options = blobs(120, 3), {"linkage": linkage, "compute_distances": True, **cut}
    model = AgglomerativeClustering(**options).fit(backend.array(X))
    expected = sklearn.cluster.AgglomerativeClustering(**options).fit(X)
    assert as_sets(host(model.labels_)) == as_sets(expected.labels_)
    assert_array_equal(host(model.children_), np.sort(expected.children_, axis=1))
    assert_allclose(host(model.distances_), expected.distances_)
    assert (model.n_clusters_, model.n_leaves_) == (expected.n_clusters_, 120)


def test_the_watermelons(data_folder):
    reference = json.loads((data_folder / "reference" / "watermelon.json").read_text())
    labels = AgglomerativeClustering(7, linkage="complete").fit_predict(reference["X"])
    found = sorted((np.flatnonzero(labels == c) + 1).tolist() for c in range(7))
    assert found == sorted(reference["agnes_complete"]["book"]["clusters_k7"])


@pytest.mark.parametrize(
    ("linkage", "metric"),
    [(method, "euclidean") for method in METHODS] + [(m, "cityblock") for m in METHODS[:4]],
)
def test_connectivity_keeps_the_true_linkage(linkage, metric):
    X = blobs(130, 4, k=2, spread=3)
    graph = kneighbors_graph(X[:, :2], 3, include_self=True)
    options = {"linkage": linkage, "connectivity": graph, "distance_threshold": np.inf}
    model = AgglomerativeClustering(None, metric=metric, **options).fit(X)
    assert model.n_clusters_ == model.n_connected_components_ > 1
    assert hierarchy.is_valid_linkage(model.linkage_matrix_)
    assert model.linkage_matrix_[-1, 3] == 130
    assert_greedy(X, model.linkage_matrix_[: 130 - model.n_clusters_], linkage, graph, metric)
    if linkage in METHODS[:4]:
        given = AgglomerativeClustering(None, metric="precomputed", **options)
        assert_allclose(given.fit(cdist(X, X, metric)).distances_, model.distances_)


@pytest.mark.parametrize("linkage", METHODS)
def test_a_full_graph_constrains_nothing(linkage):
    X = blobs(150, 2, k=2)
    model = AgglomerativeClustering(linkage=linkage, metric="l2", connectivity=np.ones((150, 150)))
    assert_allclose(model.fit(X).linkage_matrix_, hierarchy.linkage(X, linkage))


def test_a_chain_makes_no_cluster_wider_than_the_threshold(backend):
    X = np.arange(12.0)[:, None] + np.random.default_rng(0).normal(0, 0.01, (12, 1))
    model = AgglomerativeClustering(
        None, linkage="complete", distance_threshold=2.5, connectivity=lambda X: sparse.eye(12, k=1)
    )
    labels = host(model.fit_predict(backend.array(X)))
    assert model.n_clusters_ < 12
    assert max(np.ptp(X[labels == c]) for c in set(labels)) < 2.5


@pytest.mark.parametrize("linkage", METHODS)
def test_no_edge_is_invented(backend, linkage):
    X = backend.array([[0.0], [0.3], [0.1], [0.4]])
    graph = sparse.coo_array(([1, 1, 0], ([0, 2, 0], [1, 3, 2])), (4, 4))
    model = AgglomerativeClustering(2, linkage=linkage, connectivity=graph).fit(X)
    assert host(model.distances_)[-1] == np.inf
    assert_array_equal(host(model.labels_), [0, 0, 1, 1])


@pytest.mark.parametrize("connected", [False, True])
def test_a_row_of_weight_zero_changes_nothing(backend, connected):
    X = np.vstack([[1e5, 1e5], np.random.default_rng(0).random((60, 2))])
    graph = kneighbors_graph(X, 60)
    model = AgglomerativeClustering(4, connectivity=graph if connected else None)
    labels = host(model.fit_predict(backend.array(X), sample_weight=np.arange(61) > 0))
    assert as_sets(labels[1:]) == as_sets(AgglomerativeClustering(4).fit_predict(X[1:]))
    assert labels[0] == labels[1 + X[1:].sum(axis=1).argmax()]


def test_wards_memory_is_linear():
    with CPU.activate():
        peaks = [with_peak(AgglomerativeClustering().fit, blobs(n, 3))[1] for n in (1500, 3000)]
    assert max(peaks) < 4e6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"distance_threshold": 1}, "Exactly one"),
        ({"n_clusters": 10}, "n_clusters=10 is more than"),
        ({"linkage": "median"}, "linkage must be one of"),
        ({"connectivity": np.ones((3, 3))}, r"must have shape \(9, 9\)"),
        ({"compute_full_tree": "yes"}, "compute_full_tree must be"),
    ],
)
def test_errors_name_their_cause(options, message):
    with pytest.raises(ValueError, match=message):
        AgglomerativeClustering(**options).fit(blobs(9, 2))
