"""The costs that k-means++ draws from. All the candidates are tried in one pass over the rows."""

import math
from typing import Any, NamedTuple

import numpy as np

from covey.ops.cpu.jit import aligned, frozen, inline, kernel, or_no_weights
from covey.ops.cpu.pool import chunks, claimed, run, span
from covey.ops.cpu.tiles import ALL_LANES, exact_square
from covey.ops.cpu.vector import (
    bits,
    convert,
    fma,
    full_like,
    load,
    load_square,
    lowest,
    maximum,
    prefetch,
    store,
    store_transposed,
    total,
)

_TRIALS = 8  # the candidates in a vector


class _State(NamedTuple):
    """Rows go in chunks of a size that the data fixes, so no sum depends on the threads."""

    closest: np.ndarray  # the squared distance to the nearest seed
    owner: np.ndarray  # which seed that is
    costs: np.ndarray  # (chunks, size)
    chunk_costs: np.ndarray
    hopeful: np.ndarray  # by chunk: the rows that a candidate could win
    winners: np.ndarray  # for each of those, a bit for each candidate that would
    n_hopeful: np.ndarray


class _Trials(NamedTuple):
    rows: np.ndarray  # the candidates, the last repeated up to a multiple of _TRIALS
    columns: np.ndarray  # the same, turned over
    numbers: np.ndarray  # 0, 1, 2, ...
    safe: np.ndarray  # by seed: a row whose `closest` is within this cannot be won


class Seeder:
    def __init__(self, X: np.ndarray, weights: np.ndarray | None, first: int, k: int) -> None:
        n, d = X.shape
        self._X, self._weights = frozen(X), or_no_weights(weights)
        size = 1024 if d < 64 else 128
        self._n_chunks = count = chunks(n, size)
        self._state = _State(
            closest=np.full(n, math.inf),
            owner=np.zeros(n, np.int32),
            costs=aligned((count, size), float),
            chunk_costs=np.zeros(count),
            hopeful=np.zeros((count, size + 1), np.int32),
            winners=np.zeros((count, size + 1), np.uint32),
            n_hopeful=np.zeros(count, np.int64),
        )
        self._seeds, self._n_seeds = np.zeros(k, np.int32), 0
        self._trials: Any = None
        self.gains(np.array([first]))
        self.accept(np.intp(0))

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        rows = np.empty(len(uniforms), np.int64)
        _draw(self._state.costs, np.cumsum(self._state.chunk_costs), uniforms, rows)
        return rows

    def gains(self, candidates: np.ndarray) -> np.ndarray:
        X, self._candidates = self._X, candidates
        groups = chunks(len(candidates), _TRIALS)
        count, d = groups * _TRIALS, X.shape[1]
        if self._trials is None or len(self._trials.rows) != count:
            rows, columns = aligned((count, chunks(d, 8) * 8), float), aligned((d, count), float)
            self._trials = _Trials(rows, columns, ALL_LANES, np.zeros(len(self._seeds)))
        _prepare_trials(X, candidates, self._seeds[: self._n_seeds], self._trials, _new_square())
        gains = np.zeros((self._n_chunks, groups, _TRIALS))
        args = X, self._weights, self._trials, self._state, gains
        run(_try_candidates, self._n_chunks, len(X) * (0.5 + d / 8), *args, scratch=_new_square)
        return gains.sum(axis=0).reshape(-1)[: len(candidates)]

    def accept(self, position: Any) -> None:
        X, row = self._X, int(self._candidates[position])
        args = X, self._weights, row, self._n_seeds, int(position), self._state
        work = len(X) * (0.3 + (4 + X.shape[1] / 4) / (self._n_seeds + 1))
        run(_accept, self._n_chunks, work, *args)
        self._seeds[self._n_seeds] = row
        self._n_seeds += 1


def _new_square() -> np.ndarray:
    return np.empty((8, 8))


@inline
def _squares(X: Any, i: int, following: int, trials: _Trials, group: int, turned: Any) -> Any:
    """The squared distances from row `i` to one group of the trials. The next row is fetched."""
    d = X.shape[1]
    sums = full_like(load(turned, 0, _TRIALS), 0.0)
    whole = d - d % 8 if d >= 24 else 0
    if whole:  # eight columns of each trial at a time
        block = full_like(load_square(trials.rows, trials.numbers, 0, 0), 0.0)
        for c in range(0, whole, 8):
            prefetch(X, (following, c), 8)
            x = convert(load(X, (i, c), 8), sums)
            gaps = load_square(trials.rows, trials.numbers, group * _TRIALS, c) - x
            block = fma(gaps, gaps, block)
        store_transposed(turned, (0, 0), block)
        for c in range(8):
            sums = sums + load(turned, c, sums)
    for c in range(whole, d):
        gap = load(trials.columns, (c, group * _TRIALS), sums) - X[np.uint64(i), np.uint64(c)]
        sums = fma(gap, gap, sums)
    return sums


@kernel
def _prepare_trials(X: Any, candidates: Any, seeds: Any, trials: _Trials, turned: Any) -> None:
    """Lay out the candidates, and find how near each seed a row is safe from them all.

    That is half the way to the nearest candidate, by the triangle inequality.
    """
    for trial in range(len(trials.rows)):
        row = candidates[min(trial, len(candidates) - 1)]
        for c in range(X.shape[1]):
            trials.rows[trial, c] = trials.columns[c, trial] = X[row, c]
    for i in range(len(seeds)):
        nearest = math.inf
        for group in range(len(trials.rows) // _TRIALS):
            squares = _squares(X, np.int64(seeds[i]), seeds[i], trials, group, turned)
            nearest = min(nearest, lowest(squares))
        trials.safe[i] = nearest * (0.25 - 1e-9)


@kernel
def _try_candidates(
    tasks: Any, X: Any, weights: Any, trials: _Trials, state: _State, gains: Any, turned: Any
) -> None:
    closest = state.closest
    for chunk in claimed(tasks):
        start, stop = span(chunk, state.costs.shape[1], len(X))
        hopeful, winners, count = state.hopeful[chunk], state.winners[chunk], 0
        for i in range(np.uint64(start), np.uint64(stop)):
            hopeful[np.uint64(count)] = i
            count += closest[i] > trials.safe[np.uint32(state.owner[i])]
        state.n_hopeful[chunk] = count
        for group in range(len(trials.rows) // _TRIALS):
            gain = load(gains, (chunk, group), _TRIALS)
            for i in range(count):
                row = np.uint32(hopeful[i])
                squares = _squares(X, np.int64(row), hopeful[i + 1], trials, group, turned)
                saved = maximum(closest[row] - squares, 0.0)
                gain = fma(saved, weights[row] if weights.size else 1.0, gain)
                won = bits(saved > 0.0) << (group * _TRIALS)
                winners[i] = won | winners[i] if group else won
            store(gains, (chunk, group), gain)


@kernel
def _accept(
    tasks: Any, X: Any, weights: Any, seed_row: int, seed: int, trial: int, state: _State
) -> None:
    for chunk in claimed(tasks):
        costs, changed = state.costs[chunk], False
        for i in range(state.n_hopeful[chunk]):
            if state.winners[chunk, i] >> trial & 1:
                row = state.hopeful[chunk, i]
                square = exact_square(X, row, X, seed_row)
                state.closest[row], state.owner[row], changed = square, seed, True
                costs[row - chunk * len(costs)] = square * (weights[row] if weights.size else 1.0)
        if changed:
            sums = load(costs, 0)
            for i in range(32, len(costs), 32):
                sums = sums + load(costs, i)
            state.chunk_costs[chunk] = total(sums)


@kernel
def _draw(costs: Any, running: Any, uniforms: Any, rows: Any) -> None:
    for trial in range(len(uniforms)):
        target = uniforms[trial] * running[-1]
        chunk, beyond = 0, len(running) - 1
        while chunk < beyond:
            middle = (chunk + beyond) // 2
            chunk, beyond = (chunk, middle) if running[middle] > target else (middle + 1, beyond)
        passed, found = running[chunk - 1] if chunk else 0.0, 0
        # If rounding carries the target past the chunk's end, its last row with a cost is drawn.
        for i in range(costs.shape[1]):
            if costs[chunk, i] > 0:
                passed, found = passed + costs[chunk, i], i
                if passed > target:
                    break
        rows[trial] = chunk * costs.shape[1] + found
