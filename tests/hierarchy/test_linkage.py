import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist

import covey
from covey.graphs.linkage_matrix import labels_after
from covey.hierarchy.linkage import reducible
from covey.hierarchy.linkage.clusters import METHODS
from covey.hierarchy.linkage.tree import linkage
from tests.backends import CPU, host
from tests.hierarchy.trees import assert_greedy, assert_same_tree, matrix_of
from tests.reference import as_sets, blobs, flat_blobs, lattice

# With a matrix of this many clusters, larger inputs go through passes over lists first.
SMALL = 64
ANY_METRIC = METHODS[:4]


@pytest.mark.parametrize("method", METHODS)
def test_trees_are_scipys_on_every_backend(backend, method):
    X = blobs(70, 3)
    for most in (None, 16 if backend is CPU else SMALL):
        with matrix_of(most):
            tree = linkage(backend.array(X), method)
        assert type(tree) is type(backend.array(X))
        assert_same_tree(host(tree), hierarchy.linkage(X, method))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "X",
    [blobs(1500, 1), blobs(1500, 3, dtype=np.float32), blobs(900, 12), flat_blobs(700, 130)],
    ids=["1", "3", "12", "130"],
)
def test_trees_are_scipys_at_every_width_and_on_any_threads(method, X):
    trees = []
    for threads in (1, 3):
        with CPU.activate(), matrix_of(SMALL), covey.config_context(n_threads=threads):
            trees.append(linkage(X, method))
    assert_same_tree(trees[0], hierarchy.linkage(X, method))
    assert_array_equal(*trees)


def test_single_linkage_of_rows_that_it_reorders(monkeypatch, backend):
    monkeypatch.setattr("covey.hierarchy.linkage.tree._MOST_CACHED", 1)
    X = blobs(300, 3)
    assert_same_tree(host(linkage(backend.array(X), "single")), hierarchy.linkage(X, "single"))


@pytest.mark.parametrize("method", ANY_METRIC)
@pytest.mark.parametrize(
    ("metric", "params"),
    [("cityblock", {}), ("cosine", {}), ("minkowski", {"p": 3}), ("jensenshannon", {})],
)
def test_other_metrics(method, metric, params):
    X = np.random.default_rng(0).random((400, 5))
    with CPU.activate(), matrix_of(16):
        tree = linkage(X, method, metric, **params)
    assert_same_tree(tree, hierarchy.linkage(pdist(X, metric, **params), method))


@pytest.mark.parametrize("method", ANY_METRIC)
def test_haversine_and_precomputed(backend, method):
    X = np.random.default_rng(0).uniform(-1.5, 1.5, (80, 2))
    gaps = np.sin((X[:, None] - X) / 2) ** 2
    across = np.cos(X[:, :1]) * np.cos(X[:, 0])
    D = 2 * np.arcsin(np.sqrt(gaps[..., 0] + across * gaps[..., 1]))
    expected, before = hierarchy.linkage(D[np.triu_indices(80, 1)], method), D.copy()
    with matrix_of(SMALL):
        assert_same_tree(host(linkage(backend.array(X), method, "haversine")), expected)
    assert_same_tree(host(linkage(backend.array(D), method, "precomputed")), expected)
    assert_array_equal(D, before)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "X", [lattice(150, 3, size=5), np.eye(60), np.arange(90.0)[:, None], np.ones((40, 2))]
)
def test_every_merge_is_a_least_one_among_ties(method, X):
    for most in (None, 8):
        with CPU.activate(), matrix_of(most):
            assert_greedy(X, linkage(X, method), method)


@pytest.mark.parametrize("method", METHODS[1:5])
@pytest.mark.parametrize("shape", ["copies", "chain", "grid", "spokes"])
def test_awkward_shapes_take_few_passes(monkeypatch, method, shape):
    X = {
        "copies": lambda: lattice(3000, 2, size=12),
        "chain": lambda: np.cumsum(1.0001 ** np.arange(3000))[:, None],
        "grid": lambda: np.indices((50, 50)).reshape(2, -1).T,
        "spokes": lambda: np.diag(1.005 ** np.arange(500)),
    }[shape]()
    passes, merge = [], reducible.merge_along_edges
    monkeypatch.setattr(reducible, "merge_along_edges", lambda *a: passes.append(1) or merge(*a))
    with CPU.activate(), matrix_of(16):
        tree = linkage(X, method)
    assert len(passes) <= 25
    assert hierarchy.is_valid_linkage(tree)
    if shape in ("chain", "spokes"):
        assert_allclose(tree[:, 2], hierarchy.linkage(X, method)[:, 2], rtol=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_weights_are_counts(backend, method):
    X, weights = blobs(90, 2), np.random.default_rng(0).integers(4, size=90)
    expected = hierarchy.linkage(np.repeat(X, weights, axis=0), method)[:, 2]
    with matrix_of(16 if backend is CPU else SMALL):
        tree = host(linkage(backend.array(X), method, sample_weight=backend.array(weights)))
    assert hierarchy.is_valid_linkage(tree)
    assert_allclose(tree[tree[:, 2] > 0, 2], expected[expected > 1e-9], rtol=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_units_do_not_matter(method):
    X = lattice(600, 3, size=30)
    with CPU.activate(), matrix_of(SMALL):
        tree = linkage(X, method)
        assert_array_equal(linkage(X + 1.8e9, method), tree)
        for scale in (2.0**-100, 2.0**100):
            assert_array_equal(linkage(X * scale, method), tree * [1, 1, scale, 1])


@pytest.mark.parametrize("method", METHODS)
def test_one_row_and_two(backend, method):
    assert linkage(backend.array([[1.0]]), method).shape == (0, 4)
    assert_array_equal(host(linkage(backend.array([[1.0], [4.0]]), method)), [[0, 1, 3, 2]])


@pytest.mark.parametrize(
    ("name", "metric"), [("random", "euclidean"), ("random", "manhattan"), ("hepta", "euclidean")]
)
def test_trees_are_those_of_agnes_in_r(data_folder, name, metric):
    reference = json.loads((data_folder / "reference" / f"r_cluster_{name}.json").read_text())
    n = len(reference["X"])
    for method, expected in reference[metric]["agnes"].items():
        tree = linkage(reference["X"], method, metric)
        assert_allclose(tree[:, 2], expected["heights_sorted"], rtol=1e-9)
        for k, labels in expected["labels"].items():
            assert as_sets(labels_after(tree, n, n - int(k))) == as_sets(labels)


def test_errors_name_their_cause():
    X = blobs(9, 2)
    with pytest.raises(ValueError, match="method must be one of 'single'"):
        linkage(X, "wart")
    with pytest.raises(ValueError, match="ward linkage needs rows and a Euclidean metric"):
        linkage(X, "ward", "cosine")
    with pytest.raises(ValueError, match="symmetric"):
        linkage(cdist(X, X) + np.triu(cdist(X, X)), "average", "precomputed")
