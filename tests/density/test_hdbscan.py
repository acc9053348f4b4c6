import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from scipy.spatial.distance import cdist

import covey
from covey.density.hdbscan.estimator import HDBSCAN
from tests.backends import CPU, host
from tests.reference import as_sets, blobs, flat_blobs, lattice


def by_definition(X, size, min_samples, alpha=1.0, metric="euclidean"):
    """Labels and probabilities, from the components of the graph at each level."""
    distances = cdist(X, X, metric)
    cores = np.sort(distances)[:, min_samples - 1]
    reach = np.maximum(distances / alpha, np.maximum.outer(cores, cores))
    levels, ranks = np.unique(np.round(reach, 12), return_inverse=True)
    ranks = minimum_spanning_tree(ranks + 1).toarray()
    densities = np.divide(1, levels, out=np.full(len(levels), np.inf), where=levels > 0)

    def best(rows, birth):
        exits, held, pieces = np.zeros(len(X)), rows, [rows]
        while len(pieces) == 1:
            inside = ranks[held][:, held]
            exits[held] = death = densities[int(inside.max()) - 1]
            parts = connected_components((inside > 0) & (inside < inside.max()), directed=False)[1]
            pieces = [held[parts == p] for p in np.flatnonzero(np.bincount(parts) >= size)]
            held = pieces[0] if pieces else held
        below = [best(piece, death) for piece in pieces]
        own, others = (exits[rows] - birth).sum(), sum(score for score, _ in below)
        if birth and own >= others:
            ends = exits[rows] == death
            return own, [(rows, np.divide(exits[rows], death, out=np.ones(len(rows)), where=~ends))]
        return others, [cluster for _, chosen in below for cluster in chosen]

    labels, probabilities = np.full(len(X), -1), np.zeros(len(X))
    for label, (rows, strengths) in enumerate(best(np.arange(len(X)), 0)[1]):
        labels[rows], probabilities[rows] = label, strengths
    return labels, probabilities


def assert_matches(model, labels, probabilities):
    assert labels.max() > 0
    assert as_sets(host(model.labels_)) == as_sets(labels)
    assert_allclose(host(model.probabilities_), probabilities, rtol=1e-7)


@pytest.mark.parametrize(
    ("X", "size", "min_samples", "options"),
    [
        (blobs(200, 2), 5, 5, {}),
        (blobs(200, 3), 8, 20, {"alpha": 1.5}),
        (blobs(200, 9, spread=3), 4, 3, {"metric": "cityblock", "alpha": 0.8}),
        (blobs(200, 7), 6, 4, {"metric": "cosine"}),
        (lattice(200, 2, size=9), 4, 4, {}),
    ],
)
def test_meets_the_definition(backend, X, size, min_samples, options):
    model = HDBSCAN(size, min_samples, **options).fit(backend.array(X))
    assert type(model.labels_) is type(backend.array(X))
    assert_matches(model, *by_definition(X, size, min_samples, **options))
    assert_array_equal(host(model.predict(backend.array(X))), host(model.labels_))


def test_wide_rows_in_blocks_on_several_threads():
    X = flat_blobs(520, 130, dtype=np.float32)
    with CPU.activate(), covey.config_context(memory_budget=2**18, n_threads=3):
        assert_matches(HDBSCAN(25, 6).fit(X), *by_definition(X, 25, 6))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cluster_selection_method": "leaf"},
        {"max_cluster_size": 40},
        {"allow_single_cluster": True, "min_cluster_size": 160},
    ],
)
def test_agrees_with_scikit_learn_where_no_edges_tie(options):
    X, options = blobs(300, 2), {"min_samples": 1, "store_centers": "both", "copy": True, **options}
    model, expected = HDBSCAN(**options).fit(X), sklearn.cluster.HDBSCAN(**options).fit(X)
    assert as_sets(model.labels_) == as_sets(expected.labels_)
    assert_allclose(model.probabilities_, expected.probabilities_)
    for name in ("centroids_", "medoids_"):
        assert_allclose(*(np.sort(getattr(m, name), axis=0) for m in (model, expected)))
    assert as_sets(model.dbscan_clustering(0.5)) == as_sets(expected.dbscan_clustering(0.5))


@pytest.mark.parametrize("X", [blobs(3000, 2), lattice(3000, 3, size=16)])
def test_order_and_units_do_not_matter(X):
    order = np.random.default_rng(0).permutation(len(X))
    with CPU.activate():
        model, shuffled = HDBSCAN(6).fit(X), HDBSCAN(6).fit(X[order] * 2.0**-90)
    assert_matches(shuffled, model.labels_[order], model.probabilities_[order])


def test_weights_are_counts(backend):
    X, weights = blobs(120, 2), np.random.default_rng(0).choice([0, 1, 1, 2, 3, 9], 120)
    model = HDBSCAN(7, 11, store_centers="both").fit(backend.array(X), sample_weight=weights)
    expected = HDBSCAN(7, 11, store_centers="both").fit(np.repeat(X, weights, axis=0))
    assert_array_equal(host(model.labels_), expected.predict(X))
    assert_allclose(np.repeat(host(model.probabilities_), weights), expected.probabilities_)
    assert_allclose(host(model.centroids_), expected.centroids_)


def test_fractions_of_a_row(backend):
    X = blobs(150, 2)
    model = HDBSCAN(2, 3).fit(backend.array(X), sample_weight=0.25)
    assert_matches(model, *by_definition(X, 8, 12))


def test_precomputed(backend):
    X, new, weights = blobs(150, 2), blobs(30, 2, spread=3), np.arange(150) % 4
    expected = HDBSCAN(8).fit(X, sample_weight=weights)
    for given in (backend.array, sparse.csr_array):
        model = HDBSCAN(8, metric="precomputed").fit(given(cdist(X, X)), sample_weight=weights)
        assert_matches(model, expected.labels_, expected.probabilities_)
        assert_array_equal(host(model.predict(given(cdist(new, X)))), expected.predict(new))


def test_the_pieces_of_a_sparse_graph_are_clusters():
    X = np.concatenate([np.arange(9.0), np.arange(8.0) + 100, [500]])[:, None]
    graph = sparse.csr_array(np.where(cdist(X, X) < 10, cdist(X, X), 0))
    labels = HDBSCAN(metric="precomputed").fit_predict(graph)
    assert_array_equal(labels, [0] * 9 + [1] * 8 + [-1])


@pytest.mark.parametrize("method", ["eom", "leaf"])
def test_clusters_that_part_below_epsilon_stay_together(method):
    X = (np.array([0, 10, 30, 100])[:, None] + np.arange(6)).reshape(-1, 1)  # gaps of 5, 15 and 65
    for epsilon, sizes in {5: [6, 6, 6, 6], 6: [12, 6, 6], 16: [18, 6], 99: [18, 6]}.items():
        model = HDBSCAN(4, 2, epsilon, cluster_selection_method=method)
        assert np.bincount(model.fit_predict(X)).tolist() == sizes
    assert not model.set_params(allow_single_cluster=True).fit_predict(X).any()


def test_equal_rows(backend):
    X = backend.array(np.ones((40, 2)))
    assert (host(HDBSCAN().fit_predict(X)) == -1).all()
    assert (host(HDBSCAN(allow_single_cluster=True).fit(X).probabilities_) == 1).all()


def test_separates_chainlink(data_folder):
    data = np.load(data_folder / "labelled" / "chainlink.npz")
    assert as_sets(HDBSCAN(15).fit_predict(data["X"])) == as_sets(data["y"])


def test_a_failed_fit_changes_nothing_and_a_new_one_leaves_no_centers():
    model = HDBSCAN(store_centers="centroid").fit(blobs(50, 2))
    with pytest.raises(ValueError, match="min_samples=5 is more than the rows"):
        model.fit(blobs(4, 3))
    assert model.centroids_.shape[1] == model.n_features_in_ == 2
    assert not hasattr(model.set_params(store_centers=None).fit(blobs(50, 2)), "centroids_")
