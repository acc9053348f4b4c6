import sklearn.cluster

import covey
from bench.inputs import blobs, real
from bench.race import Race, peer
from covey.ops import to_host


def total_height(X, heights):
    return f"heights sum to {to_host(heights).sum(dtype=float):.7g}"


def summary(X, labels):
    labels = to_host(labels)
    return f"{labels.max() + 1:,} clusters, {(labels < 0).mean():.1%} noise"


def tree_race(method, name, load, *peers):
    entrants = {
        "fastcluster": lambda X: peer("fastcluster").linkage(X, method)[:, 2],
        "fastcluster vector": lambda X: peer("fastcluster").linkage_vector(X, method)[:, 2],
        "quitefastmst": lambda X: peer("quitefastmst").mst_euclid(X)[0],
    }

    def own(X):
        return covey.linkage(X, method)[:, 2]

    chosen = {who: entrants[who] for who in peers}
    return Race(f"{method} linkage", name, load, own, chosen, total_height)


def density_race(name, load, *peers):
    entrants = {
        # Its min_samples leaves out the row itself.
        "fast_hdbscan": lambda X: (
            peer("fast_hdbscan").HDBSCAN(min_cluster_size=15, min_samples=14).fit_predict(X)
        ),
        "scikit-learn": lambda X: sklearn.cluster.HDBSCAN(15, copy=True).fit_predict(X),
    }

    def own(X):
        return covey.HDBSCAN(15).fit_predict(X)

    return Race("HDBSCAN", f"{name}, 15", load, own, {who: entrants[who] for who in peers}, summary)


def growing(n):
    """The same blobs at n rows and at ten times as many."""
    return [(f"{rows:,} x 3 blobs", blobs(rows, 3, 100)) for rows in (n, 10 * n)]


LETTER = "letter", real("letter")
FASHION = "fashion_mnist[:5000]", real("fashion_mnist", 5000)
CITIES = "geonames_cities", real("geonames_cities")
# fastcluster takes minutes, or more memory than there is, on the larger blobs.
RACES = [
    tree_race("ward", *LETTER, "fastcluster vector"),
    tree_race("ward", *FASHION, "fastcluster"),
    tree_race("ward", *growing(20_000)[0], "fastcluster vector"),
    tree_race("ward", *growing(20_000)[1]),
    tree_race("average", *LETTER, "fastcluster"),
    tree_race("average", *FASHION, "fastcluster"),
    *(tree_race(method, *growing(10_000)[0], "fastcluster") for method in ("average", "complete")),
    *(tree_race(method, *growing(10_000)[1]) for method in ("average", "complete")),
    *(
        tree_race("single", *x, "quitefastmst")
        for x in (LETTER, FASHION, CITIES, *growing(100_000))
    ),
    density_race(*LETTER, "fast_hdbscan", "scikit-learn"),
    *(density_race(*x, "fast_hdbscan") for x in (CITIES, *growing(100_000))),
]
