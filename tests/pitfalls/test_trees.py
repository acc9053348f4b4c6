"""Trees and graphs under a remote row, a small memory budget, or many components."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

import covey
from covey import CURE, DIANA, AgglomerativeClustering, Birch, SpectralClustering
from covey.hierarchy.linkage import reducible
from covey.hierarchy.linkage.clusters import METHODS
from tests.backends import CPU, host
from tests.hierarchy.trees import matrix_of
from tests.memory import with_peak
from tests.reference import as_sets

BLOBS, TRUTH = make_blobs(150, centers=[[0, 0], [9, 0], [0, 9]], random_state=1)


@pytest.mark.parametrize("remote", [1e6, 1e36])
@pytest.mark.parametrize("affinity", ["rbf", "laplacian"])
def test_a_remote_row_sets_no_gamma_and_takes_no_cluster(backend, affinity, remote):
    model = SpectralClustering(3, affinity=affinity, random_state=0, n_init=3)
    gamma = model.fit(backend.array(BLOBS)).gamma_
    model.fit(backend.array(np.r_[[[remote, 0]], BLOBS]))
    assert model.gamma_ == pytest.approx(gamma)
    assert as_sets(host(model.labels_)[1:]) == as_sets(TRUTH)


def test_a_huge_affinity_hides_no_asymmetry_and_no_link(backend):
    matrix = np.triu(np.ones((9, 9)))
    matrix[0, 0] = 1e36
    faint = (np.kron(np.eye(2), np.ones((4, 4))) + 1e-3) * 1e-250
    faint[0, 0] = 1e100
    model = SpectralClustering(2, affinity="precomputed", random_state=0)
    for convert in backend.array, sparse.csr_array:
        with pytest.warns(UserWarning, match="not symmetric"):
            model.fit(convert(matrix))
        assert_array_equal(host(model.fit_predict(convert(faint))), np.repeat([0, 1], 4))


def test_a_small_component_takes_a_cluster_only_if_no_cut_is_clear(backend):
    X, truth = make_blobs(600, centers=[[0, 0], [5.5, 0]], random_state=0)
    X = backend.array(np.r_[X, np.random.default_rng(0).normal([40, 0], 0.1, (12, 2))])
    for k, own in (2, 1), (3, 2):
        model = SpectralClustering(k, random_state=0, n_init=3).fit(X)
        assert model.n_connected_components_ == 2 and model.eigenvalues_.shape == (k,)
        assert adjusted_rand_score(np.r_[truth, [own] * 12], host(model.labels_)) > 0.97
    X = make_moons(600, noise=0.05, random_state=0)[0]
    X = np.r_[X, np.random.default_rng(0).normal(9, 0.1, (12, 2))]
    labels = host(SpectralClustering(3, random_state=0).fit_predict(backend.array(X)))
    assert sorted(np.bincount(labels)) == [12, 300, 300]


def test_faintly_linked_rows_take_no_cluster(backend):
    X, truth = make_blobs(300, centers=[[0, 0], [6, 0], [0, 6]], random_state=1)
    X = np.r_[X, [[-7, -7], [-7, -7.1], [15, 0], [15.1, 0]]]
    affinities = np.exp(-cdist(X, X, "sqeuclidean"))
    for given, options in (X, {"gamma": 1}), (affinities, {"affinity": "precomputed"}):
        model = SpectralClustering(3, random_state=0, n_init=3, **options).fit(backend.array(given))
        assert model.n_connected_components_ == 1
        assert adjusted_rand_score(np.r_[truth, 0, 0, 1, 1], host(model.labels_)) > 0.97


def test_a_huge_distance_makes_no_ties_in_diana(backend):
    X = np.r_[np.arange(10.0), 100 + np.arange(10.0)][:, None]
    distances = cdist(X, X)
    distances[0, -1] = distances[-1, 0] = 1e36
    labels = DIANA(2, metric="precomputed").fit_predict(backend.array(distances))
    assert_array_equal(host(labels), np.repeat([0, 1], 10))


@pytest.mark.parametrize("remote", [1e17, 1e36])
def test_birch_after_a_remote_first_row(backend, remote):
    X = np.r_[[[remote, -remote]], BLOBS]
    whole = Birch(n_clusters=4).fit(backend.array(X))
    assert as_sets(host(whole.labels_)) == as_sets(np.r_[3, TRUTH])
    parts = Birch(n_clusters=4)
    with pytest.warns(UserWarning, match="only 1 subclusters"):
        parts.partial_fit(backend.array(X[:1]))
    parts.partial_fit(backend.array(X[1:]))
    assert_array_equal(host(parts.subcluster_centers_), host(whole.subcluster_centers_))


@pytest.mark.parametrize("model", [CURE(4), AgglomerativeClustering(4), DIANA(4)])
def test_a_fill_value_in_most_rows(backend, model):
    X = np.r_[np.c_[np.full(200, 1e36), np.arange(200) / 1000], BLOBS]
    labels = host(model.fit_predict(backend.array(X)))
    assert as_sets(labels) == as_sets(np.r_[[3] * 200, TRUTH])


@pytest.mark.parametrize("options", [{}, {"sample_size": 200}, {"remove_outliers": True}])
def test_cure_predicts_its_own_labels(backend, options):
    X = make_moons(400, noise=0.15, random_state=0)[0]
    model = CURE(3, random_state=0, **options).fit(backend.array(X))
    assert_array_equal(host(model.predict(backend.array(X))), host(model.labels_))


@pytest.mark.parametrize("method", METHODS)
def test_no_budget_changes_a_tied_tree(backend, method):
    X = backend.array(np.indices((9, 8)).reshape(2, -1).T / 10)
    for most in None, 8:
        with matrix_of(most):
            expected = host(covey.linkage(X, method))
            with covey.config_context(memory_budget=2**13):
                assert_array_equal(host(covey.linkage(X, method)), expected)


def test_the_matrix_grows_in_step_with_the_rows():
    X = np.indices((40, 50)).reshape(2, -1).T
    with CPU.activate():
        expected = covey.linkage(X, "average")
        with covey.config_context(memory_budget=2**16):
            found, peak = with_peak(covey.linkage, X, "average")
    assert_array_equal(found, expected)
    assert peak < 2**23


def join_by_definition(X, labels, k, method):
    distances, labels = cdist(X, X), labels.copy()

    def between(pair):
        a, b = (labels == c for c in pair)
        gap, block = np.linalg.norm(X[a].mean(axis=0) - X[b].mean(axis=0)), distances[a][:, b]
        ward = gap * (2 / (1 / a.sum() + 1 / b.sum())) ** 0.5
        return [block.min(), block.max(), block.mean(), None, ward, gap][METHODS.index(method)]

    heights = []
    while len(names := np.unique(labels)) > k:
        pair = min(((a, b) for a in names for b in names if a < b), key=between)
        heights.append(between(pair))
        labels[labels == pair[1]] = pair[0]
    return labels, heights


@pytest.mark.parametrize("method", ["single", "complete", "average", "ward", "centroid"])
def test_whole_components_join_as_far_as_needed(backend, method):
    X = make_blobs(150, random_state=8)[0]
    count, pieces = connected_components(graph := kneighbors_graph(X, 2), directed=False)
    labels, heights = join_by_definition(X, pieces, 3, method)
    inputs = {"euclidean": X} | ({} if method in METHODS[4:] else {"precomputed": cdist(X, X)})
    for metric, given in inputs.items():
        model = AgglomerativeClustering(3, linkage=method, metric=metric, connectivity=graph)
        with pytest.warns(UserWarning, match=f"has {count} connected components"):
            model.fit(backend.array(given))
        assert as_sets(host(model.labels_)) == as_sets(labels)
        assert_allclose(host(model.distances_)[150 - count :], [*heights, np.inf, np.inf])
    model.set_params(n_clusters=count).fit(backend.array(given))
    assert as_sets(host(model.labels_)) == as_sets(pieces)


@pytest.mark.parametrize("method", METHODS)
def test_thousands_of_components_join_in_few_passes(monkeypatch, method):
    passes, merge = [], reducible.merge_along_edges
    monkeypatch.setattr(reducible, "merge_along_edges", lambda *a: passes.append(1) or merge(*a))
    X = np.random.default_rng(0).normal(size=(2600, 2))
    X[1300:] = X[:1300] + 1e-9
    model = AgglomerativeClustering(1, linkage=method, connectivity=sparse.eye(2600, k=1300))
    with CPU.activate(), pytest.warns(UserWarning, match="1300 connected"):
        model.fit(X)
    assert len(passes) < 15
    assert_allclose(model.distances_, hierarchy.linkage(X, method)[:, 2], rtol=1e-6, atol=1e-14)


def test_a_thin_spot_does_not_outrank_a_component():
    moons = make_moons(1000, noise=0.05, random_state=0)[0]
    X = np.r_[moons, np.random.default_rng(0).normal(5, 0.1, (30, 2))]
    labels = SpectralClustering(3, random_state=0).fit_predict(X)
    assert sorted(np.bincount(labels)) == [30, 500, 500]


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_a_cluster_that_rounds_to_one_row(data_folder, scale):
    hepta = np.load(data_folder / "labelled" / "hepta.npz")
    labels = SpectralClustering(7, random_state=0).fit_predict(np.round(scale * hepta["X"]))
    assert adjusted_rand_score(labels, hepta["y"]) == 1
