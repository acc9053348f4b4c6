import pytest

from covey.ops.portable import sizes
from tests.backends import BACKENDS
from tests.cuda.simulation.simulator import mocked_cupy
from tests.ops.portable.cases import multiplying_in_tf32

LIBRARIES = [backend for backend in BACKENDS if backend.name != "cpu"]


@pytest.fixture(params=[*LIBRARIES, "simulated"], ids=lambda b: getattr(b, "name", b))
def upload(request, monkeypatch):
    """Makes the arrays of each library. No input is small enough for brute force."""
    monkeypatch.setattr(sizes, "_FEWEST_TERMS", 0)
    if request.param == "simulated":
        with mocked_cupy() as cupy, multiplying_in_tf32(cupy.ndarray):
            yield cupy.asarray
    else:
        with request.param.activate():
            yield request.param.array
