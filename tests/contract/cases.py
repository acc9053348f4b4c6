"""Every public estimator, set up to find the clusters of one small set of rows."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_equal
from scipy import sparse

import covey
from tests.backends import host

ESTIMATORS = [getattr(covey, n) for n in covey.__all__ if isinstance(getattr(covey, n), type)]
METHODS = ("predict", "predict_cluster", "predict_proba", "score_samples", "transform")
CORNERS = np.array([[0.0, 0, 0], [10, 1, 0], [2, 11, 3]])


def each(condition=lambda kind: True):
    """Runs a test on each estimator that meets `condition`."""
    kinds = [kind for kind in ESTIMATORS if condition(kind)]
    return pytest.mark.parametrize("kind", kinds, ids=lambda kind: kind.__name__)


def parameters(kind):
    return inspect.signature(kind).parameters


def takes_weights(kind):
    return "sample_weight" in inspect.signature(kind.fit).parameters


def predicts(kind):
    return hasattr(kind, "predict")


def rows(n=60, spread=0.5, seed=0):
    """Rows, and the corner that each is near. They lie on a grid, so a shift rounds none."""
    classes = np.arange(n) % 3
    noise = spread * np.random.default_rng(seed).normal(size=(n, 3))
    return np.round((CORNERS[classes] + noise) * 1024) / 1024, classes


def make(kind, k=3, unit=1.0, **options):
    """An estimator that finds the clusters of `rows`, once those are multiplied by `unit`."""
    chosen = {
        "n_clusters": k,
        "random_state": 0,
        "eps": 2.5 * unit,
        "threshold": 0.75 * unit,
        "batch_size": 32,
    }
    if kind is covey.GaussianMixture:
        chosen["n_components"] = k
    if kind is covey.LVQ:
        chosen["max_iter"] = 2
    return kind(**{name: chosen[name] for name in chosen.keys() & parameters(kind)} | options)


def fit(model, X, y=None, **options):
    """`y` is the classes, which only a classifier reads. By default they are those of `rows`."""
    return model.fit(X, np.arange(len(host(X))) % 3 if y is None else y, **options)


def labels(model, X, y=None, **options):
    fit(model, X, y, **options)
    return host(model.labels_ if hasattr(model, "labels_") else model.predict(X))


def fitted(model):
    """The public fitted attributes, with their arrays dense and on the host."""

    def plain(value):
        if sparse.issparse(value):
            return value.toarray()
        return host(value) if hasattr(value, "shape") else value

    names = (name for name in vars(model) if name.endswith("_") and not name.startswith("_"))
    return {name: plain(getattr(model, name)) for name in names}


def assert_same_bits(model, other):
    assert_equal(fitted(model), fitted(other))
