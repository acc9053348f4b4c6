"""Choosing k and eps."""

import math
import pickle

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import cluster, metrics, mixture

import covey
from covey.selection import select_k, suggest_eps
from covey.selection.cluster_count import RULES
from tests.backends import host

CLASSES = np.arange(80) % 4
X = 10 * np.eye(4)[CLASSES] + np.random.default_rng(0).normal(size=(80, 4))


def test_select_k_reports_the_scores_of_its_model(backend):
    found = select_k(backend.array(X), [6, 1, 4, 2, 4], random_state=0)
    assert (found.k, found.rule, found.ks) == (4, "silhouette", (1, 2, 4, 6))
    assert found.choices == dict.fromkeys(RULES, 4)
    assert type(found.model.labels_) is type(backend.array(X))
    labels = host(found.model.labels_)
    for name in ("silhouette", "calinski_harabasz", "davies_bouldin"):
        assert math.isnan(getattr(found, name)[0])
        expected = getattr(metrics, f"{name}_score")(X, labels)
        assert getattr(found, name)[2] == pytest.approx(expected)
    assert found.cost[0] == pytest.approx(len(X) * X.var(axis=0).sum())
    assert found.cost[2] == found.model.inertia_
    assert "k = 4 by silhouette" in str(found)


@pytest.mark.parametrize("rule", RULES)
def test_each_rule_returns_its_own_model(rule):
    rows = np.random.default_rng(1).random((60, 2))
    found = select_k(rows, range(2, 9), rule=rule, sample_size=40, random_state=0)
    assert found.k == found.choices[rule] == found.model.n_clusters
    assert found == select_k(rows, range(2, 9), rule=rule, sample_size=40, random_state=0)
    assert found == pickle.loads(pickle.dumps(found))
    assert (
        found.choices
        == select_k(rows * 2.0**70, range(2, 9), sample_size=40, random_state=0).choices
    )


def test_select_k_by_cosine(backend):
    rows = X * 2.0 ** np.random.default_rng(0).integers(-8, 8, size=(len(X), 1))
    found = select_k(backend.array(rows), [3, 4, 5], metric="cosine", random_state=0)
    assert found.choices == dict.fromkeys(RULES, 4)
    expected = metrics.silhouette_score(rows, CLASSES, metric="cosine")
    assert found.silhouette[1] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("estimator", "metric"),
    [
        (covey.MiniBatchKMeans(metric="cosine"), "cosine"),
        (cluster.AgglomerativeClustering(metric="manhattan", linkage="average"), "manhattan"),
        (mixture.GaussianMixture(), "euclidean"),
    ],
)
def test_select_k_with_another_estimator(estimator, metric):
    found = select_k(X, [3, 4, 5], estimator=estimator, random_state=0)
    assert found.k == 4
    assert found.silhouette[1] == pytest.approx(metrics.silhouette_score(X, CLASSES, metric=metric))
    assert type(found.model) is type(estimator)
    assert not hasattr(estimator, "n_features_in_")


def test_the_elbow_is_where_the_cost_reaches_zero():
    assert select_k([[0], [1], [5]], [1, 2, 3], rule="elbow", random_state=0).k == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ks": 5}, "range"),
        ({"ks": []}, "range"),
        ({"ks": [0, 2]}, "at least 1"),
        ({"ks": [2, 81]}, "n_samples=80"),
        ({"ks": [1]}, "No fit has a silhouette"),
        ({"ks": [2, 3], "rule": "elbow"}, "at least 3"),
        ({"rule": "gap"}, "'elbow'"),
        ({"metric": "manhattan"}, "KMedoids"),
        ({"metric": "precomputed"}, "select_k needs rows"),
        ({"estimator": covey.DBSCAN()}, "no number of clusters"),
    ],
)
def test_select_k_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        select_k(X, **options)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "chebyshev"])
def test_the_curve_says_which_rows_are_cores(backend, metric):
    rows = backend.array(X)
    found = suggest_eps(rows, 4, metric=metric)
    assert type(found.distances) is type(rows)
    curve = host(found.distances)
    np.testing.assert_allclose(curve, np.sort(np.sort(cdist(X, X, metric))[:, 3]))
    assert found.eps == curve[found.knee]
    model = covey.DBSCAN(found.eps, min_samples=4, metric=metric).fit(rows)
    assert model.core_sample_indices_.shape[0] == np.sum(curve <= found.eps)


def test_outliers_duplicates_and_units_do_not_spoil_the_knee():
    rows = np.r_[X, np.repeat(X[:2], 5, axis=0), 100 * np.eye(4), [[1e6, 0, 0, 0]]]
    found = suggest_eps(rows)
    labels = covey.DBSCAN(found.eps).fit_predict(rows)
    assert metrics.adjusted_rand_score(labels, np.r_[CLASSES, [0] * 5, [1] * 5, [-1] * 5]) == 1
    assert suggest_eps(rows * 2.0**-90).eps == found.eps * 2.0**-90
    for given in (cdist(rows, rows), covey.kneighbors_graph(rows, 4, mode="distance")):
        assert suggest_eps(given, metric="precomputed").eps == pytest.approx(found.eps)
    assert suggest_eps([[0]] * 20 + [[3]]).eps == 3


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (X, {"min_samples": 1}, "at least 2"),
        (X[:3], {}, "n_samples=3"),
        (np.ones((9, 2)), {}, "Raise min_samples"),
        (np.abs(X), {"metric": "kl"}, "jensenshannon"),
    ],
)
def test_suggest_eps_refusals(rows, options, message):
    with pytest.raises(ValueError, match=message):
        suggest_eps(rows, **options)


def test_both_on_hepta(data_folder):
    hepta = np.load(data_folder / "labelled" / "hepta.npz")
    assert select_k(hepta["X"], range(2, 15), random_state=0).choices == dict.fromkeys(RULES, 7)
    labels = covey.DBSCAN(suggest_eps(hepta["X"]).eps).fit_predict(hepta["X"])
    assert metrics.adjusted_rand_score(hepta["y"], labels) > 0.9
