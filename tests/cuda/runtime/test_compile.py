"""Every variant compiles for real cards and loads through CuPy, with no GPU present."""

import re
import sys
from functools import cache
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest

from covey.ops.cuda import kernels
from covey.ops.cuda.runtime import launch, self_check
from covey.ops.cuda.runtime.card import Card
from covey.ops.distance import Term
from tests.cuda.simulation import machine_code
from tests.cuda.simulation.mock_runtime import SHARED_MEMORY, machine, timeline
from tests.cuda.simulation.simulator import ADA, HOPPER, every_variant, mocked_cupy, variants_of

pytestmark = pytest.mark.cuda_offline

TENSOR_INSTRUCTIONS = {90: ["HGMMA"], 100: ["UTCHMMA", "HMMA"]}
SIZES = {"i32": 4, "fp64": 8}
# Checks whose kernels are different where float64 is slow.
FILTERED = re.compile("seeding-float32-true|searches-squared-3$|other_clusters-3$|matrices-squared")
# These terms differ from the square by one instruction.
PLAIN_TERMS = re.compile("absolute|maximum|unequal")


def cases():
    """By default, Hopper's kernels and Ada's own. The whole matrix takes minutes."""
    for capability in SHARED_MEMORY:
        for check in self_check.every_check(Card(capability)):
            is_quick = (capability == HOPPER and not PLAIN_TERMS.search(str(check))) or (
                capability == ADA and FILTERED.match(str(check))
            )
            marks = [] if is_quick else [pytest.mark.slow]
            yield pytest.param(check, capability, id=f"{check}-sm_{capability}", marks=marks)


@pytest.mark.parametrize(("check", "capability"), list(cases()))
def test_variants_compile_and_fit(check, capability):
    # Only the rarer metrics may spill registers.
    hot = all(term == Term.SQUARED for term in check.settings if isinstance(term, Term))
    assert variants_of(check, capability)
    for variant in variants_of(check, capability):
        spilled = compile_and_check(variant, capability)
        assert not (hot and spilled), f"{machine_code.label(variant)} spills {spilled} bytes"


@cache
def compile_and_check(variant, capability):
    """Returns the bytes that each thread spills."""
    compiled = variant.compile(capability)
    passed = [kind for kind in machine_code.kinds(variant) if isinstance(kind, str)]
    sizes = [8 if kind.startswith("*") else SIZES[kind] for kind in passed]
    assert launch.parameter_sizes(compiled) == [*sizes, 8, 8]
    assert compiled.metadata.global_scratch_size == compiled.metadata.profile_scratch_size == 0
    assert compiled.metadata.shared <= SHARED_MEMORY[capability] * 1024
    if re.search(r"tt\.dot .*xf16>", compiled.asm["ttir"]):
        found = machine_code.instructions(compiled)
        assert any(found[name] for name in TENSOR_INSTRUCTIONS.get(capability, ["HMMA"]))
    return machine_code.resources(compiled)["STACK"]


def test_every_kernel_is_in_a_self_check():
    launched = {variant.kernel for card in (HOPPER, ADA) for variant in every_variant(card)}
    modules = [m for name, m in sys.modules.items() if ".ops.cuda" in name]
    defined = {k for m in modules for k in vars(m).values() if isinstance(k, launch.Kernel)}
    assert defined == launched


@pytest.fixture
def loading():
    """The mock CuPy, which is given real cubins and runs nothing."""
    timeline.clear()
    with mocked_cupy() as cupy, patch.object(launch, "load", launch.load.__wrapped__):
        yield cupy


def test_cupy_gets_each_cubin_with_its_arguments_and_shared_memory(loading):
    X = loading.zeros((300, 128), dtype=np.float32)
    kernels.assigner(X, 5, SimpleNamespace(largest=1.0)).assign(X, loading.zeros((5, 128)))
    [call] = [call for call in timeline if call.name == "_filter"]
    assert (call.grid, call.block) == ((3,), (128,))
    assert [type(value) for value in call.arguments[-3:]] == [np.int32, np.uint64, np.uint64]
    assert call.shared > 48 * 1024


@pytest.mark.parametrize("capability", [90, 120])
def test_each_driver_gets_a_cubin_that_it_can_load(loading, capability):
    """In turn, since neither may find the other's cubin in Triton's cache."""
    X = loading.zeros((3, 2))
    for version in (13000, 12080, 13000, 12080):
        with patch.multiple(machine, capability=capability, driver_version=version):
            kernels.paired_squares(X, X, loading.zeros(3, dtype=np.int32))
    assert len(timeline) == 4


def test_a_kernel_with_other_parameters_is_not_launched(loading):
    sizes = launch.parameter_sizes
    with (
        patch.object(launch, "parameter_sizes", lambda compiled: [*sizes(compiled), 8]),
        pytest.raises(TypeError, match="takes 7 arguments, and not 6"),
    ):
        kernels.value_range(loading.zeros((3, 2)))
