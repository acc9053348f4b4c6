import json

import numpy as np
import pytest
import sklearn.mixture
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

import covey
from covey.partition.mixture.covariances import COVARIANCE_TYPES
from covey.partition.mixture.estimator import GaussianMixture
from covey.partition.mixture.init import START_METHODS
from tests.backends import CPU, host
from tests.reference import blobs

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
each_type = pytest.mark.parametrize("kind", COVARIANCE_TYPES)
FITTED = ("weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_")


def start(X, k, kind):
    d = X.shape[1]
    matrix = np.linalg.inv(4 * np.eye(d) + 1)
    precisions = {"full": np.tile(matrix, (k, 1, 1)), "tied": matrix, "diag": np.full((k, d), 0.2)}
    return {
        "n_components": k,
        "covariance_type": kind,
        "weights_init": np.full(k, 1 / k),
        "means_init": X[:k].astype(float),
        "precisions_init": precisions.get(kind, np.full(k, 0.2)),
    }


def assert_same_fit(found, expected, rtol=1e-7):
    for name in FITTED:
        wanted = host(getattr(expected, name))
        assert_allclose(host(getattr(found, name)), wanted, atol=rtol * abs(wanted).max(), rtol=0)
    assert_allclose(found.lower_bounds_, expected.lower_bounds_, rtol=rtol)


@each_type
@pytest.mark.parametrize(("d", "dtype"), [(1, np.float64), (11, np.float32), (35, np.float64)])
def test_it_follows_scikit_learn_from_the_same_start(backend, kind, d, dtype):
    X = blobs(1100, d, k=3, spread=6, dtype=dtype)
    options = start(X, 3, kind) | {"reg_covar": 1e-4, "max_iter": 8}
    model, rows = GaussianMixture(**options).fit(backend.array(X)), backend.array(X)
    X = X.astype(float)
    peer = sklearn.mixture.GaussianMixture(**options).fit(X)
    assert_same_fit(model, peer)
    assert (model.n_iter_, model.converged_) == (peer.n_iter_, peer.converged_)
    assert_array_equal(host(model.predict(rows)), peer.predict(X))
    assert_allclose(host(model.predict_proba(rows)), peer.predict_proba(X), atol=1e-7)
    assert_allclose(host(model.score_samples(rows)), peer.score_samples(X))
    for name in ("score", "bic", "aic"):
        assert getattr(model, name)(rows) == pytest.approx(getattr(peer, name)(X))


def test_the_watermelon_example(backend, data_folder):
    table = json.loads((data_folder / "reference" / "watermelon.json").read_text())
    X, example = np.array(table["X"]), table["gmm"]

    def fit(steps):
        means = X[np.array(example["init_mean_ids"]) - 1]
        given = {"weights_init": [1 / 3] * 3, "precisions_init": [10 * np.eye(2)] * 3}
        model = GaussianMixture(3, means_init=means, reg_covar=0, tol=0, max_iter=steps, **given)
        return model.fit(backend.array(X))

    first = host(fit(0).predict_proba(backend.array(X)))[0]
    assert_allclose(first, example["book"]["posterior_x1"], atol=5e-4)
    for name in ("weights", "means", "covariances"):
        found = host(getattr(fit(1), f"{name}_"))
        assert_allclose(found, example["book"][f"round1_{name}"], atol=5e-4)
    assert_allclose(host(fit(50).means_), example["computed"]["round50_means"])


@each_type
def test_weights_are_counts(backend, kind):
    X, counts = blobs(200, 3, spread=3), np.random.default_rng(0).integers(4, size=200)
    X[-1], counts[-1] = 1e5, 0
    weighted = GaussianMixture(**start(X, 3, kind)).fit(backend.array(X), sample_weight=counts)
    repeats = backend.array(X.repeat(counts, axis=0))
    repeated = GaussianMixture(**start(X, 3, kind)).fit(repeats)
    assert_same_fit(weighted, repeated)
    assert weighted.bic(backend.array(X), counts) == pytest.approx(repeated.bic(repeats))


@each_type
def test_units_do_not_matter(backend, kind):
    X = np.round(blobs(300, 3, spread=3) * 64)
    X[:, 2] = 7

    def labels(rows):
        model = GaussianMixture(4, covariance_type=kind, random_state=0)
        return host(model.fit_predict(backend.array(rows)))

    for changed in (X * 2.0**-100, X * 2.0**100, X + 1.8e9):
        assert_array_equal(labels(changed), labels(X))


@each_type
def test_a_start_far_from_the_rows_loses_no_digits(backend, kind):
    X = blobs(200, 2) + 1.8e9
    options = start(np.zeros((1, 2)), 1, kind) | {"max_iter": 1, "reg_covar": 0}
    found = host(GaussianMixture(**options).fit(backend.array(X)).covariances_)
    wanted = np.cov(X.T, bias=True)
    wanted = {"diag": wanted.diagonal(), "spherical": wanted.trace() / 2}.get(kind, wanted)
    assert_allclose(found.squeeze(), wanted, rtol=1e-9)


def test_dependent_float32_columns_fit(backend):
    a, b = 30 * np.random.default_rng(0).standard_normal((2, 2000), np.float32)
    X = backend.array(np.column_stack([a, b, a + b]))
    assert np.isfinite(GaussianMixture().fit(X).score(X))


@each_type
def test_a_collapse_names_its_cure(backend, kind):
    X = backend.array(np.array([[0.0, 0], [1, 1]] * 3))
    model = GaussianMixture(2, covariance_type=kind, random_state=0).fit(X)
    before = host(model.means_).copy()
    with pytest.raises(ValueError, match="Raise reg_covar"):
        model.set_params(reg_covar=0).fit(X)
    assert_array_equal(host(model.means_), before)


def test_spare_components_and_remote_rows_stay_finite(backend):
    model = GaussianMixture(3, random_state=0).fit(backend.array(np.eye(2).repeat(2, 0) * 1e-80))
    assert_allclose(np.sort(host(model.weights_)), [0, 0.5, 0.5], atol=1e-20)
    with np.errstate(over="ignore"):
        assert host(model.predict_proba(backend.array([[1e90, 0.0]]))).sum() == pytest.approx(1)


@pytest.mark.parametrize("method", START_METHODS)
def test_every_start_finds_plain_clusters(backend, method):
    truth = np.arange(200) % 2
    X = np.random.default_rng(0).normal(size=(200, 2)) + 10 * truth[:, None]
    options = {"covariance_type": "diag", "init_params": method, "n_init": 2, "tol": 1e-8}
    model = GaussianMixture(2, random_state=0, **options)
    assert adjusted_rand_score(host(model.fit_predict(backend.array(X))), truth) == 1


@each_type
def test_samples_have_the_fitted_moments(backend, kind):
    X = blobs(300, 2, k=2) @ [[1, 2], [0, 1]]
    model = GaussianMixture(2, covariance_type=kind, random_state=0).fit(backend.array(X))
    drawn, labels = map(host, model.sample(20_000))
    assert_allclose(np.bincount(labels) / 20_000, host(model.weights_), atol=0.02)
    assert_allclose(drawn[labels == 1].mean(axis=0), host(model.means_)[1], atol=0.1)
    wanted = host(model.covariances_)[... if kind == "tied" else 1]
    wanted = wanted if wanted.ndim == 2 else wanted * np.eye(2)
    assert_allclose(np.cov(drawn[labels == 1].T), wanted, atol=0.25)


def test_a_warm_start_goes_on(backend):
    X = backend.array(blobs(200, 2, spread=4))
    model = GaussianMixture(3, max_iter=2, tol=0, warm_start=True, random_state=0)
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        model.fit(X).fit(X)
    whole = GaussianMixture(3, max_iter=4, tol=0, random_state=0).fit(X)
    assert_array_equal(host(model.means_), host(whole.means_))
    with pytest.raises(ValueError, match="warm_start needs"):
        model.set_params(n_components=2).fit(X)


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_threads_change_no_bit(kind):
    X = blobs(20_000, 9, spread=5)

    def fit(threads):
        with CPU.activate(), covey.config_context(n_threads=threads):
            return GaussianMixture(**start(X, 5, kind), max_iter=3).fit(X)

    assert_same_fit(fit(3), fit(1), rtol=0)


@pytest.mark.parametrize("source", ["disk", "dask"])
def test_rows_in_blocks_give_the_same_fit(tmp_path, source):
    X, weights = blobs(3000, 4, spread=3), np.arange(3000) % 3
    if source == "dask":
        rows = pytest.importorskip("dask.array").from_array(X, chunks=(700, 4))
    else:
        np.save(tmp_path / "X.npy", X)
        rows = np.load(tmp_path / "X.npy", mmap_mode="r")
    whole = GaussianMixture(3, random_state=0).fit(X, sample_weight=weights)
    with covey.config_context(memory_budget=2**16):
        model = GaussianMixture(3, random_state=0).fit(rows, sample_weight=weights)
        assert_same_fit(model, whole, rtol=1e-11)
        for name in ("predict", "predict_proba", "score_samples", "score"):
            assert_allclose(np.asarray(getattr(model, name)(rows)), getattr(whole, name)(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights_init": [0.5, 0.6]}, "sum to 1"),
        ({"means_init": [[0, 0]]}, "must have shape"),
        ({"precisions_init": [[[1, 2], [2, 1]]] * 2}, "positive definite"),
        ({"precisions_init": [[[1, 0.5], [0, 1]]] * 2}, "symmetric"),
        ({"precisions_init": [1, 0], "covariance_type": "spherical"}, "positive"),
        ({"covariance_type": "diagonal"}, "'diag'"),
        ({"reg_covar": -1}, "reg_covar"),
    ],
)
def test_bad_parameters_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        GaussianMixture(2, **options).fit(blobs(20, 2))
