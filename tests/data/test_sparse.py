"""Sparse rows give what the same rows give when dense."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import covey
from covey.metrics import silhouette_samples
from tests.memory import with_peak

metrics = pytest.mark.parametrize("metric", ["euclidean", "cosine"])


def documents(n=400, d=90, seed=0):
    """Rows on five topics, with a duplicate and an empty one."""
    random = np.random.default_rng(seed)
    topics = random.random((5, d)) < 0.15
    X = topics[np.arange(n) % 5] * (random.random((n, d)) < 0.7) * random.uniform(1, 2, (n, d))
    X[:, 0] = random.uniform(0.1, 0.2, n)  # a column in common, so that no two rows tie
    X[7], X[9] = X[2], 0
    return X


@metrics
@pytest.mark.parametrize("estimator", [covey.KMeans, covey.MiniBatchKMeans, covey.BisectingKMeans])
def test_centers(estimator, metric):
    X, weights = documents(), np.arange(400) % 3
    dense, model = (
        estimator(19, metric=metric, random_state=0).fit(rows, sample_weight=weights)
        for rows in (X, sparse.csr_matrix(X))
    )
    assert_array_equal(model.labels_, dense.labels_)
    assert_allclose(model.cluster_centers_, dense.cluster_centers_, atol=1e-13)
    assert model.inertia_ == pytest.approx(dense.inertia_, rel=1e-11)
    assert_array_equal(model.predict(sparse.coo_array(X)), dense.labels_)
    assert_allclose(
        model.transform(sparse.csc_array(X)), dense.transform(X), rtol=1e-10, atol=1e-14
    )


@pytest.mark.parametrize(("metric", "eps"), [("euclidean", 2.6), ("cosine", 0.15)])
@pytest.mark.parametrize("whole", [False, True])
def test_dbscan(metric, eps, whole):
    X = np.round(documents()) * np.resize([1, -1], 90) if whole else documents()
    dense, model = (covey.DBSCAN(eps, metric=metric).fit(rows) for rows in (X, sparse.csr_array(X)))
    assert dense.labels_.max() >= 2 and len(dense.core_sample_indices_) < (dense.labels_ >= 0).sum()
    assert_array_equal(model.labels_, dense.labels_)
    for fitted, rows in [(model, X), (model, sparse.csr_array(X)), (dense, sparse.csr_array(X))]:
        assert_array_equal(fitted.predict(rows), dense.labels_)


@metrics
def test_silhouette(metric):
    X, labels = documents(), np.arange(400) % 5
    found = silhouette_samples(sparse.csr_array(X), labels, metric=metric)
    assert_allclose(found, silhouette_samples(X, labels, metric=metric), atol=1e-11)


def test_a_large_offset_does_not_cancel():
    X = sparse.csr_array(np.c_[1.8e9 + np.array([0, 1, 2, 7, 8, 9]), np.zeros((6, 40))])
    assert covey.DBSCAN(1.5, min_samples=2).fit_predict(X).tolist() == [0, 0, 0, 1, 1, 1]
    assert covey.KMeans(2, random_state=0).fit(X).inertia_ == 4


def test_untidy_input_is_read_and_not_changed():
    parts = np.array([2.0, 1, 0, 3, 5]), np.array([1, 0, 2, 1, 0]), np.array([0, 4, 5])
    X = sparse.csr_array(tuple(part.copy() for part in parts), (2, 3))
    assert_array_equal(covey.KMeans(1).fit(X).cluster_centers_, [[3, 2.5, 0]])
    for found, expected in zip((X.data, X.indices, X.indptr), parts, strict=True):
        assert_array_equal(found, expected)


@pytest.mark.parametrize("model", [covey.KMeans(3, random_state=0), covey.DBSCAN(metric="cosine")])
def test_nothing_is_made_dense(model):
    X = sparse.random_array((3000, 40_000), density=2e-4, format="csr", rng=0)
    _, peak = with_peak(model.fit, X)
    assert peak < 3000 * 40_000


def test_refusals():
    X = sparse.csr_array(documents())
    with pytest.raises(ValueError, match="'euclidean' or 'cosine', not 'manhattan'"):
        covey.DBSCAN(metric="manhattan").fit(X)
    X[3, 0] = np.nan
    with pytest.raises(ValueError, match="NaN at row 3, column 0"):
        covey.KMeans().fit(X)
