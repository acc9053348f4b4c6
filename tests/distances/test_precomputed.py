"""Distances that the user gives, as a matrix or as a sparse graph."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import neighbors

import covey
from tests import reference
from tests.backends import host

X = reference.blobs(90, 2)
X[5] = X[4]
NEW = reference.blobs(120, 2)[90:]
PRECOMPUTED = {"metric": "precomputed"}


def graph_within(radius, queries=None):
    return neighbors.NearestNeighbors().fit(X).radius_neighbors_graph(queries, radius, "distance")


@pytest.fixture(params=["dense", "csr", "coo"])
def given(request, backend):
    """The distances from some queries to `X`. A graph of `X` itself leaves out the diagonal."""
    if request.param == "dense":
        return lambda queries=None: backend.array(cdist(X if queries is None else queries, X))
    return lambda queries=None: graph_within(30, queries).asformat(request.param)


def test_searches_match_those_on_rows(given):
    weights = np.arange(len(X)) % 3
    for include_self in (False, True):
        found = covey.nearest_neighbors(given(), 4, include_self=include_self, **PRECOMPUTED)
        expected = covey.nearest_neighbors(X, 4, include_self=include_self)
        np.testing.assert_allclose(host(found[0]), expected[0], atol=1e-12)
        np.testing.assert_array_equal(host(found[1]), expected[1])
    found = covey.nearest_neighbors(given(NEW), 4, **PRECOMPUTED)[1]
    np.testing.assert_array_equal(host(found), np.argsort(cdist(NEW, X), kind="stable")[:, :4])
    assert (
        covey.kneighbors_graph(given(), 3, **PRECOMPUTED) != covey.kneighbors_graph(X, 3)
    ).nnz == 0
    for queries, rows in [(None, X), (NEW, NEW)]:
        near = cdist(rows, X) <= 1.5
        counts = covey.radius_counts(given(queries), 1.5, **PRECOMPUTED)
        np.testing.assert_array_equal(host(counts), near.sum(axis=1))
        counts = covey.radius_counts(given(queries), 1.5, sample_weight=weights, **PRECOMPUTED)
        np.testing.assert_array_equal(host(counts), near @ weights)


@pytest.mark.parametrize("weights", [None, np.arange(len(X)) % 3])
def test_dbscan_matches_brute_force(given, weights):
    model = covey.DBSCAN(0.8, min_samples=4, **PRECOMPUTED).fit(given(), sample_weight=weights)
    labels, cores = reference.dbscan(X, 0.8, 4, weights)
    np.testing.assert_array_equal(host(model.labels_), labels)
    np.testing.assert_array_equal(host(model.core_sample_indices_), cores)
    # As many queries as rows make a square matrix, whose diagonal is then nothing special.
    for queries in (NEW, X[::-1] + 0.1):
        to_cores = cdist(queries, X[cores])
        expected = np.where(to_cores.min(axis=1) <= 0.8, labels[cores][to_cores.argmin(axis=1)], -1)
        np.testing.assert_array_equal(host(model.predict(given(queries))), expected)


def test_a_missing_pair_is_far_and_a_stored_zero_is_near():
    graph = sparse.csr_array(([0.0, 0.0], ([0, 1], [1, 0])), (3, 3))
    np.testing.assert_array_equal(covey.radius_counts(graph, np.inf, **PRECOMPUTED), [2, 2, 1])
    labels = covey.DBSCAN(min_samples=2, **PRECOMPUTED).fit_predict(graph)
    np.testing.assert_array_equal(labels, [0, 0, -1])
    with pytest.raises(ValueError, match="Row 2 of the graph"):
        covey.nearest_neighbors(graph, 1, **PRECOMPUTED)
    assert graph.nnz == 2


def test_unsorted_entries_tie_by_index_and_repeated_ones_add():
    graph = sparse.csr_array(([1.0, 1, 1, 2, 1, 1], [3, 1, 2, 1, 0, 0], [0, 3, 6]), (2, 4))
    before = graph.indices.copy()
    for rows, expected in (graph[:1], [[1, 2]]), (graph, [[1, 2], [0, 1]]):
        np.testing.assert_array_equal(covey.nearest_neighbors(rows, 2, **PRECOMPUTED)[1], expected)
    np.testing.assert_array_equal(covey.radius_counts(graph, 1.5, **PRECOMPUTED), [3, 0])
    np.testing.assert_array_equal(graph.indices, before)


@pytest.mark.parametrize("place", [(0, 89), (89, 0), (88, 89), (40, 3)])
def test_one_asymmetric_pair_is_found(backend, place):
    distances = cdist(X, X).astype(np.float32)
    distances[place] += 1
    with pytest.raises(ValueError, match="symmetric"):
        covey.DBSCAN(**PRECOMPUTED).fit(backend.array(distances))


def test_a_graph_of_neighbors_feeds_dbscan():
    graph = covey.kneighbors_graph(X, 40, mode="distance")
    labels = covey.DBSCAN(0.8, min_samples=4, **PRECOMPUTED).fit_predict(graph)
    np.testing.assert_array_equal(labels, reference.dbscan(X, 0.8, 4)[0])


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("include_self", [False, True, "auto"])
def test_kneighbors_graph_matches_scikit_learn(backend, mode, include_self):
    options = {"mode": mode, "include_self": include_self, "p": 1}
    found = covey.kneighbors_graph(backend.array(NEW), 3, **options)
    expected = neighbors.kneighbors_graph(NEW, 3, **options)
    np.testing.assert_array_equal(found.indices, expected.indices)
    np.testing.assert_allclose(found.data, expected.data)


def test_a_matrix_is_returned_as_a_copy():
    distances = cdist(NEW, X)
    found = covey.pairwise_distances(distances, **PRECOMPUTED)
    np.testing.assert_array_equal(found, distances)
    assert not np.shares_memory(found, distances)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (np.zeros((2, 3)), "square"),
        (np.array([[0, 1], [2, 0]]), "symmetric"),
        (sparse.csr_array(np.ones((2, 3))), "square"),
        (sparse.csr_array([[0, -1.0], [1, 0]]), "row 0, column 1"),
        (sparse.csr_array([[0, 1], [np.nan, 0]]), "row 1, column 0"),
    ],
)
def test_refusals(matrix, message):
    with pytest.raises(ValueError, match=message):
        covey.DBSCAN(**PRECOMPUTED).fit(matrix)
