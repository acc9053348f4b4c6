"""The nearest centers of a small batch, by float64 brute force in one launch.

At this size the filter's four launches and their scratch arrays take longer than the arithmetic.
"""

import triton.language as tl
from triton.language import constexpr, tensor

from covey.ops.arrays import Array, contiguous, namespace
from covey.ops.cuda.reductions import INFINITY, block_range
from covey.ops.cuda.runtime.launch import Kernel, blocks_of
from covey.ops.cuda.terms import row_squares

_SIDE = constexpr(16)
# A program reads all the centers in turn, so their size is limited as well as the whole work.
# Every offset then fits int32.
_MAX_TERMS, _MAX_CENTER_NUMBERS = 2**26, 2**16


def is_small(X: Array, centers: Array) -> bool:
    return centers.size <= _MAX_CENTER_NUMBERS and X.shape[0] * centers.size <= _MAX_TERMS


def nearest_directly(X: Array, centers: Array) -> Array:
    xp, (n, d) = namespace(X), X.shape
    labels, centers = xp.empty(n, dtype=xp.int32), contiguous(centers, xp.float64)
    _label_batch(blocks_of(n, _SIDE.value), X, centers, labels, n, d, centers.shape[0], warps=8)
    return labels


@Kernel
def _label_batch(
    X: tensor, centers: tensor, labels: tensor, n: tensor, d: tensor, k: tensor
) -> None:
    pairs = tl.arange(0, _SIDE * _SIDE)
    rows = tl.program_id(0) * _SIDE + pairs // _SIDE
    best = tl.full((_SIDE * _SIDE,), INFINITY, tl.float64)
    nearest = tl.zeros((_SIDE * _SIDE,), tl.int32)
    for start in range(0, k, _SIDE):
        center = start + pairs % _SIDE
        live = (rows < n) & (center < k)
        rdists = row_squares(X + rows * d, centers + center * d, d, live)
        wins = live & (rdists < best)
        best, nearest = tl.where(wins, rdists, best), tl.where(wins, center, nearest)
    table = tl.reshape(best, (_SIDE, _SIDE))
    tied = table == tl.min(table, 1)[:, None]
    found = tl.min(tl.where(tied, tl.reshape(nearest, (_SIDE, _SIDE)), k), 1)
    places = block_range(tl.program_id(0), _SIDE)
    tl.store(labels + places, found, places < n)
