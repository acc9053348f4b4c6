"""A first KMeans: group 178 wines by their chemistry, without knowing how many kinds there are."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_wine
from sklearn.preprocessing import StandardScaler

import covey
from covey import metrics, plot


def draw(n=178):
    X, cultivars = (part[:n] for part in load_wine(return_X_y=True))
    X = StandardScaler().fit_transform(X)  # or the column with the largest units would decide
    found = covey.select_k(X, range(2, 10), random_state=0)
    agreement = metrics.adjusted_rand_score(cultivars, found.model.labels_)

    figure, axes = plt.subplots(1, 3, figsize=(14, 4.2), layout="constrained")
    plot.k_curves(found, ax=axes[0])
    plot.clusters(X, found.model, ax=axes[1])
    axes[1].set_title(f"adjusted Rand index with the cultivars: {agreement:.2f}")
    plot.silhouette(X, found.model, ax=axes[2])
    return figure


if __name__ == "__main__":
    draw()
    plt.show()
