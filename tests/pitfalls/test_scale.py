"""No default or tolerance follows a remote row, or the gaps between far groups."""

import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import covey
from covey.partition import kmedians
from covey.partition.mixture.covariances import COVARIANCE_TYPES
from covey.partition.mixture.init import START_METHODS
from tests.backends import host
from tests.reference import blobs

each_type = pytest.mark.parametrize("kind", COVARIANCE_TYPES)
each_distance = pytest.mark.parametrize("far", [1e6, 1e36])
TRUTH = np.arange(300) % 3
CLEAN = np.random.default_rng(0).normal(size=(300, 2)) + np.array([[0, 0], [14, 0], [0, 14]])[TRUTH]


def with_rows(X, *values):
    return np.vstack([X, *(np.broadcast_to(value, X.shape[1]) for value in values)])


def appended(*labels):
    return np.append(TRUTH, labels)


def far_groups(offset, count):
    X = np.vstack([CLEAN + np.multiply(offset, group) for group in range(count)])
    return X, np.concatenate([TRUTH + 3 * group for group in range(count)])


def test_a_mixture_beside_a_remote_value(backend):
    r = np.random.default_rng(0)
    parts = r.normal(20, 1, 500), r.normal(26, 1, 500), [999999]
    model = covey.GaussianMixture(3, random_state=0)
    model.fit(backend.array(np.concatenate(parts)[:, None]))
    order = np.argsort(host(model.means_).ravel())
    assert_allclose(host(model.means_).ravel()[order], [20, 26, 999999], atol=0.1)
    assert_allclose(host(model.covariances_).ravel()[order[:2]], 1, atol=0.15)


ODD_COLUMNS = np.column_stack([CLEAN, CLEAN[:, 0], CLEAN.sum(1), TRUTH == 1])
MIXTURES = {
    "1e6": (with_rows(CLEAN, 1e6), appended(3)),
    "1e36 first": (with_rows(CLEAN, 1e36)[::-1], appended(3)[::-1]),
    "several": (with_rows(CLEAN, 1e6, [-1e12, 0], 1e36, [0, 1e99]), appended(3, 4, 5, 6)),
    "fill values": (with_rows(CLEAN, *[9.96921e36] * 7), appended(*[3] * 7)),
    "far groups": far_groups([1e9, -1e7], 3),
    "odd columns": (np.insert(with_rows(ODD_COLUMNS, 1e6, 1e36), 2, 7, axis=1), appended(3, 4)),
    "rounded": (with_rows(CLEAN.round(), 1e6), appended(3)),
}


@each_type
@pytest.mark.parametrize("case", MIXTURES)
def test_mixtures_find_clean_clusters(backend, kind, case):
    X, truth = MIXTURES[case]
    model = covey.GaussianMixture(truth.max() + 1, covariance_type=kind, random_state=0)
    labels = host(model.fit_predict(backend.array(X)))
    assert adjusted_rand_score(labels, truth) == 1
    wanted, found = np.cov(X[truth == 0].T, bias=True), host(model.covariances_)
    if kind == "tied":
        gaps = (
            X - np.array([np.median(X[truth == c], axis=0) for c in range(truth.max() + 1)])[truth]
        )
        assert_allclose(found, gaps.T @ gaps / len(X), atol=0.1)
    else:
        wanted = {"diag": wanted.diagonal(), "spherical": wanted.diagonal().mean()}.get(
            kind, wanted
        )
        assert_allclose(found[labels[truth == 0][0]], wanted, atol=0.01)


@pytest.mark.parametrize("method", START_METHODS)
@each_distance
def test_every_mixture_start_sets_a_remote_row_apart(backend, method, far):
    X = with_rows(CLEAN[::3], far)
    model = covey.GaussianMixture(2, init_params=method, random_state=0).fit(backend.array(X))
    found = host(model.covariances_)[host(model.weights_).argmax()]
    assert_allclose(found, np.cov(X[:-1].T, bias=True), rtol=1e-4)


@each_type
def test_given_means_and_weights_beside_a_remote_row(backend, kind):
    X, counts = with_rows(CLEAN, 1e36), np.append(1 + TRUTH, 3)
    model = covey.GaussianMixture(4, covariance_type=kind, means_init=with_rows(CLEAN[:3], 9e35))
    weighted = host(model.fit(backend.array(X), sample_weight=counts).covariances_)
    assert_array_equal(host(model.predict(backend.array(X))), appended(3))
    repeated = host(model.fit(backend.array(X.repeat(counts, axis=0))).covariances_)
    assert_allclose(weighted, repeated, rtol=1e-9, atol=1e-15)


def test_a_discrete_column_with_several_remote_values(backend):
    X = np.append(TRUTH, [1e6, 1e9, 1e12, 1e15, 1e18])[:, None]
    labels = covey.GaussianMixture(8, random_state=0).fit_predict(backend.array(X))
    assert adjusted_rand_score(host(labels), appended(3, 4, 5, 6, 7)) == 1


def test_the_ridge_follows_each_column_s_units(backend):
    X, units = with_rows(CLEAN, 1e6), np.array([2.0**-60, 2.0**40])
    plain, scaled = (
        covey.GaussianMixture(
            4,
            means_init=X[[0, 1, 2, -1]] * u,
            precisions_init=[np.diag(u**-2)] * 4,
            weights_init=[0.25] * 4,
        ).fit(backend.array(X * u))
        for u in (np.ones(2), units)
    )
    assert_allclose(host(scaled.covariances_) / np.outer(units, units), host(plain.covariances_))


@each_distance
def test_lloyd_does_not_stop_early(backend, far):
    X = blobs(600, 2, spread=3)
    start = X[np.argsort(X[:, 0])[:5]]
    wanted = sklearn.cluster.KMeans(5, init=start, tol=0).fit(X).inertia_
    model = covey.KMeans(6, init=with_rows(start, far)).fit(backend.array(with_rows(X, far)))
    assert model.inertia_ == pytest.approx(wanted, rel=1e-3)


def test_lloyd_settles_in_one_of_many_far_groups(backend):
    X, far = np.linspace(0, 1, 200)[:, None], 1e6 * np.arange(1, 6)[:, None]
    model = covey.KMeans(7, init=np.vstack([X[:2], far]))
    model.fit(backend.array(np.vstack([X, far.repeat(200, axis=0)])))
    assert_allclose(host(model.cluster_centers_)[:2, 0], [0.25, 0.75], atol=0.01)


@pytest.mark.parametrize("init", ["k-means++", "k-means||", "coreset"])
def test_seeds_hold_remote_rows_of_every_size(backend, init):
    X = with_rows(np.tile(CLEAN, (30, 1)), 1e4, 1e12, 1e36)
    model = covey.KMeans(6, init=init, max_iter=1, random_state=0).fit(backend.array(X))
    assert model.inertia_ == pytest.approx(
        9000 * sum(CLEAN[c == TRUTH].var(0).sum() for c in range(3)) / 3
    )


@each_distance
@pytest.mark.parametrize(
    "model", [covey.MiniBatchKMeans(4, init_size=100), covey.KMedians(4)], ids=str
)
def test_a_start_from_a_sample_holds_a_remote_row(backend, monkeypatch, model, far):
    monkeypatch.setattr(kmedians, "_FEWEST_SEED_ROWS", 100)
    X = with_rows(np.tile(CLEAN, (10, 1)), far)
    model = clone(model).set_params(random_state=0)
    labels = host(model.fit(backend.array(X)).labels_)
    assert adjusted_rand_score(labels, np.append(np.tile(TRUTH, 10), 3)) == 1
    assert host(model.cluster_centers_).max() == pytest.approx(far)


def test_copies_of_a_fill_value_cost_nothing(backend):
    fill = 9.96921e36
    copies = next(count for count in range(3, 999) if fill * count / count != fill)
    model = covey.KMeans(4, random_state=0).fit(backend.array(with_rows(CLEAN, *[fill] * copies)))
    assert model.inertia_ == pytest.approx(100 * sum(CLEAN[c::3].var(0).sum() for c in range(3)))


def test_a_split_does_not_stop_early(backend):
    X = with_rows(np.random.default_rng(0).normal(size=(3000, 1)), 1e6)
    model = covey.BisectingKMeans(2, tol=1e-2, random_state=0).fit(backend.array(X))
    assert_allclose(np.sort(host(model.cluster_centers_).ravel()), [X[:-1].mean(), 1e6])


def test_mini_batches_do_not_stop_early(backend):
    X = np.linspace(0, 1, 500)[:, None]
    options = {"batch_size": 50, "max_iter": 4, "max_no_improvement": None, "random_state": 0}
    model = covey.MiniBatchKMeans(3, init=[[0], [0.01], [1e6]], tol=1e-8, **options)
    assert model.fit(backend.array(with_rows(X, 1e6))).n_steps_ == 40


def test_remote_rows_do_not_hide_the_trend_of_mini_batches(backend):
    X = np.linspace(0, 1, 20_000)[:, None]
    X[::400, 0] = 1e9 + np.linspace(0, 1e6, 50)
    model = covey.MiniBatchKMeans(3, init=[[0], [0.01], [1e9]], max_iter=2, batch_size=500)
    model.set_params(random_state=1, reassignment_ratio=0)
    assert model.fit(backend.array(X)).n_steps_ == 80


@each_distance
def test_k_medians_does_not_stop_early(backend, far):
    X = with_rows(np.linspace(0, 1, 200)[:, None], far)
    model = covey.KMedians(2, init=X[5:7]).fit(backend.array(X))
    assert_allclose(host(model.cluster_centers_).ravel(), [0.25, 0.75], atol=0.02)


@pytest.mark.parametrize("far", [1e13, 1e36])
@pytest.mark.parametrize("d", [2, 40])
def test_a_medoid_is_central_beside_more_remote_rows_than_medoids(backend, far, d):
    X = np.random.default_rng(0).normal(size=(100, d))
    model = covey.KMedoids(2).fit(backend.array(with_rows(X, far, -2 * far)))
    assert sorted(host(model.medoid_indices_)) == [cdist(X, X).sum(axis=0).argmin(), 101]


@pytest.mark.parametrize("remote", [[1e3], [1e36], [1e6, -1e9, 1e36]])
@pytest.mark.parametrize("step", [1, -1])
def test_canopies_beside_remote_rows(backend, remote, step):
    labels = host(covey.Canopy().fit(backend.array(with_rows(CLEAN, *remote)[::step])).labels_)
    assert adjusted_rand_score(labels[::step], appended(*range(3, 3 + len(remote)))) == 1


@pytest.mark.parametrize("seed", range(3))
def test_a_small_far_group_shatters_no_canopy(seed):
    X, truth = make_blobs([1000, 30], centers=[[0, 0], [100, 0]], random_state=seed)
    assert adjusted_rand_score(covey.Canopy().fit_predict(X), truth) == 1


def test_canopies_within_far_groups():
    X = make_blobs(3000, centers=[[0, 0], [12, 0], [0, 12], [12, 12]], random_state=0)[0]
    assert covey.Canopy().fit(np.r_[X, X + 1e4]).n_clusters_ == 8


def test_canopies_in_far_groups(backend):
    X, truth = far_groups([1e9, 0], 2)
    assert adjusted_rand_score(host(covey.Canopy().fit(backend.array(X)).labels_), truth) == 1


@each_distance
@pytest.mark.parametrize("each", [1, 2])
def test_prototypes_beside_a_remote_row(backend, far, each):
    model = covey.LVQ(each, random_state=0).fit(backend.array(with_rows(CLEAN, far)), appended(0))
    assert_array_equal(host(model.predict(backend.array(CLEAN))), TRUTH)


@pytest.mark.parametrize(
    ("metric", "params"), [("seuclidean", {"V": [1, 4]}), ("mahalanobis", {"VI": [[2, 1], [1, 2]]})]
)
def test_whitening_keeps_the_digits_of_ordinary_rows(backend, metric, params):
    X = with_rows(CLEAN[:30], 1e36)[::-1]
    found = covey.pairwise_distances(backend.array(X), metric=metric, **params)
    assert_allclose(host(found), cdist(X, X, metric, **params), rtol=1e-9)


@pytest.mark.parametrize("far", [1e9, 1e36])
@pytest.mark.parametrize("dependent", [False, True])
def test_a_remote_row_makes_no_direction_negligible(backend, far, dependent):
    X = with_rows(CLEAN[:30], far)
    # The remote row leaves no weight to the direction that it lies in.
    across = X[:30, :1] - X[:30, 1:]
    wanted = cdist(across, across) / across.std()
    X = np.column_stack([X, X.sum(axis=1), np.ones(31)]) if dependent else X
    found = host(covey.pairwise_distances(backend.array(X), metric="mahalanobis"))
    assert_allclose(found[:30, :30], wanted, rtol=1e-3, atol=1e-6)
