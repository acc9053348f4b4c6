"""The first-use self-checks, and what happens when one fails."""

import re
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
from covey.ops.arrays import gpu_name
from covey.ops.cuda import KernelWarning
from covey.ops.cuda.centers.assigner import TILES
from covey.ops.cuda.runtime import launch, self_check
from covey.ops.cuda.runtime.card import Card, card_of
from covey.ops.cuda.runtime.fallback import CheckedBackend
from covey.ops.cuda.runtime.self_check import SIZES
from covey.ops.cuda.search.pairs import Search
from tests.backends import brute_force
from tests.cuda.simulation import interpreter, mock_cupy
from tests.cuda.simulation.simulator import ADA, HOPPER, SMALL, checking, mocked_cupy, on_card

offline = pytest.mark.cuda_offline
X = self_check.sample_rows(40, 2)


def cases():
    """Each check once for each set of kernels that it launches."""
    for check in self_check.every_check(Card(HOPPER)):
        # Narrow rows of either type share their filter.
        marks = [pytest.mark.slow] if re.match("centers-float64-[2-7]$", str(check)) else []
        yield pytest.param(check, HOPPER, id=str(check), marks=marks)
        if re.match(
            "seeding|searches-(squared|absolute|maximum)-3$|other_clusters-3$|matrices-squared",
            str(check),
        ):
            yield pytest.param(check, ADA, id=f"{check}-slow-float64")


@offline
@pytest.mark.parametrize(
    "size", [SMALL, pytest.param(SIZES, marks=pytest.mark.slow)], ids=["small", "full"]
)
@pytest.mark.parametrize(("check", "capability"), list(cases()))
def test_a_self_check_passes(simulated, check, capability, size):
    with on_card(capability), checking(), patch.object(self_check, "SIZES", size):
        assert CheckedBackend(Card(capability)).passes(check)


@pytest.mark.skipif(not gpu_name(), reason="needs a GPU")
def test_the_self_checks_pass_on_this_gpu():
    rows = __import__("cupy").asarray(X)
    assert all(map(cuda.backend_for(rows).passes, self_check.every_check(card_of(rows))))


def launches_at_full_size(check, cupy):
    """The name, programs and arguments of each launch. None of them runs."""
    calls = []
    with (
        patch.object(self_check, "SIZES", SIZES),
        patch.object(mock_cupy, "POISON", False),
        patch.object(
            launch.Kernel,
            "__call__",
            lambda kernel, *args, **options: calls.append((repr(kernel), *args)),
        ),
    ):
        check.results(self_check.kernels, cupy.asarray)
    return calls


@offline
@pytest.mark.parametrize("d", [3, 32, 128, 129])
def test_the_checks_of_centers_reuse_a_pipelines_buffers(simulated, d):
    calls = launches_at_full_size(self_check.for_centers(np.float32, d), simulated)
    _, programs, job, *_, shape = next(call for call in calls if call[0] == "_filter")
    turns = shape.steps if d > 128 else job.k / shape.centers.value
    assert programs > 4 and turns > max(tile.stages for tile in TILES.values())


@offline
@pytest.mark.parametrize("d", [3, 40])
def test_the_checks_of_searches_descend_a_tree(simulated, d):
    checks = self_check.for_searches(Term.SQUARED, d), self_check.for_other_clusters(d > 3)
    calls = [call for check in checks for call in launches_at_full_size(check, simulated)]
    tops = {(call[0], call[2].targets.top) for call in calls if isinstance(call[2], Search)}
    assert tops == {(name, 1) for name in ("_count", "_hook", "_nearest", "_other_clusters")}


@offline
@pytest.mark.parametrize("fault", ["will not load", "does nothing"])
def test_broken_kernels_give_a_warning_each_and_the_right_answer(simulated, fault):
    def load(variant, device):
        if fault == "will not load":
            raise RuntimeError("CUDA_ERROR_INVALID_IMAGE")
        return lambda programs, values: None

    backend, models = (
        CheckedBackend(Card(HOPPER)),
        [covey.DBSCAN(0.15), covey.KMeans(3, random_state=0)],
    )
    with (
        patch.object(launch, "load", load),
        patch.object(cuda, "_backend_on", lambda device: backend),
        checking(),
        pytest.warns(KernelWarning, match="slower portable path") as caught,
    ):
        found = [model.fit_predict(simulated.asarray(X)).get() for model in models]
    named = [re.search(r"kernels for (\w+)", str(warning.message))[1] for warning in caught]
    assert set(named) >= {"centers", "means", "rows", "searches", "seeding", "sums"}
    assert len({str(warning.message) for warning in caught}) == len(caught)
    with brute_force():
        assert_array_equal(found, [model.fit_predict(X) for model in models])


@offline
def test_without_triton_the_portable_path_runs():
    with (
        mocked_cupy(),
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
