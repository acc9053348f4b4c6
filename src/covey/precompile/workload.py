"""Calls that between them need every common kernel, in each form that an input can give it."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import has_fit_parameter

import covey
from covey import metrics
from covey.ops.dispatch import CONVERTED_TYPES

FLOATS = np.float64, np.float32


class Case(NamedTuple):
    X: np.ndarray
    weights: np.ndarray | None
    metric: str

    def fit(self, model: Any, y: np.ndarray | None = None) -> None:
        """Fit with whichever of the metric and the weights the model takes, and predict."""
        if "metric" in model.get_params():
            model.set_params(metric=self.metric)
        takes_weights = has_fit_parameter(model, "sample_weight")
        model.fit(self.X, y, **({"sample_weight": self.weights} if takes_weights else {}))
        for method, dtype in itertools.product(("predict", "transform", "predict_proba"), FLOATS):
            if hasattr(model, method):
                getattr(model, method)(self.X[:700].astype(dtype))


def cases(*shapes: tuple[int, int]) -> Iterator[Case]:
    random = np.random.default_rng(0)
    for (n, d), dtype in itertools.product(shapes, FLOATS):
        # Falling variances give wide rows the principal directions that some searches use.
        X = 4 * random.normal(size=(8, d))[np.arange(n) % 8] + random.normal(size=(n, d))
        X = (X / (1 + np.arange(d) / 4)).astype(dtype)
        yield Case(X, None, "euclidean")
        yield Case(X, random.integers(3, size=n).astype(float), "euclidean")
        yield Case(X, None, "cosine")


def centers() -> None:
    for case, k in itertools.product(cases((6000, 3), (6000, 24), (6000, 300)), (8, 200)):
        case.fit(covey.KMeans(k, max_iter=12, random_state=0))
        case.fit(covey.MiniBatchKMeans(k, max_iter=1, random_state=0))


def density() -> None:
    for case in cases((3000, 3), (3000, 24), (3000, 200)):
        case.fit(covey.DBSCAN(0.5 if case.metric == "euclidean" else 0.01))
        case.fit(covey.HDBSCAN(store_centers="both"))
        case.fit(covey.HDBSCAN(300))
        for dtype in FLOATS:
            covey.nearest_neighbors(case.X[:300].astype(dtype), 200, case.X, metric=case.metric)
            covey.radius_counts(case.X[:300].astype(dtype), 1.0, case.X, metric=case.metric)


def matrices() -> None:
    for case in cases((700, 3), (700, 100)):
        labels = np.arange(len(case.X)) % 8
        for count, dtype in itertools.product((9, 99), FLOATS):
            covey.pairwise_distances(case.X, case.X[:count].astype(dtype), case.metric)
        metrics.silhouette_score(case.X, labels, metric=case.metric)
        metrics.davies_bouldin_score(case.X, labels)
        case.fit(covey.KMedoids(random_state=0))
        case.fit(covey.KMedians(random_state=0))
        case.fit(covey.DIANA())


def conversions() -> None:
    for X in (np.ones((3000, 4), dtype) for dtype in CONVERTED_TYPES):
        for layout in X, np.asfortranarray(X), X[:, ::2]:
            covey.pairwise_distances(layout, X[:1, : layout.shape[1]].astype(float))


def sequential() -> None:
    for case in cases((3000, 3), (700, 100)):
        case.fit(covey.Birch())
        case.fit(covey.CURE())
        case.fit(covey.MDCA(max_seed_size=3, min_density=1))
        case.fit(covey.Canopy())
        case.fit(covey.LVQ(max_iter=1, random_state=0), np.arange(len(case.X)) % 8)


def mixtures() -> None:
    for case in cases((3000, 3), (3000, 40)):
        case.fit(covey.BisectingKMeans(random_state=0))
        for kind in "full", "tied", "diag", "spherical":
            case.fit(covey.GaussianMixture(3, covariance_type=kind, max_iter=1, random_state=0))


def trees() -> None:
    for case in cases((2500, 3), (2500, 100)):
        for method in "single", "complete", "average", "ward", "centroid":
            if case.metric == "euclidean" or method not in ("ward", "centroid"):
                case.fit(covey.AgglomerativeClustering(linkage=method))


def graphs() -> None:
    for case in cases((1000, 3)):
        case.fit(covey.SpectralClustering(20, random_state=0))
        case.fit(
            covey.AgglomerativeClustering(
                connectivity=covey.kneighbors_graph(case.X, 3), linkage="single"
            )
        )
    # A long graph takes the multigrid preconditioner.
    covey.SpectralClustering(2, random_state=0).fit(np.arange(5000.0)[:, None])


# The longest come first, and those that reuse the others' kernels last.
PARTS: list[Callable[[], None]] = [
    density,
    centers,
    matrices,
    mixtures,
    sequential,
    trees,
    graphs,
    conversions,
]
