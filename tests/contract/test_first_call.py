"""A first small fit does not wait for the CPU backend's kernels to compile."""

import itertools

from covey.ops import cpu, dispatch
from tests.contract.cases import each, fit, make, rows


@each()
def test_a_tiny_first_fit_uses_no_backend_kernel(kind, monkeypatch):
    """Only the sequential loops that `tests/test_layers.py` lists may be compiled for it."""
    monkeypatch.setattr(cpu, "is_compiled", lambda job: False)
    monkeypatch.setattr(dispatch, "_tiny_calls", itertools.count())
    for name in cpu.__all__:
        monkeypatch.delattr(cpu, name)
    X = rows(900)[0]
    model = fit(make(kind), X)
    assert model.n_features_in_ == 3
    assert not hasattr(model, "predict") or len(model.predict(X)) == 900
