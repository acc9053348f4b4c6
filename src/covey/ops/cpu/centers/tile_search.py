"""The nearest center by whole tiles: a float32 search, and a float64 one where that is in doubt."""

import math
from typing import Any, NamedTuple

import numpy as np

from covey.ops.cpu.centers.hamerly_bounds import Bounds, lead_of, note_drift, screen_by_leads
from covey.ops.cpu.centers.row_lists import fill_last_tile
from covey.ops.cpu.error_bounds import ErrorBound, Frame, at_least, at_most
from covey.ops.cpu.runtime.atomics import first_bit
from covey.ops.cpu.runtime.jit import inline, kernel, routine
from covey.ops.cpu.runtime.pool import claimed, span
from covey.ops.cpu.simd.lowering import HELD_LANES
from covey.ops.cpu.simd.tiles import Tiles, exact_square, fill_squares, pack_tile
from covey.ops.cpu.simd.vector import (
    LANES,
    add_square_gap,
    bits,
    full_like,
    highest,
    load,
    lowest,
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
    home: np.ndarray  # each center's tile
    low: np.ndarray  # a heap of boxes over compact tiles, and otherwise empty
    high: np.ndarray
    frame: Frame
    wide_frame: Frame  # the same in float64
    slack: ErrorBound


class Scratch(NamedTuple):
    queue: np.ndarray  # a task's rows that need a search
    waiting: np.ndarray  # (homes, LANES): those rows, by the home of their last center
    n_waiting: np.ndarray
    ready: np.ndarray  # the tiles that they have filled
    doubts: np.ndarray  # the rows that wait for a float64 search: two tiles' room
    reach: np.ndarray  # for each of those, an rdist that its nearest center cannot pass
    tile: np.ndarray
    norms: np.ndarray
    rdists: np.ndarray  # (LANES, LANES)
    found: np.ndarray  # (3, LANES): each row's nearest center so far, its rdist, and the next rdist
    lanes: np.ndarray  # 0, 1, 2, ...
    exact: np.ndarray  # float64 (LANES,)


@kernel
def lay_out(centers: Centers, order: Any, previous: Any, bounds: Bounds) -> None:
    """Fill the rest of `centers` from the exact ones, in an `order` of whole tiles."""
    (values, norms), low, high = centers.tiles, centers.low, centers.high
    leaves = len(low) // 2
    for t in range(len(values)):
        pack_tile(centers.exact, order, t * LANES, centers.wide_frame, values[t], norms[t])
        store(centers.numbers, t, load(order, t * LANES))
    for node in range(len(low) - 1, 0, -1):
        for c in range(low.shape[1]):
            if node < leaves:
                low[node, c] = min(low[2 * node, c], low[2 * node + 1, c])
                high[node, c] = max(high[2 * node, c], high[2 * node + 1, c])
            elif node - leaves < len(values):
                low[node, c] = lowest(load(values, (node - leaves, c)))
                high[node, c] = highest(load(values, (node - leaves, c)))
            else:
                low[node, c], high[node, c] = math.inf, -math.inf
    for place in range(len(centers.exact)):
        centers.home[order[place]] = place // LANES
        note_drift(bounds, centers.exact, previous, place, centers.frame.scale)


@kernel
def assign_rows(
    tasks: Any,
    size: int,
    X: Any,
    centers: Centers,
    bounds: Bounds,
    old: Any,
    labels: Any,
    scratch: Scratch,
) -> None:
    """Label the rows. With no drift the bounds are not yet set, and `old` is only a guess.

    If the centers' tiles are compact, rows wait across tasks until those with one home fill a tile.
    They lie close together, so their search can pass over most tiles of centers.
    """
    n_doubts = np.int64(0)
    for task in claimed(tasks):
        start, stop = span(task, size, len(X))
        count = screen_by_leads(bounds, old, labels, start, stop, scratch.queue)
        if centers.low.size:
            rows = scratch.ready[: _send_home(centers, old, scratch, count)]
        else:
            rows = scratch.queue[: fill_last_tile(scratch.queue, count)]
        n_doubts = _search(X, rows, centers, bounds.leads, old, labels, scratch, n_doubts)
    for home in range(len(scratch.waiting)):
        rows = scratch.waiting[home]
        rows = rows[: fill_last_tile(rows, np.int64(scratch.n_waiting[home]))]
        scratch.n_waiting[home] = 0
        n_doubts = _search(X, rows, centers, bounds.leads, old, labels, scratch, n_doubts)
    if n_doubts:
        _settle(X, centers, labels, scratch, n_doubts)


@inline
def _send_home(centers: Centers, old: Any, scratch: Scratch, count: int) -> int:
    """Let the queue's rows wait at their homes. Returns how many rows are then ready."""
    waiting, n_waiting, n_ready = scratch.waiting, scratch.n_waiting, 0
    for i in range(np.uint64(count)):
        row = np.uint32(scratch.queue[i])
        home = np.uint32(centers.home[np.uint32(old[row])])
        waiting[home, n_waiting[home]] = row
        n_waiting[home] += 1
        if n_waiting[home] == LANES:
            store(scratch.ready, n_ready, load(waiting, home))
            n_waiting[home], n_ready = 0, n_ready + LANES
    return n_ready


@inline
def _next_step(centers: Centers, home: int, step: int, tile: Any, reach: Any) -> int:
    """The first step from this one on whose tile, ``home ^ step``, is within some lane's reach.

    Flipping low bits first visits the leaves of the k-d tree from the home outward, and a step that
    is a multiple of 2**h begins a subtree of height h. Returns -1 if there is none.
    """
    leaves, n_tiles = len(centers.low) // 2, len(centers.numbers)
    while step < leaves:
        height = first_bit(step) if step else 0
        while height >= 0 and not _is_beyond(
            centers, leaves + (home ^ step) >> height, tile, reach
        ):
            height -= 1
        if height < 0 and home ^ step < n_tiles:
            return step
        step += 1 << max(height, 0)
    return step if step < n_tiles else -1


@inline
def _is_beyond(centers: Centers, node: int, tile: Any, reach: Any) -> bool:
    """The steps are those of `fill_squares`, so rounding cannot put a box beyond its contents."""
    gaps, low, high = full_like(reach, 0.0), centers.low[node], centers.high[node]
    for c in range(len(tile)):
        x = load(tile, c)
        gaps = add_square_gap(x, minimum(maximum(x, low[c]), high[c]), gaps)
    return bits(gaps <= reach) == 0


@inline
def _fill(centers: Centers, t: int, scratch: Scratch) -> int:
    """Set the rdists from the centers of tile `t`, and return how many those are."""
    count = min(LANES, len(centers.exact) - t * LANES)
    values, norms = centers.tiles
    fill_squares(
        scratch.tile, scratch.norms, values[t], norms[t], scratch.lanes, count, scratch.rdists
    )
    return count


@routine
def _search(
    X: Any,
    rows: Any,
    centers: Centers,
    leads: Any,
    old: Any,
    labels: Any,
    scratch: Scratch,
    n_doubts: int,
) -> int:
    """Search the centers for whole tiles of `rows`. Returns the new number of doubts."""
    rdists, slack = scratch.rdists, centers.slack
    for first in range(0, len(rows), LANES):
        pack_tile(X, rows, first, centers.frame, scratch.tile, scratch.norms)
        home = np.int64(centers.home[old[rows[first]]]) if centers.low.size else 0
        nearest, best, second = _two_nearest(centers, home, scratch)
        norms = load(scratch.norms, 0)
        most = at_most(slack, maximum(best, 0.0), norms)
        least = maximum(at_least(slack, second, norms), 0.0)
        store(rdists, 0, nearest)
        store(rdists, 1, lead_of(sqrt(least), sqrt(most)))
        store(rdists, 2, at_most(slack, most, norms))
        for lane in range(LANES):
            row = np.uint32(rows[np.uint64(first + lane)])
            labels[row] = np.int32(rdists[0, lane])
            if leads.size:
                leads[row] = rdists[1, lane]
        doubts = bits(least <= most)
        while doubts:
            lane = first_bit(doubts)
            doubts &= doubts - 1
            scratch.doubts[n_doubts], scratch.reach[n_doubts] = rows[first + lane], rdists[2, lane]
            n_doubts += 1
        if n_doubts >= LANES:
            n_doubts = _settle(X, centers, labels, scratch, n_doubts)
    return n_doubts


@inline
def _two_nearest(centers: Centers, home: int, scratch: Scratch) -> tuple[Any, Any, Any]:
    """For each row of the tile, its nearest center, and the rdists to that one and the next."""
    found, step = scratch.found, np.int64(0)
    for kind in range(3):
        store(found, kind, full_like(load(found, 0), 0.0 if kind == _NEAREST else math.inf))
    while step >= 0:
        t = home ^ step
        _offer(scratch.rdists, _fill(centers, t, scratch), centers.numbers[np.uint64(t)], found)
        step = _next_step(centers, home, step + 1, scratch.tile, load(found, _SECOND))
    return load(found, _NEAREST), load(found, _BEST), load(found, _SECOND)


@inline
def _offer(rdists: Any, count: int, numbers: Any, found: Any) -> None:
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
def _settle(X: Any, centers: Centers, labels: Any, scratch: Scratch, n_doubts: int) -> int:
    """Label one tile of the doubts by float64 distances to the centers within their reach.

    They have no lead, so they are searched again the next time.
    """
    doubts, size = scratch.doubts, min(n_doubts, LANES)
    fill_last_tile(doubts, size)
    pack_tile(X, doubts, np.int64(0), centers.frame, scratch.tile, scratch.norms)
    reach, least = load(scratch.reach, 0), scratch.exact
    store(least, 0, full_like(reach, math.inf))
    t = home = np.int64(0)
    while t >= 0:
        for j in range(_fill(centers, t, scratch)):
            lanes = bits(load(scratch.rdists, j) <= reach) & ((1 << size) - 1)
            while lanes:
                lane = first_bit(lanes)
                lanes &= lanes - 1
                row, center = np.int64(doubts[lane]), np.int64(centers.numbers[t, j])
                square = exact_square(X, row, centers.exact, center)
                if square < least[lane] or (square == least[lane] and center < labels[row]):
                    least[lane], labels[row] = square, center
        t = _next_step(centers, home, t + 1, scratch.tile, reach)
    for i in range(size, n_doubts):
        doubts[i - size], scratch.reach[i - size] = doubts[i], scratch.reach[i]
    return n_doubts - size
