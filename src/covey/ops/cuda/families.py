"""Loads a family of kernels, if they pass their trial on this GPU."""

from functools import cache
from importlib import import_module
from typing import Any

from numpy.testing import assert_allclose

from covey.ops.arrays import Array, namespace, to_host
from covey.ops.cuda import warn_of_fallback


def family_for(name: str, X: Array) -> Any:
    return _family_on(name, namespace(X), X.device.id)


@cache
def _family_on(name: str, xp: Any, device: int) -> Any:
    portable = import_module(f"covey.ops.portable.{name}")
    try:
        kernels = import_module(f"covey.ops.cuda.{name}")
        results = (kernels.trial(ops, xp.asarray) for ops in (kernels, portable))
        for found, expected in zip(*results, strict=True):
            assert_allclose(to_host(found), to_host(expected), rtol=1e-9)
    except MemoryError:
        raise  # a full card says nothing about the kernels
    except Exception as error:
        warn_of_fallback(f"its kernels for {name}", error)
        return portable
    return kernels
