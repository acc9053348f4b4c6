"""Dask arrays whose chunks are worked on by a GPU."""

import gc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import covey
from covey.ops import to_host
from tests.backends import brute_force
from tests.cuda.methods.test_host_rows import MODELS, X, on_gpu, on_host, room_for
from tests.cuda.simulation.mock_runtime import counts, pool

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
offline = pytest.mark.cuda_offline
DBSCAN = covey.DBSCAN(0.7, min_samples=3)


@pytest.fixture(autouse=True)
def worker():
    """One thread, since the interpreter has global state. It has its own current device."""
    with ThreadPoolExecutor(1) as thread, dask.config.set(scheduler="threads", pool=thread):
        yield thread


@pytest.fixture
def remote_worker(worker):
    """Like a worker in another process, it gets its tasks and gives its results as pickles."""
    import cloudpickle

    get = partial(
        dask.local.get_async, worker.submit, 1, dumps=cloudpickle.dumps, loads=cloudpickle.loads
    )
    with dask.config.set(scheduler=lambda graph, keys, **_: get(graph, keys)):
        yield


def chunked(rows, convert=np.asarray):
    meta, pieces = convert(rows[:0]), np.split(rows, [len(rows) // 3])
    tasks = ((dask.delayed(convert)(piece), piece.shape) for piece in pieces)
    return da.concatenate([da.from_delayed(*task, meta=meta) for task in tasks])


@pytest.mark.parametrize("chunks", ["numpy", "cupy"])
@pytest.mark.parametrize("model", [*MODELS[1:], DBSCAN], ids=lambda m: type(m).__name__)
def test_dask_chunks(cupy, model, chunks):
    rows = X[:40, :2] if model is DBSCAN else X[:90]
    if chunks == "cupy":
        labels = clone(model).fit_predict(chunked(rows, cupy.asarray)).compute().get()
    else:
        labels = on_gpu(model).fit_predict(chunked(rows)).compute()
    assert_array_equal(labels, on_host(model, rows), strict=True)


@offline
@pytest.mark.parametrize("scheduler", ["worker", "remote_worker"])
@pytest.mark.parametrize("model", [MODELS[0], DBSCAN], ids=lambda m: type(m).__name__)
def test_a_second_gpu(simulated, request, model, scheduler):
    request.getfixturevalue(scheduler)
    rows = X[:40, :2] if model is DBSCAN else X[:90]
    with brute_force():
        expected = clone(model).fit(rows)
    found = on_gpu(model, "cuda:1").fit(da.from_array(rows, (len(rows) // 2, -1)))
    for name in {"labels_", "core_sample_indices_", "components_"} & set(vars(expected)):
        assert_array_equal(getattr(found, name).compute(), getattr(expected, name), strict=True)
    predicted = expected.predict(rows[:9])
    assert_array_equal(found.predict(chunked(rows[:9])).compute(), predicted)
    assert_array_equal(to_host(found.predict(rows[:9])), predicted)


@offline
def test_chunks_go_up_once_and_leave_with_the_fit(simulated):
    gc.collect()
    before = pool.used
    counts.clear()
    on_gpu(MODELS[0]).fit(chunked(X))
    assert X.nbytes <= counts["bytes to device"] < 1.1 * X.nbytes
    gc.collect()
    assert pool.used - before < X.nbytes / 10


@offline
def test_chunks_that_do_not_all_fit_take_turns(simulated):
    rows = np.tile(X, (2, 4))
    model, chunks = covey.KMeans(2, init=rows[:2], max_iter=1), da.from_array(rows, (120, -1))
    with room_for(simulated, int(0.9 * rows.nbytes)):
        labels = on_gpu(model).fit_predict(chunks).compute()
    assert_array_equal(labels, on_host(model, rows))
