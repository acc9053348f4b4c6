"""``python -m bench.sample``: covey against scikit-learn on seeded random shapes, worst first.

Nothing is tuned on these shapes, so a fresh ``--seed`` looks for slow corners.
"""

import argparse
import math
import time
import warnings
from collections.abc import Callable
from statistics import geometric_mean
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import sklearn.cluster
import sklearn.metrics
import sklearn.mixture
import sklearn.neighbors
from scipy.spatial.distance import cdist

import covey


def _neighbours(X, k):
    return sklearn.neighbors.NearestNeighbors(n_neighbors=k, n_jobs=-1).fit(X).kneighbors()


PEER = SimpleNamespace(
    **vars(sklearn.cluster),
    GaussianMixture=sklearn.mixture.GaussianMixture,
    metrics=sklearn.metrics,
    pairwise_distances=sklearn.metrics.pairwise_distances,
    nearest_neighbors=_neighbours,
)


class Case(NamedTuple):
    X: np.ndarray
    k: int
    weights: np.ndarray | None
    start: np.ndarray
    eps: float  # about thirty neighbours a row


class Job(NamedTuple):
    work: Callable[[int, int, int], float]  # the peer's rough nanoseconds, from n, d and k
    prepare: Callable  # from a library and a case, the function to time


def fitting(make, weighted=True):
    def prepare(library, case):
        options = {"sample_weight": case.weights} if weighted else {}
        return lambda: make(library, case).fit(case.X, **options)

    return prepare


def predicting(library, case):
    model = library.KMeans(case.k, init=case.start, max_iter=1).fit(case.X)
    return lambda: model.predict(case.X)


def passes(count):
    return lambda n, d, k: count * n * (k + 30) * (d + 30) / 100


def pairs(each):
    return lambda n, d, k: n * n * (each + d / 30)


JOBS = {
    "Lloyd": Job(passes(20), fitting(lambda m, c: m.KMeans(c.k, init=c.start, max_iter=20, tol=0))),
    "KMeans": Job(passes(150), fitting(lambda m, c: m.KMeans(c.k, random_state=0))),
    "predict": Job(passes(3), predicting),
    "MiniBatchKMeans": Job(
        passes(20), fitting(lambda m, c: m.MiniBatchKMeans(c.k, random_state=0))
    ),
    "BisectingKMeans": Job(
        lambda n, d, k: 20 * n * (d + 30) * math.log2(k),
        fitting(lambda m, c: m.BisectingKMeans(c.k, random_state=0)),
    ),
    "GaussianMixture": Job(
        lambda n, d, k: 10 * k * (n * (40 + 3 * d + d * d / 30) + d**3 / 10),
        fitting(
            lambda m, c: m.GaussianMixture(c.k, max_iter=10, tol=0, reg_covar=1e-2, random_state=0),
            False,
        ),
    ),
    "DBSCAN": Job(
        lambda n, d, k: n * 2e4 if d < 5 else pairs(10 if d < 16 else 1)(n, d, k),
        fitting(lambda m, c: m.DBSCAN(c.eps, min_samples=10, n_jobs=-1)),
    ),
    "HDBSCAN": Job(
        lambda n, d, k: n * n * (5 + d), fitting(lambda m, c: m.HDBSCAN(15, n_jobs=-1), False)
    ),
    "Ward": Job(
        lambda n, d, k: n * n * (25 + d / 4),
        fitting(lambda m, c: m.AgglomerativeClustering(c.k), False),
    ),
    "neighbours": Job(pairs(2), lambda m, c: lambda: m.nearest_neighbors(c.X, 10)),
    "pairwise": Job(pairs(8), lambda m, c: lambda: m.pairwise_distances(c.X)),
    "silhouette": Job(
        pairs(8), lambda m, c: lambda: m.metrics.silhouette_score(c.X, np.arange(len(c.X)) % c.k)
    ),
}


def draw_rows(random, n, d, kind):
    X = random.standard_normal((n, d), np.float32)
    if kind == "clustered":
        count = random.integers(3, 200)
        X += random.uniform(-6, 6, (count, d)).astype(np.float32)[random.integers(count, size=n)]
    elif kind == "flat":
        rank = min(d, 30)
        axes = random.normal(size=(rank, d)) / np.sqrt(1 + np.arange(rank))[:, None]
        X = 0.2 * X + random.standard_normal((n, rank), np.float32) @ axes.astype(np.float32)
    elif kind == "duplicates":
        X = X[random.integers(n // 5, size=n)]
    return X


def draw_case(random, job, seconds):
    """A case that should take the peer at most about `seconds`, and words for it."""
    while True:
        ranges = (200, 10_000_000), (1, 1537), (2, 10_001)
        n, d, k = (int(np.exp(random.uniform(*np.log(limits)))) for limits in ranges)
        if k < n / 25 and n * d < 2e8 and job.work(n, d, k) < seconds * 1e9:
            break
    kind = random.choice(["clustered", "structureless", "flat", "duplicates"])
    dtype = random.choice(["float32", "float32", "float64", "uint8"])
    X = draw_rows(random, n, d, kind)
    X = ((X - X.min()) / np.ptp(X) * 255 if dtype == "uint8" else X).astype(dtype)
    weights = random.integers(1, 5, n).astype(float) if random.random() < 0.2 else None
    eps = max(np.median(np.partition(cdist(X[:5], X), 30)[:, 30]), 1e-6)
    case = Case(X, k, weights, X[random.choice(n, k, replace=False)].astype(float), eps)
    return case, f"{n:,} x {d}, k={k}, {kind}, {dtype}" + ", weighted" * (weights is not None)


def least_time(run, clock):
    """The least of up to five runs, within about half a second."""
    times = []
    while len(times) < 5 and sum(times) < 0.5:
        began = clock()
        run()
        times.append(clock() - began)
    return min(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=list(JOBS), help=", ".join(JOBS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--shapes", type=int, default=20, help="for each job")
    parser.add_argument("--seconds", type=float, default=3, help="the peer's most on one shape")
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    warnings.simplefilter("ignore")
    print("| job | shapes | mean | from 10,000 rows: mean, least | below: most ms behind | worst |")
    print("|---|--:|--:|--:|--:|---|")
    for name in options.jobs:
        random, found = np.random.default_rng([options.seed, list(JOBS).index(name)]), []
        for _ in range(options.shapes):
            case, words = draw_case(random, JOBS[name], options.seconds)
            with covey.config_context(backend="kernels"):
                run = JOBS[name].prepare(covey, case)
                run()
                own = least_time(run, clock)
            peer = least_time(JOBS[name].prepare(PEER, case), clock)
            time.sleep(0.1)  # the peer's threads may still be spinning
            found.append((peer / own, len(case.X) >= 10_000, own - peer, words))
        large = sorted(entry for entry in found if entry[1]) or [(math.nan, 0, 0, "")]
        behind = max([0] + [entry[2] for entry in found if not entry[1]])
        means = [geometric_mean(entry[0] for entry in part) for part in (found, large)]
        cells = f"{means[0]:.1f} | {means[1]:.1f}, {large[0][0]:.1f} | {behind * 1e3:.1f}"
        print(f"| {name} | {len(found)} | {cells} | {large[0][3] or min(found)[3]} |", flush=True)


if __name__ == "__main__":
    main()
