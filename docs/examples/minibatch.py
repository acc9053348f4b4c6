"""KMeans against MiniBatchKMeans: the time, the rows that they disagree on, and their scores."""

from timeit import repeat

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_blobs

import covey
from covey import metrics, plot


def draw(n=1_000_000):
    centers = [(x + y % 2 / 2, 0.9 * y) for x in range(4) for y in range(3)]
    X, truth = make_blobs(n, centers=centers, cluster_std=0.25, random_state=0)
    start, _ = covey.kmeans_plusplus(X, 12, random_state=0)  # one start, so the labels correspond
    full = covey.KMeans(12, init=start)
    mini = covey.MiniBatchKMeans(12, init=start, random_state=0)

    figure, axes = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
    for model, ax in zip((full, mini), axes, strict=False):
        # The first fit may compile its kernels.
        seconds = min(repeat(lambda model=model: model.fit(X), number=1, repeat=3))
        agreement = metrics.adjusted_rand_score(truth, model.labels_)
        plot.clusters(X, model, legend=False, ax=ax).set_title(
            f"{type(model).__name__}: {1000 * seconds:.0f} ms\n"
            f"cost {model.inertia_:,.0f}, adjusted Rand index {agreement:.3f}"
        )
    differ = full.labels_ != mini.labels_
    plot.clusters(X, np.where(differ, 3, -1), legend=False, ax=axes[2])
    axes[2].set_title(f"{differ.mean():.1%} of the {n:,} rows differ")
    return figure


if __name__ == "__main__":
    draw()
    plt.show()
