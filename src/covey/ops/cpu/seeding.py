"""The costs that k-means++ draws from. All the candidates are tried in one pass over the rows."""

import math
from typing import Any, NamedTuple

import numpy as np

from covey.ops.cpu.jit import aligned, frozen, inline, kernel, or_no_weights
from covey.ops.cpu.pool import chunks, claimed, run, span
from covey.ops.cpu.tiles import exact_square
from covey.ops.cpu.vector import bits, fma, full_like, load, lowest, maximum, store, total

_TRIALS = 8  # the candidates in a vector


class _State(NamedTuple):
    """Rows go in chunks of a size that the data fixes, so no sum depends on the threads."""

    closest: np.ndarray  # the squared distance to the nearest seed
    owner: np.ndarray  # which seed that is
    costs: np.ndarray  # (chunks, size)
    chunk_costs: np.ndarray
    hopeful: np.ndarray  # (chunks, size + 4): the rows that a candidate could win
    winners: np.ndarray  # for each of those, a bit for each candidate that would
    n_hopeful: np.ndarray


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
            hopeful=np.zeros((count, size + 4), np.int32),
            winners=np.zeros((count, size + 4), np.uint32),
            n_hopeful=np.zeros(count, np.int64),
        )
        self._seeds, self._n_seeds = np.zeros(k + 4, np.int32), 0
        self._safe = np.zeros(k + 4)
        self.gains(np.array([first]))
        self.accept(np.intp(0))

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        rows = np.empty(len(uniforms), np.int64)
        _draw(self._state.costs, np.cumsum(self._state.chunk_costs), uniforms, rows)
        return rows

    def gains(self, candidates: np.ndarray) -> np.ndarray:
        X, self._candidates = self._X, candidates
        groups = chunks(len(candidates), _TRIALS)
        trials = aligned((groups, X.shape[1], _TRIALS), float)
        _prepare_trials(X, candidates, self._seeds, self._n_seeds, trials, self._safe)
        gains = np.zeros((self._n_chunks, groups, _TRIALS))
        args = X, self._weights, trials, self._safe, self._state, gains
        run(_try_candidates, self._n_chunks, len(X) * (1 + X.shape[1] / 4), *args)
        return gains.sum(axis=0).reshape(-1)[: len(candidates)]

    def accept(self, position: Any) -> None:
        X, row = self._X, int(self._candidates[position])
        args = X, self._weights, row, self._n_seeds, int(position), self._state
        work = len(X) * (0.3 + (4 + X.shape[1] / 4) / (self._n_seeds + 1))
        run(_accept, self._n_chunks, work, *args)
        self._seeds[self._n_seeds] = row
        self._n_seeds += 1


@inline
def _four_rows(X: Any, rows: Any, first: int, trials: Any) -> Any:
    """The squared distances from four rows to the trials. One row alone would wait on its sum."""
    a, b, c, d = X[rows[first]], X[rows[first + 1]], X[rows[first + 2]], X[rows[first + 3]]
    sum_a = sum_b = sum_c = sum_d = full_like(load(trials, 0, _TRIALS), 0.0)
    for column in range(len(trials)):
        y = load(trials, column, _TRIALS)
        gap_a, gap_b, gap_c, gap_d = y - a[column], y - b[column], y - c[column], y - d[column]
        sum_a, sum_b = fma(gap_a, gap_a, sum_a), fma(gap_b, gap_b, sum_b)
        sum_c, sum_d = fma(gap_c, gap_c, sum_c), fma(gap_d, gap_d, sum_d)
    return sum_a, sum_b, sum_c, sum_d


@kernel
def _prepare_trials(
    X: Any, candidates: Any, seeds: Any, n_seeds: int, trials: Any, safe: Any
) -> None:
    """Lay out the candidates, and find how near each seed a row is safe from them all.

    That is half the way to the nearest candidate, by the triangle inequality.
    """
    for trial in range(len(trials) * _TRIALS):
        row = candidates[min(trial, len(candidates) - 1)]
        for c in range(X.shape[1]):
            trials[trial // _TRIALS, c, trial % _TRIALS] = X[row, c]
    for group in range(len(trials)):
        for first in range(0, n_seeds, 4):
            for i, squares in enumerate(_four_rows(X, seeds, first, trials[group])):
                half_way = lowest(squares) * (0.25 - 1e-9)
                safe[first + i] = min(safe[first + i], half_way) if group else half_way


@kernel
def _try_candidates(
    tasks: Any, X: Any, weights: Any, trials: Any, safe: Any, state: _State, gains: Any
) -> None:
    closest = state.closest
    for chunk in claimed(tasks):
        start, stop = span(chunk, state.costs.shape[1], len(X))
        hopeful, winners, count = state.hopeful[chunk], state.winners[chunk], 0
        for i in range(np.uint64(start), np.uint64(stop)):
            hopeful[np.uint64(count)] = i
            count += closest[i] > safe[np.uint32(state.owner[i])]
        state.n_hopeful[chunk] = count
        for group in range(len(trials)):
            gain = load(gains, (chunk, group), _TRIALS)
            for first in range(0, count, 4):
                four = _four_rows(X, hopeful, first, trials[group])
                for i in range(4):
                    if first + i < count:
                        row = np.uint32(hopeful[first + i])
                        saved = maximum(closest[row] - four[i], 0.0)
                        gain = fma(saved, weights[row] if weights.size else 1.0, gain)
                        won = bits(saved > 0.0) << (group * _TRIALS)
                        winners[first + i] = won | winners[first + i] if group else won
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
