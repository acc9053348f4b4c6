"""Tensors, devices and column names, and a clear error for each bad parameter."""

import re

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import covey
from covey.ops.arrays import gpu_name, to_working_device
from tests.backends import STRICT, host
from tests.contract.cases import each, make
from tests.contract.inputs import NAMES, X, spoiled


def test_booleans():
    model = covey.KMeans(3, random_state=0)
    frame = pd.DataFrame({"size": X[:, 0], "flag": X[:, 1] > 5})
    assert_array_equal(model.fit_predict(frame), model.fit_predict(frame.astype(float)))
    assert_array_equal(model.fit_predict(X > 5), model.fit_predict((X > 5) * 1.0))


def test_results_have_the_inputs_type_and_device():
    rows = STRICT.array(X)
    for device in (None, "cpu"):
        model = covey.KMeans(3, device=device).fit(rows)
        for result in (model.labels_, model.cluster_centers_, model.predict(rows)):
            assert type(result) is type(rows) and result.device == rows.device
        assert_array_equal(model.predict(X), host(model.labels_))


def test_a_torch_tensor_takes_the_cpu_kernels_without_a_copy():
    torch = pytest.importorskip("torch")
    rows = torch.tensor(X, dtype=torch.float32, requires_grad=True)
    assert to_working_device(rows, None).ctypes.data == rows.data_ptr()
    for model in (covey.KMeans(7, random_state=0), covey.DBSCAN(9, min_samples=3)):
        for tensor in (rows, rows.bfloat16(), rows.T.contiguous().T.long()):
            labels = model.fit_predict(tensor, sample_weight=torch.ones(120))
            assert isinstance(labels, torch.Tensor)
            assert_array_equal(model.predict(X), labels.numpy())
            assert_array_equal(labels.numpy(), model.fit_predict(X))


@pytest.mark.parametrize(
    ("model", "weights", "message"),
    [
        (covey.KMeans(121), None, "n_clusters=121 is more than the rows in X: n_samples=120"),
        (covey.KMeans(3), np.arange(120) < 2, "rows of positive weight"),
        (covey.KMeans(2.5), None, "n_clusters must be an integer of at least 1, got 2.5"),
        (covey.KMeans(init="kmeans++"), None, r"init must be one of 'auto', 'k-means\+\+'"),
        (covey.KMeans(2, init=X[:3]), None, r"init must have shape \(2, 9\)"),
        (covey.KMeans(6, init=spoiled(np.nan)[:6]), None, "init contains NaN at row 5"),
        (covey.KMeans(tol=np.nan), None, "tol must be a finite number of at least 0"),
        (covey.KMeans(random_state="0"), None, "random_state must be"),
        (covey.KMeans(device="gpu"), None, "device must be None, 'cpu', 'cuda' or 'cuda:N'"),
        (covey.MiniBatchKMeans(batch_size=0), None, "batch_size must be"),
        (covey.DBSCAN(0), None, "eps must be a number above 0"),
        (covey.DBSCAN(), np.ones(119), r"sample_weight must have shape \(120,\)"),
        (covey.DBSCAN(), 1.0 - np.arange(120), "must not be negative, but is -118.0 at row 119"),
        (covey.DBSCAN(), np.zeros(120), "sample_weight is zero"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_parameters_are_named(backend, model, weights, message):
    with pytest.raises(ValueError, match=message):
        model.fit(backend.array(X), sample_weight=weights)


def test_columns_must_be_those_of_the_fit():
    model = covey.KMeans(2).fit(pl.DataFrame(X, schema=NAMES))
    with pytest.raises(ValueError, match="same order"):
        model.predict(pd.DataFrame(X, columns=NAMES[::-1]))
    with pytest.raises(ValueError, match="X has 3 features, but KMeans is expecting 9"):
        model.fit(X).predict(X[:, :3].tolist())


@pytest.mark.skipif(bool(gpu_name()), reason="there is a GPU")
def test_an_absent_gpu_says_what_to_install():
    with pytest.raises(RuntimeError, match="'cuda12' or 'cuda13' extra"):
        covey.KMeans(device="cuda").fit(X)


@each()
def test_bad_column_names_are_refused_before_the_rows_are_read(kind):
    # Reading these rows would raise a ValueError.
    frame, y = pd.DataFrame(spoiled(np.nan), columns=[0, *NAMES[1:]]), np.arange(120) % 3
    model = make(kind)
    before = dict(vars(model))
    for name in ("fit", "partial_fit", "fit_predict", "fit_transform"):
        if hasattr(model, name):
            with pytest.raises(TypeError, match="string names"):
                getattr(model, name)(X=frame, y=y)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(frame.set_axis(NAMES, axis=1), y)
    assert vars(model) == before


def test_functions_and_a_users_own_fit_take_any_column_names():
    class Renaming(covey.KMeans):
        def fit(self, X):
            return super().fit(X.rename(columns=str))

    frame = pd.DataFrame(X, columns=[0, *NAMES[1:]])
    assert_array_equal(covey.pairwise_distances(frame), covey.pairwise_distances(X))
    assert Renaming(2).fit(frame).feature_names_in_[0] == "0"


@pytest.mark.parametrize("method", ["fit", "fit_predict"])
def test_a_warning_names_the_users_line(method):
    with pytest.warns(ConvergenceWarning, match="distinct rows") as caught:
        getattr(covey.KMeans(2), method)(np.zeros((5, 1)))
    assert caught[0].filename == __file__


@pytest.mark.parametrize("form", [sparse.csr_array, da.from_array])
def test_the_estimators_that_an_error_recommends_take_that_input(form):
    with pytest.raises(TypeError) as error:
        covey.Birch().fit(form(X))
    names = set(re.findall(r"\w+", str(error.value))) & set(covey.__all__)
    assert len(names) == 4
    for name in names:
        make(getattr(covey, name)).fit(form(X))
    with pytest.raises(TypeError, match=r"Use Y\.\w+\(\)\.$"):
        covey.pairwise_distances(X, form(X))


MASKED = np.ma.masked_invalid(spoiled(np.nan))
MASKED.data[5, 2] = 1.0


class MaskedStore:
    """As a netCDF variable with a fill value does, this reads as masked arrays."""

    shape, dtype = MASKED.shape, MASKED.dtype

    def __getitem__(self, rows):
        return MASKED[rows]

    def __array__(self, dtype=None, copy=None):
        return MASKED


@pytest.mark.parametrize(
    ("values", "budget"),
    [
        (list(MASKED), None),
        (tuple(MASKED), None),
        ([list(row) for row in MASKED], None),
        (MASKED.astype(np.float16), 1000),
        (da.from_array(MASKED, chunks=(4, 9)), None),
        (MaskedStore(), None),
        (MaskedStore(), 1000),
    ],
    ids=["list", "tuple", "constant", "over the budget", "dask", "store", "streamed store"],
)
def test_masked_rows_are_refused(values, budget):
    refused = pytest.raises(ValueError, match="X has a masked value at row 5, column 2")
    with covey.config_context(memory_budget=budget), refused:
        covey.KMeans(2).fit(values)


@pytest.mark.parametrize("form", [np.ma.asarray, list, tuple])
def test_masked_weights_labels_and_classes_are_refused(form):
    values = form(np.ma.masked_array(np.arange(120) % 3, np.arange(120) == 7))
    with pytest.raises(ValueError, match="sample_weight has a masked value at row 7"):
        covey.KMeans(2).fit(X, sample_weight=values)
    with pytest.raises(ValueError, match="labels has a missing value at row 7"):
        covey.metrics.silhouette_score(X, values)
    with pytest.raises(ValueError, match="y has a masked value at row 7"):
        covey.LVQ().fit(X, values)


def test_a_list_of_masked_rows_with_nothing_masked_is_taken():
    model = covey.KMeans(3, random_state=0)
    assert_array_equal(model.fit_predict(list(np.ma.masked_invalid(X))), model.fit_predict(X))
