"""Distances of all pairs, stored or summed by group."""

from typing import NamedTuple

import triton
import triton.language as tl
from numpy.typing import DTypeLike
from triton.language import constexpr, tensor
from triton.language.extra import libdevice

from covey.ops.arrays import Array, contiguous, namespace
from covey.ops.cuda.reductions import block_range
from covey.ops.cuda.runtime.launch import Constant, Fixed, Kernel, blocks_of
from covey.ops.cuda.terms import compute_rdists
from covey.ops.distance import Distance, Finish, Term

_NONE, _ARC = constexpr(Finish.NONE.value), constexpr(Finish.ARC.value)
# A tile has one thread for each of these rows, and each thread takes a few of the other rows.
ACROSS = constexpr(128)


class Pairs(NamedTuple):
    X: Array  # float64, one column after another
    Y: Array
    n: int
    m: int
    d: int
    p: float
    finish: int
    divisor: float
    term: Constant
    depth: Constant  # the rows that a thread takes at once


def pairwise(X: Array, Y: Array, distance: Distance, dtype: DTypeLike) -> Array:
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
    starts, weights = contiguous(starts, xp.int64), contiguous(weights, xp.float64)
    _distance_sums(
        blocks_of(pairs.n, ACROSS.value) * groups, pairs, starts, groups, weights, result
    )
    return result


def pairs_of(X: Array, Y: Array, distance: Distance) -> Pairs:
    float64, term = namespace(X).float64, distance.term
    depth = 16 if term == Term.SQUARED else 1 if term.traits.costly else 4
    return Pairs(
        X=contiguous(X.T, float64),
        Y=contiguous(Y.T, float64),
        n=X.shape[0],
        m=Y.shape[0],
        d=X.shape[1],
        p=float(distance.p),
        finish=distance.finish.value,
        divisor=float(distance.divisor),
        term=Fixed(term.value),
        depth=Fixed(depth),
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
    values = compute_rdists(x, pairs.n, y, pairs.m, pairs.d, pairs.p, pairs.term)
    if pairs.finish != _NONE:
        values = tl.sqrt(values)
    if pairs.finish == _ARC:
        values = 2 * libdevice.asin(tl.minimum(values * 0.5, 1.0))
    if pairs.divisor != 1:
        values /= pairs.divisor
    return values
