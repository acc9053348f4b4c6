"""Any ordinary container, layout and dtype gives the same answer, and bad input a clear error."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import covey
from covey.ops.arrays import gpu_name, to_working_device
from tests import reference
from tests.backends import CPU, STRICT, host

X = reference.lattice(120, 9, size=12)
NAMES = list("abcdefghi")


def unaligned(X):
    raw = np.zeros(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    raw[:] = X
    return raw


FORMS = {
    "list": np.ndarray.tolist,
    "tuples": lambda X: tuple(map(tuple, X)),
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "backward": lambda X: X[::-1].copy()[::-1],
    "big-endian": lambda X: X.astype(">f4"),
    "unaligned": unaligned,
    "masked": np.ma.masked_array,
    "pandas": lambda X: pd.DataFrame(X, columns=NAMES).astype({"a": int, "b": "Int8", "c": "f2"}),
    "polars": lambda X: pl.DataFrame(X, schema=NAMES).cast({"a": pl.UInt8, "b": pl.Float32}),
} | {
    dtype: lambda X, dtype=dtype: X.astype(dtype)
    for dtype in ["float16", "float32", "longdouble", "int8", "uint16", "int32", "uint64", "object"]
}


@pytest.mark.parametrize("form", FORMS)
def test_any_form_gives_the_same_fit(form):
    with CPU.activate():
        for model in (covey.KMeans(7, random_state=0), covey.DBSCAN(9, min_samples=3)):
            expected = model.fit_predict(X)
            assert_array_equal(model.fit_predict(FORMS[form](X)), expected)
            assert_array_equal(model.predict(FORMS[form](X)), expected)


def test_booleans():
    model = covey.KMeans(3, random_state=0)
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


def spoiled(value):
    rows = X.copy()
    rows[5, 2] = value
    return rows


BAD_ROWS = [
    (spoiled(np.nan), "NaN at row 5, column 2"),
    (spoiled(-np.inf).astype(np.float32), "infinity at row 5, column 2"),
    (spoiled(1e200), r"1e\+200 at row 5, column 2; the limit"),
    (X * 1e-200, "below 1e-100"),
    (pd.DataFrame(spoiled(np.nan), columns=NAMES), "NaN at row 5, column 'c'"),
    (pd.DataFrame(spoiled(np.nan), columns=NAMES).astype("Int64"), "NaN.* at row 5, column 'c'"),
    (pl.DataFrame({"a": [1, None], "b": [1, 2]}), "NaN at row 1, column 'a'"),
    (np.ma.masked_invalid(spoiled(np.nan)), "masked value at row 5, column 2"),
    (pd.DataFrame({"a": [1, 2], "zip": ["02139", "10001"]}), "text '02139' at row 0, column 'zip'"),
    (pl.DataFrame({"a": [1, 2], "city": ["Oslo", "Bern"]}), "text 'Oslo' at row 0, column 'city'"),
    (pd.DataFrame({"a": [1], "day": pd.to_datetime(["2020-01-01"])}), "column 'day'"),
    (pl.DataFrame({"a": [1], "day": np.array(["2020-01-01"], "M8[D]")}), "column 'day'"),
    ([[1, 2], [3, "4"]], "text '4' at row 1, column 1"),
    ([[1, 2], [3]], "rows of equal length"),
    (X * 1j, "Complex"),
    (X[0], r"2D array, but has shape \(9,\)"),
    (X[None], r"2D array, but has shape \(1, 120, 9\)"),
    (X[:0], "empty: 0 sample"),
    (X[:, :0], "empty: 0 feature"),
    (np.broadcast_to(np.int8(0), (2**32, 1)), "4,294,967,296 samples, and the limit"),
]


@pytest.mark.parametrize(("rows", "message"), BAD_ROWS, ids=[m for _, m in BAD_ROWS])
@pytest.mark.parametrize("estimator", [covey.KMeans, covey.MiniBatchKMeans, covey.DBSCAN])
def test_bad_rows_are_named_and_change_nothing(estimator, rows, message):
    model = estimator().fit(pd.DataFrame(X, columns=NAMES))
    before = dict(vars(model))
    for method in ("fit", "predict", "partial_fit"):
        with pytest.raises((ValueError, TypeError), match=message):
            getattr(model, method, model.fit)(rows)
        assert vars(model).keys() == before.keys()
        assert all(vars(model)[name] is value for name, value in before.items())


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
