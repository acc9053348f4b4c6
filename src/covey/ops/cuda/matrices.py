"""Distances of all pairs, stored or summed by group."""

from typing import NamedTuple

import triton
import triton.language as tl
from numpy.typing import DTypeLike
from triton.language import constexpr, tensor
from triton.language.extra import libdevice

from covey.ops.arrays import Array, contiguous, namespace
from covey.ops.cuda.float_pairs import (
    FloatPair,
    add_positive,
    split,
    square_root,
    squared_gap,
    to_float64,
    zero_pairs,
)
from covey.ops.cuda.reductions import any_of, block_range
from covey.ops.cuda.runtime.card import card_of
from covey.ops.cuda.runtime.launch import Constant, Fixed, Kernel, blocks_of
from covey.ops.cuda.terms import compute_rdists
from covey.ops.distance import Distance, Finish, Term

_NONE, _ARC = constexpr(Finish.NONE.value), constexpr(Finish.ARC.value)
# A tile has one thread for each of these rows, and each thread takes a few of the other rows.
ACROSS = constexpr(128)
# Sums of float pairs go in runs, since their error grows with the number of terms in a run.
_RUN, _SPLIT_DEPTH, _MAX_SPLIT_COLUMNS = constexpr(64), constexpr(4), 2**13
_LARGEST_SPLIT = 2.0**40  # leaves sums of squares inside float32's range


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


class _SplitRows(NamedTuple):
    """Centered and scaled rows, by column."""

    X: FloatPair
    Y: FloatPair
    lengths: Array  # of the rows of X
    scale: Array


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
    result, starts = xp.empty((pairs.n, groups), dtype=xp.float64), contiguous(starts, xp.int64)
    programs = blocks_of(pairs.n, ACROSS.value) * groups
    is_euclidean = distance.term == Term.SQUARED and distance.finish != Finish.ARC
    is_filtered = is_euclidean and pairs.d <= _MAX_SPLIT_COLUMNS and not card_of(X).has_fast_float64
    if is_filtered:
        shares = None if weights is None else contiguous(weights, xp.float64)
        _split_sums(programs, pairs, _split_rows(pairs), starts, groups, shares, result)
    weights = (
        xp.ones(pairs.m, dtype=xp.float64) if weights is None else contiguous(weights, xp.float64)
    )
    _distance_sums(programs, pairs, starts, groups, weights, int(is_filtered), result)
    return result


def _split_rows(pairs: Pairs) -> _SplitRows:
    xp, origin = namespace(pairs.X), namespace(pairs.X).mean(pairs.Y, axis=1, keepdims=True)
    X, Y = pairs.X - origin, pairs.Y - origin
    scale = _LARGEST_SPLIT / xp.maximum(xp.maximum(xp.max(xp.abs(X)), xp.max(xp.abs(Y))), 1e-130)
    X *= scale
    Y *= scale
    return _SplitRows(split(X), split(Y), xp.sqrt(xp.sum(X * X, axis=0)), scale)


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
    pairs: Pairs, starts: tensor, groups: tensor, weights: tensor, filtered: tensor, result: tensor
) -> None:
    """If `result` is `filtered`, only the sums that are negative there are computed."""
    group = tl.program_id(0) % groups
    rows = block_range(tl.program_id(0) // groups, ACROSS)
    sums, live = result + rows * groups + group, rows < pairs.n
    live &= tl.load(sums, live & (filtered != 0), -1.0) < 0
    if any_of(live):
        end = tl.load(starts + group + 1)
        total = tl.zeros((ACROSS,), tl.float64)
        for start in range(tl.load(starts + group), end, pairs.depth):
            others = start + tl.arange(0, pairs.depth)[:, None]
            distances = tile_distances(pairs, rows[None, :], others)
            total += tl.sum(
                tl.where(others < end, distances * tl.load(weights + others, others < end), 0.0), 0
            )
        tl.store(sums, total, live)


@Kernel
def _split_sums(
    pairs: Pairs, data: _SplitRows, starts: tensor, groups: tensor, weights: tensor, result: tensor
) -> None:
    """Sums of Euclidean distances or their squares in float pairs, or -1 where those fall short.

    The additions lose at most (64 + d / 64 + 64) 2^-46, or 4e-12, of a sum. Splitting the rows
    moves a distance by at most 2^-46 (|x| + |y|), which is under 4e-12 of the sum if the group's
    mean distance from x is at least |x| / 64. Nearer groups are left to float64.
    """
    group = tl.program_id(0) % groups
    rows = block_range(tl.program_id(0) // groups, ACROSS)
    first, end = tl.load(starts + group), tl.load(starts + group + 1)
    total, weight = tl.zeros((ACROSS,), tl.float64), tl.zeros((), tl.float64)
    for run in range(first, end, _RUN * _SPLIT_DEPTH):
        sums = zero_pairs(_SPLIT_DEPTH, ACROSS)
        for start in range(run, tl.minimum(run + _RUN * _SPLIT_DEPTH, end), _SPLIT_DEPTH):
            others = start + tl.arange(0, _SPLIT_DEPTH)[:, None]
            more = _split_squares(pairs, data, rows[None, :], others)
            if pairs.finish != _NONE:
                more = square_root(more)
            if weights is None:
                live = others < end
                sums = add_positive(
                    sums, FloatPair(tl.where(live, more.high, 0.0), tl.where(live, more.low, 0.0))
                )
            else:
                shares = tl.load(weights + others, others < end, 0.0)
                total += tl.sum(to_float64(more) * shares, 0)
                weight += tl.sum(tl.sum(shares, 1), 0)
        if weights is None:
            total += tl.sum(to_float64(sums), 0)
    if weights is None:
        weight = (end - first).to(tl.float64)
    # The constant keeps the mean distance far above what underflows.
    least, scale = (
        tl.load(data.lengths + rows, rows < pairs.n, 0.0) / 64 + 2.0**-16,
        tl.load(data.scale),
    )
    if pairs.finish == _NONE:
        least, scale = least * least, scale * scale
    total = tl.where(total >= least * weight, total / scale / pairs.divisor, -1.0)
    tl.store(result + rows * groups + group, total, rows < pairs.n)


@triton.jit
def _split_squares(pairs: Pairs, data: _SplitRows, rows: tensor, others: tensor) -> FloatPair:
    rows, others = tl.minimum(rows, pairs.n - 1), tl.minimum(others, pairs.m - 1)
    total = zero_pairs(_SPLIT_DEPTH, ACROSS)
    for run in range(0, pairs.d, _RUN):
        squares = zero_pairs(_SPLIT_DEPTH, ACROSS)
        for column in range(run, tl.minimum(run + _RUN, pairs.d)):
            x, y = (
                rows + tl.cast(column, tl.int64) * pairs.n,
                others + tl.cast(column, tl.int64) * pairs.m,
            )
            a = FloatPair(tl.load(data.X.high + x), tl.load(data.X.low + x))
            b = FloatPair(tl.load(data.Y.high + y), tl.load(data.Y.low + y))
            squares = add_positive(squares, squared_gap(a, b))
        total = add_positive(total, squares)
    return total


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
