"""A group's variants compile side by side on first use, with one notice."""

import threading
from unittest.mock import patch

import numpy as np
import pytest

import covey
from covey.ops.cuda.runtime import launch, self_check
from covey.ops.cuda.runtime.parallel import compile_variants
from covey.ops.notice import announce_compiling
from tests.cuda.simulation.simulator import HOPPER, variants_of

pytestmark = pytest.mark.cuda_offline


@pytest.mark.parametrize(
    "check",
    [self_check.for_centers(np.float32, 40), self_check.for_searches(covey.ops.Term.SQUARED, 3)],
    ids=str,
)
def test_all_of_a_checks_variants_compile_on_two_threads(simulated, check):
    compiled, both = [], threading.Barrier(2)

    def compile_with(variant, *_):
        compiled.append(variant)
        if len(compiled) <= 2:
            both.wait(60)

    with (
        patch.object(launch.Variant, "compile_with", compile_with),
        covey.config_context(n_threads=2),
    ):
        compile_variants(check, HOPPER)
    assert not both.broken and set(compiled) >= set(variants_of(check, HOPPER))


def test_only_a_real_compile_is_announced(simulated, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    check = self_check.for_rows(np.float32)
    for notices in 1, 0:
        announce_compiling.cache_clear()
        compile_variants(check, HOPPER)
        assert capsys.readouterr().err.count("compiling GPU kernels") == notices
        assert len(list(tmp_path.rglob("*.cubin"))) == len(variants_of(check, HOPPER))
