"""The first-use self-checks, and what happens when one fails."""

import sys
import traceback
from unittest.mock import patch

import numpy as np
import pytest
import triton.language as tl
from numpy.testing import assert_array_equal
from triton.compiler import CompilationError

import covey
from covey.ops import Distance, Term, cuda, portable
from covey.ops.cuda import KernelWarning
from covey.ops.cuda.runtime import launch, self_check
from covey.ops.cuda.runtime.fallback import CheckedBackend
from tests.cuda.simulation import interpreter

offline = pytest.mark.cuda_offline
X = self_check.sample_rows(40, 2)


@pytest.mark.parametrize("check", self_check.every_check(), ids=str)
def test_a_self_check_passes(cupy, check):
    rows = cupy.asarray(X)
    assert cuda.backend_for(rows).passes(check)


@offline
@pytest.mark.parametrize("fault", ["will not load", "does nothing"])
def test_broken_kernels_give_one_warning_and_the_right_answer(simulated, fault):
    def load(variant, device):
        if fault == "will not load":
            raise RuntimeError("CUDA_ERROR_INVALID_IMAGE")
        return lambda programs, values: None

    backend, models = CheckedBackend(), [covey.DBSCAN(0.15), covey.KMeans(3, random_state=0)]
    with (
        patch.object(launch, "load", load),
        patch.object(cuda, "_backend_on", lambda device: backend),
        pytest.warns(KernelWarning, match="slower portable path") as caught,
    ):
        found = [model.fit_predict(simulated.asarray(X)).get() for model in models]
    assert len(caught) == 1
    with covey.config_context(backend="portable"):
        assert_array_equal(found, [model.fit_predict(X) for model in models])


@offline
def test_without_triton_the_portable_path_runs():
    with (
        patch.dict(sys.modules, triton=None),
        patch.dict(vars(cuda)),
        pytest.warns(KernelWarning, match="Triton"),
    ):
        for name in [name for name in sys.modules if name.startswith("covey.ops.cuda.")]:
            del sys.modules[name]
            vars(cuda).pop(name.rpartition(".")[2], None)
        assert cuda._backend_on.__wrapped__(0) is portable


@offline
def test_a_fallback_fails_a_test():
    with pytest.raises(KernelWarning):
        cuda.warn_of_fallback("this", RuntimeError())


@launch.Kernel
def _square(matrix, result):
    places = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tl.store(result + places, tl.dot(tl.load(matrix + places), tl.load(matrix + places)))


@offline
def test_the_interpreter_truncates_to_tf32_and_checks_bounds(simulated):
    def load(variant, device):
        return lambda *arguments: interpreter.run(variant, *arguments)

    matrix = simulated.asarray(np.eye(16, dtype=np.float32) * np.float32(1 + 2.0**-11))
    result = simulated.empty((16, 16), np.float32)
    with patch.object(launch, "load", load):
        _square(1, matrix, result)
        assert_array_equal(result.get(), np.eye(16))
        for arguments in (matrix[:15], result), (matrix, result[1:]):
            with pytest.raises(IndexError, match="outside its arrays"):
                _square(1, *arguments)


@offline
def test_an_unknown_term_does_not_compile(simulated):
    rows = simulated.asarray(X)
    with (
        patch.object(launch, "load", lambda variant, device: variant.compile(90)),
        pytest.raises(CompilationError) as caught,
    ):
        self_check.kernels.pairwise(rows, rows, Distance(Term.PRECOMPUTED), np.float64)
    assert "do not know this term" in "".join(traceback.format_exception(caught.value))
