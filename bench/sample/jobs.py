"""What is timed on each random input, and who else can do it."""

import math
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import sklearn.cluster
import sklearn.metrics
import sklearn.mixture
import sklearn.neighbors
from scipy.cluster.hierarchy import linkage
from scipy.spatial import KDTree

import covey


def _radius_counts(X, radius):
    if X.shape[1] <= 15:
        return KDTree(X).query_ball_point(X, radius, return_length=True, workers=-1)
    return sklearn.neighbors.NearestNeighbors(radius=radius).fit(X).radius_neighbors(X)


SKLEARN = SimpleNamespace(
    **vars(sklearn.cluster),
    GaussianMixture=sklearn.mixture.GaussianMixture,
    metrics=sklearn.metrics,
    pairwise_distances=sklearn.metrics.pairwise_distances,
    kneighbors_graph=sklearn.neighbors.kneighbors_graph,
    radius_counts=_radius_counts,
    nearest_neighbors=lambda X, k: (
        sklearn.neighbors.NearestNeighbors(n_neighbors=k, n_jobs=-1).fit(X).kneighbors()
    ),
)


class Job(NamedTuple):
    """An entrant takes a case, and gives the function to time, or None if it cannot take part."""

    work: Callable[[int, int, int], float]  # the slowest entrant's rough nanoseconds, by n, d, k
    covey: Callable
    peers: dict[str, Callable]  # with none, the portable path is the peer


def with_intelex(entrant, most_rows):
    """intelex has no build for the newest Python, and takes no part where it is not installed."""

    def enter(case):
        takes_part = find_spec("sklearnex") and len(case.X) < most_rows
        return entrant(import_module("sklearnex.cluster"), case) if takes_part else None

    return enter


def shared(work, entrant, intelex_rows=0, **others):
    """A job that scikit-learn spells as covey does. `entrant` takes the library first."""
    peers = {"scikit-learn": lambda case: entrant(SKLEARN, case)}
    if intelex_rows:
        peers["intelex"] = with_intelex(entrant, intelex_rows)
    return Job(work, lambda case: entrant(covey, case), peers | others)


def own(work, entrant, **peers):
    return Job(work, lambda case: entrant(covey, case), peers)


def fitting(make, weighted=False):
    def entrant(library, case):
        options = {"sample_weight": case.weights} if weighted else {}
        return lambda: make(library, case).fit(case.X, **options)

    return entrant


def applying(make, method="predict"):
    def entrant(library, case):
        model = make(library, case).fit(case.X, case.labels)
        return lambda: getattr(model, method)(case.X)

    return entrant


def scoring(name, of_rows=True):
    def entrant(library, case):
        first = case.X if of_rows else np.sort(case.labels)
        return lambda: getattr(library.metrics, name)(first, case.labels)

    return entrant


def package(name, call, takes=lambda case: True):
    """An entrant that gives `call` a package, the rows as a plain array, and the case."""

    def entrant(case):
        module = import_module(name)
        return (lambda: call(module, np.ascontiguousarray(case.X), case)) if takes(case) else None

    return entrant


def passes(count):
    return lambda n, d, k: count * n * (k + 30) * (d + 30) / 100


def pairs(each, per_column=1 / 30):
    return lambda n, d, k: n * n * (each + d * per_column)


def searches(n, d, k):
    return n * 2e4 if d < 5 else pairs(10 if d < 16 else 1)(n, d, k)


def _faiss_lloyd(faiss, X, case):
    options = {"max_points_per_centroid": len(X), "min_points_per_centroid": 1}
    model = faiss.Kmeans(X.shape[1], case.k, niter=20, **options)
    weights = None if case.weights is None else case.weights.astype(np.float32)
    model.train(X, weights, case.start.astype(np.float32))
    return model.assign(X)


def _unrefined(library, case):
    options = {"refine": False} if library is covey else {}
    return library.KMeans(case.k, random_state=0, **options)


def _one_step(library, case):
    return library.KMeans(case.k, init=case.start, max_iter=1)


def _mixture(library, case):
    return library.GaussianMixture(case.k, max_iter=10, tol=0, reg_covar=1e-2, random_state=0)


def _mixture_work(n, d, k):
    return 10 * k * (n * (40 + 3 * d + d * d / 30) + d**3 / 10)


def _dbscan(library, case):
    return library.DBSCAN(case.eps, min_samples=10, n_jobs=-1)


def _prototypes(library, case):
    first = np.asarray(case.X)[:, 0]
    return lambda: library.LVQ(case.k // 4 + 1, random_state=0).fit(case.X, first > first.mean())


def _linkage(method, call):
    return shared(
        pairs(25, 1 / 4),
        fitting(lambda m, c: m.AgglomerativeClustering(c.k, linkage=method)),
        fastcluster=package("fastcluster", lambda p, X, c: getattr(p, call)(X, method)),
    )


JOBS = {
    "Lloyd": shared(
        passes(20),
        fitting(lambda m, c: m.KMeans(c.k, init=c.start, max_iter=20, tol=0), weighted=True),
        intelex_rows=math.inf,
        faiss=package("faiss", _faiss_lloyd),
    ),
    "KMeans": shared(
        passes(150),
        fitting(lambda m, c: m.KMeans(c.k, random_state=0), True),
        intelex_rows=math.inf,
    ),
    "KMeans.unrefined": shared(
        passes(150), fitting(_unrefined, weighted=True), intelex_rows=math.inf
    ),
    "KMeans.predict": shared(passes(5), applying(_one_step), intelex_rows=math.inf),
    "KMeans.transform": shared(
        lambda n, d, k: n * (k + 10) * (10 + d / 30), applying(_one_step, "transform")
    ),
    "kmeans_plusplus": shared(
        lambda n, d, k: n * k * (40 + 3 * d),
        lambda m, c: lambda: m.kmeans_plusplus(c.X, c.k, sample_weight=c.weights, random_state=0),
    ),
    "MiniBatchKMeans": shared(
        passes(20), fitting(lambda m, c: m.MiniBatchKMeans(c.k, random_state=0), weighted=True)
    ),
    "BisectingKMeans": shared(
        lambda n, d, k: 20 * n * (d + 30) * math.log2(k),
        fitting(lambda m, c: m.BisectingKMeans(c.k, random_state=0), weighted=True),
    ),
    "GaussianMixture": shared(_mixture_work, fitting(_mixture)),
    "GaussianMixture.predict": shared(_mixture_work, applying(_mixture)),
    "KMedoids": own(
        pairs(40),
        fitting(lambda m, c: m.KMedoids(c.k, random_state=0)),
        kmedoids=package(
            "kmedoids", lambda p, X, c: p.KMedoids(c.k, metric="euclidean", random_state=0).fit(X)
        ),
    ),
    "KMedians": own(passes(3000), fitting(lambda m, c: m.KMedians(c.k, max_iter=10), True)),
    "Canopy": own(passes(3000), fitting(lambda m, c: m.Canopy())),
    "LVQ": own(passes(3000), _prototypes),
    "DBSCAN": shared(
        searches,
        fitting(_dbscan, weighted=True),
        intelex_rows=50_000,  # it compares all pairs
    ),
    "DBSCAN.predict": own(pairs(5, 2), applying(_dbscan)),
    "HDBSCAN": shared(
        pairs(5, 1),
        fitting(lambda m, c: m.HDBSCAN(15, n_jobs=-1)),
        fast_hdbscan=package(
            "fast_hdbscan",
            lambda p, X, c: p.HDBSCAN(min_cluster_size=15, min_samples=14).fit(X),
            lambda case: case.X.shape[1] <= 20,
        ),
    ),
    "MDCA": own(pairs(10, 4), fitting(lambda m, c: m.MDCA(c.eps, 10))),
    "Ward": _linkage("ward", "linkage_vector"),
    "average": _linkage("average", "linkage"),
    "complete": _linkage("complete", "linkage"),
    "single": own(
        lambda n, d, k: n * 4e3 if 1 < d < 5 else pairs(1 if d > 1 else 1000, 1 / 5)(n, d, k),
        lambda m, c: lambda: m.linkage(c.X, "single"),
        scipy=lambda case: (lambda: linkage(case.X)) if len(case.X) < 5000 else None,
        quitefastmst=package(
            "quitefastmst",
            lambda p, X, c: p.mst_euclid(X.astype(np.result_type(X, "f4"), copy=False)),
            lambda case: case.X.shape[1] > 1,
        ),
    ),
    "DIANA": own(pairs(100, 10), fitting(lambda m, c: m.DIANA(c.k))),
    "CURE": own(pairs(20, 10), fitting(lambda m, c: m.CURE(c.k))),
    "Birch": shared(
        lambda n, d, k: n * (3e4 + 300 * d),
        fitting(lambda m, c: m.Birch(threshold=c.eps, n_clusters=None)),
    ),
    "Spectral": shared(
        lambda n, d, k: n * n * (10 + d / 30 + n / 50) + n * k * k * 300,
        fitting(
            lambda m, c: m.SpectralClustering(c.k, affinity="nearest_neighbors", random_state=0)
        ),
    ),
    "nearest_neighbors": shared(searches, lambda m, c: lambda: m.nearest_neighbors(c.X, 10)),
    "kneighbors_graph": shared(
        searches, lambda m, c: lambda: m.kneighbors_graph(c.X, 10, n_jobs=-1)
    ),
    "radius_counts": shared(searches, lambda m, c: lambda: m.radius_counts(c.X, c.eps)),
    "pairwise_distances": shared(pairs(8), lambda m, c: lambda: m.pairwise_distances(c.X)),
    "suggest_eps": own(pairs(10, 2), lambda m, c: lambda: m.suggest_eps(c.X)),
    "select_k": own(
        pairs(50, 10), lambda m, c: lambda: m.select_k(c.X, range(2, 6), random_state=0)
    ),
    "silhouette": shared(pairs(8), scoring("silhouette_score")),
    "calinski_harabasz": shared(
        lambda n, d, k: n * (100 + k + 10 * d), scoring("calinski_harabasz_score")
    ),
    "davies_bouldin": shared(
        lambda n, d, k: n * (100 + k + 10 * d) + k * k * d, scoring("davies_bouldin_score")
    ),
    "adjusted_rand": shared(
        lambda n, d, k: n * (300 + 5 * d), scoring("adjusted_rand_score", False)
    ),
    "v_measure": shared(lambda n, d, k: n * (300 + 5 * d), scoring("v_measure_score", False)),
    "adjusted_mutual_info": shared(
        lambda n, d, k: n * (300 + 5 * d + 100 * k), scoring("adjusted_mutual_info_score", False)
    ),
}
