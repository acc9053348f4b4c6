"""The primitives as Triton kernels on CuPy arrays."""

import warnings
from functools import cache

from covey.ops import portable
from covey.ops.arrays import Array
from covey.ops.contracts import DenseBackend
from covey.ops.cuda.runtime.card import Card


class KernelWarning(RuntimeWarning):
    """Some kernels cannot be used, so array operations do their work on the GPU, more slowly."""


def backend_for(X: Array) -> DenseBackend:
    """The backend for rows on a GPU."""
    return _backend_on(X.device.id)


def warn_of_fallback(what: str, error: Exception) -> None:
    message = f"covey cannot use {what}, and takes its slower portable path on the GPU: {error!r}"
    warnings.warn(message, KernelWarning, stacklevel=1)


@cache
def _backend_on(device: int) -> DenseBackend:
    import cupy

    card = Card(int(cupy.cuda.Device(device).compute_capability))
    if not card.runs_kernels:
        return portable
    try:
        from covey.ops.cuda.runtime.fallback import CheckedBackend
    except ImportError as error:
        warn_of_fallback("Triton, which its 'cuda12' and 'cuda13' extras install on Linux", error)
        return portable
    return CheckedBackend(card)
