"""A Dask array, on a real cluster of two processes, gives the single machine's answers."""

import os
import signal

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

import covey
from covey.data import dask_source as cluster
from covey.partition.kmeans.lloyd import Lloyd
from tests import reference


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as local,
        Client(local) as client,
    ):
        yield client


def ragged(X):
    """Uneven chunks of unknown size, one of them empty, and columns that are split too."""
    n = len(X)
    rows = da.from_array(
        np.r_[X[: n // 2], X[:9], X[n // 2 :]], chunks=((7, n // 2 - 7, 9, n - n // 2), 2)
    )
    kept = np.r_[np.ones(n // 2), np.zeros(9), np.ones(n - n // 2)] > 0
    return rows[da.from_array(kept, chunks=rows.chunks[:1])]


@pytest.mark.parametrize(
    "model",
    [
        covey.KMeans(4, max_iter=15),
        covey.KMeans(6, init="k-means||", metric="cosine", max_iter=3),
        covey.KMeans(6, init="coreset", max_iter=3),
        covey.MiniBatchKMeans(5, batch_size=200, max_iter=2),
    ],
    ids=list("abcd"),
)
def test_centers(client, model):
    X, weights = reference.blobs(2000, 3, spread=2), np.arange(2000) % 3
    model.set_params(random_state=0).fit(X, sample_weight=weights)
    centers, labels, cost = model.cluster_centers_, model.labels_, model.inertia_
    model.fit(ragged(X), sample_weight=da.from_array(weights))
    assert isinstance(model.labels_, da.Array)
    assert_array_equal(model.labels_.compute(), labels)
    assert_array_equal(model.cluster_centers_, centers)
    assert_array_equal(model.predict(ragged(X)).compute(), labels)
    assert_allclose(model.transform(ragged(X)).compute(), model.transform(X))
    assert model.inertia_ == pytest.approx(cost, rel=1e-12)
    assert not any(client.run(lambda: len(cluster._caches)).values())


@pytest.mark.parametrize(
    ("X", "options"),
    [
        (reference.lattice(1500, 2, size=55), {"eps": 1.5, "min_samples": 7}),
        (reference.blobs(1500, 3), {"eps": 0.9, "metric": "manhattan"}),
        (reference.flat_blobs(700, 20), {"eps": 0.004, "metric": "cosine"}),
        (reference.blobs(300, 2), {"eps": 1e-9}),
    ],
    ids=["ties", "manhattan", "wide", "noise"],
)
def test_dbscan(client, X, options):
    weights = np.arange(len(X)) % 3 if "metric" in options else None
    expected = covey.DBSCAN(**options).fit(X, sample_weight=weights)
    model = covey.DBSCAN(**options).fit(ragged(X), sample_weight=weights)
    for name in ("labels_", "core_sample_indices_", "components_"):
        assert_array_equal(getattr(model, name).compute(), getattr(expected, name))
    assert_array_equal(model.predict(X[:200]), expected.labels_[:200])
    for fitted in (model, expected):
        assert_array_equal(fitted.predict(ragged(X)).compute(), expected.labels_)


def test_a_local_scheduler_serves_too():
    X = reference.blobs(3000, 2)
    with da.core.config.set(scheduler="threads"):
        for model in (covey.KMeans(3, random_state=0), covey.DBSCAN(0.2)):
            labels = model.fit_predict(da.from_array(X, chunks=(400, 2))).compute()
            assert_array_equal(labels, model.fit_predict(X))


def test_a_worker_that_ends_mid_fit_changes_nothing(client, monkeypatch):
    X = reference.blobs(4000, 3, spread=4)
    model = covey.KMeans(6, init=X[:6], max_iter=8, tol=0)
    expected, calls, assign = model.fit(X).labels_, [], Lloyd.assign

    def assign_and_end_a_worker(self, centers):
        calls.append(None)
        if len(calls) == 4:
            os.kill(next(iter(client.run(os.getpid).values())), signal.SIGTERM)
        assign(self, centers)

    monkeypatch.setattr(Lloyd, "assign", assign_and_end_a_worker)
    assert_array_equal(model.fit(da.from_array(X, chunks=(500, 3))).labels_.compute(), expected)
    assert len(calls) > 4
