import warnings

import numpy as np
import sklearn.mixture
from sklearn.exceptions import ConvergenceWarning

from bench.inputs import blobs, real
from bench.race import Race, peer
from covey.partition.canopy import Canopy
from covey.partition.kmedians import KMedians
from covey.partition.lvq import LVQ
from covey.partition.medoids.estimator import KMedoids
from covey.partition.mixture.estimator import GaussianMixture

STEPS = 20
MILLION = "1,000,000 x 16 blobs", blobs(1_000_000, 16, 100)


def mixture(name, load, k, kind="full"):
    def fit(estimator):
        def run(X):
            d, rows = X.shape[1], np.random.default_rng(0).choice(len(X), k, replace=False)
            unit = np.tile(np.eye(d), (k, 1, 1)) if kind == "full" else np.ones((k, d))
            start = {
                "weights_init": np.full(k, 1 / k),
                "means_init": X[rows],
                "precisions_init": unit / float(X[:1000].var()),
                "init_params": "random_from_data",  # the cheapest, should a peer still run it
            }
            options = {"covariance_type": kind, "reg_covar": 1e-3, "max_iter": STEPS, "tol": 0}
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                return estimator(k, **start, **options).fit(X).lower_bound_

        return run

    return Race(
        "GaussianMixture",
        f"{name}, k={k}, {kind}",
        load,
        fit(GaussianMixture),
        {"scikit-learn": fit(sklearn.mixture.GaussianMixture)},
        lambda X, bound: f"log likelihood {bound:.5f}",
    )


def medoids(name, load, k):
    def fit(library):
        return lambda X: library()(k, metric="euclidean", random_state=0).fit(X).inertia_

    peers = {"kmedoids": fit(lambda: peer("kmedoids").KMedoids)}
    covey = fit(lambda: KMedoids)
    return Race(
        "KMedoids", f"{name}, k={k}", load, covey, peers, lambda X, cost: f"cost {cost:.5g}"
    )


def canopy(job, **options):
    def fit(X):
        return Canopy(**options).fit(X).n_clusters_

    return Race(job, *MILLION, fit, quality=lambda X, count: f"{count} canopies")


def medians(X):
    return KMedians(100, random_state=0).fit(X).inertia_


def quadrants(X):
    return 2 * (X[:, 0] > 0) + (X[:, 1] > 0)


def prototypes(X):
    return LVQ(25, random_state=0).fit(X, quadrants(X))


RACES = [
    mixture("letter", real("letter", dtype=np.float64), 26),
    mixture("photo_china", real("photo_china", dtype=np.float64), 16),
    mixture("fashion_mnist[:10000]", real("fashion_mnist", 10_000, np.float64), 10, "diag"),
    medoids("letter[:10000]", real("letter", 10_000), 26),
    medoids("fashion_mnist[:5000]", real("fashion_mnist", 5000), 10),
    canopy("Canopy"),
    canopy("Canopy, moving", moving_centers=True),
    Race("KMedians", *MILLION, medians, quality=lambda X, cost: f"cost {cost:.5g}"),
    Race(
        "LVQ", *MILLION, prototypes, quality=lambda X, m: f"accuracy {m.score(X, quadrants(X)):.3f}"
    ),
]
