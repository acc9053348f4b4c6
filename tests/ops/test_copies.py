import numpy as np
import pytest
from numpy.testing import assert_array_equal

from covey.data.containers import as_floats
from covey.ops.dispatch import take_rows

LAYOUTS = {
    "by rows": lambda X: X,
    "by columns": np.asfortranarray,
    "some columns": lambda X: X[:, 1:-1],
    "backwards": lambda X: X[::-1, ::-2],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "float32", "uint64", ">f8"])
def test_large_rows_of_any_layout_become_floats_in_c_order(layout, dtype):
    X = LAYOUTS[layout](np.random.default_rng(0).integers(256, size=(2100, 37)).astype(dtype))
    floats = as_floats(X)
    assert floats.flags.c_contiguous and floats.dtype == ("f4" if X.itemsize < 8 else "f8")
    assert_array_equal(floats, X)


@pytest.mark.parametrize("d", [1, 37])
def test_take_rows(d):
    random = np.random.default_rng(0)
    X, indices = random.random((2100, d)), random.integers(2100, size=9001)
    assert_array_equal(take_rows(X, indices[::2]), X[indices[::2]])
