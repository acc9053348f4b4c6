"""A GPU made of the mock CuPy and Triton's interpreter, under covey's real CUDA code."""

import sys
from contextlib import contextmanager
from functools import cache, partial
from unittest.mock import patch

import array_api_compat

from covey.ops import cuda
from covey.ops.cuda.runtime import launch, parallel, self_check
from covey.ops.cuda.runtime.card import Card
from tests.cuda.simulation import interpreter, mock_cupy, mock_runtime

_modules = {}
_backend_on, _verify = cuda._backend_on.__wrapped__, self_check.SelfCheck.verify
# The interpreter takes minutes over the checks at their real sizes.
SMALL = self_check.Sizes(rows=150, centers=70, tiles=1)
# A card with fast float64, and one without.
HOPPER, ADA = 90, 89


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


def on_card(capability):
    return patch.object(mock_runtime.machine, "capability", capability)


@cache
def variants_of(check, capability):
    """The variants that a check launches. None of them runs."""
    launched, counts = {}, mock_cupy.counts.copy()

    def record(variant, device):
        launched[variant] = None
        return lambda *arguments: None

    with (
        mocked_cupy() as cupy,
        on_card(capability),
        patch.object(mock_cupy, "POISON", False),
        patch.object(mock_runtime.pool, "_limit", 0),
        patch.object(self_check, "SIZES", SMALL),
        patch.object(launch, "load", record),
    ):
        check.results(self_check.kernels, cupy.asarray)
    mock_cupy.counts.clear()
    mock_cupy.counts.update(counts)
    return list(launched)


@cache
def every_variant(capability):
    """Those that the self-checks launch on a card."""
    checks = self_check.every_check(Card(capability))
    return {variant: None for check in checks for variant in variants_of(check, capability)}


@contextmanager
def simulated_gpu(rehearsing=False):
    """The mock CuPy, on which kernels run in the interpreter. A rehearsal may try new variants.

    The backend takes the self-checks as passed, since they have tests of their own.
    """

    def load(variant, device):
        known = rehearsing or variant in every_variant(mock_runtime.machine.capability)
        assert known, f"No self-check launches {variant} on this card."
        assert device == mock_cupy.Device().id, "A kernel belongs to the current device."
        mock_runtime.timeline.append(repr(variant.kernel))
        mock_cupy.counts["launches"] += 1
        mock_cupy.counts[repr(variant.kernel)] += 1
        return partial(interpreter.run, variant)

    backends = cache(lambda capability: _backend_on(0))
    mock_runtime.timeline.clear()
    with (
        mocked_cupy() as cupy,
        patch.object(launch, "load", load),
        patch.object(self_check, "SIZES", SMALL),
        patch.object(self_check.SelfCheck, "verify", lambda *_: None),
        patch.object(parallel, "compile_variants", lambda *_: None),
        patch.object(cuda, "_backend_on", lambda _: backends(mock_runtime.machine.capability)),
    ):
        yield cupy


def checking():
    """On the simulated GPU, run the self-checks on first use."""
    return patch.object(self_check.SelfCheck, "verify", _verify)
