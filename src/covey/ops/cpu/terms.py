"""Exact keys between float64 tiles, a term per coordinate."""

from typing import Any

from covey.ops.cpu.jit import inline, routine
from covey.ops.cpu.vector import absolute, full_like, load, maximum, store, where
from covey.ops.cpu.vector_math import exp, log, polynomial
from covey.ops.distance import CLOSE_SERIES, CLOSE_SHARE, Term

# Plain integers, which Numba handles faster than members of an enum.
SQUARED, ABSOLUTE, MAXIMUM, UNEQUAL, POWER, JACCARD, KL = map(int, list(Term)[:7])


@inline
def fold(term: int, key: Any, gap: Any) -> Any:
    """`key` with one more coordinate's difference, for the terms up to UNEQUAL."""
    if term == SQUARED:
        return key + gap * gap
    if term == ABSOLUTE:
        return key + absolute(gap)
    if term == MAXIMUM:
        return maximum(key, absolute(gap))
    return where(gap != 0.0, key + 1.0, key)


@routine
def fill_terms(
    term: int, p: float, tile: Any, other: Any, picks: Any, count: int, keys: Any
) -> None:
    """Set ``keys[i]`` to the keys from row ``picks[i]`` of `other` to `tile`'s rows."""
    if term == SQUARED:  # a loop of its own, with no branch inside
        for i in range(count):
            store(keys, i, _folded(SQUARED, tile, other, picks[i]))
        return
    for i in range(count):
        j = picks[i]
        if term <= UNEQUAL:
            key = _folded(term, tile, other, j)
        elif term == POWER:
            key = _power(p, tile, other, j)
        elif term == JACCARD:
            key = _jaccard(tile, other, j)
        elif term == KL:
            key = _kl(tile, other, j)
        else:
            key = _jensen_shannon(tile, other, j)
        store(keys, i, key)


@inline
def _folded(term: int, tile: Any, other: Any, j: int) -> Any:
    key = full_like(load(tile, 0), 0.0)
    for c in range(len(tile)):
        key = fold(term, key, load(tile, c) - other[c, j])
    return key


@inline
def _power(p: float, tile: Any, other: Any, j: int) -> Any:
    largest = _folded(MAXIMUM, tile, other, j)
    unit = where(largest > 0.0, largest, 1.0)
    total = full_like(largest, 0.0)
    for c in range(len(tile)):
        total = total + exp(log(absolute(load(tile, c) - other[c, j]) / unit) * p)
    return largest * exp(log(total) / p)


@inline
def _jaccard(tile: Any, other: Any, j: int) -> Any:
    unequal = either = full_like(load(tile, 0), 0.0)
    for c in range(len(tile)):
        unequal = unequal + absolute(load(tile, c) - other[c, j])
        either = either + maximum(load(tile, c), other[c, j])
    return unequal / maximum(either, 1.0)


@inline
def _kl(tile: Any, other: Any, j: int) -> Any:
    half = len(tile) // 2
    key = full_like(load(tile, 0), 0.0)
    for c in range(half):
        if other[c, j] > 0:
            key = key + other[c, j] * (other[half + c, j] - load(tile, half + c))
    return maximum(key, 0.0)


@inline
def _jensen_shannon(tile: Any, other: Any, j: int) -> Any:
    key = full_like(load(tile, 0), 0.0)
    for c in range(len(tile)):
        x, y = other[c, j], load(tile, c)
        both = x + y
        unit = where(both > 0.0, both, 1.0)
        share = (x - y) / unit
        share = share * share
        # This logarithm is finite at 0, so a zero probability adds nothing.
        far = x * log(2 * x / unit) + y * log(2 * y / unit)
        key = key + where(share < CLOSE_SHARE, both * share * polynomial(share, CLOSE_SERIES), far)
    return key * 0.5
