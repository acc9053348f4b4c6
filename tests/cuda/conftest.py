from importlib.util import find_spec

import pytest

from covey.ops.arrays import gpu_name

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
