"""Greedy k-means++: each row's cost, and the fall in total cost that each candidate seed gives.

One float32 pass bounds the gains of all the candidates, and notes the rows that each might be the
nearest seed of. Only the chosen candidate's rows, or those of candidates that are too close to
call, are measured in float64.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from covey.config import get_config
from covey.ops.cpu.centers.row_lists import enqueue, fill_last_tile
from covey.ops.cpu.error_bounds import (
    ErrorBound,
    Frame,
    at_least,
    at_most,
    centered_frame,
    error_bound_for,
)
from covey.ops.cpu.runtime.jit import Floats, Ints, aligned, frozen, inline, kernel, or_no_weights
from covey.ops.cpu.runtime.pool import Tasks, chunks, claimed, run, span
from covey.ops.cpu.simd.tiles import (
    ALL_LANES,
    Tiles,
    empty_tiles,
    exact_square,
    fill_tile_squares,
    first_lanes,
    pack,
    pack_tile,
    prefetch_row,
    row_table,
    rows_ahead,
)
from covey.ops.cpu.simd.vector import (
    LANES,
    Vector,
    bits,
    convert,
    fma,
    full_like,
    gather,
    load,
    mask_of,
    maximum,
    minimum,
    store,
    total,
    where,
)
from covey.ops.exact_sums import ValueRange

_FEWEST_TO_KEEP_TILES = 6  # with fewer seeds, the copy costs more than it saves


class _State(NamedTuple):
    """Rows go in chunks of a size that the data fixes, so no sum depends on the threads."""

    X: np.ndarray
    weights: np.ndarray  # this and the next two are padded with zeros to whole chunks
    closest: np.ndarray  # the squared distance to the nearest seed
    owner: np.ndarray  # which seed that is
    chunk_costs: np.ndarray
    tried: np.ndarray  # by chunk: the rows that the triangle inequality did not rule out
    n_tried: np.ndarray
    maybe_nearer: (
        np.ndarray
    )  # by trial, chunk and tile of those rows: a bit for each it may be nearest


class _Trials(NamedTuple):
    frame: Frame
    error: ErrorBound
    rows: Tiles  # all of them, if the budget has room
    tiles: Tiles  # one tile of the candidates
    safe: np.ndarray  # by seed: a row whose `closest` is within this keeps its seed


class _Scratch(NamedTuple):
    tiles: Tiles
    rdists: np.ndarray
    gains: np.ndarray  # float64 (2, trials, LANES): lower and upper bounds
    rows: np.ndarray  # a chunk's room


class Seeder:
    def __init__(
        self, X: np.ndarray, weights: np.ndarray | None, first: int, value_range: ValueRange, k: int
    ) -> None:
        (n, d), X = X.shape, frozen(X)
        self._size = size = 512 if d < 64 else 128
        self._n_chunks = count = chunks(n, size)
        closest = np.zeros(count * size)
        closest[:n] = math.inf
        self._state = _State(
            X,
            or_no_weights(None if weights is None else np.pad(weights, (0, count * size - n))),
            closest,
            owner=np.zeros(count * size, np.int32),
            chunk_costs=np.zeros(count),
            tried=np.empty((count, size), np.int32),
            n_tried=np.full(count, size),
            maybe_nearer=np.empty((LANES, count, size // LANES), np.uint32),
        )
        frame, rows = centered_frame(X, value_range, X.dtype), empty_tiles(0, d, np.float32)
        if k > _FEWEST_TO_KEEP_TILES and 4 * X.size <= get_config().memory_budget:
            rows = pack(X, row_table(np.arange(n, dtype=np.int32)), frame, np.float32)
        candidates = empty_tiles(1, d, np.float32)
        self._trials = _Trials(frame, error_bound_for(d), rows, candidates, np.zeros(k + LANES))
        self._seeds, self._n_seeds = np.zeros(k + LANES, np.int32), 0
        self._scratches = [self._new_scratch()]
        self._running, self._candidates = np.empty(count), np.array([first])
        self._state.maybe_nearer[0] = 2**LANES - 1
        self.accept(0)

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        rows = np.empty(len(uniforms), np.int64)
        _draw(self._state, self._running, uniforms, rows)
        return rows

    def gains(self, candidates: np.ndarray) -> np.ndarray:
        state, trials, count = self._state, self._trials, len(candidates)
        self._candidates, (n, d) = candidates, state.X.shape
        _prepare_trials(state.X, candidates, self._seeds, self._n_seeds, trials, self._scratches[0])
        work, args = n * (1.5 + d / 10), (state, trials, count)
        bounds = np.zeros((2, count))
        for scratch in self._run(_try_candidates, work, *args):
            _collect(scratch.gains, bounds)
        (low, high), gains = bounds.tolist(), (bounds[0] + bounds[1]) / (2 * trials.frame.scale**2)
        rivals = [trial for trial in range(count) if high[trial] >= max(low) * (1 - 1e-6)]
        if len(rivals) > 1 and len(set(candidates[rivals].tolist())) > 1:
            gains[rivals] = [self._measure(trial, seed=-1).sum() for trial in rivals]
        return gains

    def accept(self, position: Any) -> None:
        self._measure(int(position), self._n_seeds)
        self._seeds[self._n_seeds] = self._candidates[position]
        self._n_seeds += 1

    def _measure(self, trial: int, seed: int) -> np.ndarray:
        (n, d), gains = self._state.X.shape, np.empty(self._n_chunks)
        args = self._state, trial, int(self._candidates[trial]), seed, gains
        work = n * (0.2 + (6 + d / 3) / (self._n_seeds + 1))
        self._run(_measure_gains, work, *args)
        return gains

    def _run(self, kernel: Any, work: float, *args: Any) -> list[_Scratch]:
        return run(
            kernel, self._n_chunks, work, *args, scratch=self._new_scratch, spares=self._scratches
        )

    def _new_scratch(self) -> _Scratch:
        return _Scratch(
            empty_tiles(1, self._state.X.shape[1], np.float32),
            aligned((LANES, LANES), np.float32),
            aligned((2, LANES, LANES), float),
            np.zeros(self._size, np.int32),
        )


@inline
def _fill(tiles: Tiles, t: int, trials: _Trials, count: int, rdists: Floats) -> Vector:
    """Set the rdists from the trials to one tile, and return its norms."""
    fill_tile_squares(tiles, t, trials.tiles, np.int64(0), ALL_LANES, count, rdists)
    return load(tiles.norms, t)


@inline
def _pack(X: Floats, rows: Ints, first: int, trials: _Trials, tiles: Tiles) -> None:
    pack_tile(X, rows, first, trials.frame, tiles.values[0], tiles.norms[0])


@kernel
def _prepare_trials(
    X: Floats, candidates: Ints, seeds: Ints, n_seeds: int, trials: _Trials, scratch: _Scratch
) -> None:
    """Lay out the candidates, and set `trials.safe`.

    By the triangle inequality, a row keeps its seed within half the way to the nearest candidate.
    """
    for lane in range(LANES):
        scratch.rows[lane] = candidates[min(lane, len(candidates) - 1)]
    _pack(X, scratch.rows[:LANES], np.int64(0), trials, trials.tiles)
    for first in range(0, n_seeds, LANES):
        _pack(X, seeds, first, trials, scratch.tiles)
        norms = _fill(scratch.tiles, np.int64(0), trials, len(candidates), scratch.rdists)
        nearest = load(scratch.rdists, 0)
        for trial in range(1, len(candidates)):
            nearest = minimum(load(scratch.rdists, trial), nearest)
        least = convert(maximum(at_least(trials.error, nearest, norms), 0.0), trials.safe)
        store(trials.safe, first, least / (4 * trials.frame.scale**2))


@kernel
def _try_candidates(
    tasks: Tasks, state: _State, trials: _Trials, count: int, scratch: _Scratch
) -> None:
    """Add up bounds on each trial's gain, and set `state.maybe_nearer`."""
    size, d, gains = state.tried.shape[1], state.X.shape[1], scratch.gains
    # In cycles a row: trying a tile that is kept, and gathering one.
    trying, gathering = 1 + count * (d + 12) / 32, 6 + d / 4
    for chunk in claimed(tasks):
        start, stop = span(chunk, size, len(state.X))
        tried, n_tried = state.tried[chunk], 0
        for first in range(start, stop, LANES):
            lanes = bits(load(state.closest, first) > gather(trials.safe, state.owner, first))
            n_tried = enqueue(tried, n_tried, first, lanes)
        tries_all = (
            trials.rows.norms.size > 0 and n_tried * (trying + gathering) > (stop - start) * trying
        )
        state.n_tried[chunk] = n_tried = stop - start if tries_all else n_tried
        tried = tried[: fill_last_tile(tried, 0 if tries_all else n_tried)]
        for place in range(0, n_tried, LANES):
            if tries_all:
                norms = _fill(trials.rows, (start + place) // LANES, trials, count, scratch.rdists)
                closest, weights = (
                    load(state.closest, start + place),
                    _weights(state, start + place),
                )
            else:
                _pack(state.X, tried, place, trials, scratch.tiles)
                norms = _fill(scratch.tiles, np.int64(0), trials, count, scratch.rdists)
                closest = gather(state.closest, tried, place)
                weights = (
                    gather(state.weights, tried, place)
                    if state.weights.size
                    else full_like(closest, 1.0)
                )
                weights = where(mask_of(first_lanes(n_tried - place)), weights, 0.0)
            # Moving the error bound from each rdist to `closest` does the work once for all trials.
            scaled = convert(closest * trials.frame.scale**2, norms)
            low, high = at_least(trials.error, scaled, norms), at_most(trials.error, scaled, norms)
            for trial in range(np.uint64(count)):
                rdists = load(scratch.rdists, trial)
                state.maybe_nearer[trial, np.uint64(chunk), np.uint64(place // LANES)] = bits(
                    rdists <= high
                )
                least = convert(maximum(low - rdists, 0.0), weights)
                most = convert(maximum(high - rdists, 0.0), weights)
                store(gains, (0, trial), fma(least, weights, load(gains, (0, trial))))
                store(gains, (1, trial), fma(most, weights, load(gains, (1, trial))))


@inline
def _weights(state: _State, first: int) -> Vector:
    return (
        load(state.weights, first) if state.weights.size else full_like(load(state.closest, 0), 1.0)
    )


@kernel
def _collect(gains: Floats, bounds: Floats) -> None:
    """Move a thread's `gains` into the `bounds`."""
    for side in range(2):
        for trial in range(bounds.shape[1]):
            bounds[side, trial] += total(load(gains, (side, trial)))
            gains[side, trial] = 0.0


@kernel
def _measure_gains(
    tasks: Tasks,
    state: _State,
    trial: int,
    candidate: int,
    seed: int,
    gains: Floats,
    scratch: _Scratch,
) -> None:
    """Set each chunk's exact gain from a trial. With a `seed` number, assign its rows to that."""
    X, closest, size, ahead = state.X, state.closest, state.tried.shape[1], rows_ahead(state.X)
    places = scratch.rows
    for chunk in claimed(tasks):
        start, stop = span(chunk, size, len(X))
        n_tried, count = min(state.n_tried[chunk], stop - start), 0
        for first in range(0, n_tried, LANES):
            lanes = state.maybe_nearer[trial, chunk, first // LANES] & first_lanes(n_tried - first)
            count = enqueue(places, count, first, lanes)
        for i in range(count):
            is_whole = n_tried == stop - start
            places[i] = start + places[i] if is_whole else state.tried[chunk, places[i]]
        gain = 0.0
        for i in range(count):
            row = np.uint32(places[i])
            prefetch_row(X, places[min(i + ahead, count - 1)])
            square = exact_square(X, row, X, candidate)
            if square < closest[row]:
                weight = state.weights[row] if state.weights.size else 1.0
                gain += (closest[row] - square) * weight
                if seed >= 0:
                    closest[row], state.owner[row] = square, seed
        gains[chunk] = gain
        if count and seed >= 0:
            state.chunk_costs[chunk] = _cost(state, start, stop)


@inline
def _cost(state: _State, start: int, stop: int) -> float:
    sums = full_like(load(state.closest, 0), 0.0)
    for i in range(start, stop, LANES):
        sums = sums + load(state.closest, i) * _weights(state, i)
    return total(sums)


@kernel
def _draw(state: _State, running: Floats, uniforms: Floats, rows: Ints) -> None:
    passed = 0.0
    for chunk, cost in enumerate(state.chunk_costs):
        running[chunk] = passed = passed + cost
    for trial in range(len(uniforms)):
        target = uniforms[trial] * running[-1]
        chunk, beyond = 0, len(running) - 1
        while chunk < beyond:
            middle = (chunk + beyond) // 2
            chunk, beyond = (chunk, middle) if running[middle] > target else (middle + 1, beyond)
        start, stop = span(chunk, state.tried.shape[1], len(state.X))
        passed, rows[trial] = running[chunk - 1] if chunk else 0.0, start
        # If rounding carries the target past the chunk's end, its last row with a cost is drawn.
        for i in range(start, stop):
            if state.closest[i] > 0:
                passed += state.closest[i] * (state.weights[i] if state.weights.size else 1.0)
                rows[trial] = i
                if passed > target:
                    break
