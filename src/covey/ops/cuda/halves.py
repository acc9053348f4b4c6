"""Cutting clusters in two on a GPU, where the passes over the rows are kernels already."""

from collections.abc import Callable
from typing import Any

from covey.ops.arrays import Array
from covey.ops.portable.halves import settle_halves

__all__ = ["settle_halves", "trial"]


def trial(ops: Any, asarray: Callable[[Any], Array]) -> list[Array]:
    """Nothing, since the kernels behind those passes have their own trials."""
    return []
