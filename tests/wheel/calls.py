"""Calls every public estimator and function, and prints each kernel that had to be compiled.

Its inputs share nothing with `covey.precompile.workload`.
"""

import inspect
import itertools
import tempfile
import warnings
from pathlib import Path

import numpy as np
from numba.core import event

import covey
from tests.contract.cases import ESTIMATORS, METHODS, make, parameters, takes_weights

SHAPES = [(40, 2), (150, 4), (900, 1), (2600, 10), (1300, 50), (1100, 400), (24_000, 5)]
QUADRATIC = (covey.DIANA, covey.KMedoids, covey.AgglomerativeClustering)
OPTIONS = {
    "linkage": ["single", "average", "weighted", "complete", "centroid"],
    "covariance_type": ["tied", "diag", "spherical"],
    "n_clusters": [30],
    "min_samples": [35],
    "max_seed_size": [4],
    "moving_centers": [True],
    "assign_labels": ["discretize"],
}


def inputs():
    random = np.random.default_rng(1)
    for (n, d), dtype in itertools.product(SHAPES, (np.float32, np.float64)):
        X = (random.random((n, d)) + 3 * random.random((5, d))[np.arange(n) % 5] - 2).astype(dtype)
        yield X
        if d == 50:  # duplicates, and a fill value in many rows
            X = X[np.arange(n) % 900]
            X[::3, 1] = 1e30
            yield X
    X = random.random((3000, 6)) * 50
    yield from (np.asfortranarray(X), X.astype(int), X.astype(np.float16), X.astype("f4")[:, ::2])


def fit_and_predict(kind, X, weights, metric, options):
    if metric != "euclidean":
        if "metric" not in parameters(kind) or options.get("linkage") == "centroid":
            return
        is_ward = kind is covey.AgglomerativeClustering
        options = {"metric": metric} | ({"linkage": "average"} if is_ward else {}) | options
    if weights is not None and not takes_weights(kind):
        return
    y, extra = np.arange(len(X)) % 3, {} if weights is None else {"sample_weight": weights}
    model = make(kind, unit=0.1, **options).fit(X, y, **extra)
    for name, dtype in itertools.product((*METHODS, "score"), (np.float32, np.float64)):
        if hasattr(model, name):
            for new in X[:1].astype(dtype), X[:300].astype(dtype):
                getattr(model, name)(*(new, y[: len(new)])[: 1 + (name == "score")])
    if hasattr(model, "partial_fit"):
        model.partial_fit(X[:200])


def call(function, X, weights, metric):
    labels, names = np.arange(len(X)) % 3, inspect.signature(function).parameters
    known = {"X": X, "n_neighbors": 7, "radius": 0.5, "n_clusters": 3, "ks": [2, 3]}
    known |= {"sample_weight": weights, "metric": metric}
    required = [name for name, p in names.items() if p.default is p.empty and "label" in name]
    given = {name: known[name] for name in known.keys() & names} | dict.fromkeys(required, labels)
    function(**given)
    if "Y" in names:
        for dtype in np.float32, np.float64:
            function(**given | {"Y": X[::-1].astype(dtype)})
            function(
                **given
                | {"Y": X[:9].astype(dtype), **dict.fromkeys(given.keys() & {"sample_weight"})}
            )


def call_everything():
    public = [getattr(module, name) for module in (covey, covey.metrics) for name in module.__all__]
    others = (covey.save, covey.load, covey.config_context)
    functions = [f for f in public if inspect.isfunction(f) and f not in others]
    for X in inputs():
        counts = np.arange(len(X)) % 4
        for weights, metric in (None, "euclidean"), (counts, "euclidean"), (None, "cosine"):
            if metric == "cosine" and X.shape[1] == 1:  # there are only two directions
                continue
            for kind in ESTIMATORS:
                if len(X) < 5000 or kind not in QUADRATIC:
                    changes = [
                        {k: v} for k in OPTIONS.keys() & parameters(kind) for v in OPTIONS[k]
                    ]
                    for options in [{}, *changes] if weights is None and len(X) < 5000 else [{}]:
                        fit_and_predict(kind, X, weights, metric, options)
            for function in functions:
                call(function, X[:2600], weights if weights is None else weights[:2600], metric)
    with tempfile.TemporaryDirectory() as folder:
        covey.save(covey.KMeans(3).fit(X), Path(folder, "model"))
        covey.load(Path(folder, "model")).predict(X)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with event.install_recorder("numba:compile") as recorder:
        call_everything()
    for _, found in recorder.buffer:
        kernel = found.data["dispatcher"]
        if found.is_start and kernel.targetoptions.get("nogil"):
            print(kernel.__module__, kernel.__name__, found.data["args"])
