"""BIRCH: `threshold` sets the size of the subclusters, and `branching_factor` the tree's width."""

from timeit import repeat

import matplotlib.pyplot as plt
from sklearn.datasets import make_blobs

import covey
from covey import metrics, plot


def draw(n=50_000):
    centers = [(4 * x, 4 * y) for x in range(4) for y in range(3)]
    X, truth = make_blobs(n, centers=centers, cluster_std=0.7, random_state=0)

    figure, axes = plt.subplots(2, 3, figsize=(13, 7.5), layout="constrained")
    for branching, row in zip((3, 50), axes, strict=True):
        # The last is too large: whole blobs share a subcluster, and Birch warns.
        for threshold, ax in zip((0.5, 1.0, 2.5), row, strict=True):
            model = covey.Birch(threshold=threshold, branching_factor=branching, n_clusters=12)
            # The first fit may compile its kernels.
            seconds = min(repeat(lambda model=model: model.fit(X), number=1, repeat=3))
            means = model.subcluster_centers_
            plot.clusters(X, model.labels_, centers=means, legend=False, ax=ax)
            ax.set(xticks=[], yticks=[])
            ax.set_title(
                f"threshold={threshold}, branching_factor={branching}\n"
                f"{len(means)} subclusters, {1000 * seconds:.0f} ms, "
                f"ARI {metrics.adjusted_rand_score(truth, model.labels_):.2f}"
            )
    return figure


if __name__ == "__main__":
    draw()
    plt.show()
