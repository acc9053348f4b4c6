"""The backends that tests run on."""

from collections.abc import Callable
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from importlib.util import find_spec
from unittest.mock import patch

import array_api_strict
import numpy as np
from array_api_compat import is_torch_array

import covey
from covey.ops import arrays, dispatch, reference
from covey.ops import to_host as host
from covey.ops.arrays import gpu_name

__all__ = ["BACKENDS", "CPU", "PORTABLE", "STRICT", "TORCH", "brute_force", "host"]


@dataclass(frozen=True)
class Backend:
    name: str
    setting: str
    array: Callable

    @contextmanager
    def activate(self):
        with (
            covey.config_context(backend=self.setting),
            _tensors_stay() if self.name == "torch" else nullcontext(),
        ):
            yield


@contextmanager
def brute_force():
    """Makes every fit on the host run on the reference's primitives."""
    with PORTABLE.activate(), patch.object(dispatch, "portable", reference):
        yield


def _tensors_stay():
    """Torch's CPU stands in for a device that neither NumPy nor CuPy can read."""
    is_on_host = arrays.is_on_host
    return patch.object(arrays, "is_on_host", lambda a: not is_torch_array(a) and is_on_host(a))


def _as_tensor(values):
    import torch

    return torch.asarray(np.array(values))


def _on_device1(values):
    return array_api_strict.asarray(np.asarray(values), device=array_api_strict.Device("device1"))


CPU = Backend("cpu", "kernels", np.asarray)
PORTABLE = Backend("portable", "portable", np.asarray)
STRICT = Backend("strict", "auto", _on_device1)
TORCH = Backend("torch", "auto", _as_tensor)
BACKENDS = [CPU, PORTABLE, STRICT]

if find_spec("torch"):
    BACKENDS.append(TORCH)

if gpu_name():
    import cupy

    BACKENDS.append(Backend("cuda", "kernels", cupy.asarray))
