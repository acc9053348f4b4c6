"""Devices that have no kernels: where the work is done, and what is refused."""

import array_api_strict
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import covey
from covey.ops import arrays
from tests import reference
from tests.backends import TORCH, host

X = reference.blobs(700, 12, dtype=np.float32)
MODELS = [
    covey.KMeans(20, random_state=0),
    covey.MiniBatchKMeans(20, random_state=0, max_iter=3),
    covey.DBSCAN(3.5),
    covey.HDBSCAN(),
]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def test_a_device_without_float64_is_refused():
    rows = array_api_strict.asarray(X, device=array_api_strict.Device("no_float64"))
    with pytest.raises(TypeError, match="has no float64"):
        covey.KMeans(2).fit(rows)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_torch_rows_are_never_converted(torch, monkeypatch, model):
    with covey.config_context(backend="portable"):
        expected = model.fit(X).labels_
    convert = torch.Tensor.numpy

    def checked(tensor, **options):
        assert tensor.shape != X.shape
        return convert(tensor, **options)

    with TORCH.activate(), monkeypatch.context() as patches:
        patches.setattr(torch.Tensor, "numpy", checked)
        patches.delattr(torch.Tensor, "__dlpack__")
        patches.setattr(torch.Tensor, "__array__", lambda *_, **__: pytest.fail("converted"))
        labels = model.fit(TORCH.array(X)).labels_
    assert isinstance(labels, torch.Tensor)
    assert_array_equal(host(labels), expected)


def test_torch_may_multiply_in_bfloat16(torch):
    expected = covey.nearest_neighbors(X, 3)[1]
    with TORCH.activate(), torch.autocast("cpu", torch.bfloat16):
        assert_array_equal(host(covey.nearest_neighbors(TORCH.array(X), 3)[1]), expected)


def test_a_tensor_that_cupy_cannot_read_stays_where_it_is(torch, monkeypatch):
    elsewhere = torch.empty((3, 2), device="meta")
    assert arrays.to_working_device(elsewhere, None).device == elsewhere.device
    monkeypatch.setattr(arrays, "is_on_cuda", lambda array: True)
    monkeypatch.setattr(arrays, "gpu_name", lambda: None)
    assert arrays.to_working_device(elsewhere, None).device == elsewhere.device
