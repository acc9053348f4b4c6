"""Rows that are sparse, or on a Dask cluster. These run last, so its workers disturb nothing."""

import functools

import numpy as np
import sklearn.cluster
from scipy import sparse

import covey
from bench.inputs import blobs
from bench.race import Race, peer
from bench.races.kmeans import ITERATIONS, cost


def documents(n=100_000, d=50_000, words=100, topics=50):
    """Unit rows at 0.2% density. Half of a row's words are from its topic's thousand."""
    random = np.random.default_rng(0)
    columns = random.integers(d, size=(n, words))
    columns[:, ::2] = columns[:, ::2] % 1000 + 1000 * random.integers(topics, size=(n, 1))
    values = random.random((n, words))
    values /= np.linalg.norm(values, axis=1, keepdims=True)
    starts = np.arange(n + 1, dtype=np.int32) * words
    X = sparse.csr_array((values.ravel(), columns.astype(np.int32).ravel(), starts), (n, d))
    X.sum_duplicates()
    return X


def on_sparse(job, k, options):
    def fit(library):
        return lambda X: library.KMeans(k, random_state=0, **options(X)).fit(X).inertia_

    peers = {"scikit-learn": fit(sklearn.cluster)}
    name = f"100,000 x 50,000 at 0.2%, k={k}"
    return Race(job, name, documents, fit(covey), peers, lambda X, inertia: f"cost {inertia:.5g}")


@functools.cache
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    return peer("distributed").Client(host="127.0.0.1", set_as_default=False, **options)


def on_dask(library, k=100):
    def fit(X):
        rows = peer("dask.array").from_array(X, chunks=(len(X) // 8, -1), name=False)
        with client().as_current():
            rows = rows.persist()
            model = library().KMeans(k, init=X[:k], max_iter=ITERATIONS, tol=0).fit(rows)
            model.labels_.compute()
        return model.cluster_centers_

    return fit


RACES = [
    on_sparse("sparse Lloyd", 50, lambda X: {"init": X[:50].toarray(), "max_iter": 10, "tol": 0}),
    on_sparse("sparse KMeans", 50, lambda X: {}),
    Race(
        "Dask Lloyd",
        "2,000,000 x 32 blobs, k=100",
        blobs(2_000_000, 32, 100),
        on_dask(lambda: covey),
        {"dask-ml": on_dask(lambda: peer("dask_ml.cluster"))},
        cost,
    ),
]
