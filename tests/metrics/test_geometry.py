"""The scores that judge a partition by its rows."""

import math

import numpy as np
import pytest
from sklearn import metrics as theirs

import covey
from covey import metrics
from tests.backends import CPU, host
from tests.distances.cases import NAMES, case
from tests.memory import with_peak
from tests.reference import blobs

SCORES = ["silhouette_score", "calinski_harabasz_score", "davies_bouldin_score"]


def labels_for(X, k):
    """Clusters of unlike sizes that follow the rows loosely, with one row alone as noise."""
    ranks = (X[:, 0] + np.random.default_rng(0).normal(size=len(X))).argsort().argsort()
    return np.r_[-1, (k * (ranks[1:] / len(X)) ** 2).astype(int)]


@pytest.mark.parametrize("name", NAMES)
def test_silhouette_under_every_metric(backend, name):
    found = case(name, 75, 5)
    labels, distances = labels_for(found.X, 4), found.own_distances()
    expected = theirs.silhouette_samples(distances, labels, metric="precomputed")
    X = backend.array(found.X)
    values = metrics.silhouette_samples(X, labels, metric=found.metric, **found.params)
    assert type(values) is type(X)
    np.testing.assert_allclose(host(values), expected, atol=1e-10)
    values = metrics.silhouette_samples(backend.array(distances), labels, metric="precomputed")
    np.testing.assert_allclose(host(values), expected, atol=1e-12)


@pytest.mark.parametrize(("n", "d", "k"), [(200, 1, 2), (300, 16, 90), (150, 70, 6)])
@pytest.mark.parametrize("budget", [2**16, 2**29])
def test_scores_match_scikit_learn(backend, n, d, k, budget):
    X = blobs(n, d, dtype=np.float32)
    labels = labels_for(X, k)
    for name in SCORES:
        with covey.config_context(memory_budget=budget):
            score = getattr(metrics, name)(backend.array(X), backend.array(labels))
        assert type(score) is float
        assert score == pytest.approx(getattr(theirs, name)(X.astype(float), labels), rel=1e-7)


@pytest.mark.parametrize("name", SCORES)
def test_units_order_and_names_do_not_matter(backend, name):
    X = np.round(blobs(80, 30) * 8)
    labels, score = labels_for(X, 3), getattr(metrics, name)
    expected = score(X, labels)
    for moved in (X + 1.8e9, X * 2.0**-100, X * 2.0**100):
        assert score(backend.array(moved), labels) == pytest.approx(expected, rel=1e-8)
    assert score(backend.array(X[::-1]), labels[::-1].astype(str)) == pytest.approx(expected)


def test_degenerate_clusters(backend):
    labels = [0, 0, 1, 1]
    for X, expected in {
        (0, 0, 1, 1): [1, math.inf, 0],
        (3, 3, 3, 3): [0, 0, math.inf],
        (-1, 1, -1, 1): [-0.5, 0, math.inf],
    }.items():
        X = backend.array(np.array(X, float)[:, None])
        assert [getattr(metrics, name)(X, labels) for name in SCORES] == expected


def test_silhouette_of_infinite_divergences(backend):
    X = backend.array([[1.0, 1, 0], [1, 2, 0], [0, 1, 1], [1, 0, 0]])
    values = metrics.silhouette_samples(X, [0, 0, 1, 1], metric="kl")
    np.testing.assert_array_equal(host(values), [1, 1, 0, -1])


def test_a_sample_is_scored_as_if_alone(backend):
    found = case("euclidean", 120, 3)
    labels, options = labels_for(found.X, 3), {"sample_size": 40, "random_state": 0}
    chosen = np.random.default_rng(0).choice(120, 40, replace=False)
    expected = pytest.approx(theirs.silhouette_score(found.X[chosen], labels[chosen]))
    assert metrics.silhouette_score(backend.array(found.X), labels, **options) == expected
    distances = backend.array(found.own_distances())
    assert metrics.silhouette_score(distances, labels, metric="precomputed", **options) == expected


@pytest.mark.parametrize("d", [2, 60])
def test_silhouette_has_the_same_bits_on_any_thread_count(d):
    X = blobs(1500, d)
    found = []
    for threads in (1, 3):
        with covey.config_context(n_threads=threads, backend="kernels"):
            found.append(metrics.silhouette_samples(X, labels_for(X, 40)))
    np.testing.assert_array_equal(*found)


@pytest.mark.parametrize("name", SCORES)
def test_memory_is_linear_with_many_clusters(name):
    X, labels, score = blobs(6000, 2), np.arange(6000) // 2, getattr(metrics, name)
    with CPU.activate(), covey.config_context(memory_budget=2**22):
        _, peak = with_peak(score, X, labels)
    assert peak < 2**22 + 2**22


@pytest.mark.parametrize("name", SCORES)
def test_bad_labels(name):
    for labels, message in [
        ([0, 0, 0], "Number of labels is 1"),
        ([0, 1, 2], "Number of labels is 3"),
        ([0, 1], "3 rows, but there are 2 labels"),
    ]:
        with pytest.raises(ValueError, match=message):
            getattr(metrics, name)([[0], [1], [2]], labels)


def test_bad_matrices():
    for matrix, message in [(np.ones((3, 3)), "zero diagonal"), (np.zeros((3, 2)), "square")]:
        with pytest.raises(ValueError, match=message):
            metrics.silhouette_score(matrix, [0, 0, 1], metric="precomputed")
