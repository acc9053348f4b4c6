"""The costs that k-means++ draws from.

One float32 pass brackets the gains of all the candidates, and notes which rows each could win.
Only a winner's rows, or those of candidates that are too close to call, are measured in float64.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from covey.ops.cpu.frame import Frame, Slack, at_least, at_most, centred_frame, slack_for
from covey.ops.cpu.jit import aligned, frozen, inline, kernel, or_no_weights
from covey.ops.cpu.pool import chunks, claimed, run, span
from covey.ops.cpu.rows import extent
from covey.ops.cpu.scalars import first_bit
from covey.ops.cpu.tiles import (
    ALL_LANES,
    Tiles,
    empty_tiles,
    exact_square,
    fill_squares,
    pack_tile,
    prefetch_row,
)
from covey.ops.cpu.vector import (
    LANES,
    bits,
    convert,
    fma,
    full_like,
    load,
    maximum,
    minimum,
    store,
    total,
)

_AHEAD = 24  # rows between a prefetch and its use


class _State(NamedTuple):
    """Rows go in chunks of a size that the data fixes, so no sum depends on the threads."""

    X: np.ndarray
    weights: np.ndarray
    closest: np.ndarray  # the squared distance to the nearest seed
    owner: np.ndarray  # which seed that is
    chunk_costs: np.ndarray
    hopeful: np.ndarray  # by chunk: the rows that the triangle inequality does not protect
    n_hopeful: np.ndarray
    winnable: np.ndarray  # by trial, chunk and tile of those rows: a bit for each it could win


class _Trials(NamedTuple):
    frame: Frame
    slack: Slack
    tiles: Tiles  # one tile of the candidates
    lanes: np.ndarray
    safe: np.ndarray  # by seed: a row whose `closest` is within this cannot be won


class _Scratch(NamedTuple):
    tiles: Tiles
    keys: np.ndarray
    known: np.ndarray  # float64 (2, LANES): the rows' `closest` and weights
    gains: np.ndarray  # float64 (2, trials, LANES): lower and upper bounds
    rows: np.ndarray


class Seeder:
    def __init__(self, X: np.ndarray, weights: np.ndarray | None, first: int, k: int) -> None:
        (n, d), X = X.shape, frozen(X)
        size = 1024 if d < 64 else 256
        self._n_chunks = count = chunks(n, size)
        self._state = _State(
            X,
            or_no_weights(weights),
            closest=np.full(max(n, LANES), math.inf),
            owner=np.zeros(n, np.int32),
            chunk_costs=np.zeros(count),
            hopeful=np.arange(count * size, dtype=np.int32).clip(max=n - 1).reshape(count, size),
            n_hopeful=np.minimum(n - size * np.arange(count), size),
            winnable=np.empty((LANES, count, size // LANES), np.uint32),
        )
        frame = centred_frame(X, extent(X), X.dtype)
        self._trials = _Trials(
            frame, slack_for(d), empty_tiles(1, d, np.float32), ALL_LANES, np.zeros(k)
        )
        self._seeds, self._n_seeds = np.zeros(k + LANES, np.int32), 0
        self._scratches: list[_Scratch] = []
        self._candidates = np.array([first])
        self._state.winnable[0] = 2**LANES - 1
        self.accept(0)

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        rows = np.empty(len(uniforms), np.int64)
        _draw(self._state, np.cumsum(self._state.chunk_costs), uniforms, rows)
        return rows

    def gains(self, candidates: np.ndarray) -> np.ndarray:
        state, trials, count = self._state, self._trials, len(candidates)
        self._candidates, (n, d) = candidates, state.X.shape
        self._scratches.append(own := self._scratch())
        _prepare_trials(state.X, candidates, self._seeds, self._n_seeds, trials, own)
        used = run(
            _try_candidates,
            self._n_chunks,
            n * (1 + d / 8),
            state,
            trials,
            count,
            scratch=self._scratch,
        )
        low, high = np.sum([scratch.gains[:, :count] for scratch in used], axis=(0, 3))
        self._scratches += used
        gains = (low + high) / 2 / trials.frame.scale**2
        rivals = np.flatnonzero(high >= low.max() * (1 - 1e-6))
        if len(set(candidates[rivals].tolist())) > 1:
            gains[rivals] = [self._measure(trial, seed=-1).sum() for trial in rivals.tolist()]
        return gains

    def accept(self, position: Any) -> None:
        self._measure(int(position), self._n_seeds)
        self._seeds[self._n_seeds] = self._candidates[position]
        self._n_seeds += 1

    def _measure(self, trial: int, seed: int) -> np.ndarray:
        (n, d), gains = self._state.X.shape, np.empty(self._n_chunks)
        args = self._state, trial, int(self._candidates[trial]), seed, gains
        work = n * (0.1 + (6 + d / 3) / (self._n_seeds + 1))
        rows = self._state.hopeful.shape[1] + _AHEAD
        run(
            _measure_winnable, self._n_chunks, work, *args, scratch=lambda: np.zeros(rows, np.int32)
        )
        return gains

    def _scratch(self) -> _Scratch:
        try:
            scratch = self._scratches.pop()
        except IndexError:
            tiles, keys = (
                empty_tiles(1, self._state.X.shape[1], np.float32),
                aligned((LANES, LANES), np.float32),
            )
            known, gains = aligned((2, LANES), float), aligned((2, LANES, LANES), float)
            scratch = _Scratch(tiles, keys, known, gains, np.zeros(LANES, np.int32))
        scratch.gains[:, : len(self._candidates)] = 0
        return scratch


@inline
def _fill(X: Any, rows: Any, first: int, trials: _Trials, count: int, scratch: _Scratch) -> Any:
    """Set the keys from the trials to a tile of `rows`, and return those rows' norms."""
    tile, norms = scratch.tiles.values[0], scratch.tiles.norms[0]
    pack_tile(X, rows, first, trials.frame, tile, norms)
    others, other_norms = trials.tiles
    fill_squares(tile, norms, others[0], other_norms[0], trials.lanes, count, scratch.keys)
    return load(norms, 0)


@kernel
def _prepare_trials(
    X: Any, candidates: Any, seeds: Any, n_seeds: int, trials: _Trials, scratch: _Scratch
) -> None:
    """Lay out the candidates, and find how near each seed a row is safe from them all.

    That is half the way to the nearest candidate, by the triangle inequality.
    """
    for lane in range(LANES):
        scratch.rows[lane] = candidates[min(lane, len(candidates) - 1)]
    values, norms = trials.tiles
    pack_tile(X, scratch.rows, np.int64(0), trials.frame, values[0], norms[0])
    for first in range(0, n_seeds, LANES):
        seed_norms = _fill(X, seeds, first, trials, len(candidates), scratch)
        nearest = load(scratch.keys, 0)
        for trial in range(1, len(candidates)):
            nearest = minimum(load(scratch.keys, trial), nearest)
        store(scratch.known, 0, at_least(trials.slack, nearest, seed_norms))
        for lane in range(min(LANES, n_seeds - first)):
            trials.safe[first + lane] = max(scratch.known[0, lane], 0.0) / (
                4 * trials.frame.scale**2
            )


@kernel
def _try_candidates(
    tasks: Any, state: _State, trials: _Trials, count: int, scratch: _Scratch
) -> None:
    known, gains, slack = scratch.known, scratch.gains, trials.slack
    for chunk in claimed(tasks):
        start, stop = span(chunk, state.hopeful.shape[1], len(state.X))
        hopeful, n_hopeful = state.hopeful[chunk], 0
        for i in range(np.uint64(start), np.uint64(stop)):
            hopeful[np.uint64(n_hopeful)] = i
            n_hopeful += state.closest[i] > trials.safe[np.uint32(state.owner[i])]
        state.n_hopeful[chunk] = n_hopeful
        for i in range(n_hopeful, -(-n_hopeful // LANES) * LANES):
            hopeful[i] = start
        for first in range(0, n_hopeful, LANES):
            for lane in range(LANES):
                row = np.uint32(hopeful[np.uint64(first + lane)])
                known[0, lane] = state.closest[row]
                known[1, lane] = state.weights[row] if state.weights.size else 1.0
            for lane in range(n_hopeful - first, LANES):
                known[1, lane] = 0.0
            norms = _fill(state.X, hopeful, first, trials, count, scratch)
            closest, weights = (
                convert(load(known, 0) * trials.frame.scale**2, norms),
                load(known, 1),
            )
            # Moving the slack from each key to `closest` does the work once for all the trials.
            low, high = at_least(slack, closest, norms), at_most(slack, closest, norms)
            for trial in range(count):
                keys = load(scratch.keys, trial)
                state.winnable[trial, chunk, first // LANES] = bits(keys <= high)
                for side, saved in enumerate((low - keys, high - keys)):
                    saved = convert(maximum(saved, 0.0), weights)
                    store(gains, (side, trial), fma(saved, weights, load(gains, (side, trial))))


@kernel
def _measure_winnable(
    tasks: Any, state: _State, trial: int, candidate: int, seed: int, gains: Any, rows: Any
) -> None:
    """Set each chunk's exact gain from a trial. With a `seed` number, it also takes its rows."""
    X, closest, size = state.X, state.closest, state.hopeful.shape[1]
    for chunk in claimed(tasks):
        count = 0
        for first in range(0, state.n_hopeful[chunk], LANES):
            lanes = np.int64(state.winnable[trial, chunk, first // LANES])
            lanes &= (1 << min(state.n_hopeful[chunk] - first, LANES)) - 1
            while lanes:
                rows[count] = state.hopeful[chunk, first + first_bit(lanes)]
                lanes, count = lanes & (lanes - 1), count + 1
        gain = 0.0
        for i in range(count):
            row = np.uint32(rows[i])
            prefetch_row(X, rows[i + _AHEAD])
            square = exact_square(X, row, X, candidate)
            if square < closest[row]:
                gain += (closest[row] - square) * (
                    state.weights[row] if state.weights.size else 1.0
                )
                if seed >= 0:
                    closest[row], state.owner[row] = square, seed
        gains[chunk] = gain
        if count and seed >= 0:
            state.chunk_costs[chunk] = _cost(state, chunk * size, min((chunk + 1) * size, len(X)))


@inline
def _cost(state: _State, start: int, stop: int) -> float:
    sums, whole = full_like(load(state.closest, 0), 0.0), stop - (stop - start) % LANES
    for i in range(start, whole, LANES):
        costs = load(state.closest, i)
        sums = sums + (costs * load(state.weights, i) if state.weights.size else costs)
    cost = total(sums)
    for i in range(whole, stop):
        cost += state.closest[i] * (state.weights[i] if state.weights.size else 1.0)
    return cost


@kernel
def _draw(state: _State, running: Any, uniforms: Any, rows: Any) -> None:
    for trial in range(len(uniforms)):
        target = uniforms[trial] * running[-1]
        chunk, beyond = 0, len(running) - 1
        while chunk < beyond:
            middle = (chunk + beyond) // 2
            chunk, beyond = (chunk, middle) if running[middle] > target else (middle + 1, beyond)
        start, stop = span(chunk, state.hopeful.shape[1], len(state.X))
        passed, rows[trial] = running[chunk - 1] if chunk else 0.0, start
        # If rounding carries the target past the chunk's end, its last row with a cost is drawn.
        for i in range(start, stop):
            if state.closest[i] > 0:
                passed += state.closest[i] * (state.weights[i] if state.weights.size else 1.0)
                rows[trial] = i
                if passed > target:
                    break
