"""Agglomerative clustering (AGNES) under each linkage, and along a graph of neighbors."""

import matplotlib.pyplot as plt
from sklearn.datasets import make_blobs, make_moons, make_swiss_roll

import covey
from covey import plot

LINKAGES = ["single", "complete", "average", "weighted", "centroid", "ward"]


def draw(n=1500):
    moons, _ = make_moons(n, noise=0.05, random_state=0)
    blobs, _ = make_blobs(n, cluster_std=[1.0, 2.5, 0.5], random_state=170)
    figure = plt.figure(figsize=(13, 10), layout="constrained")
    top, bottom = figure.subfigures(2, height_ratios=[3, 2])
    for linkage, axes in zip(LINKAGES, top.subplots(3, 6).T, strict=True):
        for X, k, ax in [(moons, 2, axes[0]), (blobs, 3, axes[1])]:
            model = covey.AgglomerativeClustering(k, linkage=linkage).fit(X)
            plot.clusters(X, model, size=2.5, ax=ax)
        plot.dendrogram(model, max_leaves=15, ax=axes[2])
        axes[0].set_title(linkage)
        plt.setp(axes, xticks=[], yticks=[], xlabel="", ylabel="")

    roll, _ = make_swiss_roll(n, noise=0.05, random_state=0)
    roll[:, 1] /= 2
    graphs = {
        "Ward's clusters cross the folds of a swiss roll": None,
        "with connectivity to 10 neighbors, they follow it": covey.kneighbors_graph(roll, 10),
    }
    for (title, graph), ax in zip(graphs.items(), bottom.subplots(1, 2), strict=True):
        labels = covey.AgglomerativeClustering(6, connectivity=graph).fit_predict(roll)
        plot.clusters(roll[:, [0, 2]], labels, ax=ax).set(title=title, xticks=[], yticks=[])
    return figure


if __name__ == "__main__":
    draw()
    plt.show()
