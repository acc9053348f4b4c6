"""New centers from exact sums, in one launch."""

from typing import NamedTuple

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from covey.ops.arrays import Array, contiguous, namespace
from covey.ops.cuda.reductions import INFINITY, block_range
from covey.ops.cuda.runtime.launch import Kernel, blocks_of
from covey.ops.exact_sums import Means, SumGrid

_GROUPS, _COLUMNS = constexpr(8), constexpr(32)


class _Groups(NamedTuple):
    sums: Array
    centers: Array
    counts: Array | None
    parts: int
    k: int
    d: int


def means(
    sums: Array, grid: SumGrid, centers: Array, spherical: bool, counts: Array | None = None
) -> Means:
    xp, (k, d) = namespace(sums), centers.shape
    sums, centers = contiguous(sums, xp.float64), contiguous(centers, xp.float64)
    counts = None if counts is None else contiguous(counts, xp.float64)
    result = Means(*(xp.empty(shape, dtype=xp.float64) for shape in ((k, d), k, k)))
    groups = _Groups(sums, centers, counts, sums.shape[0], k, d)
    _means(blocks_of(k, _GROUPS.value), groups, float(grid.unit), int(spherical), result)
    return result


@Kernel
def _means(groups: _Groups, unit: tensor, spherical: tensor, result: Means) -> None:
    own = block_range(tl.program_id(0), _GROUPS)
    live = own < groups.k
    weights = _total(groups, own * (groups.d + 1) + groups.d, live) / unit
    moves, lengths = weights > 0, tl.full((_GROUPS,), 1, tl.float64)
    if spherical:
        squares = tl.zeros((_GROUPS, _COLUMNS), tl.float64)
        for start in range(0, groups.d, _COLUMNS):
            _, mean = _old_and_mean(groups, own, weights, start)
            squares += mean * mean
        lengths = tl.sqrt(tl.sum(squares, 1))
        moves &= lengths > 0
    shifts = tl.zeros((_GROUPS, _COLUMNS), tl.float64)
    for start in range(0, groups.d, _COLUMNS):
        old, mean = _old_and_mean(groups, own, weights, start)
        if spherical:
            mean /= lengths[:, None]
        new, columns = tl.where(moves[:, None], mean, old), start + tl.arange(0, _COLUMNS)[None, :]
        tl.store(
            result.centers + own[:, None] * groups.d + columns,
            new,
            live[:, None] & (columns < groups.d),
        )
        shifts += (new - old) * (new - old)
    tl.store(result.weights + own, weights, live)
    tl.store(result.shifts + own, tl.where(weights > 0, tl.sum(shifts, 1), INFINITY), live)


@triton.jit
def _old_and_mean(
    groups: _Groups, own: tensor, weights: tensor, start: tensor
) -> tuple[tensor, tensor]:
    """A tile of the old centers and of the means, with zeros beyond the arrays."""
    own, weights, columns = own[:, None], weights[:, None], start + tl.arange(0, _COLUMNS)[None, :]
    inside = (own < groups.k) & (columns < groups.d)
    old = tl.load(groups.centers + own * groups.d + columns, inside, 0.0)
    totals, divisors = _total(groups, own * (groups.d + 1) + columns, inside), weights
    if groups.counts is not None:
        counts = tl.load(groups.counts + own, own < groups.k, 0.0)
        totals, divisors = totals + old * counts, weights + counts
    return old, totals / tl.where(weights > 0, divisors, 1.0)


@triton.jit
def _total(groups: _Groups, places: tensor, live: tensor) -> tensor:
    """The parts added from coarse to fine, as `SumGrid.totals` adds them."""
    layer = tl.cast(groups.k, tl.int64) * (groups.d + 1)
    total = tl.load(groups.sums + places, live, 0.0)
    for part in range(1, groups.parts):
        total += tl.load(groups.sums + part * layer + places, live, 0.0)
    return total
