"""Responsibilities, a tile of rows at a time."""

from typing import NamedTuple

import numpy as np

from covey.ops.contracts.mixtures import FARTHEST, NEGLIGIBLE, Gaussians
from covey.ops.cpu.error_bounds import Frame
from covey.ops.cpu.runtime.jit import Floats, Ints, aligned, frozen, inline, kernel
from covey.ops.cpu.runtime.pool import Tasks, chunks, claimed, run
from covey.ops.cpu.simd.tiles import ALL_LANES, pack_tile, row_table
from covey.ops.cpu.simd.vector import (
    LANES,
    Vector,
    block_depth,
    block_width,
    fma,
    full_like,
    load,
    load_block,
    maximum,
    minimum,
    spread,
    store,
    where,
)
from covey.ops.cpu.simd.vector_math import exp, log

_PANEL = 8  # columns of a factor that are stored together; a block's depth divides it


class _Components(NamedTuple):
    means: np.ndarray
    scales: np.ndarray  # (k or 1, d), or empty
    panels: np.ndarray  # (k or 1, panels, d, _PANEL), or empty
    offsets: np.ndarray


def posteriors(X: np.ndarray, gaussians: Gaussians) -> tuple[np.ndarray, np.ndarray]:
    (n, d), (means, factors, offsets) = X.shape, gaussians
    scales, panels = np.empty((0, d)), np.empty((0, 0, d, _PANEL))
    if factors.ndim == 2:
        scales = factors
    else:
        padded = np.zeros((len(factors), d, chunks(d, _PANEL) * _PANEL))
        padded[:, :, :d] = factors
        panels = padded.reshape(len(factors), d, -1, _PANEL).transpose(0, 2, 1, 3)
    parts = (frozen(np.ascontiguousarray(part)) for part in (means, scales, panels, offsets))
    densities, shares = np.empty(n), np.empty((len(means), n))
    table, frame = row_table(np.arange(n)).reshape(-1), Frame(np.zeros(d), 1.0)
    args = frozen(X), table, frame, _Components(*parts), densities, shares
    work = n * len(means) * (1 + factors[0].size / 60)
    shape = _PANEL + 2 * d + len(means), LANES
    run(store_posteriors, chunks(n, LANES), work, *args, scratch=lambda: aligned(shape, float))
    return densities, shares


@kernel
def store_posteriors(
    tasks: Tasks,
    X: Floats,
    table: Ints,
    frame: Frame,
    components: _Components,
    densities: Floats,
    shares: Floats,
    scratch: Floats,
) -> None:
    (means, scales, panels, offsets), d = components, X.shape[1]
    spare, rest = scratch[:_PANEL], scratch[_PANEL:]
    tile, gaps, logs = rest[:d], rest[d : 2 * d], rest[2 * d :]
    for t in claimed(tasks):
        pack_tile(X, table, t * LANES, frame, tile, spare[0])
        zeros = full_like(load(logs, 0), 0.0)
        largest = zeros - np.inf
        for j in range(len(means)):
            squares = zeros
            if len(scales):
                own = min(j, len(scales) - 1)
                for c in range(d):
                    white = (load(tile, c) - means[j, c]) * scales[own, c]
                    squares = fma(white, white, squares)
            else:
                for c in range(d):
                    store(gaps, c, load(tile, c) - means[j, c])
                squares = _whitened_squares(gaps, panels[min(j, len(panels) - 1)], spare)
            value = fma(minimum(squares, FARTHEST), -0.5, offsets[j])
            largest = maximum(value, largest)
            store(logs, j, value)
        total = zeros
        for j in range(len(means)):
            # The floor is far below NEGLIGIBLE, and keeps slow subnormal numbers away.
            term = exp(maximum(load(logs, j) - largest, -200.0))
            total = total + term
            store(logs, j, term)
        _store_rows(densities, t * LANES, largest + log(total), spare)
        inverse = 1.0 / total
        for j in range(len(means)):
            share = load(logs, j) * inverse
            _store_rows(shares[j], t * LANES, where(share < NEGLIGIBLE, 0.0, share), spare)


@inline
def _store_rows(line: Floats, first: int, values: Vector, spare: Floats) -> None:
    if first + LANES <= len(line):
        store(line, first, values)
    else:
        store(spare, 0, values)
        for i in range(first, len(line)):
            line[i] = spare[0, i - first]


@inline
def _whitened_squares(gaps: Floats, panels: Floats, spare: Floats) -> Vector:
    d, depth = len(gaps), block_depth(spare)
    squares = full_like(load(spare, 0), 0.0)
    for first in range(0, d, depth):
        for lane in range(0, LANES, block_width(spare)):
            white = full_like(load_block(spare, 0), 0.0)
            for c in range(min(first + depth, d)):
                factors = spread(panels, (first // _PANEL, c), ALL_LANES, first % _PANEL)
                white = fma(load(gaps, (c, lane), white), factors, white)
            store(spare, (0, lane), white)
        for i in range(depth):
            squares = fma(load(spare, i), load(spare, i), squares)
    return squares
