"""The nearest centres of a small batch, by float64 brute force in one launch.

At this size the filter's four launches and their scratch arrays take longer than the arithmetic.
"""

import triton.language as tl
from triton.language import constexpr, tensor

from covey.ops.arrays import Array, contiguous, namespace
from covey.ops.cuda.blocks import INFINITY, block_range
from covey.ops.cuda.folds import row_squares
from covey.ops.cuda.launch import Kernel, blocks_of

_SIDE = constexpr(16)
# A program reads all the centres in turn, so their size is limited as well as the whole work.
# Every offset then fits int32.
_MOST_TERMS, _MOST_CENTRE_NUMBERS = 2**26, 2**16


def is_small(X: Array, centres: Array) -> bool:
    return centres.size <= _MOST_CENTRE_NUMBERS and X.shape[0] * centres.size <= _MOST_TERMS


def nearest_directly(X: Array, centres: Array) -> Array:
    xp, (n, d) = namespace(X), X.shape
    labels, centres = xp.empty(n, dtype=xp.int32), contiguous(centres, xp.float64)
    _label_batch(blocks_of(n, _SIDE.value), X, centres, labels, n, d, centres.shape[0], warps=8)
    return labels


@Kernel
def _label_batch(
    X: tensor, centres: tensor, labels: tensor, n: tensor, d: tensor, k: tensor
) -> None:
    pairs = tl.arange(0, _SIDE * _SIDE)
    rows = tl.program_id(0) * _SIDE + pairs // _SIDE
    best = tl.full((_SIDE * _SIDE,), INFINITY, tl.float64)
    owners = tl.zeros((_SIDE * _SIDE,), tl.int32)
    for start in range(0, k, _SIDE):
        own = start + pairs % _SIDE
        live = (rows < n) & (own < k)
        keys = row_squares(X + rows * d, centres + own * d, d, live)
        wins = live & (keys < best)
        best, owners = tl.where(wins, keys, best), tl.where(wins, own, owners)
    table = tl.reshape(best, (_SIDE, _SIDE))
    tied = table == tl.min(table, 1)[:, None]
    found = tl.min(tl.where(tied, tl.reshape(owners, (_SIDE, _SIDE)), k), 1)
    places = block_range(tl.program_id(0), _SIDE)
    tl.store(labels + places, found, places < n)
