"""Exact rdists between float64 tiles, a term per coordinate."""

from covey.ops.cpu.runtime.jit import Floats, Ints, inline, routine
from covey.ops.cpu.simd.vector import Vector, absolute, full_like, load, maximum, store, where
from covey.ops.cpu.simd.vector_math import exp, log, polynomial
from covey.ops.distance import CLOSE_SERIES, CLOSE_SHARE, Term

# Plain integers, which Numba handles faster than members of an enum.
SQUARED, ABSOLUTE, MAXIMUM = int(Term.SQUARED), int(Term.ABSOLUTE), int(Term.MAXIMUM)
UNEQUAL, POWER, JACCARD = int(Term.UNEQUAL), int(Term.POWER), int(Term.JACCARD)
KL, JENSEN_SHANNON, NO_TERM = int(Term.KL), int(Term.JENSEN_SHANNON), -1
FOLDED_TERMS = SQUARED, ABSOLUTE, MAXIMUM, UNEQUAL  # those that `fold` has a branch for


@inline
def fold(term: int, rdist: Vector, gap: Vector) -> Vector:
    """`rdist` with one more coordinate's difference, for one of `FOLDED_TERMS`."""
    if term == SQUARED:
        return rdist + gap * gap
    if term == ABSOLUTE:
        return rdist + absolute(gap)
    if term == MAXIMUM:
        return maximum(rdist, absolute(gap))
    return where(gap != 0.0, rdist + 1.0, rdist)


@routine
def fill_terms(
    term: int, p: float, tile: Floats, other: Floats, picks: Ints, count: int, rdists: Floats
) -> None:
    """Set ``rdists[i]`` to the rdists from row ``picks[i]`` of `other` to `tile`'s rows."""
    if term == SQUARED:  # a loop of its own, with no branch inside
        for i in range(count):
            store(rdists, i, _folded(SQUARED, tile, other, picks[i]))
        return
    for i in range(count):
        j = picks[i]
        if term in FOLDED_TERMS:
            rdist = _folded(term, tile, other, j)
        elif term == POWER:
            rdist = _power(p, tile, other, j)
        elif term == JACCARD:
            rdist = _jaccard(tile, other, j)
        elif term == KL:
            rdist = _kl(tile, other, j)
        elif term == JENSEN_SHANNON:
            rdist = _jensen_shannon(tile, other, j)
        else:
            raise NotImplementedError("The CPU kernels have no loop for this term.")
        store(rdists, i, rdist)


@inline
def _folded(term: int, tile: Floats, other: Floats, j: int) -> Vector:
    rdist = full_like(load(tile, 0), 0.0)
    for c in range(len(tile)):
        rdist = fold(term, rdist, load(tile, c) - other[c, j])
    return rdist


@inline
def _power(p: float, tile: Floats, other: Floats, j: int) -> Vector:
    largest = _folded(MAXIMUM, tile, other, j)
    unit = where(largest > 0.0, largest, 1.0)
    total = full_like(largest, 0.0)
    for c in range(len(tile)):
        total = total + exp(log(absolute(load(tile, c) - other[c, j]) / unit) * p)
    return largest * exp(log(total) / p)


@inline
def _jaccard(tile: Floats, other: Floats, j: int) -> Vector:
    unequal = either = full_like(load(tile, 0), 0.0)
    for c in range(len(tile)):
        unequal = unequal + absolute(load(tile, c) - other[c, j])
        either = either + maximum(load(tile, c), other[c, j])
    return unequal / maximum(either, 1.0)


@inline
def _kl(tile: Floats, other: Floats, j: int) -> Vector:
    half = len(tile) // 2
    rdist = full_like(load(tile, 0), 0.0)
    for c in range(half):
        if other[c, j] > 0:
            rdist = rdist + other[c, j] * (other[half + c, j] - load(tile, half + c))
    return maximum(rdist, 0.0)


@inline
def _jensen_shannon(tile: Floats, other: Floats, j: int) -> Vector:
    rdist = full_like(load(tile, 0), 0.0)
    for c in range(len(tile)):
        x, y = other[c, j], load(tile, c)
        both = x + y
        unit = where(both > 0.0, both, 1.0)
        share = (x - y) / unit
        share = share * share
        # This logarithm is finite at 0, so a zero probability adds nothing.
        far = x * log(2 * x / unit) + y * log(2 * y / unit)
        rdist = rdist + where(
            share < CLOSE_SHARE, both * share * polynomial(share, CLOSE_SERIES), far
        )
    return rdist * 0.5
