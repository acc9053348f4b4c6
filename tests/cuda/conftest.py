from importlib.util import find_spec
from unittest.mock import patch

import pytest

from covey.ops.arrays import gpu_name
from covey.ops.cuda.runtime.card import Card

collect_ignore_glob = [] if find_spec("triton") else ["*/test_*.py"]

_INTERPRETER = pytest.param("interpreter", marks=pytest.mark.cuda_offline)


@pytest.fixture(params=[_INTERPRETER, "gpu"] if gpu_name() else [_INTERPRETER])
def cupy(request):
    """The simulated CuPy and, where there is a GPU, the real one."""
    if request.param == "gpu":
        yield __import__("cupy")
    else:
        yield request.getfixturevalue("simulated")


@pytest.fixture
def simulated():
    from tests.cuda.simulation.simulator import simulated_gpu

    with simulated_gpu() as module:
        yield module


@pytest.fixture
def slow_float64(cupy):
    """Make the kernels take the card, simulated or real, for one with slow float64."""
    from tests.cuda.simulation.simulator import ADA, on_card

    is_real = cupy.__spec__ is not None
    with patch.object(Card, "has_fast_float64", False) if is_real else on_card(ADA):
        yield


@pytest.fixture(params=["fast float64", "slow float64"])
def either_card(request):
    if request.param == "slow float64":
        request.getfixturevalue("slow_float64")
