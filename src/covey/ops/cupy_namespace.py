"""array-api-compat's namespace for CuPy, without two wrappers that are slow on a GPU."""

from functools import cache
from types import ModuleType
from typing import Any


@cache
def tuned(xp: ModuleType) -> ModuleType:
    from covey.ops.cuda.runtime.card import require_nvrtc

    require_nvrtc()  # every array operation comes after this

    def clip(x: Any, min: Any = None, max: Any = None) -> Any:
        # The wrapper assigns through masks, and each one waits for the device.
        clipped = x if min is None else xp.maximum(x, min)
        clipped = clipped if max is None else xp.minimum(clipped, max)
        return clipped.astype(x.dtype, copy=clipped is x)

    def vecdot(x: Any, y: Any, axis: int = -1) -> Any:
        # The wrapper asks cuBLAS for a matrix product for each row.
        return xp.sum(x * y, axis=axis)

    changed = ModuleType(xp.__name__)
    vars(changed).update(vars(xp), clip=clip, vecdot=vecdot)
    return changed
