"""Distances between groups of rows. A thread takes whole pairs of groups, row by row."""

import triton.language as tl
from triton.language import tensor

from covey.ops.arrays import Array, contiguous, namespace, row_blocks
from covey.ops.cuda.matrices import ACROSS, Pairs, pairs_of, tile_distances
from covey.ops.cuda.reductions import block_range
from covey.ops.cuda.runtime.launch import Fixed, Kernel, blocks_of
from covey.ops.distance import Distance, Term
from covey.ops.reference import trees

_DEPTH = 4


def group_distances(X: Array, starts: Array, shares: Array | None, distance: Distance) -> Array:
    if distance.term != Term.SQUARED:
        return trees.group_distances(X, starts, shares, distance)
    return _block(pairs_of(X, X, distance), starts, shares, slice(0, starts.shape[0] - 1), True)


def nearest_groups(
    X: Array, starts: Array, shares: Array | None, distance: Distance, k: int
) -> tuple[Array, Array]:
    if distance.term != Term.SQUARED:
        return trees.nearest_groups(X, starts, shares, distance, k)
    pairs, m = pairs_of(X, X, distance), starts.shape[0] - 1
    blocks = ((s.start, _block(pairs, starts, shares, s, False)) for s in row_blocks(X, m, m))
    return trees.nearest_in_blocks(blocks, k)


def _block(pairs: Pairs, starts: Array, shares: Array | None, own: slice, lower: bool) -> Array:
    xp, m, count = namespace(starts), starts.shape[0] - 1, own.stop - own.start
    pairs = pairs._replace(depth=Fixed(_DEPTH))
    result = xp.empty((count, m), dtype=xp.float64)
    weights = xp.ones(pairs.n, dtype=xp.float64) if shares is None else shares
    starts, weights = contiguous(starts, xp.int64), contiguous(weights, xp.float64)
    programs = blocks_of(count, pairs.depth.value) * blocks_of(m, ACROSS.value)
    _reduce_groups(
        programs, pairs, starts, weights, shares is None, m, own.start, own.stop, lower, result
    )
    return result


@Kernel
def _reduce_groups(
    pairs: Pairs,
    starts: tensor,
    shares: tensor,
    greatest: tensor,
    m: tensor,
    first: tensor,
    last: tensor,
    lower: tensor,
    result: tensor,
) -> None:
    across = tl.cdiv(m, ACROSS)
    own = first + block_range(tl.program_id(0) // across, pairs.depth)[:, None]
    others = block_range(tl.program_id(0) % across, ACROSS)[None, :]
    is_wanted = others < tl.where(lower != 0, tl.minimum(tl.max(own), m), m)
    rows, other_rows = tl.load(starts + own, own < last, 0), tl.load(starts + others, is_wanted, 0)
    sizes = tl.load(starts + own + 1, own < last, 0) - rows
    other_sizes = tl.load(starts + others + 1, is_wanted, 0) - other_rows
    total, longest = tl.zeros((pairs.depth, ACROSS), tl.float64), tl.max(other_sizes)
    for i in range(tl.max(sizes)):
        share = tl.load(shares + rows + i, i < sizes, 0.0)
        for j in range(longest):
            weight = share * tl.load(shares + other_rows + j, j < other_sizes, 0.0)
            values = tile_distances(pairs, rows + i, other_rows + j) * weight
            total = tl.where(greatest != 0, tl.maximum(total, values), total + values)
    tl.store(result + (own - first) * m + others, total, (own < last) & (others < m))
