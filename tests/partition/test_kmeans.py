import json

import numpy as np
import pytest
import sklearn.cluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning

import covey
from covey import BisectingKMeans, KMeans, MiniBatchKMeans
from covey.data import Random, read_rows
from covey.partition.kmeans.running_means import RunningMeans
from covey.partition.kmeans.seeding import coreset_seeds
from tests import reference
from tests.backends import CPU, host

ALL = [KMeans, MiniBatchKMeans, BisectingKMeans]


def centroid_index(found, true):
    distances = cdist(found, true)
    return len(true) - min(len(set(distances.argmin(axis))) for axis in (0, 1))


@pytest.mark.parametrize("seed", range(8))
def test_lloyd_agrees_with_brute_force(backend, seed):
    random = np.random.default_rng(seed)
    n, d, k = random.integers(100, 400), random.choice([1, 2, 5, 20, 100]), random.integers(2, 12)
    X = reference.blobs(n, d, seed=seed, spread=4, dtype=[np.float32, np.float64][seed % 2])
    weights = random.uniform(0.1, 3, n) if seed % 3 else None
    model = KMeans(k, init=X[:k], max_iter=6, tol=0).fit(backend.array(X), sample_weight=weights)
    centers, labels = reference.lloyd(X, X[:k], 6, weights)
    assert_array_equal(host(model.labels_), labels)
    assert_allclose(host(model.cluster_centers_), centers, rtol=1e-12, atol=1e-13)
    costs = ((X - centers[labels]) ** 2).sum(axis=1)
    assert model.inertia_ == pytest.approx(
        np.average(costs, weights=weights) * (n if weights is None else weights.sum())
    )
    assert model.score(backend.array(X), sample_weight=weights) == pytest.approx(-model.inertia_)
    assert_allclose(host(model.transform(backend.array(X))), cdist(X, centers), rtol=1e-6)


@pytest.mark.parametrize("tol", [0, 1e-4, 1e-2])
def test_stops_where_scikit_learn_does(backend, tol):
    X = np.random.default_rng(0).normal(size=(600, 3))
    model = KMeans(6, init=X[:6], tol=tol).fit(backend.array(X))
    peer = sklearn.cluster.KMeans(6, init=X[:6], tol=tol).fit(X)
    assert model.n_iter_ == peer.n_iter_
    assert_array_equal(host(model.labels_), peer.labels_)


def test_watermelon(backend, data_folder):
    book = json.loads((data_folder / "reference/watermelon.json").read_text())
    X, example = np.array(book["X"]), book["kmeans_init_6_12_24"]
    start = X[np.array(example["init_ids"]) - 1]
    first = KMeans(3, init=start, max_iter=1).fit(backend.array(X))
    assert_allclose(host(first.cluster_centers_), example["book"]["round1_means"], atol=5e-4)
    model = KMeans(3, init=start, tol=0).fit(backend.array(X))
    clusters = [(np.flatnonzero(host(model.labels_) == c) + 1).tolist() for c in range(3)]
    assert clusters == example["computed"]["final_clusters"]
    assert model.n_iter_ == example["book"]["rounds_until_no_change"]


def test_an_emptied_center_moves_to_the_farthest_row(backend):
    X = np.array([[0.0], [1], [2], [10], [11], [19]])
    model = KMeans(3, init=[[1], [500], [11]], max_iter=1).fit(backend.array(X))
    assert_array_equal(host(model.cluster_centers_)[:, 0], [1, 19, 10.5])


@pytest.mark.parametrize("estimator", [KMeans, MiniBatchKMeans])
@pytest.mark.parametrize(
    "init", ["k-means++", "k-means||", "coreset", "random", np.zeros((12, 2))], ids=list("abcde")
)
def test_no_cluster_is_empty_among_duplicates(backend, estimator, init):
    X = np.r_[np.zeros((700, 2)), np.ones((90, 2)), reference.blobs(10, 2)]
    model = estimator(12, init=init, n_init=1, max_iter=2, random_state=0)
    if estimator is MiniBatchKMeans:
        model.set_params(batch_size=20)
    assert len(np.unique(host(model.fit(backend.array(X)).labels_))) == 12


@pytest.mark.parametrize("estimator", ALL)
def test_too_few_distinct_rows(backend, estimator):
    X = np.tile([[0.1, 0.7], [0.3, 1e-3], [1 / 3, 5]], (41, 1))
    with pytest.warns(ConvergenceWarning, match="only 3 distinct rows"):
        model = estimator(7, random_state=0).fit(backend.array(X))
    assert model.inertia_ == 0 and getattr(model, "n_iter_", 0) <= 1
    assert model.cluster_centers_.shape == (7, 2)
    assert_array_equal(host(model.cluster_centers_)[host(model.labels_)], X)


@pytest.mark.parametrize("estimator", [KMeans, MiniBatchKMeans])
def test_tight_clusters_far_from_the_origin(backend, estimator):
    random = np.random.default_rng(0)
    corners = 0.003 * np.array([[0, 0], [0, 1], [1, 0], [1, 1]]).repeat(100, axis=0)
    X = (np.array([35, 139]) + corners + random.normal(0, 2e-4, (400, 2))).astype(np.float32)
    model = estimator(4, random_state=0).fit(backend.array(X))
    labels = host(model.labels_)
    assert reference.as_sets(labels) == reference.as_sets(np.arange(400) // 100)
    assert_array_equal(labels, reference.nearest_center(X, host(model.cluster_centers_)))
    for dtype in (np.float32, np.float64):
        assert_array_equal(host(model.predict(backend.array(X.astype(dtype)))), labels)


def test_a_heavy_row_does_not_swamp_the_sums(backend):
    X, weights = np.ones((200_001, 1), np.float32), np.ones(200_001, np.float32)
    X[0], weights[0] = 0, 2**24
    model = KMeans(1).fit(backend.array(X), sample_weight=backend.array(weights))
    assert host(model.cluster_centers_)[0, 0] == 200_000 / (2**24 + 200_000)


def test_a_fill_value_does_not_spoil_the_other_centers(backend):
    X = np.r_[reference.blobs(200, 3, 2), np.full((1, 3), 9.97e36)].astype(np.float32)
    model = KMeans(3, random_state=0).fit(backend.array(X))
    labels, centers = host(model.labels_), host(model.cluster_centers_)
    assert_allclose(
        centers, [X[labels == c].mean(axis=0, dtype=float) for c in range(3)], rtol=1e-14
    )


@pytest.mark.parametrize("estimator", ALL)
def test_a_row_of_no_weight_is_removed(backend, estimator):
    X = np.r_[[[1e5, 1e5]], np.random.default_rng(0).random((300, 2))]
    model = estimator(5, random_state=0).fit(backend.array(X), sample_weight=np.arange(301) > 0)
    without = estimator(5, random_state=0).fit(backend.array(X[1:]))
    assert_array_equal(host(model.cluster_centers_), host(without.cluster_centers_))
    assert_array_equal(host(model.labels_)[1:], host(without.labels_))


def test_weights_are_counts_in_the_tolerance_too(backend):
    X = reference.blobs(200, 2, spread=5)
    counts = np.where(X[:, 0] > 5, 9, 1)
    model = KMeans(6, init=X[:6], tol=1e-3)
    weighted = (
        host(model.fit(backend.array(X), sample_weight=counts).cluster_centers_),
        model.n_iter_,
    )
    model.fit(backend.array(X.repeat(counts, axis=0)))
    assert_allclose(host(model.cluster_centers_), weighted[0], rtol=1e-14)
    assert model.n_iter_ == weighted[1]


@pytest.mark.parametrize("estimator", ALL)
@pytest.mark.parametrize("d", [3, 100])
def test_the_same_bits_on_any_threads(estimator, d):
    X, found = reference.blobs(400_000 // d, d, 30, spread=3, dtype=np.float32), []
    for threads in (1, 2, 5):
        with covey.config_context(n_threads=threads, backend="kernels"):
            model = estimator(20, max_iter=30, random_state=0).fit(X)
        found.append((model.cluster_centers_.tobytes(), model.labels_.tobytes(), model.inertia_))
    assert found[0] == found[1] == found[2]


def test_more_starts_cost_no_more(backend):
    X = backend.array(reference.blobs(300, 2, 12, spread=0.3))
    one, many = (
        KMeans(12, init="random", n_init=n, refine=False, random_state=0).fit(X) for n in (1, 8)
    )
    assert many.inertia_ < one.inertia_
    assert_array_equal(host(many.labels_), host(many.predict(X)))


def test_a_callable_start(backend):
    X = reference.blobs(100, 2)
    model = KMeans(3, init=lambda X, k, random_state: X[:k, :], n_init=1, max_iter=2)
    assert_array_equal(host(model.fit(backend.array(X)).labels_), reference.lloyd(X, X[:3], 2)[1])


def test_kmeans_plusplus(backend):
    X = np.arange(8.0).repeat(30)[:, None] * 100 + np.random.default_rng(0).random((240, 1))
    weights = np.arange(240) % 2
    centers, rows = covey.kmeans_plusplus(
        backend.array(X), 8, sample_weight=weights, random_state=0
    )
    assert_array_equal(host(centers), X[host(rows)])
    assert sorted(host(rows) // 30) == list(range(8)) and weights[host(rows)].all()


@pytest.mark.parametrize("init", ["random", "k-means||", "coreset"])
def test_refinement_finds_every_cluster(backend, init):
    true = 8.0 * np.indices((5, 5)).reshape(2, -1).T
    X = true.repeat(30, axis=0) + np.random.default_rng(0).normal(size=(750, 2))
    plain, refined = (
        KMeans(25, init=init, n_init=1, refine=refine, random_state=1).fit(backend.array(X))
        for refine in (False, "auto")
    )
    assert centroid_index(host(refined.cluster_centers_), true) == 0
    assert refined.inertia_ <= plain.inertia_
    assert init != "random" or centroid_index(host(plain.cluster_centers_), true) > 0


@pytest.mark.parametrize("weighted", [False, True])
def test_a_coreset_has_the_rare_remote_clusters(weighted):
    random = np.random.default_rng(0)
    true = np.array([[0.0, 0], [9, 0], [0, 9], [9, 9], [5000, 0], [0, -5000]])
    X = true.repeat([50_000] * 4 + [2, 1], axis=0) + random.normal(size=(200_003, 2))
    weights = random.integers(1, 5, len(X)) if weighted else None
    for seed in range(10):
        model = KMeans(6, init="coreset", max_iter=1, refine=False, random_state=seed)
        assert centroid_index(model.fit(X, sample_weight=weights).cluster_centers_, true) == 0


def test_a_coreset_weighs_its_rows_fairly():
    # Most of the rows that are drawn by cost come from the tail, which must not pull the center.
    X = np.random.default_rng(0).lognormal(size=(100_000, 1))
    with read_rows(X) as rows:
        centers = [coreset_seeds(rows, 1, Random(seed))[0, 0] for seed in range(20)]
    assert_allclose(centers, X.mean(), rtol=0.05)


def test_a_starved_center_of_wide_rows_goes_to_split_a_cluster():
    random = np.random.default_rng(0)
    X = random.normal(size=(6000, 100))
    X[::2, :4] += 2
    X[0] *= 1.5
    model = MiniBatchKMeans(2, init=np.array([X.mean(axis=0), X[0]]), random_state=0).fit(X)
    assert np.bincount(model.labels_).min() > 2500


def test_a_given_start_is_refined_only_on_request(backend):
    X = backend.array(np.array([[0.0], [1], [2], [3], [50], [51], [90], [91]]))
    start = [[0], [3], [70]]
    assert KMeans(3, init=start).fit(X).inertia_ == 1602
    assert KMeans(None, init=start, refine=True, random_state=0).fit(X).inertia_ == 6


@pytest.mark.parametrize("name", ["s1", "a3", "d31", "unbalance", "birch1"])
def test_the_default_finds_the_reference_clusters(data_folder, name):
    data = np.load(data_folder / f"labelled/{name}.npz")
    X, y = data["X"], data["y"]
    true = np.array([X[y == c].mean(axis=0) for c in range(y.max() + 1)])
    with CPU.activate():
        fits = [KMeans(len(true), random_state=seed).fit(X) for seed in range(100)]
    assert sum(centroid_index(fit.cluster_centers_, true) == 0 for fit in fits) >= 95


def test_minibatch_is_near_kmeans(backend):
    X = backend.array(reference.blobs(4000, 4, 10))
    model = MiniBatchKMeans(10, batch_size=256, n_init=3, random_state=0).fit(X)
    assert model.inertia_ < 1.02 * KMeans(10, random_state=0).fit(X).inertia_
    assert_array_equal(
        host(model.labels_), reference.nearest_center(host(X), host(model.cluster_centers_))
    )
    assert model.n_iter_ < 100


def test_minibatch_options(backend):
    X = backend.array(reference.blobs(1000, 2))
    model = MiniBatchKMeans(5, batch_size=100, max_iter=3, max_no_improvement=None, random_state=0)
    exact = model.fit(X).inertia_
    assert (model.n_steps_, model.n_iter_) == (30, 3)
    model.set_params(compute_labels=False).fit(X)
    assert not hasattr(model, "labels_") and model.inertia_ == pytest.approx(exact, rel=0.2)
    assert model.set_params(tol=1).fit(X).n_steps_ == 10


def test_partial_fit_keeps_running_means(backend):
    X = reference.blobs(600, 3, 2, spread=0.1)
    weights, model = np.random.default_rng(0).uniform(1, 2, 600), MiniBatchKMeans(2, random_state=0)
    for i in range(0, 600, 100):
        model.partial_fit(backend.array(X[i : i + 100]), sample_weight=weights[i : i + 100])
    labels = host(model.predict(backend.array(X)))
    means = [np.average(X[labels == c], axis=0, weights=weights[labels == c]) for c in range(2)]
    assert_allclose(host(model.cluster_centers_), means, rtol=1e-13)
    assert model.n_steps_ == 6


@pytest.mark.parametrize("batch_size", [32, 1024])
def test_a_rare_cluster_survives(backend, batch_size):
    start = np.array([[0.0, 0], [20, 0], [0, 500]])
    X = start.repeat([2500, 2490, 10], axis=0) + np.random.default_rng(0).normal(size=(5000, 2))
    model = MiniBatchKMeans(3, init=start, batch_size=batch_size, random_state=0)
    assert np.bincount(host(model.fit(backend.array(X)).labels_)).tolist() == [2500, 2490, 10]


def test_a_starved_center_is_put_to_use(backend):
    X = backend.array(np.array([[0.0]] * 300 + [[100.0]] * 5))
    model = MiniBatchKMeans(2, init=[[0.0], [-1.0]]).partial_fit(X)
    assert host(model.cluster_centers_)[1, 0] == 100


def test_a_center_on_an_outlier_moves_to_split_a_crowd(backend):
    X = np.r_[np.tile([0.0, 4], 500), 12][:, None]
    model = MiniBatchKMeans(2, init=[[2.0], [12]]).partial_fit(backend.array(X))
    assert host(model.cluster_centers_)[1, 0] in (0, 4)


def test_partial_fit_gives_up_on_a_center_that_no_row_wants(backend):
    X = backend.array(reference.blobs(900, 2, 2))
    model = MiniBatchKMeans(2, init=[[0, 0], [1e6, 1e6]])
    used = [len(np.unique(host(model.partial_fit(X).labels_))) for _ in range(4)]
    assert used == [1, 1, 2, 2]


@pytest.mark.parametrize("n", [30_000, 600_000])
def test_a_step_touches_only_its_batch(monkeypatch, n):
    sizes, step = [], RunningMeans.step
    monkeypatch.setattr(
        RunningMeans, "step", lambda self, b, g: sizes.append(b.n) or step(self, b, g)
    )
    with CPU.activate():
        model = MiniBatchKMeans(5, random_state=0).fit(
            reference.blobs(n, 2), sample_weight=np.full(n, 2)
        )
    assert sizes == [1024] * model.n_steps_


@pytest.mark.parametrize("strategy", ["biggest_inertia", "largest_cluster"])
def test_bisecting_passes_over_a_cluster_of_duplicates(backend, strategy):
    X = np.repeat([0.0, 50, 53, 59], [40, 3, 3, 3])[:, None]
    model = BisectingKMeans(4, bisecting_strategy=strategy, random_state=0).fit(backend.array(X))
    assert model.inertia_ == 0 and len(np.unique(host(model.labels_))) == 4


def test_bisecting_strategies(backend):
    X = np.r_[np.linspace(0, 1, 50), [1000, 1001, 1020, 1021]][:, None]
    for strategy, sizes in {"biggest_inertia": [2, 2, 50], "largest_cluster": [4, 25, 25]}.items():
        model = BisectingKMeans(3, bisecting_strategy=strategy, tol=0, n_init=5, random_state=0)
        assert sorted(np.bincount(host(model.fit_predict(backend.array(X))))) == sizes


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_bisecting_is_the_same_whether_or_not_threads_share_a_cluster(monkeypatch, metric):
    X, weights = reference.blobs(3000, 20, spread=4), np.random.default_rng(0).uniform(1, 3, 3000)
    models = []
    for longest in (0, 20_000, np.inf):
        monkeypatch.setattr("covey.ops.cpu.centers.two_means._LONGEST_UNSHARED", longest)
        with CPU.activate():
            model = BisectingKMeans(17, metric=metric, random_state=0)
            models.append(model.fit(X, sample_weight=weights))
    for model in models[:2]:
        assert_array_equal(model.labels_, models[2].labels_)
        assert_array_equal(model.cluster_centers_, models[2].cluster_centers_)


@pytest.mark.parametrize("options", [{}, {"init": "k-means++", "n_init": 2}, {"metric": "cosine"}])
def test_bisecting_centers_are_means_and_predict_follows_the_splits(backend, options):
    X, weights = reference.blobs(500, 10, spread=4), np.random.default_rng(0).uniform(1, 3, 500)
    model = BisectingKMeans(21, tol=0, random_state=0, **options)
    labels = host(model.fit_predict(backend.array(X), sample_weight=weights))
    assert_array_equal(host(model.predict(backend.array(X))), labels)
    assert model.score(backend.array(X), sample_weight=weights) == pytest.approx(-model.inertia_)
    length = (
        (lambda A: np.linalg.norm(A, axis=1, keepdims=True))
        if "metric" in options
        else np.ones_like
    )
    X = X / length(X)
    means = np.array(
        [np.average(X[labels == c], axis=0, weights=weights[labels == c]) for c in range(21)]
    )
    assert_allclose(host(model.cluster_centers_), means / length(means), rtol=1e-11)


@pytest.mark.parametrize("estimator", [KMeans, MiniBatchKMeans])
def test_seeds_of_sparse_rows_are_a_start(backend, estimator):
    X = np.array([[1, 0, 0], [2, 0, 0], [0, 0, 50], [0, 0, 51]], np.float32)
    S = sparse.csr_array(X)
    seeds, indices = covey.kmeans_plusplus(S, 2, random_state=0)
    assert seeds.dtype == np.float32
    assert_array_equal(seeds, X[indices])
    for init in (
        seeds,
        S[indices],
        sparse.coo_matrix(seeds),
        lambda X, k, random_state: S[indices],
    ):
        for rows in (S, backend.array(X)):
            labels = host(estimator(2, init=init, random_state=0).fit(rows).labels_)
            assert labels[0] == labels[1] != labels[2] == labels[3]
