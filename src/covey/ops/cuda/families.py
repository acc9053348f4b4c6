"""Loads a family of kernels, if they pass their trial on this GPU."""

from importlib import import_module
from typing import Any

from covey.ops import portable
from covey.ops.arrays import Array
from covey.ops.cuda import backend_for


def family_for(name: str, X: Array) -> Any:
    backend = backend_for(X)
    if backend is portable:
        return import_module(f"{portable.__name__}.{name}")
    return backend.family(name, X)
