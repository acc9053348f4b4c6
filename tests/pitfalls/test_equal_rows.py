"""Repeated rows change neither the clusters nor the growth of the cost."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

from covey import CURE, DIANA, MDCA, AgglomerativeClustering, Birch, SpectralClustering
from covey.hierarchy.cure import merging as cure_merging
from covey.hierarchy.linkage import tree
from covey.hierarchy.linkage.clusters import METHODS
from tests.backends import CPU, host
from tests.hierarchy.test_cure import by_definition
from tests.hierarchy.trees import assert_greedy
from tests.reference import as_sets

CENTERS = [[0, 0], [8, 0], [0, 8]]


def spectral(X, k, **options):
    return SpectralClustering(k, random_state=0, n_init=3, **options).fit(X)


def assert_equal_rows_together(X, labels):
    assert len(np.unique(np.c_[X, labels], axis=0)) == len(np.unique(X, axis=0))


def test_spectral_finds_rounded_blobs(backend):
    X, truth = make_blobs(3000, centers=CENTERS, random_state=1)
    model = spectral(backend.array(X.round()), 3)
    assert adjusted_rand_score(truth, host(model.labels_)) > 0.99
    assert_equal_rows_together(X.round(), host(model.labels_))
    matrix = model.affinity_matrix_
    assert matrix.shape == (3000, 3000) and matrix.nnz < 22 * 3000 and (matrix != matrix.T).nnz == 0


@pytest.mark.parametrize("way", ["manhattan", "rbf", "laplacian", "matrix", "graph"])
def test_spectral_finds_them_by_every_affinity(backend, way):
    X, truth = make_blobs(450, centers=CENTERS, random_state=1)
    X = X.round()
    if way == "graph":
        given = kneighbors_graph(X, 100, mode="distance")
    else:
        given = backend.array(cdist(X, X) if way == "matrix" else X)
    options = {"affinity": "precomputed_nearest_neighbors" if way in ("matrix", "graph") else way}
    labels = host(
        spectral(given, 3, **({"metric": way} if way == "manhattan" else options)).labels_
    )
    assert adjusted_rand_score(truth, labels) > 0.98
    assert_equal_rows_together(X, labels)


@pytest.mark.parametrize("affinity", ["auto", "rbf"])
def test_spectral_on_repeats_of_every_row(backend, affinity):
    X, truth = make_moons(200, noise=0.04, random_state=0)
    once = spectral(backend.array(X), 2, affinity=affinity)
    repeated = spectral(backend.array(np.tile(X, (4, 1))), 2, affinity=affinity)
    assert as_sets(host(repeated.labels_)) == as_sets(np.tile(truth, 4))
    assert repeated.gamma_ == once.gamma_


def test_a_much_repeated_row_is_a_cluster_only_if_it_lies_apart(backend):
    X, truth = make_blobs(300, centers=[[0, 0], [6, 0]], random_state=0)
    for places, owners in ([[0, 0]], [0]), ([[0, 30], [9, 30]], [2, 3]):
        expected = np.r_[truth, np.repeat(owners, 300)]
        model = spectral(backend.array(np.r_[X, np.repeat(places, 300, axis=0)]), max(expected) + 1)
        assert adjusted_rand_score(expected, host(model.labels_)) > 0.97


@pytest.mark.parametrize("affinity", ["auto", "rbf"])
def test_spectral_on_fewer_distinct_rows_than_neighbors(backend, affinity):
    for values, truth in ([0, 1, 10], [0, 0, 1]), ([0, 1, 2, 6, 7, 8], [0, 0, 0, 1, 1, 1]):
        X = backend.array(np.tile(values, 30)[:, None] * 1.0)
        assert_array_equal(host(spectral(X, 2, affinity=affinity).labels_), np.tile(truth, 30))


@pytest.mark.parametrize("affinity", ["auto", "rbf"])
def test_spectral_on_fewer_distinct_rows_than_clusters(backend, affinity):
    X = backend.array(np.tile([0.0, 1, 5], 20)[:, None])
    with pytest.warns(ConvergenceWarning, match="only 3 distinct rows"):
        assert_array_equal(host(spectral(X, 5, affinity=affinity).labels_), np.tile([0, 1, 2], 20))


def test_cure_counts_each_copy(backend):
    random = np.random.default_rng(0)
    X = random.normal(size=(30, 2))[random.integers(30, size=120)]
    labels, points = by_definition(X, 4, 3, 0.3)
    model = CURE(4, 3).fit(backend.array(X))
    assert as_sets(host(model.labels_)) == as_sets(labels)
    assert cdist(points, host(model.representatives_)).min(axis=1).max() < 1e-12
    pruned = CURE(4, remove_outliers=True).fit_predict(backend.array(X))
    assert_equal_rows_together(X, host(pruned))


def test_cure_merges_only_distinct_rows(monkeypatch):
    merged, merge = [], cure_merging._merge
    monkeypatch.setattr(cure_merging, "_merge", lambda *a: merged.append(merge(*a)) or merged[-1])
    X = np.random.default_rng(0).normal(size=(20, 2))
    with CPU.activate():
        labels = CURE(4).fit_predict(np.tile(X, (2000, 1)))
    assert sum(merged) == 16
    assert as_sets(labels[:20]) == as_sets(by_definition(X, 4, 10, 0.3)[0])


@pytest.mark.parametrize("method", METHODS)
def test_connected_copies_merge_before_any_edge_is_measured(backend, monkeypatch, method):
    sizes, merge = [], tree.merge_along_edges
    monkeypatch.setattr(tree, "merge_along_edges", lambda *a: sizes.append(len(a[1])) or merge(*a))
    X = np.tile(np.random.default_rng(0).normal(size=(12, 2)), (5, 1))
    graph = kneighbors_graph(X, 30)
    model = AgglomerativeClustering(linkage=method, connectivity=graph).fit(backend.array(X))
    assert sizes == [12]
    assert_greedy(X, host(model.linkage_matrix_), method, graph)


@pytest.mark.parametrize(
    "model", [DIANA(3), Birch(), MDCA(1.0, 20, max_seed_size=3), AgglomerativeClustering(3)]
)
def test_other_methods_find_rounded_blobs(backend, model):
    X, truth = make_blobs(300, centers=2 * np.array(CENTERS), random_state=1)
    assert_allclose(
        adjusted_rand_score(truth, host(model.fit_predict(backend.array(X.round())))), 1
    )
