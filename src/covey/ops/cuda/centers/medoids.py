"""The changes in cost that swaps of medoids would make, summed cluster by cluster."""

from typing import NamedTuple

import triton.language as tl
from triton.language import constexpr, tensor

from covey.ops.arrays import Array, contiguous, namespace
from covey.ops.cuda.reductions import block_range
from covey.ops.cuda.runtime.launch import Kernel, blocks_of

_ROWS, _CANDIDATES = constexpr(16), constexpr(32)
_ENOUGH_PROGRAMS, _MIN_PART_ROWS = 2048, 64


class _Members(NamedTuple):
    order: Array  # the rows, cluster by cluster
    starts: Array
    first: Array
    second: Array
    weights: Array


def swap_changes(
    distances: Array, labels: Array, first: Array, second: Array, weights: Array | None, k: int
) -> Array:
    xp, (n, m) = namespace(distances), distances.shape
    order = xp.argsort(labels, stable=True)
    starts = xp.searchsorted(xp.take(labels, order), xp.arange(k + 1, dtype=xp.int64))
    members = _Members(
        order, starts, first, second, xp.ones_like(first) if weights is None else weights
    )
    members = _Members._make(contiguous(array, array.dtype) for array in members)
    tiles = k * blocks_of(m, _CANDIDATES.value)
    # Each part of a cluster has its own sums, since atomic adds would come in no fixed order.
    parts = min(blocks_of(_ENOUGH_PROGRAMS, tiles), blocks_of(n, k * _MIN_PART_ROWS))
    losses, gains = (xp.empty((k, parts, m), dtype=xp.float64) for _ in range(2))
    _swap_sums(tiles * parts, contiguous(distances, xp.float64), m, members, parts, losses, gains)
    return xp.sum(losses, axis=1) + xp.sum(gains, axis=(0, 1))


@Kernel
def _swap_sums(
    distances: tensor, m: tensor, members: _Members, parts: tensor, losses: tensor, gains: tensor
) -> None:
    across = tl.cdiv(m, _CANDIDATES)
    job = (tl.program_id(0) // across).to(tl.int64)
    columns = block_range(tl.program_id(0) % across, _CANDIDATES)
    start = tl.load(members.starts + job // parts) + job % parts * _ROWS
    stop = tl.load(members.starts + job // parts + 1)
    loss = tl.zeros((_ROWS, _CANDIDATES), tl.float64)
    gain = tl.zeros((_ROWS, _CANDIDATES), tl.float64)
    for begin in range(start, stop, parts * _ROWS):
        places = begin + tl.arange(0, _ROWS)[:, None]
        rows = tl.load(members.order + places, places < stop, 0)
        near, far = tl.load(members.first + rows), tl.load(members.second + rows)
        weights = tl.load(members.weights + rows, places < stop, 0.0)
        to_candidates = tl.load(distances + rows * m + tl.minimum(columns, m - 1)[None, :])
        loss += (tl.maximum(tl.minimum(to_candidates, far), near) - near) * weights
        gain += (tl.minimum(to_candidates, near) - near) * weights
    tl.store(losses + job * m + columns, tl.sum(loss, 0), columns < m)
    tl.store(gains + job * m + columns, tl.sum(gain, 0), columns < m)
