"""Every fitted estimator comes back whole from pickle, joblib and covey's own file."""

import pickle

import joblib
import pytest
from numpy.testing import assert_array_equal

import covey
from tests.backends import host
from tests.contract.cases import assert_same_bits, each, fit, make, predicts, rows

X, NEW = rows(spread=2)[0], rows(spread=3, seed=1)[0]
STORES = {
    "pickle": (
        lambda model, path: path.write_bytes(pickle.dumps(model)),
        lambda path: pickle.loads(path.read_bytes()),
    ),
    "joblib": (joblib.dump, joblib.load),
    "covey": (covey.save, covey.load),
}


@each()
def test_round_trips(backend, kind, tmp_path):
    model = fit(make(kind), backend.array(X))
    for name, (save, load) in STORES.items():
        if backend.name == "strict" and name != "covey":
            continue  # array-api-strict's arrays cannot be pickled
        save(model, tmp_path / name)
        copy = load(tmp_path / name)
        assert type(copy) is kind and copy.get_params() == model.get_params()
        assert_same_bits(copy, model)
        if predicts(kind):
            expected = host(model.predict(backend.array(NEW)))
            assert_array_equal(copy.predict(NEW), expected)
            assert_array_equal(host(copy.predict(backend.array(NEW))), expected)


@each()
def test_an_unfitted_model_keeps_its_parameters(kind, tmp_path):
    covey.save(make(kind), tmp_path / "model")
    assert vars(covey.load(tmp_path / "model")) == vars(make(kind))


@each(lambda kind: hasattr(kind, "partial_fit"))
@pytest.mark.parametrize("store", STORES)
def test_a_partial_fit_goes_on_after_a_round_trip(kind, store, tmp_path):
    save, load = STORES[store]
    model = make(kind).partial_fit(X)
    save(model, tmp_path / "model")
    assert_same_bits(load(tmp_path / "model").partial_fit(NEW), model.partial_fit(NEW))
