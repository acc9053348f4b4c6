"""Distances of all pairs, stored or summed by group."""

from typing import Any, NamedTuple

import triton
import triton.language as tl
from triton.language import constexpr, tensor
from triton.language.extra import libdevice

from covey.ops.arrays import Array, contiguous, namespace
from covey.ops.cuda.reductions import block_range
from covey.ops.cuda.runtime.launch import Fixed, Kernel, blocks_of
from covey.ops.cuda.terms import COSTLY_TERMS, fold
from covey.ops.distance import Distance, Finish, Term

_NONE, _ARC = constexpr(Finish.NONE.value), constexpr(Finish.ARC.value)
# A tile has one thread for each of these rows, and each thread takes a few of the other rows.
ACROSS = constexpr(128)


class Pairs(NamedTuple):
    X: Any  # float64, one column after another
    Y: Any
    n: int
    m: int
    d: int
    p: float
    finish: int
    divisor: float
    term: Any
    depth: Any


def pairwise(X: Array, Y: Array, distance: Distance, dtype: Any) -> Array:
    xp, pairs = namespace(X), pairs_of(X, Y, distance)
    result = xp.empty((pairs.n, pairs.m), dtype=dtype)
    programs = blocks_of(pairs.n, pairs.depth.value) * blocks_of(pairs.m, ACROSS.value)
    _pairwise(programs, pairs, result.view(xp.int32), dtype == xp.float32)
    return result


def distance_sums(
    X: Array, Y: Array, starts: Array, distance: Distance, weights: Array | None = None
) -> Array:
    xp, pairs, groups = namespace(X), pairs_of(X, Y, distance), starts.shape[0] - 1
    weights = xp.ones(pairs.m, dtype=xp.float64) if weights is None else weights
    result = xp.empty((pairs.n, groups), dtype=xp.float64)
    given = contiguous(starts, xp.int64), groups, contiguous(weights, xp.float64)
    _distance_sums(blocks_of(pairs.n, ACROSS.value) * groups, pairs, *given, result)
    return result


def pairs_of(X: Array, Y: Array, distance: Distance) -> Pairs:
    float64, (term, finish, divisor, p) = namespace(X).float64, distance
    depth = 16 if term == Term.SQUARED else 1 if term in COSTLY_TERMS else 4
    return Pairs(
        *(contiguous(X.T, float64), contiguous(Y.T, float64), X.shape[0], Y.shape[0], X.shape[1]),
        *(float(p), finish.value, float(divisor), Fixed(term.value), Fixed(depth)),
    )


@Kernel
def _pairwise(pairs: Pairs, result: tensor, single: tensor) -> None:
    """`result` comes untyped, so that one variant writes either precision."""
    across = tl.cdiv(pairs.m, ACROSS)
    rows = block_range(tl.program_id(0) // across, pairs.depth)[:, None]
    others = block_range(tl.program_id(0) % across, ACROSS)[None, :]
    distances = tile_distances(pairs, rows, others)
    places, live = rows * pairs.m + others, (rows < pairs.n) & (others < pairs.m)
    if single:
        tl.store(result.to(tl.pointer_type(tl.float32)) + places, distances.to(tl.float32), live)
    else:
        tl.store(result.to(tl.pointer_type(tl.float64)) + places, distances, live)


@Kernel
def _distance_sums(
    pairs: Pairs, starts: tensor, groups: tensor, weights: tensor, result: tensor
) -> None:
    group = tl.program_id(0) % groups
    rows = block_range(tl.program_id(0) // groups, ACROSS)
    end = tl.load(starts + group + 1)
    total = tl.zeros((ACROSS,), tl.float64)
    for start in range(tl.load(starts + group), end, pairs.depth):
        others = start + tl.arange(0, pairs.depth)[:, None]
        weighted = tile_distances(pairs, rows[None, :], others) * tl.load(
            weights + others, others < end
        )
        total += tl.sum(tl.where(others < end, weighted, 0.0), 0)
    tl.store(result + rows * groups + group, total, rows < pairs.n)


@triton.jit
def tile_distances(pairs: Pairs, rows: tensor, others: tensor) -> tensor:
    x, y = pairs.X + tl.minimum(rows, pairs.n - 1), pairs.Y + tl.minimum(others, pairs.m - 1)
    values = fold(x, pairs.n, y, pairs.m, pairs.d, pairs.p, pairs.term)
    if pairs.finish != _NONE:
        values = tl.sqrt(values)
    if pairs.finish == _ARC:
        values = 2 * libdevice.asin(tl.minimum(values * 0.5, 1.0))
    if pairs.divisor != 1:
        values /= pairs.divisor
    return values
