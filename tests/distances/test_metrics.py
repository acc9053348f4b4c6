"""Every metric through every function that takes one."""

import numpy as np
import pytest
from scipy import sparse

import covey
from tests import reference
from tests.backends import CPU, host
from tests.distances.cases import NAMES, SYMMETRIC, case, radius_between


def check_neighbors(found, distances, k):
    """The distances are the k least, and the indices are different rows at those distances."""
    lengths, indices = map(host, found)
    np.testing.assert_allclose(lengths, np.sort(distances)[:, :k], rtol=1e-8, atol=1e-7)
    np.testing.assert_allclose(
        np.take_along_axis(distances, indices, 1), lengths, rtol=1e-8, atol=1e-7
    )
    assert np.all(np.diff(np.sort(indices)) > 0)


def check_searches(array, found):
    X, Y, options = found.X[:41], found.X[41:], {"metric": found.metric, **found.params}
    distances = found.distances(X, Y)
    check_neighbors(covey.nearest_neighbors(array(X), 4, array(Y), **options), distances, 4)
    radius, weights = radius_between(distances, 0.1), np.arange(len(Y)) % 3
    counts = covey.radius_counts(array(X), radius, array(Y), sample_weight=weights, **options)
    np.testing.assert_array_equal(host(counts), (distances <= radius) @ weights)

    distances = found.distances(Y, Y)
    radius = radius_between(distances, 0.2)
    np.fill_diagonal(distances, 0)
    counts = covey.radius_counts(array(Y), radius, **options)
    np.testing.assert_array_equal(host(counts), (distances <= radius).sum(axis=1))
    np.fill_diagonal(distances, np.inf)
    graph = covey.kneighbors_graph(array(Y), 3, mode="distance", **options)
    check_neighbors((graph.data.reshape(-1, 3), graph.indices.reshape(-1, 3)), distances, 3)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("d", "dtype"), [(3, np.float64), (9, np.float32), (50, np.float64)])
def test_pairwise_distances(backend, name, d, dtype):
    found = case(name, 70, d, dtype)
    X, options = backend.array(found.X), {"metric": found.metric, **found.params}
    tolerance = 1e-6 if dtype == np.float32 else 1e-9
    own = covey.pairwise_distances(X, **options)
    assert (type(own), own.dtype, own.device) == (type(X), X.dtype, X.device)
    np.testing.assert_allclose(host(own), found.own_distances(), rtol=tolerance, atol=1e-12)
    assert not host(own).diagonal().any()
    between = covey.pairwise_distances(X[:33, :], X[33:, :], **options)
    np.testing.assert_allclose(host(between), host(own)[:33, 33:], rtol=tolerance)
    np.testing.assert_array_equal(host(X), case(name, 70, d, dtype).X)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("d", "targets"), [(3, 1), (12, 32), (50, 11)])
def test_many_rows_against_few(name, d, targets):
    found = case(name, 1100, d, np.float64)
    X, Y = found.X, found.X[-targets:]
    with CPU.activate():
        between = covey.pairwise_distances(X, Y, metric=found.metric, **found.params)
    np.testing.assert_allclose(between, found.distances(X, Y), rtol=1e-9, atol=1e-7)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("d", "dtype"), [(3, np.float32), (18, np.float64)])
def test_searches(backend, name, d, dtype):
    check_searches(backend.array, case(name, 110, d, dtype))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("n", "d"), [(700, 3), (560, 52)])
def test_searches_in_deep_and_sketched_trees(name, n, d):
    with CPU.activate():
        check_searches(np.asarray, case(name, n, d if name != "mahalanobis" else min(d, 20)))


@pytest.mark.parametrize("name", ["euclidean", "sqeuclidean", "cosine"])
def test_searches_among_sparse_rows(name):
    found = case(name, 80, 30)
    found = found._replace(X=np.where(found.X > 5, found.X, 0))
    X, distances = sparse.csr_matrix(found.X), found.own_distances()
    check_neighbors(covey.nearest_neighbors(X, 4, metric=name, include_self=True), distances, 4)
    radius, weights = radius_between(distances, 0.2), np.arange(80) % 3
    counts = covey.radius_counts(X, radius, metric=name, sample_weight=weights)
    np.testing.assert_array_equal(counts, (distances <= radius) @ weights)
    graphs = [covey.kneighbors_graph(rows, 3, metric=name) for rows in (X, found.X)]
    np.testing.assert_array_equal(graphs[0].indices, graphs[1].indices)
    with pytest.raises(TypeError, match="toarray"):
        covey.nearest_neighbors(X, 1, found.X, metric=name)


@pytest.mark.parametrize("name", SYMMETRIC)
@pytest.mark.parametrize("d", [3, 12])
def test_dbscan(backend, name, d):
    found = case(name, 150, d)
    X, new = found.X[:110], found.X[110:]
    distances = found.distances(X, X)
    np.fill_diagonal(distances, 0)
    eps = radius_between(distances, 0.04)
    model = covey.DBSCAN(eps, min_samples=5, metric=found.metric, metric_params=found.params)
    labels = host(model.fit_predict(backend.array(X)))
    expected, cores = reference.dbscan(X, eps, 5, distances=distances)
    assert 0 < len(cores) < len(X)
    np.testing.assert_array_equal(host(model.core_sample_indices_), cores)
    np.testing.assert_array_equal(labels, expected)

    to_cores = found.distances(new, X[cores])
    predicted = host(model.predict(backend.array(new)))
    least = to_cores.min(axis=1)
    np.testing.assert_array_equal(predicted < 0, least > eps)
    is_nearest = (to_cores <= least[:, None] + 1e-12) & (labels[cores] == predicted[:, None])
    assert is_nearest[predicted >= 0].any(axis=1).all()


@pytest.mark.parametrize("name", ["euclidean", "manhattan", "chebyshev", "hamming", "jaccard"])
@pytest.mark.parametrize("d", [2, 6])
def test_ties_go_by_index_and_the_radius_is_inside(backend, name, d):
    X = reference.lattice(100, d, size=2 if name == "jaccard" else 3)
    distances = case(name, 2, d).distances(X, X)
    for radius in np.unique(distances)[:4]:
        counts = covey.radius_counts(backend.array(X), radius, metric=name)
        np.testing.assert_array_equal(host(counts), (distances <= radius).sum(axis=1))
    np.fill_diagonal(distances, -1)
    order = np.argsort(distances, kind="stable")
    for include_self, expected in [(True, order[:, :7]), (False, order[:, 1:8])]:
        found = covey.nearest_neighbors(backend.array(X), 7, metric=name, include_self=include_self)
        np.testing.assert_array_equal(host(found[1]), expected)


@pytest.mark.parametrize("name", NAMES)
def test_a_distance_that_was_returned_is_within_itself(backend, name):
    found = case(name, 60, 30)
    X, options = backend.array(found.X), {"metric": found.metric, **found.params}
    lengths = host(covey.nearest_neighbors(X, 3, include_self=True, **options)[0])[:, -1]
    for row in range(4):
        assert host(covey.radius_counts(X, lengths[row], **options))[row] >= 3
