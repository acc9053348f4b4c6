import numpy as np
import sklearn.metrics

from bench.inputs import real
from bench.race import Race
from covey import metrics
from covey.ops import namespace

AGREEMENTS = [
    *("adjusted_mutual_info_score", "adjusted_rand_score", "completeness_score"),
    *("fowlkes_mallows_score", "homogeneity_score", "mutual_info_score"),
    *("normalized_mutual_info_score", "rand_score", "v_measure_score"),
]


def value(X, score):
    return f"{score:.7g}"


def bands(values, k):
    """Labels that cut the values into `k` bands of equal size."""
    xp = namespace(values)
    return xp.argsort(xp.argsort(values)) * k // len(values)


def race(job, title, load, score, arguments):
    def entrant(library):
        return lambda X: getattr(library, score)(*arguments(X))

    return Race(
        job, title, load, entrant(metrics), {"scikit-learn": entrant(sklearn.metrics)}, value
    )


def of_rows(score, name, k, rows=None):
    """The labels travel as a last column, so that a part of the input is still an input."""

    def load():
        X = real(name, rows)()
        return np.c_[X, bands(X.sum(axis=1), k).astype(X.dtype)]

    title = f"{name}[:{rows}], k={k}" if rows else f"{name}, k={k}"
    job, title = ("silhouette", title) if rows else ("other scores", f"{score}, {title}")
    return race(job, title, load, score, lambda X: (X[:, :-1], X[:, -1].astype(int)))


def of_labels(score, name, k):
    def load():
        X = real(name)()
        return np.c_[bands(X[:, X.shape[1] // 2], k), bands(X.sum(axis=1), k + 1)]

    return race("other scores", f"{score}, {name}, k={k}", load, score, lambda X: X.T)


INPUTS = {"geonames_cities": 100, "letter": 26, "fashion_mnist": 10}
RACES = [
    *(of_rows("silhouette_score", name, k, 20_000) for name, k in INPUTS.items()),
    *(
        of_rows(score, name, k)
        for score in ("calinski_harabasz_score", "davies_bouldin_score")
        for name, k in INPUTS.items()
    ),
    *(of_labels(score, name, k) for score in AGREEMENTS for name, k in INPUTS.items()),
]
