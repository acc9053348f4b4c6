"""Sending host rows to the current GPU, a block at a time through pinned memory."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from covey.config import get_config
from covey.ops.arrays import Array

_MAX_PIECE_BYTES = 2**25


def upload(array: Any) -> Array:
    """All of anything that can be sliced by rows.

    CuPy's own copy would first pin as much host memory again, and keep it.
    """
    import cupy

    dtype, piece = _on_gpu(array.dtype), min(_MAX_PIECE_BYTES, get_config().memory_budget // 8)
    numbers = math.prod(array.shape)
    if numbers * dtype.itemsize <= piece:
        return cupy.asarray(np.asarray(_unmasked(array[:] if array.shape else array, 0), dtype))
    whole, n = cupy.empty(array.shape, dtype), array.shape[0]
    size = max(1, piece // (numbers // n * dtype.itemsize))
    spans = [slice(start, min(start + size, n)) for start in range(0, n, size)]
    pieces = (_unmasked(array[span], span.start) for span in spans)
    for span, block in zip(spans, uploading(pieces), strict=True):
        whole[span] = block
    return whole


def uploading(chunks: Iterable[np.ndarray]) -> Iterator[Array]:
    """Each chunk on the GPU. The next one's copy is under way before the caller works on it."""
    import cupy
    import cupyx

    copier = cupy.cuda.Stream(non_blocking=True)
    sent: deque[tuple[Array, np.ndarray, Any]] = deque()
    try:
        for chunk in chunks:
            # Only a copy from pinned memory runs beside kernels. CuPy's pool reuses the buffers.
            pinned = cupyx.empty_pinned(chunk.shape, _on_gpu(chunk.dtype))
            pinned[...] = chunk
            block = cupy.empty(pinned.shape, pinned.dtype)
            # The pool may have handed out memory that kernels already launched are still reading.
            copier.wait_event(cupy.cuda.get_current_stream().record())
            block.set(pinned, stream=copier)
            sent.append((block, pinned, copier.record()))
            if len(sent) == 2:
                yield _after_copy(*sent.popleft())
        if sent:
            yield _after_copy(*sent.popleft())
    finally:
        copier.synchronize()  # no buffer may be freed under a copy


def _unmasked(values: Array, first_row: int) -> np.ndarray:
    """A store may give masked slices, and a conversion would expose the values under the mask."""
    if np.ma.is_masked(values):
        row, *columns = np.argwhere(values.mask)[0]
        place = ", ".join([f"row {first_row + row}", *(f"column {c}" for c in columns)])
        raise ValueError(f"X has a masked value at {place}.")
    return np.asarray(values)


def _after_copy(block: Array, pinned: np.ndarray, copied: Any) -> Array:
    copied.synchronize()
    return block


def _on_gpu(dtype: np.dtype) -> np.dtype:
    """CuPy has no long double and one byte order."""
    return np.dtype(np.float64) if dtype.itemsize > 8 else dtype.newbyteorder("=")
