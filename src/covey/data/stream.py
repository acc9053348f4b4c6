"""A source that is read by slices of rows: a memory map, Zarr, HDF5, or narrow data in memory."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from covey.config import get_config
from covey.data.blocks import Part, call_on_block
from covey.data.containers import refuse_masked
from covey.ops import Array, namespace
from covey.ops.dispatch import sent_ahead

_MOST_BLOCK_BYTES = 2**25
# Reading this much in one slice costs about as much as starting another.
_BYTES_PER_SEEK = 2**17


class Stream:
    def __init__(self, array: Any) -> None:
        self._array, (n, d) = array, array.shape
        # A block is held as read, as floats and perhaps transformed: up to 24 bytes a number.
        size = max(1, min(get_config().memory_budget // 48, _MOST_BLOCK_BYTES // 4) // (d + 2))
        # A store's own chunks are decompressed whole, so no block should cut one.
        stored = getattr(array, "chunks", None)
        self._stored_rows = stored[0] if isinstance(stored, tuple) else 1
        if self._stored_rows <= size:
            size -= size % self._stored_rows
        self.bounds = np.minimum(np.arange(math.ceil(n / size) + 1) * size, n)
        self._caches: dict[Any, dict[Any, Any]] = defaultdict(dict)

    def chunks(self, parts: list[Part]) -> Iterator[Array]:
        read = (self._slice(*self.bounds[part.chunk : part.chunk + 2]) for part in parts)
        return sent_ahead(read, parts[0].device)

    def map(self, parts: list[Part], key: object, function: Callable[..., Any], args: Any) -> Any:
        for part, values in zip(parts, self.chunks(parts), strict=True):
            yield call_on_block(values, part, self._caches[key, part.chunk], function, args)

    def map_sum(self, *job: Any) -> Any:
        return reduce(add, self.map(*job))

    def join(
        self, parts: list[Part], key: object, function: Callable[..., Any], args: Any, like: Array
    ) -> Array:
        last = parts[-1]
        size = self.bounds[last.chunk + 1] - self.bounds[last.chunk]
        n = last.first + int(size if last.kept is None else len(last.kept))
        joined = namespace(like).empty((n, *like.shape[1:]), dtype=like.dtype, device=like.device)
        for part, result in zip(parts, self.map(parts, key, function, args), strict=True):
            joined[part.first : part.first + result.shape[0], ...] = result
        return joined

    def read(self, indices: np.ndarray) -> Array:
        if isinstance(self._array, np.ndarray):
            return np.asarray(self._array[indices])
        gap = max(self._stored_rows, _BYTES_PER_SEEK // (4 * self._array.shape[1]))
        breaks = (np.diff(indices) > gap) | (
            np.diff(np.searchsorted(self.bounds, indices, "right")) > 0
        )
        runs = np.split(indices, np.flatnonzero(breaks) + 1)
        return np.concatenate([self._slice(run[0], run[-1] + 1)[run - run[0]] for run in runs])

    def close(self) -> None:
        self._caches.clear()

    def _slice(self, start: Any, stop: Any) -> np.ndarray:
        values = self._array[int(start) : int(stop)]
        refuse_masked(values, "X", int(start))
        return np.asarray(values)
