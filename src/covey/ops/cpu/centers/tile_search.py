"""The nearest center by whole tiles: a float32 search, with a float64 recheck of close calls."""

import math
from typing import NamedTuple

import numpy as np

from covey.ops.cpu.centers.hamerly_bounds import (
    Assignment,
    Bounds,
    margin_of,
    note_drift,
    screen_by_margins,
)
from covey.ops.cpu.centers.row_lists import fill_last_tile
from covey.ops.cpu.error_bounds import ErrorBound, Frame, at_least, at_most
from covey.ops.cpu.runtime.atomics import first_bit
from covey.ops.cpu.runtime.jit import Floats, Ints, inline, kernel, routine
from covey.ops.cpu.runtime.pool import Tasks, claimed_spans
from covey.ops.cpu.search.boxes import Boxes, fit_leaf, fit_parent
from covey.ops.cpu.simd.lowering import HELD_LANES
from covey.ops.cpu.simd.tiles import ALL_LANES, Tiles, exact_square, fill_squares, pack_tile
from covey.ops.cpu.simd.vector import (
    LANES,
    Vector,
    add_square_gap,
    bits,
    full_like,
    load,
    maximum,
    minimum,
    sqrt,
    store,
    where,
)

_NEAREST, _BEST, _SECOND = range(3)


class Centers(NamedTuple):
    exact: np.ndarray
    tiles: Tiles
    numbers: np.ndarray  # which center is in each lane of each tile, as float32
    tile_of: np.ndarray  # by center
    boxes: Boxes  # if the tiles are in k-d order, and otherwise empty
    frame: Frame
    wide_frame: Frame  # the same in float64
    error: ErrorBound


class Scratch(NamedTuple):
    queue: np.ndarray  # a task's rows that need a search
    waiting: np.ndarray  # (tiles, LANES): those rows, by the tile of their last center
    n_waiting: np.ndarray
    ready: np.ndarray  # whole tiles of rows, moved here from `waiting`
    unsure: np.ndarray  # the rows that wait for a float64 search: two tiles' room
    reach: np.ndarray  # for each of those, an rdist that its nearest center cannot pass
    tile: np.ndarray
    norms: np.ndarray
    rdists: np.ndarray  # (LANES, LANES)
    found: np.ndarray  # (3, LANES): each row's nearest center so far, its rdist, and the next rdist
    exact: np.ndarray  # float64 (LANES,)


@kernel
def lay_out(centers: Centers, order: Ints, previous: Floats, bounds: Bounds) -> None:
    """Fill the rest of `centers` from the exact ones, in an `order` of whole tiles."""
    (values, norms), boxes = centers.tiles, centers.boxes
    for t in range(len(values)):
        pack_tile(centers.exact, order, t * LANES, centers.wide_frame, values[t], norms[t])
        store(centers.numbers, t, load(order, t * LANES))
        if boxes.low.size:
            fit_leaf(boxes, t, values[t], load(order, t * LANES), np.int64(-1))
    for node in range(len(boxes.low) // 2 - 1, 0, -1):
        fit_parent(boxes, node)
    for place in range(len(centers.exact)):
        centers.tile_of[order[place]] = place // LANES
        note_drift(bounds, centers.exact, previous, place, centers.frame.scale)


@kernel
def assign_rows(tasks: Tasks, job: Assignment, centers: Centers, scratch: Scratch) -> None:
    """Label the rows that their bounds do not settle.

    If the centers are in k-d order, rows are bucketed by the tile of their last center until a
    bucket is full. Such rows lie close together, so their search can skip most tiles of centers.
    """
    n_unsure = np.int64(0)
    for start, stop in claimed_spans(tasks):
        count = screen_by_margins(job, start, stop, scratch.queue)
        if centers.boxes.low.size:
            rows = scratch.ready[: _bucket(centers, job.old, scratch, count)]
        else:
            rows = scratch.queue[: fill_last_tile(scratch.queue, count)]
        n_unsure = _search(job, rows, centers, scratch, n_unsure)
    for own_tile in range(len(scratch.waiting)):
        rows = scratch.waiting[own_tile]
        rows = rows[: fill_last_tile(rows, np.int64(scratch.n_waiting[own_tile]))]
        scratch.n_waiting[own_tile] = 0
        n_unsure = _search(job, rows, centers, scratch, n_unsure)
    if n_unsure:
        _recheck(job, centers, scratch, n_unsure)


@inline
def _bucket(centers: Centers, old: Ints, scratch: Scratch, count: int) -> int:
    """Bucket the queue's rows, move full buckets to `scratch.ready`, and return its length."""
    waiting, n_waiting, n_ready = scratch.waiting, scratch.n_waiting, 0
    for i in range(np.uint64(count)):
        row = np.uint32(scratch.queue[i])
        own_tile = np.uint32(centers.tile_of[np.uint32(old[row])])
        waiting[own_tile, n_waiting[own_tile]] = row
        n_waiting[own_tile] += 1
        if n_waiting[own_tile] == LANES:
            store(scratch.ready, n_ready, load(waiting, own_tile))
            n_waiting[own_tile], n_ready = 0, n_ready + LANES
    return n_ready


@inline
def _next_step(centers: Centers, own_tile: int, step: int, tile: Floats, reach: Vector) -> int:
    """The first step from this one on whose tile, ``own_tile ^ step``, is within some lane's reach.

    Flipping low bits first visits the leaves of the k-d tree outward from `own_tile`, and a step
    that is a multiple of 2**h begins a subtree of height h. Returns -1 if there is none.
    """
    leaves, n_tiles = len(centers.boxes.low) // 2, len(centers.numbers)
    while step < leaves:
        height = first_bit(step) if step else 0
        leaf = leaves + (own_tile ^ step)
        while height >= 0 and not _is_beyond(centers.boxes, leaf >> height, tile, reach):
            height -= 1
        if height < 0 and own_tile ^ step < n_tiles:
            return step
        step += 1 << max(height, 0)
    return step if step < n_tiles else -1


@inline
def _is_beyond(boxes: Boxes, node: int, tile: Floats, reach: Vector) -> bool:
    """Whether no lane reaches a box. It rounds as `fill_squares` does, so it needs no margin."""
    gaps, low, high = full_like(reach, 0.0), boxes.low[node], boxes.high[node]
    for c in range(len(tile)):
        x = load(tile, c)
        gaps = add_square_gap(x, minimum(maximum(x, low[c]), high[c]), gaps)
    return bits(gaps <= reach) == 0


@inline
def _fill(centers: Centers, t: int, scratch: Scratch) -> int:
    """Set the rdists from the centers of tile `t`, and return how many those are."""
    count = min(LANES, len(centers.exact) - t * LANES)
    values, norms = centers.tiles.values[t], centers.tiles.norms[t]
    fill_squares(scratch.tile, scratch.norms, values, norms, ALL_LANES, count, scratch.rdists)
    return count


@routine
def _search(job: Assignment, rows: Ints, centers: Centers, scratch: Scratch, n_unsure: int) -> int:
    """Search the centers for whole tiles of `rows`. Returns the new number of unsure rows."""
    (X, bounds, old, labels), rdists, error = job, scratch.rdists, centers.error
    for first in range(0, len(rows), LANES):
        pack_tile(X, rows, first, centers.frame, scratch.tile, scratch.norms)
        own_tile = np.int64(centers.tile_of[old[rows[first]]]) if centers.boxes.low.size else 0
        nearest, best, second = _two_nearest(centers, own_tile, scratch)
        norms = load(scratch.norms, 0)
        most = at_most(error, maximum(best, 0.0), norms)
        least = maximum(at_least(error, second, norms), 0.0)
        store(rdists, 0, nearest)
        store(rdists, 1, margin_of(sqrt(least), sqrt(most)))
        store(rdists, 2, at_most(error, most, norms))
        for lane in range(LANES):
            row = np.uint32(rows[np.uint64(first + lane)])
            labels[row] = np.int32(rdists[0, lane])
            if bounds.margins.size:
                bounds.margins[row] = rdists[1, lane]
        unsure = bits(least <= most)
        while unsure:
            lane = first_bit(unsure)
            unsure &= unsure - 1
            scratch.unsure[n_unsure], scratch.reach[n_unsure] = rows[first + lane], rdists[2, lane]
            n_unsure += 1
        if n_unsure >= LANES:
            n_unsure = _recheck(job, centers, scratch, n_unsure)
    return n_unsure


@inline
def _two_nearest(
    centers: Centers, own_tile: int, scratch: Scratch
) -> tuple[Vector, Vector, Vector]:
    """For each row of the tile, its nearest center, and the rdists to that one and the next."""
    found, step = scratch.found, np.int64(0)
    for kind in range(3):
        store(found, kind, full_like(load(found, 0), 0.0 if kind == _NEAREST else math.inf))
    while step >= 0:
        t = own_tile ^ step
        _keep_two_nearest(
            scratch.rdists, _fill(centers, t, scratch), centers.numbers[np.uint64(t)], found
        )
        step = _next_step(centers, own_tile, step + 1, scratch.tile, load(found, _SECOND))
    return load(found, _NEAREST), load(found, _BEST), load(found, _SECOND)


@inline
def _keep_two_nearest(rdists: Floats, count: int, numbers: Floats, found: Floats) -> None:
    for lane in range(0, LANES, HELD_LANES):
        best = load(found, (_BEST, lane), HELD_LANES)
        nearest, second = load(found, (_NEAREST, lane), best), load(found, (_SECOND, lane), best)
        for j in range(np.uint64(count)):
            rdist = load(rdists, (j, lane), best)
            nearest = where(rdist < best, numbers[j], nearest)
            second = minimum(second, maximum(best, rdist))
            best = minimum(rdist, best)
        store(found, (_NEAREST, lane), nearest)
        store(found, (_BEST, lane), best)
        store(found, (_SECOND, lane), second)


@routine
def _recheck(job: Assignment, centers: Centers, scratch: Scratch, n_unsure: int) -> int:
    """Label one tile of the unsure rows by float64 distances to the centers within their reach.

    Their margins are not positive, so they are searched again the next time.
    """
    X, labels, unsure, size = job.X, job.labels, scratch.unsure, min(n_unsure, LANES)
    fill_last_tile(unsure, size)
    pack_tile(X, unsure, np.int64(0), centers.frame, scratch.tile, scratch.norms)
    reach, least = load(scratch.reach, 0), scratch.exact
    store(least, 0, full_like(reach, math.inf))
    t = own_tile = np.int64(0)
    while t >= 0:
        for j in range(_fill(centers, t, scratch)):
            lanes = bits(load(scratch.rdists, j) <= reach) & ((1 << size) - 1)
            while lanes:
                lane = first_bit(lanes)
                lanes &= lanes - 1
                row, center = np.int64(unsure[lane]), np.int64(centers.numbers[t, j])
                square = exact_square(X, row, centers.exact, center)
                if square < least[lane] or (square == least[lane] and center < labels[row]):
                    least[lane], labels[row] = square, center
        t = _next_step(centers, own_tile, t + 1, scratch.tile, reach)
    for i in range(size, n_unsure):
        unsure[i - size], scratch.reach[i - size] = unsure[i], scratch.reach[i]
    return n_unsure - size
