"""Spectral clustering follows shapes that are not convex, which KMeans can only cut across."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_circles, make_moons

import covey
from covey import plot


def spirals(n):
    random = np.random.default_rng(0)
    turn = np.sqrt(random.uniform(1, 50, n))
    points = turn * np.exp(1j * (turn + np.arange(n) * 2 * np.pi / 3))
    return np.column_stack([points.real, points.imag]) + random.normal(0, 0.15, (n, 2))


def draw(n=3000):
    shapes = [
        (make_moons(n, noise=0.08, random_state=0)[0], 2),
        (make_circles(n, noise=0.06, factor=0.5, random_state=0)[0], 2),
        (spirals(n), 3),
    ]
    figure, axes = plt.subplots(2, 3, figsize=(11, 7), layout="constrained")
    for method, row in zip((covey.KMeans, covey.SpectralClustering), axes, strict=True):
        for (X, k), ax in zip(shapes, row, strict=True):
            plot.clusters(X, method(k, random_state=0).fit(X), legend=False, ax=ax)
            ax.set(title=f"{method.__name__}({k})", xticks=[], yticks=[])
    return figure


if __name__ == "__main__":
    draw()
    plt.show()
