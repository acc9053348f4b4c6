"""Every estimator on a GPU: its answer, what it asks of the device, and its stored model."""

import pickle
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import covey
from covey.density.hdbscan.estimator import HDBSCAN
from covey.hierarchy.birch.estimator import Birch
from covey.hierarchy.linkage.estimator import AgglomerativeClustering
from covey.ops import to_host
from tests.backends import brute_force
from tests.cuda.simulation.mock_runtime import counts
from tests.reference import blobs

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
offline = pytest.mark.cuda_offline

X = blobs(40, 2, k=3, spread=3, dtype=np.float32)
CLASSES = np.arange(len(X)) % 2
SEED = {"random_state": 0}
# For a fit of `X`: the settings, and the most launches, synchronizations and bytes to the host.
FITS = {
    AgglomerativeClustering: ({"n_clusters": 3}, 12, 6, 16000),
    Birch: ({"n_clusters": 3, "threshold": 3}, 14, 9, 1900),
    HDBSCAN: ({"min_cluster_size": 3}, 20, 11, 7000),
    covey.BisectingKMeans: ({"n_clusters": 3, **SEED}, 70, 32, 450),
    covey.CURE: (
        {"n_clusters": 3, "sample_size": 30, "remove_outliers": True, **SEED},
        12,
        9,
        1200,
    ),
    covey.Canopy: ({"t1": 4, "t2": 3}, 22, 10, 1700),
    covey.DBSCAN: ({"eps": 4, "min_samples": 3}, 33, 12, 30),
    covey.DIANA: ({"n_clusters": 3}, 3, 3, 13000),
    covey.GaussianMixture: ({"n_components": 2, "max_iter": 2, **SEED}, 45, 17, 210),
    covey.KMeans: ({"n_clusters": 3, **SEED}, 50, 11, 180),
    covey.KMedians: (
        {"n_clusters": 2, "init": "random", "n_init": 1, "max_iter": 1, **SEED},
        6,
        13,
        140,
    ),
    covey.KMedoids: ({"n_clusters": 3, "init": "k-medoids++", **SEED}, 10, 22, 90),
    covey.LVQ: ({"max_iter": 1, **SEED}, 42, 24, 1000),
    covey.MDCA: ({"eps": 4, "min_density": 3, "max_seed_size": 3}, 33, 17, 1500),
    covey.MiniBatchKMeans: ({"n_clusters": 3, "max_iter": 3, **SEED}, 30, 9, 100),
    covey.SpectralClustering: (
        {"n_clusters": 3, "n_init": 1, "eigen_tol": 0.01, **SEED},
        62,
        20,
        8200,
    ),
}
# These have a step that is sequential, and takes rows, distances or a graph to the host.
SEQUENTIAL = {
    *(AgglomerativeClustering, Birch, HDBSCAN, covey.CURE, covey.Canopy, covey.DIANA, covey.LVQ),
    covey.SpectralClustering,
}
PUBLIC = [kind for name in covey.__all__ if isinstance(kind := getattr(covey, name), type)]

WITHOUT_CUPY = """
import pickle, sys
import numpy as np, covey
folder, *names = sys.argv[1:]
for name in names:
    rows, labels, predicted, pickled = pickle.load(open(f"{folder}/{name}.pickle", "rb"))
    for model in pickled, covey.load(f"{folder}/{name}.covey"):
        assert labels is None or np.array_equal(model.labels_, labels), name
        with covey.config_context(backend="portable"):
            assert predicted is None or np.array_equal(model.predict(rows), predicted), name
assert "cupy" not in sys.modules
"""


def model_for(kind):
    return kind(**FITS[kind][0])


def test_no_estimator_is_left_out():
    assert set(PUBLIC) <= set(FITS)


@pytest.mark.parametrize("kind", FITS)
def test_a_fit_gives_the_hosts_labels_and_asks_little(cupy, kind):
    model, rows = model_for(kind), cupy.asarray(X)
    with brute_force():
        expected = clone(model).fit(X, CLASSES)
    counts.clear()  # only the mock counts
    model.fit(rows, CLASSES)
    asked = Counter(counts)
    if hasattr(model, "labels_"):
        assert expected.labels_.max() > 0
        assert_array_equal(model.labels_.get(), expected.labels_, strict=True)
    else:
        assert_array_equal(model.predict(rows).get(), expected.predict(X), strict=True)
    costs = asked["launches"], asked["synchronizations"], asked["bytes to host"]
    assert np.all(np.less_equal(costs, FITS[kind][1:])), costs


@offline
@pytest.mark.parametrize("kind", [kind for kind in FITS if kind not in SEQUENTIAL])
def test_the_rows_stay_on_the_gpu(simulated, kind):
    """On the portable path, since the interpreter is too slow for rows that dwarf all else."""
    rows, model = simulated.asarray(blobs(400, 40, k=3)), model_for(kind)
    wide = {"eps": 8, "max_seed_size": 1}  # larger seeds are grown on the host
    model.set_params(**{name: wide[name] for name in wide.keys() & model.get_params()})
    counts.clear()
    with covey.config_context(backend="portable"):
        model.fit(rows)
    assert counts["bytes to host"] < rows.nbytes / 20


def test_models_from_a_gpu_load_and_predict_without_cupy(cupy, tmp_path):
    rows, names = cupy.asarray(X), [kind.__name__ for kind in PUBLIC]
    for kind, name in zip(PUBLIC, names, strict=True):
        with covey.config_context(backend="portable"):
            model = model_for(kind)
            if kind is covey.KMeans:
                model.set_params(init=rows[:3])
            model.fit(rows, CLASSES)
            predicted = to_host(model.predict(rows)) if hasattr(model, "predict") else None
        labels = model.labels_.get() if hasattr(model, "labels_") else None
        covey.save(model, tmp_path / f"{name}.covey")
        (tmp_path / f"{name}.pickle").write_bytes(
            content := pickle.dumps((X, labels, predicted, model))
        )
        assert b"cupy" not in content, name
    command = [sys.executable, "-c", WITHOUT_CUPY, tmp_path, *names]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
