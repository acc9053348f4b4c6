"""Every estimator reads any container alike, or says why it cannot."""

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import covey
from tests.backends import CPU
from tests.contract.cases import METHODS, each, fit, labels, make, predicts, rows
from tests.contract.inputs import BAD_ROWS, FORMS, NAMES, X
from tests.memory import with_peak

SPARSE = {"BisectingKMeans", "DBSCAN", "KMeans", "MiniBatchKMeans"}
DASK = {"DBSCAN", "GaussianMixture", "KMeans", "MiniBatchKMeans"}
Y = np.arange(len(X)) % 3
SMALL, CLASSES = rows(spread=2)


@each()
def test_any_layout_gives_the_same_fit(kind):
    locked = X.copy()
    locked.flags.writeable = False
    model = make(kind, unit=3.6)
    with CPU.activate():
        expected = labels(model, locked, Y)
        predicted = model.predict(X) if predicts(kind) else None
        for name, form in FORMS.items():
            assert_array_equal(labels(model, form(X), Y), expected, err_msg=name)
            if predicts(kind):
                assert_array_equal(model.predict(form(X)), predicted, err_msg=name)


@each()
def test_bad_rows_are_named_and_change_nothing(kind):
    model = make(kind).fit(pd.DataFrame(X, columns=NAMES), Y)
    before = dict(vars(model))
    for bad, message in BAD_ROWS:
        for method in {"fit", "predict", "partial_fit"} & set(dir(model)):
            with pytest.raises((ValueError, TypeError), match=message):
                getattr(model, method)(*([bad, Y] if method == "fit" else [bad]))
            assert vars(model).keys() == before.keys()
            assert all(vars(model)[name] is value for name, value in before.items())


@each()
def test_sparse_rows_are_clustered_or_refused(kind):
    if kind.__name__ in SPARSE:
        found = labels(make(kind), sparse.csr_array(SMALL), CLASSES)
        assert_array_equal(found, labels(make(kind), SMALL))
    else:
        with pytest.raises(TypeError, match=r"sparse, but dense data is required.*KMeans"):
            make(kind).fit(sparse.csr_array(SMALL), CLASSES)


@each()
def test_a_dask_array_is_clustered_or_refused(kind):
    chunked = da.from_array(SMALL, chunks=(25, 3))
    with dask.config.set(scheduler="synchronous"):
        if kind.__name__ in DASK:
            found = make(kind).fit_predict(chunked)
            assert isinstance(found, da.Array)
            assert_array_equal(found.compute(), labels(make(kind), SMALL))
        else:
            with pytest.raises(TypeError, match=r"needs all of its rows in one place.*KMeans"):
                make(kind).fit(chunked, CLASSES)


@each(predicts)
def test_fitted_methods_take_a_dask_array(kind):
    model, chunked = fit(make(kind), SMALL), da.from_array(SMALL, chunks=((7, 0, 53), 2))
    with dask.config.set(scheduler="synchronous"):
        for method in (getattr(model, name) for name in METHODS if hasattr(model, name)):
            found = method(chunked)
            assert isinstance(found, da.Array)
            assert_allclose(found.compute(), method(SMALL), rtol=1e-12)
        if hasattr(model, "score"):
            assert model.score(chunked, CLASSES) == pytest.approx(model.score(SMALL, CLASSES))


@each(lambda kind: hasattr(kind, "transform"))
def test_transform_makes_no_copy_beyond_the_budget(kind):
    wide = np.tile(rows(10_000)[0], 40).astype(np.float32)
    with CPU.activate():
        model = fit(make(kind, unit=12), wide[:300])
        expected = model.transform(wide)
        with covey.config_context(memory_budget=2**21):
            found, peak = with_peak(model.transform, wide)
    assert_array_equal(found, expected)
    assert peak < 2**21 + found.nbytes


@each(predicts)
def test_predict_reads_a_memory_map_within_the_budget(kind, tmp_path):
    n, budget = 20_000, 2**21
    wide = np.tile(rows(n, spread=2)[0], 40).astype(np.float16)
    np.save(tmp_path / "X.npy", wide)
    with CPU.activate():
        model = fit(make(kind, unit=6), wide[:300])
        expected = model.predict(wide.astype(np.float32))
        with covey.config_context(memory_budget=budget):
            found, peak = with_peak(model.predict, np.load(tmp_path / "X.npy", mmap_mode="r"))
    assert_array_equal(found, expected)
    assert type(found) is np.ndarray and peak < budget + 32 * n < wide.nbytes
