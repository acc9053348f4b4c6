import numpy as np
import sklearn.cluster

import covey
from bench.inputs import blobs, flower, real, uniform
from bench.race import Race, peer
from covey.config import thread_count
from covey.ops import to_host


def summary(X, result):
    labels, cores = to_host(result[0]), result[1]
    return f"{len(np.unique(labels[labels >= 0])):,} clusters, {cores:,} cores"


def race(name, load, eps, min_samples, peers=("scikit-learn", "intelex", "dbscan"), **options):
    def fit(library):
        def run(X):
            model = library().DBSCAN(eps, min_samples=min_samples, n_jobs=thread_count(), **options)
            return model.fit(X).labels_, len(model.core_sample_indices_)

        return run

    def package(X):
        labels, is_core = peer("dbscan").DBSCAN(X.astype(float), eps=eps, min_samples=min_samples)
        return labels, is_core.sum()

    entrants = {
        "scikit-learn": fit(lambda: sklearn.cluster),
        "intelex": fit(lambda: peer("sklearnex.cluster")),
        "dbscan": package,
    }
    job = " ".join(["DBSCAN", *options.values()])
    chosen = {name: entrants[name] for name in peers}
    return Race(job, f"{name}, eps {eps}, {min_samples}", load, fit(lambda: covey), chosen, summary)


# intelex compares all pairs, which takes minutes on the long inputs; dbscan stops at 20 columns.
TREES, WIDE = ("scikit-learn", "dbscan"), ("scikit-learn", "intelex")
RACES = [
    race("geonames_cities", real("geonames_cities"), 0.3, 10, TREES),
    race("1,000,000 x 3 blobs", blobs(1_000_000, 3, 100), 0.25, 10, TREES),
    race("letter", real("letter"), 3.1, 10),
    race("fashion_mnist[:20000]", real("fashion_mnist", 20_000), 1000, 5, WIDE),
    race("flower, 50,000 x 48", flower(50_000, 4), 20, 10, WIDE),
    race("1,000,000 x 2 uniform", uniform(1_000_000, 2), 0.3, 5, ["dbscan"]),
    race(
        "fashion_mnist[:20000]", real("fashion_mnist", 20_000), 0.04, 5, WIDE[:1], metric="cosine"
    ),
]
