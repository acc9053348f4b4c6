import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.special import rel_entr
from sklearn.exceptions import ConvergenceWarning

import covey
from covey.partition.kmedians import KMedians
from covey.partition.medoids import dissimilarities
from covey.partition.medoids.estimator import KMedoids
from tests.backends import CPU, PORTABLE, host
from tests.memory import with_peak
from tests.reference import blobs, lattice

both = pytest.mark.parametrize("estimator", [KMedoids, KMedians])


def least_cost_after_a_swap(distances, medoids, weights):
    costs = []
    for place in range(len(medoids)):
        rest = distances[:, np.delete(medoids, place)].min(axis=1, initial=np.inf)
        costs.append((weights @ np.minimum(distances, rest[:, None])).min())
    return min(costs)


def kl(X, Y):
    X, Y = (rows / rows.sum(axis=1, keepdims=True) for rows in (X, Y))
    return rel_entr(X[:, None], Y[None]).sum(axis=2)


@pytest.mark.parametrize(
    ("metric", "d", "k", "init"),
    [
        ("euclidean", 2, 1, "random"),
        ("euclidean", 30, 6, "k-medoids++"),
        ("cityblock", 3, 9, "random"),
        ("cosine", 4, 2, "build"),
        ("kl", 4, 4, "random"),
        ("precomputed", 3, 5, "k-medoids++"),
    ],
)
def test_no_swap_improves_the_medoids(backend, monkeypatch, metric, d, k, init):
    monkeypatch.setattr(dissimilarities, "_BATCH_PAIRS", 1)
    X, weights = abs(blobs(150, d, spread=3)), np.random.default_rng(0).integers(3, size=150)
    distances = kl(X, X) if metric in ("kl", "precomputed") else cdist(X, X, metric)
    rows = backend.array(distances if metric == "precomputed" else X)
    model = KMedoids(k, metric=metric, init=init, random_state=0).fit(rows, sample_weight=weights)
    medoids, kept = host(model.medoid_indices_), np.flatnonzero(weights)
    assert weights[medoids].all()
    assert model.inertia_ == pytest.approx(weights @ distances[:, medoids].min(axis=1))
    best = least_cost_after_a_swap(distances[:, kept], kept.searchsorted(medoids), weights)
    assert model.inertia_ == pytest.approx(best, rel=1e-9)
    assert_array_equal(host(model.labels_), distances[:, medoids].argmin(axis=1))
    assert_array_equal(host(model.predict(rows)), host(model.labels_))
    assert_allclose(host(model.transform(rows)), distances[:, medoids], atol=1e-12)
    assert model.score(rows, sample_weight=weights) == pytest.approx(-model.inertia_)


@pytest.mark.parametrize("name", ["random", "hepta"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_medoids_cost_no_more_than_those_of_r(backend, data_folder, name, metric):
    answers = json.loads((data_folder / "reference" / f"r_cluster_{name}.json").read_text())
    X = np.array(answers["X"])
    for k, answer in answers[metric]["pam"].items():
        model = KMedoids(int(k), metric=metric).fit(backend.array(X))
        assert model.inertia_ / len(X) <= answer["objective_swap"] * (1 + 1e-9)


@pytest.mark.parametrize(
    "metric",
    [
        "chebyshev",
        "correlation",
        "hamming",
        "jaccard",
        "jensenshannon",
        "mahalanobis",
        "seuclidean",
    ],
)
def test_medoids_under_other_metrics(backend, metric):
    X = lattice(80, 6, size=2 if metric == "jaccard" else 5, dtype=np.float32)
    X = X[X.std(axis=1) > 0]
    model = KMedoids(3, metric=metric).fit(backend.array(X))
    distances, medoids = squareform(pdist(X.astype(float), metric)), host(model.medoid_indices_)
    assert model.inertia_ == pytest.approx(
        least_cost_after_a_swap(distances, medoids, np.ones(len(X)))
    )
    assert_array_equal(host(model.cluster_centers_), X[medoids])
    assert_array_equal(host(model.predict(backend.array(X))), host(model.labels_))


def test_infinite_divergences_are_avoided(backend):
    X = np.array([[1.0, 0, 0], [1, 0, 0], [9, 1, 0], [0, 0, 1]])
    model = KMedoids(2, metric="kl").fit(backend.array(X))
    assert sorted(host(model.medoid_indices_)) == [2, 3]


def test_no_setting_changes_the_medoids():
    X = lattice(1100, 24, size=2)

    def fit(backend, **settings):
        with backend.activate(), covey.config_context(**settings):
            return KMedoids(5, init="k-medoids++", random_state=0).fit(X).medoid_indices_

    expected = fit(CPU, n_threads=1)
    assert_array_equal(fit(CPU, n_threads=3, memory_budget=2**16), expected)
    assert_array_equal(fit(PORTABLE), expected)


def test_medoids_need_no_matrix():
    X = blobs(3000, 30, k=3)
    with CPU.activate(), covey.config_context(memory_budget=2**23):
        _, peak = with_peak(KMedoids(3, random_state=0).fit, X)
    assert peak < 8 * len(X) ** 2 / 3


def test_given_medoids_are_checked_and_kept(backend):
    X = backend.array(blobs(20, 2))
    assert_array_equal(host(KMedoids(2, init=[7, 3], max_iter=0).fit(X).medoid_indices_), [7, 3])
    for init in ([1, 1], [1, 20], [-1, 2], [1, 2.5], [0, 1]):
        with pytest.raises(ValueError, match="indices of different rows"):
            KMedoids(2, init=init).fit(X, sample_weight=np.arange(20))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("X", [blobs(300, 3, spread=4), lattice(300, 5, size=9, dtype=np.float32)])
def test_medians_follow_the_definition(backend, X, weighted):
    counts = np.random.default_rng(0).integers(4, size=300) if weighted else np.ones(300, int)
    model = KMedians(4, init=X[:4], tol=0).fit(
        backend.array(X), sample_weight=counts / 10**weighted
    )
    centers, repeated = X[:4].astype(float), X.repeat(counts, axis=0)
    for _ in range(40):
        labels = cdist(repeated, centers, "cityblock").argmin(axis=1)
        centers = np.array([np.median(repeated[labels == j], axis=0) for j in range(4)])
    distances = cdist(X, centers, "cityblock")
    assert_array_equal(host(model.cluster_centers_), centers)
    assert_array_equal(host(model.labels_), distances.argmin(axis=1))
    assert model.inertia_ == pytest.approx(counts @ distances.min(axis=1) / 10**weighted)


def test_medians_leave_no_cluster_empty(backend):
    model = KMedians(4, init=np.full((4, 2), 1e3)).fit(backend.array(blobs(50, 2)))
    assert len(np.unique(host(model.labels_))) == 4


def test_medians_seeded_from_a_sample_find_every_cluster():
    X = blobs(20_000, 8, k=10)
    assert KMedians(10, random_state=0).fit(X).inertia_ / X.size < 0.81  # the mean of |N(0, 1)|


@both
def test_outliers_that_drag_a_mean_leave_them_alone(backend, estimator):
    truth = np.array([[0.0, 0.0], [20.0, 0.0]])
    X = truth.repeat(200, axis=0) + np.random.default_rng(0).normal(size=(400, 2))
    X[:8, 1] += 150
    X = backend.array(X)

    def miss(model):
        return cdist(truth, host(model.fit(X).cluster_centers_)).min(axis=1).max()

    assert miss(covey.KMeans(2, init=truth)) > 5
    assert miss(estimator(2, random_state=0)) < 0.3


@both
@pytest.mark.parametrize("init", [None, "random"])
def test_too_few_distinct_rows_give_a_warning(backend, estimator, init):
    model = estimator(4, random_state=0, **({"init": init} if init else {}))
    with pytest.warns(ConvergenceWarning, match="only 2 distinct rows"):
        model.fit(backend.array(np.eye(2).repeat(5, axis=0)))
    assert model.inertia_ == 0


@both
def test_units_do_not_matter(backend, estimator):
    X = lattice(100, 3, size=12)
    fits = (X, X * 2.0**-100, X * 2.0**100, X + 1.8e9)
    first, *others = (
        estimator(5, random_state=0).fit_predict(backend.array(rows)) for rows in fits
    )
    for labels in others:
        assert_array_equal(host(labels), host(first))
