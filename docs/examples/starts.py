"""Five starts for KMeans. Lloyd's algorithm cannot move a center far, so the start matters."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_blobs

import covey
from covey import plot


def draw(n=10_000, seeds=20):
    centers = [(x, y) for x in range(7) for y in range(7)]
    X, _ = make_blobs(n, centers=centers, cluster_std=0.13, random_state=0)
    starts = {
        "random": {"n_clusters": 49, "init": "random", "refine": False},
        "k-means++": {"n_clusters": 49, "init": "k-means++", "refine": False},
        "k-means||": {"n_clusters": 49, "init": "k-means||", "refine": False},
        "Canopy": {
            "n_clusters": None,
            "init": covey.Canopy(t2=0.7, moving_centers=True),
            "refine": False,
        },
        "k-means++, refined (the default)": {"n_clusters": 49},
    }
    best = covey.KMeans(49, init=centers).fit(X).inertia_

    figure, axes = plt.subplots(2, 3, figsize=(12, 8), layout="constrained")
    for place, (name, options) in enumerate(starts.items()):
        fits = [covey.KMeans(n_init=1, random_state=s, **options).fit(X) for s in range(seeds)]
        costs = np.array([model.inertia_ for model in fits]) / best
        typical = fits[np.argsort(costs)[seeds // 2]]
        ax = plot.clusters(X, typical, legend=False, ax=axes.flat[place])
        ax.set(title=f"{name}: k = {len(typical.cluster_centers_)}", xticks=[], yticks=[])
        axes[1, 2].plot(costs, [name.split(" (")[0].replace(", ", ",\n")] * seeds, "o", alpha=0.4)
    axes[1, 2].set(title=f"{seeds} seeds each", xlabel="cost, over that from the true centers")
    axes[1, 2].invert_yaxis()
    return figure


if __name__ == "__main__":
    draw()
    plt.show()
