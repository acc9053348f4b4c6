import numpy as np
import sklearn.cluster
from sklearn.metrics import pairwise_distances_argmin_min

import covey
from bench.inputs import blobs, embeddings, flower, real
from bench.race import Race, peer
from covey.ops import to_host

ITERATIONS = 20


def cost(X, centers):
    """Of one set of centers, or the mean for a list of them."""
    costs = []
    for one in centers if isinstance(centers, list) else [centers]:
        distances = pairwise_distances_argmin_min(X.astype(float), to_host(one).astype(float))[1]
        costs.append(distances @ distances)
    return f"cost {np.mean(costs):.5g}"


def libraries():
    return {"scikit-learn": lambda: sklearn.cluster, "intelex": lambda: peer("sklearnex.cluster")}


def lloyd(name, load, k, job="Lloyd", entrants=("scikit-learn", "intelex", "faiss")):
    def start(X):
        return X[np.random.default_rng(0).choice(len(X), k, replace=False)]

    def fit(library):
        options = {"n_init": 1, "max_iter": ITERATIONS, "tol": 0}
        return lambda X: library().KMeans(k, init=start(X), **options).fit(X).cluster_centers_

    def faiss(X):
        options = {"max_points_per_centroid": len(X), "min_points_per_centroid": 1}
        model = peer("faiss").Kmeans(X.shape[1], k, niter=ITERATIONS, **options)
        model.train(X, init_centroids=start(X))
        return model.centroids

    def superkmeans(X):  # inexact, and from its own start
        options = {
            "sampling_fraction": 1.0,
            "max_points_per_cluster": len(X),
            "early_termination": False,
        }
        model = peer("superkmeans").SuperKMeans(k, X.shape[1], False, iters=ITERATIONS, **options)
        return model.train(X)

    peers = {name: fit(library) for name, library in libraries().items()}
    peers |= {"faiss": faiss, "superkmeans": superkmeans}
    chosen = {name: peers[name] for name in entrants}
    return Race(job, f"{name}, k={k}", load, fit(lambda: covey), chosen, cost)


def default(estimator, name, load, k, peers=("scikit-learn", "intelex"), seeds=1):
    def fit(library):
        def run(X):
            kind = getattr(library(), estimator)
            return [kind(k, random_state=seed).fit(X).cluster_centers_ for seed in range(seeds)]

        return run

    entrants = {name: fit(libraries()[name]) for name in peers}
    return Race(estimator, f"{name}, k={k}", load, fit(lambda: covey), entrants, cost)


def minibatch(name, load, k):
    """A fit stops at a step that varies tenfold with the seed, so five fits are timed together."""
    return default("MiniBatchKMeans", name, load, k, ["scikit-learn"], seeds=5)


RACES = [
    lloyd("photo_china", real("photo_china"), 64),
    lloyd("geonames_cities", real("geonames_cities"), 1000),
    lloyd("letter", real("letter"), 26),
    lloyd("500,000 x 32 blobs", blobs(500_000, 32, 100), 100),
    lloyd("fashion_mnist", real("fashion_mnist"), 10),
    lloyd(
        "fashion_mnist",
        real("fashion_mnist"),
        256,
        entrants=["scikit-learn", "intelex", "faiss", "superkmeans"],
    ),
    lloyd("flower, 200,000 x 48", flower(200_000, 4), 40),
    lloyd("flower, 100,000 x 192", flower(100_000, 8), 300),
    lloyd(
        "200,000 x 768",
        embeddings(200_000, 768),
        1024,
        "Lloyd on embeddings",
        ["faiss", "superkmeans"],
    ),
    default("KMeans", "photo_china", real("photo_china"), 64),
    default("KMeans", "geonames_cities", real("geonames_cities"), 1000),
    default("KMeans", "fashion_mnist", real("fashion_mnist"), 256),
    default("KMeans", "1,000,000 x 32 blobs", blobs(1_000_000, 32, 10), 10),
    default("KMeans", "letter", real("letter"), 26),
    default("KMeans", "flower, 200,000 x 48", flower(200_000, 4), 40),
    default("BisectingKMeans", "letter", real("letter"), 256, ["scikit-learn"]),
    minibatch("geonames_cities", real("geonames_cities"), 1000),
    minibatch("fashion_mnist", real("fashion_mnist"), 256),
    minibatch("flower, 100,000 x 192", flower(100_000, 8), 300),
]
