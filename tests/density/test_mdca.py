import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_array_equal
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from covey.density.mdca import seeds as mdca_seeds
from covey.density.mdca.estimator import MDCA
from covey.ops import EUCLIDEAN
from tests.backends import host
from tests.reference import as_sets, blobs, lattice


def seeds_by_definition(distances, density, min_density, size):
    """The rows are in the order that settles ties."""
    seeds, dense = np.full(len(density), -1), density >= min_density
    while np.any(dense & (seeds < 0)):
        left = np.flatnonzero(seeds < 0)
        seed = left[density[left].argmax()]
        nearest = left[np.lexsort((distances[seed, left], left != seed))[:size]]
        seeds[nearest[dense[nearest]]] = seed
    return seeds


def by_definition(X, eps, min_density, reach, size, metric="euclidean"):
    order = np.lexsort(X.T[::-1])
    distances = cdist(X[order], X[order], metric)
    seeds = seeds_by_definition(distances, (distances <= eps).sum(axis=1), min_density, size)
    dense = np.flatnonzero(seeds >= 0)
    links = (distances[np.ix_(dense, dense)] <= reach) | (seeds[dense, None] == seeds[dense])
    labels = connected_components(links)[1][distances[:, dense].argmin(axis=1)]
    return labels[order.argsort()], np.sort(order[dense])


@pytest.mark.parametrize(
    ("X", "options", "metric"),
    [
        (blobs(400, 2, k=9), (0.7, 6, 0.3, 8), "euclidean"),
        (blobs(300, 10, k=9, dtype=np.float32), (3.3, 5, 1.5, 6), "euclidean"),
        (lattice(400, 2, size=25), (1.5, 6, 0, 4), "euclidean"),
        (lattice(300, 3, size=9), (2, 9, 0.5, 7), "cityblock"),
        (blobs(200, 3, k=9), (1, 4, 0.2, 3), "chebyshev"),
        (blobs(200, 3, k=9), (0.01, 5, 0.001, 4), "cosine"),
    ],
)
def test_follows_its_definition(backend, X, options, metric):
    labels, dense = by_definition(X, *options, metric)
    assert labels.max() > 3 and len(dense) < len(X)
    model = MDCA(*options, metric=metric).fit(backend.array(X))
    assert as_sets(host(model.labels_)) == as_sets(labels)
    assert_array_equal(host(model.core_sample_indices_), dense)
    assert_array_equal(host(model.density_), (cdist(X, X, metric) <= options[0]).sum(axis=1))
    noisy = MDCA(*options, metric=metric, keep_noise=True).fit_predict(backend.array(X))
    is_dense = np.isin(np.arange(len(X)), dense)
    assert_array_equal(host(noisy), np.where(is_dense, host(model.labels_), -1))


@pytest.mark.parametrize("size", [2, 40, 700, 10**20])
@pytest.mark.parametrize("X", [blobs(1200, 3), lattice(1200, 2, size=12)])
def test_basic_clusters_of_any_size(X, size):
    distances, ranks = cdist(X, X), np.arange(len(X))
    density = (distances <= 1).sum(axis=1)
    least = int(np.quantile(density, 0.2))
    expected = seeds_by_definition(distances, density, least, min(size, len(X)))
    found = mdca_seeds.basic_clusters(X, ranks, density, least, size, EUCLIDEAN, lambda _: None)
    assert_array_equal(found, expected[expected >= 0])


def test_single_seeds_give_dbscans_core_points(backend):
    X = blobs(500, 2, k=8)
    peer = sklearn.cluster.DBSCAN(0.5, min_samples=6).fit(X)
    model, cores = MDCA(0.5, 6, 0.5, 1).fit(backend.array(X)), peer.core_sample_indices_
    assert_array_equal(host(model.core_sample_indices_), cores)
    assert_array_equal(host(model.labels_)[cores], peer.labels_[cores])


def test_row_order_and_units_do_not_matter():
    X, order = lattice(500, 2, size=28), np.random.default_rng(0).permutation(500)
    labels = MDCA(1.5, 6, 1, 4).fit_predict(X)
    assert as_sets(MDCA(1.5, 6, 1, 4).fit_predict(X[order])) == as_sets(labels[order])
    for unit in (2.0**-100, 2.0**100):
        assert_array_equal(MDCA(1.5 * unit, 6, unit, 4).fit_predict((X + 2**31) * unit), labels)


def test_no_dense_row_and_one_row(backend):
    assert_array_equal(host(MDCA().fit_predict(backend.array([[0.0], [9.0]]))), [-1, -1])
    assert_array_equal(host(MDCA(min_density=1).fit_predict(backend.array([[0.0]]))), [0])


@pytest.mark.parametrize(
    "options", [{"metric": "precomputed"}, {"metric": "kl"}, {"max_seed_size": 0}, {"eps": 0}]
)
def test_refusals(options):
    with pytest.raises(ValueError, match=r"MDCA|must be"):
        MDCA(**options).fit(np.ones((3, 3)))
