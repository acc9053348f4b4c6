"""Rows that start on the host or on disk, and are worked on by a GPU."""

import gc
from contextlib import contextmanager

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import covey
from covey.ops import to_host
from covey.ops.cuda.runtime import transfer
from tests.backends import brute_force
from tests.cuda.simulation.mock_runtime import counts, pool, timeline
from tests.reference import blobs

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
offline = pytest.mark.cuda_offline

X = blobs(480, 30, spread=2, dtype=np.float32)
BUDGET = 48 * 32 * 160  # three blocks
MODELS = [
    covey.KMeans(3, init=X[:3], max_iter=2),
    covey.KMeans(2, metric="cosine", max_iter=1, random_state=0),
    covey.MiniBatchKMeans(2, batch_size=240, max_iter=1, init_size=20, random_state=0),
    covey.GaussianMixture(2, covariance_type="diag", means_init=X[:2], max_iter=2),
]
each_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)


class Store:
    """Like Zarr and HDF5, it gives slices of rows. It remembers their lengths."""

    def __init__(self, array):
        self._array, self.shape, self.dtype, self.reads = array, array.shape, array.dtype, []

    def __getitem__(self, rows):
        self.reads.append(len(self._array[rows]))
        return self._array[rows]


@contextmanager
def room_for(cupy, size):
    gc.collect()
    memory = cupy.get_default_memory_pool()
    memory.free_all_blocks()
    memory.set_limit(size=memory.used_bytes() + size)
    try:
        yield
    finally:
        memory.set_limit(size=0)


@pytest.fixture
def streamed(monkeypatch):
    monkeypatch.setattr("covey.data.reading.fits_on_gpu", lambda *arguments: False)
    with covey.config_context(memory_budget=BUDGET):
        yield


def on_gpu(model, device="cuda"):
    return clone(model).set_params(device=device)


def on_host(model, rows=X):
    with brute_force():
        return clone(model).fit_predict(rows)


@pytest.mark.parametrize("dtype", ["<f2", ">f4", "u1", "g"])
@pytest.mark.parametrize("budget", [1, 5000, 2**20])
def test_an_upload_in_pieces(cupy, dtype, budget):
    rows = np.asfortranarray(np.abs(X[:50]).astype(dtype))
    with covey.config_context(memory_budget=budget):
        assert_array_equal(transfer.upload(rows).get(), rows)


@pytest.mark.parametrize("budget", [5000, 2**25])
def test_a_store_with_a_masked_value_is_refused(cupy, budget):
    rows = np.ma.masked_array(X, mask=False)
    rows[301, 4] = np.ma.masked
    with (
        covey.config_context(memory_budget=budget),
        pytest.raises(ValueError, match="X has a masked value at row 301, column 4"),
    ):
        on_gpu(MODELS[0]).fit(Store(rows))


def test_a_pass_that_is_abandoned_frees_nothing_under_a_copy(cupy):
    blocks = transfer.uploading(np.split(X, 4))
    assert_array_equal(next(blocks).get(), X[:120])
    blocks.close()


@offline
def test_rows_that_fit_go_up_once_and_are_never_whole_on_the_host(simulated):
    counts.clear()
    store = Store(X)
    with covey.config_context(memory_budget=X.nbytes // 2):
        labels = on_gpu(MODELS[0]).fit_predict(store)
    assert_array_equal(labels, on_host(MODELS[0]), strict=True)
    assert sum(store.reads) == len(X) and max(store.reads) <= len(X) / 8
    assert X.nbytes <= counts["bytes to device"] < 1.1 * X.nbytes


@each_model
def test_streamed_rows_give_the_hosts_labels(cupy, streamed, model):
    rows = X.astype(np.float16)
    assert_array_equal(on_gpu(model).fit_predict(Store(rows)), on_host(model, rows), strict=True)


def test_streamed_results_are_on_the_host(cupy, streamed):
    model, weights = on_gpu(MODELS[0]), np.arange(len(X)) % 3
    expected = clone(MODELS[0]).fit(X, sample_weight=weights)
    model.fit(X, sample_weight=weights)
    assert_array_equal(model.cluster_centers_, expected.cluster_centers_, strict=True)
    assert_allclose(model.transform(X[:20]), expected.transform(X[:20]), rtol=1e-6, strict=True)


@offline
def test_the_next_copy_is_issued_before_the_work_on_a_block(simulated, streamed):
    model = on_gpu(MODELS[0]).fit(X)
    timeline.clear()
    model.predict(X)
    steps = [step for step in timeline if step in ("copy", "_label_batch")]
    assert [step == "copy" for step in steps[-6:]] == [True, True, False, True, False, False]


@offline
def test_rows_larger_than_the_gpu_stream_within_the_budget(simulated):
    rows, budget = blobs(1200, 120, spread=2, dtype=np.float32), 48 * 122 * 100
    model = covey.KMeans(2, init=rows[:2], max_iter=1)
    on_gpu(model).fit(rows[:9])  # the self-checks need room of their own
    # That is less than a float16 copy of the rows beside one block's work.
    room = budget // 2 + 24 * len(rows)
    with covey.config_context(memory_budget=budget), room_for(simulated, room):
        labels = on_gpu(model).fit_predict(rows)
    assert_array_equal(labels, on_host(model, rows))
    assert room < 0.6 * rows.nbytes


@pytest.mark.parametrize("room", [X.nbytes // 2, X.nbytes + 2000], ids=["upload", "work"])
def test_a_full_gpu_is_a_clear_error_and_harms_nothing(cupy, room):
    model = covey.DBSCAN(device="cuda").fit(X[:4])
    with room_for(cupy, room), pytest.raises(MemoryError, match=r"GPU 0 is out of memory.*stream"):
        model.fit(X)
    assert_array_equal(model.predict(X[:2]), [-1, -1])


@offline
def test_a_fit_leaves_nothing_on_the_gpu(simulated, streamed):
    on_gpu(MODELS[0]).fit(X[:9])
    gc.collect()
    before = pool.used
    gc.disable()
    try:
        on_gpu(MODELS[0]).fit(X)
        assert pool.used == before
    finally:
        gc.enable()


@offline
@pytest.mark.parametrize("layout", ["host", "other GPU", "stream"])
def test_a_second_gpu(simulated, request, layout):
    rows = simulated.asarray(X) if layout == "other GPU" else X
    if layout == "stream":
        request.getfixturevalue("streamed")
    labels = on_gpu(MODELS[0], "cuda:1").fit_predict(rows)
    assert labels.device == (rows.device if layout == "other GPU" else "cpu")
    assert_array_equal(to_host(labels), on_host(MODELS[0]))
    with pytest.raises(RuntimeError, match="there are 2 GPUs"):
        on_gpu(MODELS[0], "cuda:2").fit(rows)
