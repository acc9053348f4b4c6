"""The portable path on NumPy against scikit-learn, on one thread. See docs/benchmarks.md."""

import re
import sys
import time
import warnings

import numpy as np
import pytest
import sklearn.cluster
import sklearn.metrics
import sklearn.neighbors
from threadpoolctl import threadpool_limits

import covey
from bench.inputs import blobs, flower, real, uniform


def lloyd(k):
    def run(library, X):
        start = X[np.random.default_rng(0).choice(len(X), k, replace=False)]
        return library.KMeans(k, init=start, n_init=1, max_iter=20, tol=0).fit(X)

    return f"20 Lloyd iterations, k={k}", run


def minibatch(k):
    """Both sides take the same number of steps."""
    options = {"max_iter": 3, "max_no_improvement": None, "random_state": 0}
    return f"MiniBatchKMeans, k={k}", lambda library, X: library.MiniBatchKMeans(k, **options).fit(
        X
    )


def dbscan(eps, size):
    return f"DBSCAN, eps {eps}", lambda library, X: library.DBSCAN(eps, min_samples=size).fit(X)


def neighbors(library, X):
    if library is covey:
        return covey.nearest_neighbors(X, 10)
    return sklearn.neighbors.NearestNeighbors(n_neighbors=10).fit(X).kneighbors()


def silhouette(library, X):
    metrics = covey.metrics if library is covey else sklearn.metrics
    return metrics.silhouette_score(X, np.argsort(np.argsort(X.sum(axis=1))) * 10 // len(X))


NEIGHBORS, SILHOUETTE = ("10 neighbors", neighbors), ("silhouette", silhouette)
HDBSCAN = "HDBSCAN", lambda library, X: library.HDBSCAN(10).fit(X)
RACES = [
    (lloyd(100), "blobs", blobs(30_000, 512, 100)),
    (lloyd(100), "fashion_mnist", real("fashion_mnist", 20_000)),
    (lloyd(10), "flower", flower(50_000, 8)),
    (lloyd(26), "letter", real("letter")),
    (lloyd(100), "photo_china", real("photo_china", 110_000)),
    (lloyd(8), "geonames_cities", real("geonames_cities")),
    (minibatch(100), "fashion_mnist", real("fashion_mnist", 20_000)),
    (minibatch(40), "flower", flower(50_000, 8)),
    (minibatch(26), "letter", real("letter")),
    (minibatch(64), "photo_china", real("photo_china")),
    (dbscan(31, 5), "blobs", blobs(4000, 512, 10)),
    (dbscan(1000, 5), "fashion_mnist", real("fashion_mnist", 6000)),
    (dbscan(20, 10), "flower", flower(20_000, 4)),
    (dbscan(3.1, 10), "letter", real("letter")),
    (dbscan(0.5, 10), "blobs", blobs(40_000, 3, 20)),
    (dbscan(0.3, 10), "geonames_cities", real("geonames_cities")),
    (NEIGHBORS, "fashion_mnist", real("fashion_mnist", 6000)),
    (NEIGHBORS, "flower", flower(20_000, 4)),
    (NEIGHBORS, "letter", real("letter")),
    (NEIGHBORS, "photo_china", real("photo_china", 100_000)),
    (NEIGHBORS, "geonames_cities", real("geonames_cities")),
    (HDBSCAN, "fashion_mnist", real("fashion_mnist", 1500)),
    (HDBSCAN, "letter", real("letter", 8000)),
    (HDBSCAN, "blobs", blobs(5000, 10, 10)),
    (HDBSCAN, "geonames_cities", real("geonames_cities", 20_000)),
    (SILHOUETTE, "fashion_mnist", real("fashion_mnist", 6000)),
    (SILHOUETTE, "letter", real("letter", 10_000)),
    (SILHOUETTE, "geonames_cities", real("geonames_cities", 10_000)),
]
# Each job at two sizes. On uniform rows the radius shrinks, so that a row has as many neighbors.
GROWTH = [
    (lloyd(100), lloyd(100), "uniform", uniform(200_000, 3)),
    (minibatch(100), minibatch(100), "uniform", uniform(200_000, 3)),
    (dbscan(0.0517, 10), dbscan(0.024, 10), "uniform", uniform(200_000, 3)),
    (dbscan(0.3, 10), dbscan(0.3, 10), "geonames_cities", real("geonames_cities")),
    (NEIGHBORS, NEIGHBORS, "uniform", uniform(200_000, 3)),
    (NEIGHBORS, NEIGHBORS, "geonames_cities", real("geonames_cities")),
    (HDBSCAN, HDBSCAN, "blobs", blobs(200_000, 3, 20)),
    (HDBSCAN, HDBSCAN, "geonames_cities", real("geonames_cities")),
]


def seconds(job, library, X):
    """The least processor time of up to three runs within about a second, after a small one."""
    job[1](library, X[:1100])
    times = []
    while len(times) < 3 and sum(times) < 1:
        began = time.process_time()
        job[1](library, X)
        times.append(time.process_time() - began)
    return min(times)


def chosen(table, pattern):
    """The rows that match `pattern` and have their data, with that loaded and described."""
    for *jobs, name, load in table:
        if re.search(pattern, f"{jobs[-1][0]} {name}"):
            try:
                X = load()
            except pytest.skip.Exception as error:
                print(error, file=sys.stderr)
                continue
            yield *jobs, X, f"| {jobs[-1][0]} | {name}, {len(X):,} x {X.shape[1]} |"


def main(races="", growth=""):
    print("| job | input | s | scikit-learn's s | ratio |\n|---|---|--:|--:|--:|")
    for job, X, title in chosen(RACES, races):
        ours, theirs = (seconds(job, library, X) for library in (covey, sklearn.cluster))
        print(f"{title} {ours:.3f} | {theirs:.3f} | {theirs / ours:.2f} |", flush=True)
    print("\n| job | input | s for a tenth | s | growth |\n|---|---|--:|--:|--:|")
    for small, large, X, title in chosen(GROWTH, growth):
        short, long = seconds(small, covey, X[::10].copy()), seconds(large, covey, X)
        print(f"{title} {short:.3f} | {long:.3f} | {long / short:.1f} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)
    with threadpool_limits(1), covey.config_context(backend="portable", n_threads=1):
        main(*sys.argv[1:])
