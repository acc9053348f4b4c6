"""The nearest centre of each row: a float32 search, and a float64 one where that is in doubt."""

import math
from typing import Any, NamedTuple

import numpy as np

from covey.ops.cpu.bounds import Bounds, screen_by_groups, screen_by_one_bound
from covey.ops.cpu.frame import Frame, Slack, at_least, at_most
from covey.ops.cpu.jit import inline, kernel, routine
from covey.ops.cpu.pool import claim, span
from covey.ops.cpu.scalars import first_bit
from covey.ops.cpu.tiles import Tiles, exact_square, fill_squares, pack_tile
from covey.ops.cpu.vector import (
    LANES,
    bits,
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
    frame: Frame
    slack: Slack


class Scratch(NamedTuple):
    queue: np.ndarray  # the rows that wait for a search, with room for a task and two tiles
    doubts: np.ndarray  # the rows that wait for a float64 search: two tiles' room
    reach: np.ndarray  # for each of those, a key that its nearest centre cannot pass
    tile: np.ndarray
    norms: np.ndarray
    keys: np.ndarray  # (LANES, LANES)
    lanes: np.ndarray  # 0, 1, 2, ...
    exact: np.ndarray  # float64 (LANES,)
    row: np.ndarray


@kernel
def assign_rows(
    tasks: Any,
    size: int,
    X: Any,
    centres: Centres,
    bounds: Bounds,
    fresh: bool,
    labels: Any,
    scratch: Scratch,
) -> None:
    """Label the rows. Unless they are `fresh`, labels and bounds come from the last centres.

    Rows queue up across tasks, so that the searches work on full tiles.
    """
    queue, count, n_doubts = scratch.queue, 0, 0
    while True:
        task = claim(tasks)
        start, stop = span(task, size, len(X))
        if task < 0:
            _fill_up(queue, count)
        elif fresh:
            for i in range(start, stop):
                queue[count] = i
                count += 1
        elif bounds.group_size:
            count = screen_by_groups(
                X,
                centres.frame,
                centres.slack,
                bounds,
                labels,
                start,
                stop,
                queue,
                count,
                scratch.row,
            )
        else:
            count = screen_by_one_bound(bounds, labels, start, stop, queue, count)
        ready = count if task < 0 else count - count % LANES
        for first in range(0, ready, LANES):
            size_now = min(LANES, ready - first)
            n_doubts = _search(X, centres, bounds, labels, scratch, first, size_now, n_doubts)
            if n_doubts >= LANES:
                n_doubts = _settle(X, centres, labels, scratch, n_doubts)
        count -= ready
        for i in range(count):
            queue[i] = queue[ready + i]
        if task < 0:
            break
    if n_doubts:
        _settle(X, centres, labels, scratch, n_doubts)


@inline
def _fill_up(rows: Any, count: int) -> None:
    """Repeat the first row until the rows fill a tile."""
    for i in range(count, LANES):
        rows[i] = rows[0]


@inline
def _fill(centres: Centres, t: int, scratch: Scratch) -> int:
    """Set the keys from the centres of tile `t`, and return how many those are."""
    count = min(LANES, len(centres.exact) - t * LANES)
    values, norms = centres.tiles
    fill_squares(
        scratch.tile, scratch.norms, values[t], norms[t], scratch.lanes, count, scratch.keys
    )
    return count


@inline
def _search(
    X: Any,
    centres: Centres,
    bounds: Bounds,
    labels: Any,
    scratch: Scratch,
    first: int,
    size: int,
    n_doubts: int,
) -> int:
    """Search every centre for one tile of the queue. Returns the new number of doubts."""
    keys, queue, slack = scratch.keys, scratch.queue, centres.slack
    pack_tile(X, queue, first, centres.frame, scratch.tile, scratch.norms)
    norms = load(scratch.norms, 0)
    best = second = full_like(norms, math.inf)
    nearest = full_like(norms, 0.0)  # float32 counts exactly as far as there can be centres
    for t in range(len(centres.tiles.norms)):
        count = _fill(centres, t, scratch)
        for j in range(count):
            key = load(keys, j)
            nearest = where(key < best, t * LANES + j, nearest)
            second = minimum(second, maximum(best, key))
            best = minimum(key, best)
        if bounds.group_size:
            _store_group_bounds(slack, bounds, scratch, first, t, count)

    most = at_most(slack, maximum(best, 0.0), norms)
    least = maximum(at_least(slack, second, norms), 0.0)
    store(keys, 0, nearest)
    store(keys, 1, sqrt(most))
    store(keys, 2, sqrt(least))
    store(keys, 3, at_most(slack, most, norms))
    for lane in range(size):
        row = np.uint32(queue[np.uint64(first + lane)])
        labels[row] = np.int32(keys[0, lane])
        if bounds.upper.size:
            bounds.upper[row] = keys[1, lane]
            if bounds.group_size == 0:
                bounds.lower[row, 0] = keys[2, lane]
    doubts = bits(least <= most) & ((1 << size) - 1)
    while doubts:
        lane = first_bit(doubts)
        doubts &= doubts - 1
        scratch.doubts[n_doubts], scratch.reach[n_doubts] = queue[first + lane], keys[3, lane]
        n_doubts += 1
    return n_doubts


@inline
def _store_group_bounds(
    slack: Slack, bounds: Bounds, scratch: Scratch, first: int, t: int, count: int
) -> None:
    """Turn the keys from one tile of centres into its groups' lower bounds."""
    keys, size = scratch.keys, bounds.group_size
    groups = LANES // size
    for group in range(groups):
        least = full_like(load(keys, 0), math.inf)
        for j in range(group * size, min((group + 1) * size, count)):
            least = minimum(load(keys, j), least)
        store(keys, group, sqrt(maximum(at_least(slack, least, load(scratch.norms, 0)), 0.0)))
    for lane in range(LANES):
        lower = bounds.lower[scratch.queue[first + lane], t * groups :]
        for group in range(groups):
            lower[group] = keys[group, lane]


@routine
def _settle(X: Any, centres: Centres, labels: Any, scratch: Scratch, n_doubts: int) -> int:
    """Label one tile of the doubts by float64 distances to the centres within their reach.

    Their bounds stay true: the centre that is chosen is no farther than the one proposed.
    """
    doubts, size = scratch.doubts, min(n_doubts, LANES)
    _fill_up(doubts, size)
    pack_tile(X, doubts, np.int64(0), centres.frame, scratch.tile, scratch.norms)
    reach = load(scratch.reach, 0)
    store(scratch.exact, 0, full_like(reach, math.inf))
    for t in range(len(centres.tiles.norms)):
        for j in range(_fill(centres, t, scratch)):
            lanes = bits(load(scratch.keys, j) <= reach) & ((1 << size) - 1)
            while lanes:
                lane = first_bit(lanes)
                lanes &= lanes - 1
                square = exact_square(X, doubts[lane], centres.exact, t * LANES + j)
                if square < scratch.exact[lane]:
                    scratch.exact[lane], labels[doubts[lane]] = square, t * LANES + j
    for i in range(size, n_doubts):
        doubts[i - size], scratch.reach[i - size] = doubts[i], scratch.reach[i]
    return n_doubts - size
