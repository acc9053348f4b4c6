"""Spectral clustering, Birch, and the methods with no peer, each also at n and 10 n."""

import numpy as np
import sklearn.cluster
from sklearn.datasets import make_moons, make_swiss_roll

from bench.inputs import blobs, real
from bench.race import Race, peer
from covey.density.mdca.estimator import MDCA
from covey.hierarchy.birch.estimator import Birch
from covey.hierarchy.cure.estimator import CURE
from covey.hierarchy.diana.estimator import DIANA
from covey.ops import to_host
from covey.spectral.clustering import SpectralClustering


def normalized_cut(X, model):
    labels, links = to_host(model.labels_), model.affinity_matrix_.tocoo()
    weights, own = links.data * (links.row != links.col), labels[links.row]
    cuts = np.bincount(own, weights * (own != labels[links.col]))
    return f"normalized cut {np.sum(cuts / np.bincount(own, weights)):.4g}"


def spectral(name, load, k, solvers=("arpack", "lobpcg")):
    def fit(estimator, solver=None):
        options = {"affinity": "nearest_neighbors", "eigen_solver": solver, "n_jobs": -1}
        return lambda X: estimator(k, random_state=0, **options).fit(X)

    peers = {f"scikit-learn {s}": fit(sklearn.cluster.SpectralClustering, s) for s in solvers}
    return Race("Spectral", f"{name}, k={k}", load, fit(SpectralClustering), peers, normalized_cut)


def moons(n):
    return lambda: make_moons(n, noise=0.1, random_state=0)[0]


def swiss_roll(n):
    return lambda: make_swiss_roll(n, random_state=0)[0]


def spiral(n):
    """Three turns of a curve that is a few rows thick."""

    def load():
        angles = np.sqrt(np.linspace(1, 400, n))
        curve = angles[:, None] * np.c_[np.cos(angles), np.sin(angles)]
        return curve + np.random.default_rng(0).normal(0, 400 / n, (n, 2))

    return load


def subclusters(X, count):
    return f"{count:,} subclusters"


def birch(name, load, threshold, k):
    """The whole job, or with no `k` the tree alone, which is all that betulars builds."""

    def fit(estimator):
        options = {"threshold": threshold, "n_clusters": k, "compute_labels": k is not None}
        return lambda X: len(estimator(**options).fit(X).subcluster_centers_)

    def betulars(X):
        # It raises its threshold and rebuilds whenever the leaves are full.
        options = {"capacity": 50, "maxleaves": 2000, "threshold": threshold}
        return peer("betulars").Betula(X.astype(float), **options).num_clusters

    peers = {"scikit-learn": fit(sklearn.cluster.Birch)} | ({} if k else {"betulars": betulars})
    job = "Birch" if k else "Birch tree"
    return Race(job, f"{name}, threshold {threshold}", load, fit(Birch), peers, subclusters)


def sizes(X, labels):
    counts = np.unique(to_host(labels), return_counts=True)[1]
    return f"{len(counts):,} clusters, the largest of {counts.max():,}"


def alone(job, model, n):
    return Race(job, f"{n:,} x 3 blobs", blobs(n, 3, 100), model.fit_predict, quality=sizes)


RACES = [
    spectral("letter[:10000]", real("letter", 10_000), 26),
    spectral("fashion_mnist[:10000]", real("fashion_mnist", 10_000), 10),
    spectral("20,000 x 3 blobs", blobs(20_000, 3, 100), 8),
    spectral("200,000 x 3 blobs", blobs(200_000, 3, 100), 8, ["lobpcg"]),
    *(spectral(f"{n:,} x 2 moons", moons(n), 2, ["arpack"]) for n in (10_000, 200_000)),
    spectral("100,000 x 3 swiss roll", swiss_roll(100_000), 8, ["arpack"]),
    spectral("30,000 x 2 spiral", spiral(30_000), 4, ["arpack"]),
    birch("110,000 x 3 blobs", blobs(110_000, 3, 100), 1.0, 100),
    birch("1,100,000 x 3 blobs", blobs(1_100_000, 3, 100), 1.0, 100),
    birch("letter", real("letter"), 3.0, 26),
    birch("110,000 x 3 blobs", blobs(110_000, 3, 100), 1.0, None),
    *(birch("fashion_mnist[:10000]", real("fashion_mnist", 10_000), t, None) for t in (500, 1000)),
    *(alone("MDCA", MDCA(0.5, 10, 0.3, 20), n) for n in (20_000, 200_000)),
    *(alone("DIANA", DIANA(8), n) for n in (2_000, 20_000)),
    *(alone("DIANA, whole tree", DIANA(8, compute_full_tree=True), n) for n in (2_000, 20_000)),
    *(alone("CURE", CURE(100), n) for n in (20_000, 200_000)),
]
