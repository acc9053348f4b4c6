"""A GPU made of the mock CuPy and Triton's interpreter, under covey's real CUDA code."""

import sys
from contextlib import contextmanager
from functools import cache, partial
from unittest.mock import patch

import array_api_compat

from covey.ops import cuda
from covey.ops.cuda.runtime import launch, self_check
from tests.cuda.simulation import interpreter, mock_cupy, mock_runtime

_modules = {}


@contextmanager
def mocked_cupy():
    """Make `import cupy` give the mock, even where the real one is installed."""

    def ours():
        names = [n for n in sys.modules if n.startswith(("cupy", "array_api_compat.cupy"))]
        return {name: sys.modules.pop(name) for name in names}

    if not _modules:
        _modules.update(mock_cupy.build())
    real = ours()
    sys.modules.update(_modules)
    try:
        with patch.dict(vars(array_api_compat)):
            vars(array_api_compat).pop("cupy", None)
            yield _modules["cupy"]
    finally:
        _modules.update(ours())
        sys.modules.update(real)


@contextmanager
def _uncounted():
    """A check runs once in a process, so it is no part of what a fit asks for."""
    before = mock_cupy.counts.copy()
    try:
        yield
    finally:
        mock_cupy.counts.clear()
        mock_cupy.counts.update(before)


@cache
@_uncounted()
def variants_of(check):
    """The variants that a check launches. Only those with no settings need to run to find them."""
    launched = {}

    def record(variant, device):
        launched[variant] = None
        return partial(interpreter.run, variant) if not check.settings else lambda *arguments: None

    with (
        mocked_cupy() as cupy,
        patch.object(mock_cupy, "POISON", not check.settings),
        patch.object(launch, "load", record),
    ):
        check.results(self_check.kernels, cupy.asarray)
    return list(launched)


@cache
def is_self_checked(variant):
    return any(variant in variants_of(check) for check in self_check.every_check())


def every_variant():
    return list({v: None for check in self_check.every_check() for v in variants_of(check)})


@cache
def _backend():
    """One backend for the whole process, so that each check runs only once."""
    return cuda._backend_on.__wrapped__(0)


@contextmanager
def simulated_gpu(rehearsing=False):
    """The mock CuPy, on which kernels run in the interpreter. A rehearsal may try new variants."""

    def load(variant, device):
        assert rehearsing or is_self_checked(variant), f"No check launches {variant}."
        assert device == mock_cupy.Device().id, "A kernel belongs to the current device."
        mock_runtime.timeline.append(repr(variant.kernel))
        mock_cupy.counts["launches"] += 1
        mock_cupy.counts[repr(variant.kernel)] += 1
        return partial(interpreter.run, variant)

    backend = _backend()
    mock_runtime.timeline.clear()
    with (
        mocked_cupy() as cupy,
        patch.object(launch, "load", load),
        patch.object(self_check.SelfCheck, "verify", _uncounted()(self_check.SelfCheck.verify)),
        patch.object(cuda, "_backend_on", lambda device: backend),
    ):
        yield cupy
