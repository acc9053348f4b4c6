"""Cheap lower bounds on the distances from wide rows to every centre.

Where the CPU can multiply bytes, at four times its float32 rate, rows and centres are rounded to
8 bits. Elsewhere they stay float32. Either way each has a known error, and the product of x and c
is off by at most ``error(x) |c| + (|x| + error(x)) error(c)``.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from covey.ops.cpu.frame import RUN, Frame, Slack, at_least
from covey.ops.cpu.jit import aligned, inline, kernel, routine
from covey.ops.cpu.lowering import MULTIPLIES_BYTES
from covey.ops.cpu.pool import chunks, claimed, run
from covey.ops.cpu.vector import (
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
NORM, LENGTH, ERROR, STEP, OFFSET = range(5)  # what is known of each row
_ROUNDER = 1.5 * 2.0**23


class Coded(NamedTuple):
    """Rows in the frame."""

    plain: np.ndarray  # float32, padded with zeros
    codes: np.ndarray  # int8, or `plain` again
    words: np.ndarray  # `codes` as 32-bit numbers
    facts: np.ndarray  # (5, rows)


def empty_rows(count: int, d: int) -> Coded:
    plain = aligned((count, chunks(d, PADDING) * PADDING), np.float32)
    codes = aligned(plain.shape, np.int8) if MULTIPLIES_BYTES else plain
    words = codes.view(np.int32) if MULTIPLIES_BYTES else plain
    return Coded(plain, codes, words, aligned((5, count), np.float32))


def code_centres(centres: np.ndarray, frame: Frame, coded: Coded) -> np.ndarray:
    """Fill `coded`, and return its words as tiles."""
    coded.facts[NORM, len(centres) :] = np.inf
    run(_code_rows, len(centres), centres.size / 3, centres, frame.in_float64(), coded)
    # The instruction wants one operand unsigned, so these codes are 128 too high.
    words = coded.words ^ np.int32(-0x7F7F7F80) if MULTIPLIES_BYTES else coded.words
    tiles = aligned((len(words) // LANES, words.shape[1], LANES), words.dtype)
    tiles[...] = words.reshape(len(tiles), LANES, -1).transpose(0, 2, 1)
    return tiles


@kernel
def _code_rows(tasks: Any, X: Any, frame: Frame, coded: Coded) -> None:
    for i in claimed(tasks):
        enter_frame(X, i, i, frame, coded, i)
        encode(coded, i)


@inline
def enter_frame(X: Any, i: int, following: int, frame: Frame, coded: Coded, slot: int) -> None:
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
    step = np.float32(max(highest(largest) / 127, 2.0**-100))
    for c in range(0, len(row), LANES):
        code = fma(load(row, c), 1 / step, _ROUNDER) - _ROUNDER
        store(coded.codes, (slot, c), code)
        error = load(row, c) - code * step
        codes, errors = codes + code, fma(error, error, errors)
    facts[LENGTH, slot] = length = math.sqrt(facts[NORM, slot])
    facts[ERROR, slot] = 1.01 * math.sqrt(total(errors)) + length * 2.0**-21
    facts[STEP, slot], facts[OFFSET, slot] = step, 128 * total(codes)


@inline
def _keep_floats(coded: Coded, slot: int) -> None:
    facts = coded.facts
    facts[LENGTH, slot] = length = math.sqrt(facts[NORM, slot])
    facts[ERROR, slot] = length * (RUN + coded.plain.shape[1] / RUN) * 2.0**-24
    facts[STEP, slot] = 1.0


encode, _multiply_add = (_encode_bytes, fma_bytes) if MULTIPLIES_BYTES else (_keep_floats, fma)
# Integer sums do not round, so their runs only have to fit the first cache.
_WORDS_PER_RUN = 2 * RUN if MULTIPLIES_BYTES else RUN


@routine
def bound_all(
    rows: Coded, count: int, tiles: Any, facts: Any, slack: Slack, products: Any, lower: Any
) -> None:
    """Set ``lower[i]`` for the first `count` rows, against the centres' `tiles` and `facts`."""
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
            square = at_least(slack, fma(most, -2.0, norms + norm), norm)
            store(lower, (i, first), sqrt(maximum(square, 0.0)))
