import warnings

import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.csgraph import laplacian
from scipy.spatial.distance import cdist
from sklearn.datasets import make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score, pairwise_kernels
from sklearn.neighbors import kneighbors_graph
from threadpoolctl import threadpool_info, threadpool_limits

import covey
from covey.data import read_rows
from covey.spectral.clustering import SpectralClustering
from covey.spectral.eigen.operator import sparse_graph
from tests.backends import host
from tests.reference import as_sets, blobs


def fit(X, k, **options):
    return SpectralClustering(k, random_state=0, **options).fit(X)


def touching_blobs(n=240):
    random = np.random.default_rng(1)
    corners = np.array([[0, 0], [4.5, 0], [0, 5]])
    return corners[np.arange(n) % 3] + random.normal(size=(n, 2))


def true_eigenvalues(affinity, count):
    affinity = affinity.toarray() if sparse.issparse(affinity) else host(affinity)
    return np.linalg.eigvalsh(laplacian(affinity, normed=True))[:count]


@pytest.mark.parametrize("method", ["kmeans", "discretize", "cluster_qr"])
def test_agrees_with_scikit_learn(backend, method):
    X, options = touching_blobs(), {"affinity": "nearest_neighbors", "assign_labels": method}
    model = fit(backend.array(X), 3, **options)
    peer = sklearn.cluster.SpectralClustering(3, random_state=0, **options).fit(X)
    assert (model.affinity_matrix_ != peer.affinity_matrix_).nnz == 0
    assert as_sets(host(model.labels_)) == as_sets(peer.labels_)
    assert type(model.labels_) is type(backend.array(X))
    assert model.converged_ and model.n_iter_ > 1
    assert_allclose(host(model.eigenvalues_), true_eigenvalues(peer.affinity_matrix_, 3), atol=1e-7)


@pytest.mark.parametrize(
    "kernel", ["rbf", "laplacian", "chi2", "cosine", "linear", "poly", "sigmoid"]
)
def test_kernels(backend, kernel):
    X, params = np.abs(blobs(60, 4, seed=2)) / 3, {"gamma": 0.05, "degree": 2, "coef0": 0.5}
    model = fit(backend.array(X), 3, affinity=kernel, n_init=1, **params)
    expected = pairwise_kernels(X, metric=kernel, filter_params=True, **params)
    assert_allclose(host(model.affinity_matrix_), expected, rtol=1e-10)
    assert_allclose(host(model.eigenvalues_), true_eigenvalues(expected, 3), atol=1e-7)


def test_every_way_to_give_the_same_graph(backend):
    X = touching_blobs(90)
    squares = cdist(X, X, "sqeuclidean")
    by_kernel = host(fit(backend.array(X), 3, gamma=0.5).labels_)
    given = fit(backend.array(np.exp(-squares / 2)), 3, affinity="precomputed")
    called = fit(
        backend.array(X),
        3,
        affinity=lambda a, b, width: np.exp(-(a - b) @ (a - b) / width),
        kernel_params={"width": 2},
    )
    assert_array_equal(host(given.labels_), by_kernel)
    assert_array_equal(host(called.labels_), by_kernel)
    by_neighbors = fit(backend.array(X), 3)
    for matrix, affinity in [
        (by_neighbors.affinity_matrix_.tocoo(), "precomputed"),
        (backend.array(squares), "precomputed_nearest_neighbors"),
        (kneighbors_graph(X, 12, mode="distance"), "precomputed_nearest_neighbors"),
    ]:
        labels = fit(matrix, 3, affinity=affinity).labels_
        assert_array_equal(host(labels), host(by_neighbors.labels_))


def test_chainlink(data_folder):
    data = np.load(data_folder / "labelled" / "chainlink.npz")
    for options in ({}, {"affinity": "rbf"}):
        assert adjusted_rand_score(data["y"], fit(data["X"], 2, **options).labels_) == 1


@pytest.mark.parametrize("affinity", ["auto", "rbf"])
@pytest.mark.parametrize("scale", [1, 30, 1e-30, 1e30])
def test_units_do_not_matter(backend, affinity, scale):
    truth = np.arange(100) % 2
    X = np.random.default_rng(0).normal(size=(100, 2)) + np.outer(truth, [20, 0])
    assert_array_equal(host(fit(backend.array(X * scale), 2, affinity=affinity).labels_), truth)


def test_an_outlier_with_a_tiny_degree_follows_its_nearest_rows():
    X, truth = make_moons(300, noise=0.04, random_state=0)
    model = fit(np.r_[X, [[-2.0, 0]]], 2, gamma=100)
    assert model.affinity_matrix_[-1, :-1].sum() < 1e-35
    assert as_sets(model.labels_) == as_sets(np.r_[truth, 0])


def test_an_eigenvector_that_lies_on_outliers_is_found():
    X = np.r_[np.linspace(0, 20, 100), 34, 44][:, None]
    model = fit(X, 2, gamma=1)
    assert model.n_connected_components_ == 1
    assert_array_equal(model.labels_, np.repeat([0, 1], [100, 2]))


def test_fewer_components_than_clusters(backend):
    X = np.r_[touching_blobs(), blobs(30, 2, k=1) + 100]
    model = fit(backend.array(X), 4)
    assert model.n_connected_components_ == 2
    assert_allclose(
        host(model.eigenvalues_), true_eigenvalues(model.affinity_matrix_, 4), atol=1e-7
    )
    labels = host(model.labels_)
    assert set(labels[:240]) == {0, 1, 2} and set(labels[240:]) == {3}


def test_spare_components_join_the_nearest_large_one(backend):
    sizes, places = [12, 30, 12, 20], [90, 0, 20, 100]
    X = np.concatenate([p + np.linspace(0, 1, s) for s, p in zip(sizes, places, strict=True)])
    with pytest.warns(UserWarning, match="4 components"):
        model = fit(backend.array(X[:, None]), 2)
    assert_array_equal(host(model.labels_), np.repeat([0, 1, 1, 0], sizes))


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_repeated_and_negative_eigenvalues_and_a_lone_row(convert):
    ring = np.roll(np.eye(120), 1, axis=0)
    affinity = np.pad(ring + ring.T, (0, 1))
    model = fit(convert(affinity), 5, affinity="precomputed", eigen_tol=0)
    assert_allclose(model.eigenvalues_, true_eigenvalues(affinity, 5), atol=1e-12)
    assert np.sum(model.labels_ == model.labels_[-1]) == 1


def test_more_nearly_separate_parts_than_the_block_holds():
    X = blobs(400, 2, k=1, spread=0.1) + np.outer(np.arange(400) % 20, [3, 0])
    model = fit(X, 3, gamma=10)
    assert model.n_connected_components_ == 1 and model.converged_
    assert_array_equal(model.labels_, np.tile(model.labels_[:20], 20))


def test_says_when_it_has_not_converged():
    with pytest.warns(ConvergenceWarning, match="not converged"):
        model = fit(touching_blobs(), 3, max_iter=5)
    assert not model.converged_ and model.n_iter_ <= 5


def chain(weights):
    links = sparse.diags_array(weights, offsets=1).tocsr()
    return links + links.T


@pytest.mark.parametrize("n", [300, 3000])
def test_products_do_not_grow_along_a_curve(backend, n):
    X = np.c_[np.cos(turn := np.arange(n) * 2 * np.pi / n), np.sin(turn)]
    model = fit(backend.array(X), 2, n_neighbors=3, n_init=1)
    assert model.converged_ and model.n_iter_ < 80
    assert_allclose(host(model.eigenvalues_)[1], 1 - np.cos(2 * np.pi / n), rtol=1e-5)


@pytest.mark.parametrize("k", [2, 5, 12])
@pytest.mark.parametrize("weak", [0, 1e-300, 1e-13, 1e-5])
@pytest.mark.parametrize("length", [4, 250])
def test_a_long_chain_with_weak_links(k, weak, length):
    affinity = chain(np.where(np.arange(1, 400) % length, 1.0, weak))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The graph has")
        model = fit(affinity, k, affinity="precomputed", n_init=1)
    assert model.converged_
    assert_allclose(model.eigenvalues_, true_eigenvalues(affinity, k), rtol=1e-5, atol=1e-11)


def test_a_hub_is_not_coarsened_into_a_dense_level():
    n, spokes = 20_000, np.arange(2, 3000, 3)
    hub = sparse.csr_array((np.full(len(spokes), 1e-3), (0 * spokes, spokes)), (n, n))
    with read_rows(np.zeros((n, 1))) as rows:
        assert sparse_graph(chain(np.ones(n - 1)), rows).coarsen(0) is not None
        assert sparse_graph(chain(np.ones(n - 1)) + hub + hub.T, rows).coarsen(0) is None


@pytest.mark.parametrize("most", [5, 60])
def test_says_when_a_long_graph_has_not_converged(most):
    with pytest.warns(ConvergenceWarning, match="not converged"):
        model = fit(chain(np.ones(2000)), 4, affinity="precomputed", eigen_tol=0, max_iter=most)
    assert not model.converged_ and model.n_iter_ <= most


@pytest.mark.parametrize("sides", [(1, 1, 1), (30, 1)], ids=["cube", "strip"])
def test_threads_change_no_bit(sides):
    X, found = np.random.default_rng(0).random((6000, len(sides))) * sides, []
    for threads in (1, 3):
        with covey.config_context(n_threads=threads, backend="kernels"), threadpool_limits(threads):
            before = threadpool_info()
            found.append(fit(X, 20, n_init=1))
            assert threadpool_info() == before
    assert_array_equal(found[0].eigenvalues_, found[1].eigenvalues_)
    assert_array_equal(found[0].labels_, found[1].labels_)


@pytest.mark.parametrize("affinity", ["auto", "rbf"])
def test_tiny_and_degenerate_inputs(backend, affinity):
    assert_array_equal(host(fit(backend.array([[1.0]]), 1, affinity=affinity).labels_), [0])
    X = backend.array([[0.0], [1.0], [3.0]])
    assert_array_equal(host(fit(X, 3, affinity=affinity).labels_), [0, 1, 2])
    X = backend.array(np.repeat([[0.0], [1.0]], 25, axis=0))
    assert_array_equal(host(fit(X, 2, affinity=affinity).labels_), np.repeat([0, 1], 25))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"affinity": "knn"}, "nearest_neighbors"),
        ({"affinity": "precomputed"}, "square"),
        ({"affinity": "linear"}, "Negative values"),
        ({"affinity": "rbf", "metric": "cosine"}, "needs affinity"),
        ({"assign_labels": "cluster_qr", "n_components": 5}, "n_components"),
        ({"eigen_tol": "tight"}, "auto"),
    ],
)
def test_a_refused_fit_leaves_the_model_as_it_was(options, message):
    model = fit(touching_blobs(60), 3)
    labels = model.labels_
    with pytest.raises(ValueError, match=message):
        model.set_params(**options).fit(touching_blobs(30))
    assert model.labels_ is labels


def test_a_dense_matrix_that_cannot_fit_is_refused():
    with pytest.raises(MemoryError, match="nearest_neighbors"):
        fit(np.zeros((2_000_000, 1), np.float32), 2, affinity="rbf")


def test_an_asymmetric_matrix_is_averaged():
    with pytest.warns(UserWarning, match="not symmetric"):
        model = fit(np.triu(np.ones((4, 4))), 2, affinity="precomputed")
    assert_array_equal(model.affinity_matrix_, (np.eye(4) + 1) / 2)
