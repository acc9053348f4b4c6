"""Every method on six kinds of data, with the time of each fit."""

import re
from timeit import repeat

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.preprocessing import scale

import covey
from covey import plot


def datasets(n):
    """Each set's rows, their classes, and an `eps` that suits them once they are scaled."""
    blobs, classes = make_blobs(n, random_state=170)
    return {
        "circles": (*make_circles(n, noise=0.05, factor=0.5, random_state=0), 0.2),
        "moons": (*make_moons(n, noise=0.06, random_state=0), 0.2),
        "blobs": (blobs, classes, 0.2),
        "stretched": (blobs @ [[0.6, -0.6], [-0.4, 0.8]], classes, 0.12),
        "unlike densities": (*make_blobs(n, cluster_std=[1, 2.5, 0.5], random_state=170), 0.13),
        "noise": (np.random.default_rng(0).random((n, 2)), np.zeros(n, int), 0.25),
    }


def methods(k, eps, n):
    seeded = {"random_state": 0}
    return [
        covey.KMeans(k, **seeded),
        covey.MiniBatchKMeans(k, **seeded),
        covey.BisectingKMeans(k, **seeded),
        covey.KMedoids(k, **seeded),
        covey.KMedians(k, **seeded),
        covey.Canopy(t2=1.7, moving_centers=True),
        covey.LVQ(8, **seeded),  # the only one that is shown the classes
        covey.GaussianMixture(k, n_init=3, **seeded),
        covey.DBSCAN(eps, min_samples=15),
        covey.HDBSCAN(max(5, n // 20), min_samples=15),
        covey.MDCA(eps, min_density=15),
        covey.AgglomerativeClustering(k),
        covey.DIANA(k),
        covey.Birch(threshold=0.2, n_clusters=k),
        covey.CURE(k, shrink=0.2, remove_outliers=True),
        covey.SpectralClustering(k, **seeded),
    ]


def draw(n=3000, repeats=3):
    figure, axes = plt.subplots(6, 16, figsize=(20, 8.2))
    figure.subplots_adjust(0.026, 0.005, 0.998, 0.935, wspace=0.04, hspace=0.04)
    for (name, (X, y, eps)), row in zip(datasets(n).items(), axes, strict=True):
        X, k = scale(X), 2 if y.max() == 1 else 3
        for model, ax in zip(methods(k, eps, n), row, strict=True):
            # The first fit may compile its kernels.
            seconds = min(repeat(lambda m=model, X=X, y=y: m.fit(X, y), number=1, repeat=repeats))
            predicts = isinstance(model, covey.LVQ | covey.GaussianMixture)
            labels = model.predict(X) if predicts else model.labels_
            plot.clusters(X, labels, size=1.6, legend=False, ax=ax)
            ax.set(xticks=[], yticks=[], xlim=(-2.8, 2.8), ylim=(-3.1, 2.7), aspect="auto")
            ax.text(0.03, 0.02, f"{1000 * seconds:.1f} ms", transform=ax.transAxes)
            if name == "circles":
                title = type(model).__name__.replace("LVQ", "LVQ\n(supervised)")
                ax.set_title(re.sub("(?<=[a-z])(?=KM|Mix|Clu)", "\n", title), size=12)
        row[0].set_ylabel(name.replace(" ", "\n"), size=12)
    return figure


if __name__ == "__main__":
    draw()
    plt.show()
