"""Every variant compiles for real cards, with no GPU present."""

import re
import sys
from functools import cache
from types import SimpleNamespace
from unittest.mock import MagicMock, patch

import numpy as np
import pytest

from covey.ops.cuda import kernels
from covey.ops.cuda.runtime import launch, self_check
from covey.ops.distance import Term
from tests.cuda.simulation import machine_code
from tests.cuda.simulation.simulator import every_variant, mocked_cupy, variants_of

pytestmark = pytest.mark.cuda_offline

# What a block may have on the smallest cards from Ampere on. An H100 allows 227 KiB.
MOST_SHARED_MEMORY = 99 * 1024
TENSOR_INSTRUCTION = {80: "HMMA", 90: "HGMMA"}
SIZES = {"i32": 4, "fp64": 8}


@pytest.mark.parametrize("capability", [80, 90])
@pytest.mark.parametrize("check", self_check.every_check(), ids=str)
def test_variants_compile_and_fit(check, capability):
    # Only the rarer metrics may spill registers.
    hot = all(term == Term.SQUARED for term in check.settings if isinstance(term, Term))
    assert variants_of(check)
    for variant in variants_of(check):
        spilled = compile_and_check(variant, capability)
        assert not (hot and spilled), f"{machine_code.label(variant)} spills {spilled} bytes"


@cache
def compile_and_check(variant, capability):
    """Returns the bytes that each thread spills."""
    compiled = variant.compile(capability)
    passed = [kind for kind in machine_code.kinds(variant) if isinstance(kind, str)]
    sizes = [8 if kind.startswith("*") else SIZES[kind] for kind in passed]
    assert machine_code.parameter_sizes(compiled) == [*sizes, 8, 8]
    assert compiled.metadata.global_scratch_size == compiled.metadata.profile_scratch_size == 0
    assert compiled.metadata.shared <= MOST_SHARED_MEMORY
    if re.search(r"tt\.dot .*xf16>", compiled.asm["ttir"]):
        assert machine_code.instructions(compiled)[TENSOR_INSTRUCTION[capability]] > 0
    return machine_code.resources(compiled)["STACK"]


def test_every_kernel_is_in_a_self_check():
    launched = {variant.kernel for variant in every_variant()}
    modules = [m for name, m in sys.modules.items() if ".ops.cuda" in name]
    defined = {k for m in modules for k in vars(m).values() if isinstance(k, launch.Kernel)}
    assert defined == launched


def test_cupy_gets_each_cubin_with_its_arguments_and_shared_memory():
    launches, driver = [], MagicMock(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES=8)

    class Module:
        def load(self, cubin):
            self.cubin = cubin

        def get_function(self, name):
            assert self.cubin.startswith(b"\x7fELF") and name.encode() in self.cubin
            return MagicMock(ptr=name, side_effect=lambda *call: launches.append((name, *call)))

    with (
        mocked_cupy() as cupy,
        patch.multiple(cupy.cuda, Module=Module, driver=driver, create=True),
        patch.object(launch, "load", launch.load.__wrapped__),
    ):
        X = cupy.zeros((300, 128), dtype=np.float32)
        kernels.assigner(X, 5, SimpleNamespace(largest=1.0)).assign(X, cupy.zeros((5, 128)))
    [(grid, block, arguments, shared)] = [call for name, *call in launches if name == "_filter"]
    assert (grid, block) == ((3,), (128,))
    assert [type(value) for value in arguments[-3:]] == [np.int32, np.uint64, np.uint64]
    assert shared > 48 * 1024
    driver.funcSetAttribute.assert_called_once_with("_filter", 8, shared)
