"""Every metric, with rows that suit it and its distances from code that covey does not share."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import rel_entr
from sklearn.metrics.pairwise import haversine_distances

from tests.reference import blobs, lattice

NAMES = [
    *("euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski-1.5", "minkowski-3"),
    *("seuclidean", "mahalanobis", "cosine", "correlation", "jaccard", "hamming", "kl"),
    *("jensenshannon", "haversine", "haversine-km"),
]
SYMMETRIC = [name for name in NAMES if name != "kl"]


class Case(NamedTuple):
    metric: str
    params: dict
    X: np.ndarray

    def distances(self, X, Y):
        X, Y = X.astype(float), Y.astype(float)
        if self.metric == "kl":
            X, Y = X / X.sum(axis=1, keepdims=True), Y / Y.sum(axis=1, keepdims=True)
            return rel_entr(X[:, None], Y).sum(axis=2)
        if self.metric == "haversine" and self.params:
            return 6371.0088 * haversine_distances(np.radians(X), np.radians(Y))
        if self.metric == "haversine":
            return haversine_distances(X, Y)
        return cdist(X, Y, self.metric.replace("manhattan", "cityblock"), **self.params)

    def own_distances(self):
        distances = self.distances(self.X, self.X)
        np.fill_diagonal(distances, 0)
        return distances


def case(name, n, d, dtype=np.float64):
    metric, _, option = name.partition("-")
    random, X, params = np.random.default_rng(d), blobs(n, d, seed=d, spread=2), {}
    match metric:
        case "minkowski":
            params = {"p": float(option)}
        case "seuclidean":
            params = {"V": random.uniform(0.1, 10, d)}
        case "mahalanobis":
            root = random.normal(size=(d, d))
            params = {"VI": root @ root.T}
        case "jaccard":
            X = X > 0
        case "hamming":
            X = np.round(X / 8) if d > 4 else lattice(n, d, size=6)
        case "kl":
            X = np.abs(X)
        case "jensenshannon":
            X = np.where(np.arange(d) < 2, np.abs(X), np.maximum(X, 0))
        case "haversine":
            # Around the poles and across the date line.
            X = (X[:, :2] * [9, 25] + [90, 180]) % [180, 360] - [90, 180]
            X, params = (X, {"unit": "km"}) if option else (np.radians(X), {})
    return Case(metric, params, X.astype(dtype))


def radius_between(distances, share):
    """A radius that about `share` of the distances are within, and that none is close to."""
    values = np.unique(distances)
    values = values[np.searchsorted(values, np.quantile(distances, share)) :]
    first = np.argmax(np.diff(values) > 1e-7 * values[1:])
    return (values[first] + values[first + 1]) / 2
