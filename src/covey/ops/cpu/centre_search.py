"""The nearest centre by whole tiles: a float32 search, and a float64 one where that is in doubt."""

import math
from typing import Any, NamedTuple

import numpy as np

from covey.ops.cpu.bounds import Bounds, screen_by_one_bound
from covey.ops.cpu.frame import Frame, Slack, at_least, at_most
from covey.ops.cpu.jit import inline, kernel, routine
from covey.ops.cpu.pool import claimed, span
from covey.ops.cpu.scalars import first_bit
from covey.ops.cpu.tiles import LONG_ROW, Tiles, exact_square, fill_squares, pack_tile, prefetch_row
from covey.ops.cpu.vector import (
    LANES,
    bits,
    fma,
    full_like,
    load,
    maximum,
    minimum,
    sqrt,
    store,
    where,
)


class Centres(NamedTuple):
    exact: np.ndarray
    tiles: Tiles
    numbers: np.ndarray  # which centre is in each lane of each tile, as float32
    home: np.ndarray  # each centre's tile if the tiles are compact, and otherwise 0
    low: np.ndarray  # the boxes of compact tiles, and otherwise empty
    high: np.ndarray
    frame: Frame
    slack: Slack


class Scratch(NamedTuple):
    queue: np.ndarray  # a task's rows that need a search
    waiting: np.ndarray  # (homes, LANES): those rows, by the home of their last centre
    n_waiting: np.ndarray
    doubts: np.ndarray  # the rows that wait for a float64 search: two tiles' room
    reach: np.ndarray  # for each of those, a key that its nearest centre cannot pass
    tile: np.ndarray
    norms: np.ndarray
    keys: np.ndarray  # (LANES, LANES)
    lanes: np.ndarray  # 0, 1, 2, ...
    exact: np.ndarray  # float64 (LANES,)


@kernel
def assign_rows(
    tasks: Any,
    size: int,
    X: Any,
    centres: Centres,
    bounds: Bounds,
    labels: Any,
    scratch: Scratch,
) -> None:
    """Label the rows. The labels come in as a guess, and with no drift the bounds are not yet set.

    Rows wait across tasks until they fill a tile. Those that share a home lie close together, so
    their search can pass over most tiles of centres.
    """
    queue, waiting, n_waiting = scratch.queue, scratch.waiting, scratch.n_waiting
    n_doubts = np.int64(0)
    for task in claimed(tasks):
        start, stop = span(task, size, len(X))
        count = screen_by_one_bound(bounds, labels, start, stop, queue)
        for i in range(count):
            if 8 <= X.shape[1] <= LONG_ROW:
                prefetch_row(X, queue[min(i + LANES, count - 1)])
            home = np.uint32(centres.home[np.uint32(labels[np.uint32(queue[i])])])
            waiting[home, n_waiting[home]] = queue[i]
            n_waiting[home] += 1
            if n_waiting[home] == LANES:
                n_doubts = _search(X, centres, bounds, labels, scratch, np.int64(home), n_doubts)
    for unfilled in range(len(waiting)):
        if n_waiting[unfilled]:
            n_doubts = _search(X, centres, bounds, labels, scratch, unfilled, n_doubts)
    if n_doubts:
        _settle(X, centres, labels, scratch, n_doubts)


@inline
def _pack(X: Any, rows: Any, count: int, centres: Centres, scratch: Scratch) -> None:
    for i in range(count, LANES):
        rows[i] = rows[0]
    pack_tile(X, rows, np.int64(0), centres.frame, scratch.tile, scratch.norms)


@inline
def _is_beyond(centres: Centres, t: int, tile: Any, reach: Any) -> bool:
    """Whether a tile of centres is out of every lane's reach.

    The steps are those of `fill_squares`, so the rounding cannot put a box beyond its contents.
    """
    if centres.low.size == 0:
        return False
    gaps = full_like(reach, 0.0)
    for c in range(len(tile)):
        x = load(tile, c)
        gap = maximum(maximum(centres.low[t, c] - x, x - centres.high[t, c]), 0.0)
        gaps = fma(gap, gap, gaps)
    return bits(gaps <= reach) == 0


@inline
def _fill(centres: Centres, t: int, scratch: Scratch) -> int:
    """Set the keys from the centres of tile `t`, and return how many those are."""
    count = min(LANES, len(centres.exact) - t * LANES)
    values, norms = centres.tiles
    fill_squares(
        scratch.tile, scratch.norms, values[t], norms[t], scratch.lanes, count, scratch.keys
    )
    return count


@routine
def _search(
    X: Any,
    centres: Centres,
    bounds: Bounds,
    labels: Any,
    scratch: Scratch,
    home: int,
    n_doubts: int,
) -> int:
    """Search the centres for the rows that wait at `home`. Returns the new number of doubts."""
    keys, slack = scratch.keys, centres.slack
    rows, size = scratch.waiting[home], np.int64(scratch.n_waiting[home])
    scratch.n_waiting[home] = 0
    _pack(X, rows, size, centres, scratch)
    norms = load(scratch.norms, 0)
    best = second = full_like(norms, math.inf)
    nearest = full_like(norms, 0.0)
    n_tiles = len(centres.numbers)
    # Flipping low bits first visits the leaves of the k-d tree from the home outward.
    for step in range(2 * n_tiles if home else n_tiles):
        t = home ^ step
        if t >= n_tiles or _is_beyond(centres, t, scratch.tile, second):
            continue
        count = _fill(centres, t, scratch)
        for j in range(count):
            key = load(keys, j)
            nearest = where(key < best, centres.numbers[t, j], nearest)
            second = minimum(second, maximum(best, key))
            best = minimum(key, best)

    most = at_most(slack, maximum(best, 0.0), norms)
    least = maximum(at_least(slack, second, norms), 0.0)
    store(keys, 0, nearest)
    store(keys, 1, sqrt(most))
    store(keys, 2, sqrt(least))
    store(keys, 3, at_most(slack, most, norms))
    for lane in range(size):
        row = np.uint32(rows[lane])
        labels[row] = np.int32(keys[0, lane])
        if bounds.upper.size:
            bounds.upper[row] = keys[1, lane]
            bounds.lower[row, 0] = keys[2, lane]
    doubts = bits(least <= most) & ((1 << size) - 1)
    while doubts:
        lane = first_bit(doubts)
        doubts &= doubts - 1
        scratch.doubts[n_doubts], scratch.reach[n_doubts] = rows[lane], keys[3, lane]
        n_doubts += 1
    return _settle(X, centres, labels, scratch, n_doubts) if n_doubts >= LANES else n_doubts


@routine
def _settle(X: Any, centres: Centres, labels: Any, scratch: Scratch, n_doubts: int) -> int:
    """Label one tile of the doubts by float64 distances to the centres within their reach.

    Their bounds stay true: the centre that is chosen is no farther than the one proposed.
    """
    doubts, size = scratch.doubts, min(n_doubts, LANES)
    _pack(X, doubts, size, centres, scratch)
    reach, least = load(scratch.reach, 0), scratch.exact
    store(least, 0, full_like(reach, math.inf))
    for t in range(len(centres.numbers)):
        if _is_beyond(centres, t, scratch.tile, reach):
            continue
        for j in range(_fill(centres, t, scratch)):
            lanes = bits(load(scratch.keys, j) <= reach) & ((1 << size) - 1)
            while lanes:
                lane = first_bit(lanes)
                lanes &= lanes - 1
                row, centre = np.int64(doubts[lane]), np.int64(centres.numbers[t, j])
                square = exact_square(X, row, centres.exact, centre)
                if square < least[lane] or (square == least[lane] and centre < labels[row]):
                    least[lane], labels[row] = square, centre
    for i in range(size, n_doubts):
        doubts[i - size], scratch.reach[i - size] = doubts[i], scratch.reach[i]
    return n_doubts - size
