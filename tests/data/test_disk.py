"""Rows that are read a block at a time give what they give in memory."""

import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal

import covey
from covey.data.containers import as_floats
from tests import reference
from tests.memory import with_peak

SMALL = {"memory_budget": 100_000, "backend": "kernels"}


@pytest.fixture(params=["memmap", "hdf5", "zarr", "memory"])
def store(request, tmp_path):
    def write(X):
        if request.param == "memmap":
            np.save(tmp_path / "X.npy", X)
            return np.load(tmp_path / "X.npy", mmap_mode="r")
        if request.param == "hdf5":
            file = pytest.importorskip("h5py").File(tmp_path / "X.h5", "w")
            request.addfinalizer(file.close)
            return file.create_dataset("X", data=X)
        if request.param == "zarr":
            return zarr.create_array(tmp_path / "X.zarr", data=X, chunks=(1000, X.shape[1]))
        return X

    return write


@pytest.mark.parametrize(
    "model",
    [
        covey.KMeans(4, max_iter=12),
        covey.KMeans(6, init="k-means||", metric="cosine", max_iter=4),
        covey.KMeans(6, init="coreset", max_iter=4),
        covey.KMeans(3, init=np.zeros((3, 12)), max_iter=2),
        covey.MiniBatchKMeans(5, init="random", batch_size=50, max_iter=1),
    ],
    ids=list("abcde"),
)
def test_the_same_model(store, model):
    X, weights = reference.blobs(3000, 12, spread=3, dtype=np.float16), np.arange(3000) % 4
    model.set_params(random_state=0).fit(X, sample_weight=weights)
    centers, labels, cost = model.cluster_centers_, model.labels_, model.inertia_
    rows = store(X)
    with covey.config_context(memory_budget=140_000, backend="kernels"):
        model.fit(rows, sample_weight=weights)
        assert_array_equal(model.predict(rows), labels)
        assert_allclose(model.transform(rows), model.transform(X[:, :].astype(float)))
    assert_array_equal(model.cluster_centers_, centers)
    assert_array_equal(model.labels_, labels)
    assert model.inertia_ == pytest.approx(cost, rel=1e-12)


def test_a_bad_value_is_named_by_its_row(store):
    X = reference.blobs(3000, 12, dtype=np.float16)
    X[2718, 3] = np.inf
    with (
        covey.config_context(**SMALL),
        pytest.raises(ValueError, match="infinity at row 2718, column 3"),
    ):
        covey.KMeans().fit(store(X))


@pytest.mark.parametrize("dtype", [np.float16, np.int16, np.uint8, np.int8, np.bool_])
def test_every_narrow_value_is_widened_exactly(dtype):
    patterns = np.tile(np.arange(2**16, dtype=np.uint16), 17)
    X = patterns % 2 == 0 if dtype is np.bool_ else patterns.view(dtype)
    assert_array_equal(as_floats(X), X.astype(np.float32))


def test_too_few_distinct_rows_across_blocks():
    X = np.repeat(np.uint8([0, 7, 9]), [20_000, 1, 20_000])[:, None]
    with covey.config_context(**SMALL), pytest.warns(UserWarning, match="only 3 distinct"):
        model = covey.KMeans(5, init="random", n_init=1).fit(X)
    assert model.inertia_ == 0


@pytest.mark.parametrize("dtype", [np.float16, np.uint8, np.float32])
def test_memory_is_the_budget_and_a_few_numbers_a_row(tmp_path, dtype):
    n, budget = 60_000, 2**23
    np.save(tmp_path / "X.npy", abs(reference.blobs(n, 200)).astype(dtype))
    X, model = (
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        covey.KMeans(40, init="k-means||", max_iter=3),
    )
    with covey.config_context(memory_budget=budget, backend="kernels"):
        _, peak = with_peak(model.fit, X)
    assert peak < budget + 64 * n
