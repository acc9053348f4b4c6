"""Cheap lower bounds on the distances from wide rows to every center.

Where the CPU can multiply bytes, at two or four times its float32 rate, rows and centers are
rounded to 8 bits. Elsewhere they stay float32. Either way each has a known error, and the product
of x and c is off by at most ``error(x) |c| + (|x| + error(x)) error(c)``.
"""

import math
from typing import NamedTuple

import numpy as np

from covey.ops.cpu.error_bounds import RUN, ErrorBound, Frame, at_least
from covey.ops.cpu.runtime.jit import Floats, aligned, inline, routine
from covey.ops.cpu.runtime.pool import chunks
from covey.ops.cpu.simd.lowering import BYTE_RATE, VNNI
from covey.ops.cpu.simd.vector import (
    LANES,
    absolute,
    block_depth,
    convert,
    fma,
    fma_bytes,
    full_like,
    highest,
    load,
    load_block,
    maximum,
    prefetch,
    spread_rows,
    sqrt,
    store,
    total,
)

PADDING = 2 * LANES  # rows are padded to a multiple of this, which keeps four sums in flight
WIDEST = 2**15  # beyond this a sum of bytes' products could overflow
NORM, LENGTH, ERROR, STEP, OFFSET = range(5)  # the lines of `Coded.facts`
_ROUNDER = 1.5 * 2.0**23
_IN_BYTES = BYTE_RATE > 1
_TOP = 127 if VNNI else 90  # the largest code; 90 keeps two products of 180 and 90 within 16 bits


class Coded(NamedTuple):
    """Rows in the frame, and their quantized copies."""

    plain: np.ndarray  # float32, padded with zeros
    codes: np.ndarray  # int8, or `plain` again
    words: np.ndarray  # `codes` as 32-bit numbers
    facts: np.ndarray  # (5, rows): squared norm, norm, quantization error, step, and offset


def empty_rows(count: int, d: int) -> Coded:
    plain = aligned((count, chunks(d, PADDING) * PADDING), np.float32)
    codes = aligned(plain.shape, np.int8) if _IN_BYTES else plain
    words = codes.view(np.int32) if _IN_BYTES else plain
    return Coded(plain, codes, words, aligned((5, count), np.float32))


def empty_centers(k: int, d: int) -> tuple[Coded, np.ndarray]:
    """Room for whole tiles of centers, as rows and as tiles of their words."""
    coded = empty_rows(chunks(k, LANES) * LANES, d)
    coded.facts[NORM, k:] = np.inf
    return coded, aligned((chunks(k, LANES), coded.words.shape[1], LANES), coded.words.dtype)


@inline
def store_as_tiles(coded: Coded, start: int, stop: int, tiles: Floats) -> None:
    """For centers that share a tile."""
    words, tile = coded.words, tiles[start // LANES]
    for c in range(words.shape[1]):
        for i in range(np.uint64(start), np.uint64(stop)):
            tile[c, i % np.uint64(LANES)] = _as_operand(words[i, c])


@inline
def enter_frame(X: Floats, i: int, following: int, frame: Frame, coded: Coded, slot: int) -> None:
    """Put row `i` in a slot, with its squared norm. Meanwhile the next row is fetched."""
    d, row = X.shape[1], coded.plain[slot]
    for column in range(0, d, LANES):
        c = min(column, d - LANES)
        x = convert(load(X, (i, c)), frame.origin)
        store(row, c, (x - load(frame.origin, c)) * frame.scale)
        prefetch(X, (following, c))
    sums = full_like(load(row, 0, PADDING), 0.0)
    for c in range(0, len(row), PADDING):
        sums = fma(load(row, c, sums), load(row, c, sums), sums)
    coded.facts[NORM, slot] = total(sums)


@inline
def _encode_bytes(coded: Coded, slot: int) -> None:
    row, facts = coded.plain[slot], coded.facts
    largest = codes = errors = full_like(load(row, 0), 0.0)
    for c in range(0, len(row), LANES):
        largest = maximum(absolute(load(row, c)), largest)
    step = np.float32(max(highest(largest) / _TOP, 2.0**-100))
    for c in range(0, len(row), LANES):
        code = fma(load(row, c), 1 / step, _ROUNDER) - _ROUNDER
        store(coded.codes, (slot, c), code)
        error = load(row, c) - code * step
        codes, errors = codes + code, fma(error, error, errors)
    facts[LENGTH, slot] = length = math.sqrt(facts[NORM, slot])
    facts[ERROR, slot] = 1.01 * math.sqrt(total(errors)) + length * 2.0**-21
    facts[STEP, slot], facts[OFFSET, slot] = step, _TOP * total(codes)


@inline
def _keep_floats(coded: Coded, slot: int) -> None:
    facts = coded.facts
    facts[LENGTH, slot] = length = math.sqrt(facts[NORM, slot])
    facts[ERROR, slot] = length * (RUN + coded.plain.shape[1] / RUN) * 2.0**-24
    facts[STEP, slot] = 1.0


encode, _multiply_add = (_encode_bytes, fma_bytes) if _IN_BYTES else (_keep_floats, fma)
# The instruction wants one operand unsigned, so the centers' codes are `_TOP` too high.
_as_operand = inline(
    (lambda word: (word ^ 0x80808080) - (128 - _TOP) * 0x01010101) if _IN_BYTES else (lambda x: x)
)
# Integer sums do not round, so their runs only have to fit the first cache.
_WORDS_PER_RUN = 2 * RUN if _IN_BYTES else RUN


@routine
def bound_all(
    rows: Coded,
    count: int,
    tiles: Floats,
    facts: Floats,
    bound: ErrorBound,
    products: Floats,
    lower: Floats,
) -> None:
    """Set ``lower[i]`` for the first `count` rows, against the centers' `tiles` and `facts`."""
    width = tiles.shape[1]
    for t in range(len(tiles)):
        for start in range(0, width, _WORDS_PER_RUN):
            for i in range(0, count, block_depth(products)):
                sums = full_like(load_block(products, i), 0)
                for c in range(start, min(start + _WORDS_PER_RUN, width)):
                    sums = _multiply_add(load(tiles, (t, c)), spread_rows(rows.words, i, c), sums)
                store(products, i, sums + load_block(products, i) if start else sums)
        first = t * LANES
        norms, lengths = load(facts, (NORM, first)), load(facts, (LENGTH, first))
        errors, steps = load(facts, (ERROR, first)), load(facts, (STEP, first))
        for i in range(count):
            norm, length, error = rows.facts[NORM, i], rows.facts[LENGTH, i], rows.facts[ERROR, i]
            product = convert(load(products, i) - rows.facts[OFFSET, i], norms)
            most = fma(
                product * rows.facts[STEP, i], steps, fma(lengths, error, errors * (length + error))
            )
            square = at_least(bound, fma(most, -2.0, norms + norm), norm)
            store(lower, (i, first), sqrt(maximum(square, 0.0)))
