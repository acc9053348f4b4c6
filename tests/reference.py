"""Answers by float64 brute force, which share no code with covey."""

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist


def blobs(n, d, k=5, seed=0, spread=1.0, dtype=np.float64):
    random = np.random.default_rng(seed)
    centers = random.uniform(-10, 10, (k, d))
    return (centers[random.integers(k, size=n)] + spread * random.normal(size=(n, d))).astype(dtype)


def flat_blobs(n, d, seed=0, dtype=np.float64):
    """Wide rows whose variance lies in a few directions, as that of real data does."""
    random = np.random.default_rng(seed)
    X = blobs(n, 6, seed=seed) @ random.normal(size=(6, d)) + 0.3 * random.normal(size=(n, d))
    return X.astype(dtype)


def lattice(n, d, seed=0, size=4, dtype=np.float64):
    """Small integers, so that there are duplicates and exact ties everywhere."""
    return np.random.default_rng(seed).integers(size, size=(n, d)).astype(dtype)


def nearest_center(X, centers):
    return cdist(X, centers, "sqeuclidean").argmin(axis=1)


def lloyd(X, centers, iterations, weights=None):
    X, centers = np.asarray(X, float), np.array(centers, float)
    weights = np.ones(len(X)) if weights is None else weights
    for _ in range(iterations):
        labels = nearest_center(X, centers)
        for c in range(len(centers)):
            centers[c] = np.average(X[labels == c], axis=0, weights=weights[labels == c])
    return centers, nearest_center(X, centers)


def dbscan(X, eps, min_samples, weights=None, distances=None):
    """Labels and core rows. A border point tied between cores takes the first by coordinates."""
    distances = cdist(X, X) if distances is None else distances
    weights = np.ones(len(X)) if weights is None else weights
    near = distances <= eps
    cores = np.flatnonzero((near @ weights >= min_samples) & (weights > 0))
    labels = np.full(len(X), -1)
    if cores.size:
        labels[cores] = connected_components(near[np.ix_(cores, cores)], directed=False)[1]
        ordered = cores[np.lexsort(X[cores].T[::-1])]
        nearest = ordered[distances[:, ordered].argmin(axis=1)]
        labels = np.where(near[np.arange(len(X)), nearest], labels[nearest], -1)
    return labels, cores


def as_sets(labels):
    """A labeling as a set of clusters, with the noise apart."""
    labels = np.asarray(labels)
    return {(c < 0, frozenset(np.flatnonzero(labels == c))) for c in np.unique(labels)}
