"""DBSCAN: too small an `eps` shatters the clusters, and too large a one joins them."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_moons

import covey
from covey import plot


def draw(n=1500):
    moons, _ = make_moons(n, noise=0.07, random_state=0)
    X = np.vstack([moons, np.random.default_rng(0).uniform((-1.5, -1), (2.5, 1.5), (n // 8, 2))])

    figure, axes = plt.subplots(2, 4, figsize=(15, 6.5), layout="constrained")
    for min_samples, row in zip((4, 20), axes, strict=True):
        suggested = covey.suggest_eps(X, min_samples=min_samples)
        plot.eps_curve(suggested, ax=row[0])
        for eps, ax in zip(suggested.eps * np.array([0.5, 1, 2.5]), row[1:], strict=True):
            model = covey.DBSCAN(eps, min_samples=min_samples).fit(X)
            plot.clusters(X, model, size=3.5, legend=ax is axes[1, 2], ax=ax)
            ax.set(xticks=[], yticks=[])
            ax.set_title(
                f"eps={eps:.2g}, min_samples={min_samples}\n"
                f"clusters: {model.labels_.max() + 1}, noise: {np.mean(model.labels_ < 0):.0%}"
            )
    return figure


if __name__ == "__main__":
    draw()
    plt.show()
