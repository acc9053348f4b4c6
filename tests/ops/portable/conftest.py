import pytest

from covey.ops.portable import sizes
from tests.backends import BACKENDS
from tests.cuda.simulation.simulator import mocked_cupy
from tests.ops.portable.cases import multiplying_in_tf32

LIBRARIES = [backend for backend in BACKENDS if backend.name != "cpu"]


@pytest.fixture(autouse=True)
def _no_input_is_small(monkeypatch):
    monkeypatch.setattr(sizes, "_FEWEST_TERMS", 0)


@pytest.fixture(params=[*LIBRARIES, "simulated"], ids=lambda b: getattr(b, "name", b))
def upload(request):
    """Makes the arrays of each library."""
    if request.param == "simulated":
        with mocked_cupy() as cupy, multiplying_in_tf32(cupy.ndarray):
            yield cupy.asarray
    else:
        with request.param.activate():
            yield request.param.array
