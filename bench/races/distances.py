import numpy as np
import sklearn.cluster
import sklearn.metrics
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.special import rel_entr
from sklearn.neighbors import NearestNeighbors, radius_neighbors_graph

import covey
from bench.inputs import real
from bench.race import Race, peer
from covey.config import thread_count
from covey.ops import to_host

K = 10
METRICS = [
    *("euclidean", "sqeuclidean", "cityblock", "chebyshev", "minkowski", "seuclidean"),
    *("mahalanobis", "cosine", "correlation", "jaccard", "hamming", "kl", "jensenshannon"),
]


def mean_distance(X, distances):
    return f"mean {to_host(distances).mean(dtype=float):.7g}"


def neighbors(name, rows, peers):
    def own(X):
        return covey.nearest_neighbors(X, K, include_self=True)[0]

    def scikit_learn(X):
        return NearestNeighbors(n_neighbors=K, n_jobs=thread_count()).fit(X).kneighbors(X)[0]

    def tree(X):
        return KDTree(X, balanced_tree=False).query(X, K, workers=thread_count())[0]

    def faiss(X):
        return np.sqrt(np.maximum(peer("faiss").knn(X, X, K)[0], 0))

    entrants = {"scikit-learn": scikit_learn, "SciPy": tree, "faiss": faiss}
    chosen = {who: entrants[who] for who in peers}
    title = f"{name}[:{rows}]" if rows else name
    return Race("neighbors", f"{title}, k={K}", real(name, rows), own, chosen, mean_distance)


def suited_to(metric, X):
    match metric:
        case "jaccard":
            return np.median(X) < X
        case "kl" | "jensenshannon":
            return np.abs(X) + 1
        case "haversine":
            return np.radians(X)
        case "seuclidean" | "mahalanobis":  # SciPy cannot take a column that is constant
            return X + np.random.default_rng(0).random(X.shape)
    return X


def divergences(X):
    X = X / X.sum(axis=1, keepdims=True)
    return np.array([rel_entr(row, X).sum(axis=1) for row in X])


def matrix(metric, name, rows, dtype=np.float64):
    params = {"p": 3} if metric == "minkowski" else {}
    entrants = {
        "scikit-learn": lambda X: sklearn.metrics.pairwise_distances(X, metric=metric, **params),
        "SciPy": divergences if metric == "kl" else lambda X: cdist(X, X, metric, **params),
    }
    if metric == "mahalanobis" and name == "fashion_mnist":
        # The peers take d * d steps for each pair, and so get few rows and a given matrix.
        rows, params["VI"] = 100, np.eye(784) + 1 / 784
    if metric in ("kl", "jensenshannon"):
        del entrants["scikit-learn"]
    if metric == "haversine":
        del entrants["SciPy"]
    return Race(
        "pairwise distances",
        f"{metric}, {name}[:{rows}], {np.dtype(dtype)}",
        lambda: suited_to(metric, real(name, rows, dtype)()),
        lambda X: covey.pairwise_distances(X, metric=metric, **params),
        entrants,
        mean_distance,
    )


def given(job, layout, own, theirs, quality=lambda X, result: ""):
    def load():
        if layout != "graph":
            return covey.pairwise_distances(real("letter", 5000, layout)())
        X = real("geonames_cities")()
        if job == "DBSCAN":  # the two read a graph that is not symmetric differently
            return radius_neighbors_graph(X, 0.2, mode="distance", include_self=True)
        return covey.kneighbors_graph(X, 30, mode="distance", include_self=True)

    title = "a graph of geonames_cities" if layout == "graph" else f"letter[:5000], {layout}"
    return Race(f"precomputed {job}", title, load, own, {"scikit-learn": theirs}, quality)


def given_distances(layout):
    options, labels = {"metric": "precomputed"}, np.arange(5000) % 26
    eps, jobs = 0.2 if layout == "graph" else 3.5, {"n_jobs": thread_count()}
    yield given(
        f"neighbors, k={K}",
        layout,
        lambda X: covey.nearest_neighbors(X, K, **options)[0],
        lambda X: NearestNeighbors(n_neighbors=K, **options, **jobs).fit(X).kneighbors()[0],
        mean_distance,
    )
    yield given(
        "DBSCAN",
        layout,
        lambda X: covey.DBSCAN(eps, **options).fit_predict(X),
        lambda X: sklearn.cluster.DBSCAN(eps, **options, **jobs).fit_predict(X),
        lambda X, found: f"{found.max() + 1} clusters",
    )
    if layout != "graph":
        yield given(
            "silhouette",
            layout,
            lambda X: covey.metrics.silhouette_score(X, labels, **options),
            lambda X: sklearn.metrics.silhouette_score(X, labels, **options),
            lambda X, score: f"{score:.6f}",
        )


# The peers that are left out take many times as long as these.
RACES = [
    neighbors("geonames_cities", None, ["scikit-learn", "SciPy"]),
    neighbors("letter", None, ["scikit-learn", "SciPy", "faiss"]),
    neighbors("fashion_mnist", 20_000, ["scikit-learn", "faiss"]),
    *(matrix(metric, "geonames_cities", 3000) for metric in [*METRICS, "haversine"]),
    *(matrix(metric, "letter", 2000) for metric in METRICS),
    *(matrix(metric, "fashion_mnist", 1000) for metric in METRICS),
    *(race for layout in ("float32", "float64", "graph") for race in given_distances(layout)),
    # On float32 rows, scikit-learn takes these products in float32, and covey in float64.
    matrix("cosine", "letter", 2000, np.float32),
    matrix("cosine", "fashion_mnist", 1000, np.float32),
]
