"""The backends that tests run on."""

from collections.abc import Callable
from dataclasses import dataclass

import array_api_strict
import numpy as np

import covey
from covey.ops import to_host as host
from covey.ops.arrays import gpu_name

__all__ = ["BACKENDS", "CPU", "PORTABLE", "STRICT", "host"]


@dataclass(frozen=True)
class Backend:
    name: str
    setting: str
    array: Callable

    def activate(self):
        return covey.config_context(backend=self.setting)


def _on_device1(values):
    return array_api_strict.asarray(np.asarray(values), device=array_api_strict.Device("device1"))


CPU = Backend("cpu", "kernels", np.asarray)
PORTABLE = Backend("portable", "portable", np.asarray)
STRICT = Backend("strict", "auto", _on_device1)
BACKENDS = [CPU, PORTABLE, STRICT]

if gpu_name():
    import cupy

    BACKENDS.append(Backend("cuda", "kernels", cupy.asarray))
