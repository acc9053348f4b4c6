"""A GPU made of the mock CuPy and Triton's interpreter, under covey's real CUDA code."""

import sys
from contextlib import contextmanager
from functools import cache, partial
from unittest.mock import patch

import array_api_compat

from covey.ops import cuda
from covey.ops.cuda import kernels, launch, trials
from tests.cuda import interpreter, mock_cupy

_modules = {}


@contextmanager
def mocked_cupy():
    """Make `import cupy` give the mock, even where the real one is installed."""

    def ours():
        names = [n for n in sys.modules if n.startswith(("cupy", "array_api_compat.cupy"))]
        return {name: sys.modules.pop(name) for name in names}

    if not _modules:
        cupy = mock_cupy.build()
        parts = cupy, cupy.linalg, cupy.fft, cupy.cuda, cupy.cuda.device
        _modules.update({part.__name__: part for part in parts})
    real = ours()
    sys.modules.update(_modules)
    try:
        with patch.dict(vars(array_api_compat)):
            vars(array_api_compat).pop("cupy", None)
            yield _modules["cupy"]
    finally:
        _modules.update(ours())
        sys.modules.update(real)


@cache
def variants_by_trial():
    """The variants that each trial launches, found without running any."""
    found = {}
    with mocked_cupy() as cupy, patch.object(cupy, "empty", cupy.zeros):
        for trial in trials.every_trial():
            launched = found[trial] = {}

            def record(variant, device, launched=launched):
                launched[variant] = None
                return partial(_flag_first_round, variant, launched)

            with patch.object(launch, "load", record):
                trial.results(kernels, cupy.asarray)
    return found


def _flag_first_round(variant, launched, programs, values):
    """With no kernel running, a loop of rounds would end before it had launched them all."""
    if repr(variant.kernel) == "_hook" and "_jump_to_roots" not in {
        repr(other.kernel) for other in launched
    }:
        values[-1].host[...] = 1


@cache
def every_variant():
    return list({variant: None for found in variants_by_trial().values() for variant in found})


@cache
def _backend():
    """One backend for the whole process, so that each trial runs only once."""
    return cuda._backend_on.__wrapped__(0)


@contextmanager
def simulated_gpu():
    """The mock CuPy, on which kernels run in the interpreter."""
    known = set(every_variant())

    def load(variant, device):
        assert variant in known, f"No trial launches {variant}, so nothing checks or compiles it."
        mock_cupy.counts["launches"] += 1
        mock_cupy.counts[repr(variant.kernel)] += 1
        return partial(interpreter.run, variant)

    backend = _backend()
    with (
        mocked_cupy() as cupy,
        patch.object(launch, "load", load),
        patch.object(cuda, "_backend_on", lambda device: backend),
    ):
        yield cupy
