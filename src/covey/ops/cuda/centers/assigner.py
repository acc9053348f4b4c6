"""The nearest center: bounds skip rows, a filter settles most others, and float64 the rest."""

import weakref
from typing import Any, NamedTuple

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from covey.ops.arrays import Array, contiguous, namespace
from covey.ops.cuda.centers.scores import (
    MOST_HELD,
    Coarse,
    error_of_rows,
    padded_width,
    round_rows,
    scores,
)
from covey.ops.cuda.centers.small_batches import is_small, nearest_directly
from covey.ops.cuda.error_bounds import (
    WIDE,
    distance_above,
    distance_below,
    scale_for,
    scaled_distance,
    score_above,
)
from covey.ops.cuda.reductions import INFINITY, any_of, append, block_range, first_of
from covey.ops.cuda.rows import paired_squares
from covey.ops.cuda.runtime.launch import MOST_PROGRAMS, Fixed, Kernel, blocks_of
from covey.ops.cuda.terms import row_squares
from covey.ops.exact_sums import ValueRange


class Tile(NamedTuple):
    rows: int
    centers: int  # at most 128: the filter's error bound allows for 7 index bits
    warps: int
    stages: int


TILES = {
    "narrow": Tile(512, 8, 4, 1),
    "held": Tile(128, 64, 4, 3),
    "streamed": Tile(128, 128, 8, 3),
}
_MOST_CENTERS, _PRUNED_ROWS = 128, 512
_WORST = constexpr(0x7F00_0000)  # the bits of a float32 above every score
# These make float32 bounds err on the safe side.
_UP, _DOWN = constexpr(1 + 2.0**-20), constexpr(1 - 2.0**-20)


class _State(NamedTuple):
    """Each row's label, with Hamerly's bounds in the filter's units."""

    labels: Any
    upper: Any  # on the distance to that center
    lower: Any  # on the distance to any other


class _List(NamedTuple):
    """Row numbers. There is room for every row, and the length stays on the device."""

    rows: Any
    length: Any


def nearest_center(X: Array, centers: Array, value_range: ValueRange) -> Array:
    if is_small(X, centers):
        return nearest_directly(X, centers)
    return Assigner(X, centers.shape[0], value_range).assign(X, centers)


class Assigner:
    def __init__(self, X: Array, k: int, value_range: ValueRange) -> None:
        xp, n = namespace(X), X.shape[0]
        self._scale = scale_for(value_range)
        self._state = _State(*(xp.empty(n, dtype=t) for t in (xp.int32, xp.float32, xp.float32)))
        self._centers: Array = None
        self._kept: list[Coarse] = []

    def assign(self, X: Array, centers: Array) -> Array:
        xp, (n, d) = namespace(X), X.shape
        centers, first = contiguous(centers, xp.float64), self._centers is None
        lengths = xp.zeros(2, dtype=xp.int32)
        unsettled, doubtful = (_List(xp.empty(n, dtype=xp.int32), lengths[i:]) for i in range(2))
        self.last_lengths = lengths  # the rows that bounds left open, and that the filter did
        if first:
            self._origin = xp.mean(centers, axis=0)
        else:
            self._prune(centers, unsettled)
        self._centers = centers
        rounded = round_rows(centers, self._origin, self._scale, _MOST_CENTERS)
        shared = self._coarse(X), rounded, self._state, doubtful, centers.shape[0], d

        width = padded_width(d)
        kind = "narrow" if d < WIDE else "held" if d <= MOST_HELD else "streamed"
        tile, columns = TILES[kind], {"narrow": 1, "held": width, "streamed": 64}[kind]
        steps = width // columns if kind == "streamed" else Fixed(width // columns)
        shape = steps, Fixed(columns), Fixed(tile.rows), Fixed(tile.centers)
        work = *shared, unsettled, n if first else 0, *shape
        _filter(blocks_of(n, tile.rows), *work, warps=tile.warps, stages=tile.stages)

        columns, rows, depth = (1, 128, 16) if d < WIDE else (32, 64, 32)
        shape = width // columns, Fixed(columns), Fixed(rows), Fixed(depth)
        programs = min(blocks_of(n, rows), MOST_PROGRAMS)
        _recheck(programs, *shared, X, centers, self._scale, *shape)
        return self._state.labels.copy()

    def _coarse(self, X: Array) -> Coarse:
        """The rounded rows, kept only while `X` lives, so that streamed rows leave the card."""
        if not (kept := self._kept):
            kept.append(round_rows(X, self._origin, self._scale))
            self._watch = weakref.ref(X, lambda _: kept.clear())
        return kept[0]

    def _prune(self, centers: Array, unsettled: _List) -> None:
        xp, n = namespace(centers), unsettled.rows.shape[0]
        own = xp.arange(centers.shape[0], dtype=xp.int32)
        drifts = xp.sqrt(paired_squares(self._centers, centers, own)) * self._scale
        work = self._state, drifts, xp.max(drifts), unsettled, n, Fixed(_PRUNED_ROWS)
        _prune(blocks_of(n, _PRUNED_ROWS), *work)


@Kernel
def _prune(
    state: _State, drifts: tensor, most: tensor, unsettled: _List, n: tensor, ROWS: constexpr
) -> None:
    """Widen the bounds by how far the centers moved, and list the rows where they now overlap."""
    rows = block_range(tl.program_id(0), ROWS)
    live = rows < n
    drift = tl.load(drifts + tl.load(state.labels + rows, live, 0)).to(tl.float32)
    upper = (tl.load(state.upper + rows, live, 0.0) + drift) * _UP
    lower = tl.load(state.lower + rows, live, 0.0) * _DOWN - tl.load(most).to(tl.float32) * _UP
    tl.store(state.upper + rows, upper, live)
    tl.store(state.lower + rows, lower, live)
    append(unsettled.rows, unsettled.length, rows, live & (upper >= lower))


@Kernel
def _filter(
    coarse: Coarse,
    centers: Coarse,
    state: _State,
    doubtful: _List,
    k: tensor,
    d: tensor,
    unsettled: _List,
    every: tensor,
    steps: tensor,
    COLUMNS: constexpr,
    ROWS: constexpr,
    CENTERS: constexpr,
) -> None:
    """Find the two best scores of the `unsettled` rows, or else of the first `every` rows."""
    count = tl.maximum(tl.load(unsettled.length), every)
    if tl.program_id(0) * ROWS < count:
        slots = block_range(tl.program_id(0), ROWS)
        rows = tl.minimum(slots, count - 1)
        if every == 0:
            rows = tl.load(unsettled.rows + rows).to(tl.int64)
        best = tl.full((ROWS,), _WORST, tl.int32)
        second, best_start = best, tl.zeros((ROWS,), tl.int32)
        norms, lanes = tl.load(coarse.norms + rows), tl.arange(0, CENTERS)
        # Rotated by a run-time amount, the tags stay in registers and pack in one instruction.
        tags = (lanes + k) & (CENTERS - 1)
        for start in range(0, k, CENTERS):
            tile = scores(
                coarse, rows, norms, centers, tl.cast(start, tl.int64) + lanes, steps, COLUMNS
            )
            # Scores are compared as integers, with their index in their last bits. That misorders
            # only two negative scores, and those leave the row in doubt either way.
            tile = (tile.to(tl.int32, bitcast=True) & -CENTERS) | tags[:, None]
            least = tl.min(tile, 0)
            # The least itself wraps round to the greatest unsigned number.
            steps_up = tl.min((tile + ~least[None, :]).to(tl.uint32, bitcast=True), 0)
            runner_up = steps_up.to(tl.int32, bitcast=True) - ~least
            second = tl.minimum(tl.minimum(second, runner_up), tl.maximum(best, least))
            best_start = tl.where(least < best, start, best_start)
            best = tl.minimum(best, least)
        error = error_of_rows(coarse, norms, d)
        upper = distance_above(best.to(tl.float32, bitcast=True), error)
        lower = distance_below(second.to(tl.float32, bitcast=True), error)
        labels = best_start + ((best - k) & (CENTERS - 1))
        _store(state, rows, slots < count, labels, upper, lower)
        append(doubtful.rows, doubtful.length, rows, (slots < count) & (upper >= lower))


@Kernel
def _recheck(
    coarse: Coarse,
    rounded: Coarse,
    state: _State,
    doubtful: _List,
    k: tensor,
    d: tensor,
    X: tensor,
    centers: tensor,
    scale: tensor,
    steps: tensor,
    COLUMNS: constexpr,
    ROWS: constexpr,
    CENTERS: constexpr,
) -> None:
    """Decide in float64 among the centers that the filter cannot rule out."""
    count = tl.load(doubtful.length)
    for block in range(tl.program_id(0), tl.cdiv(count, ROWS), tl.num_programs(0)):
        slots = block_range(block, ROWS)
        rows = tl.load(doubtful.rows + tl.minimum(slots, count - 1)).to(tl.int64)
        reach, norms = tl.load(state.upper + rows), tl.load(coarse.norms + rows)
        ceiling = score_above(reach, error_of_rows(coarse, norms, d))
        unknown = tl.full((ROWS,), INFINITY, tl.float64)
        waiting = tl.full((ROWS,), -1, tl.int32)
        leaders = (tl.zeros((ROWS,), tl.int32), unknown, unknown)
        lanes = tl.arange(0, CENTERS)
        for start in range(0, k, CENTERS):
            tile = scores(
                coarse, rows, norms, rounded, tl.cast(start, tl.int64) + lanes, steps, COLUMNS
            )
            rivals = (tile <= ceiling[None, :]) & (start + lanes < k)[:, None]
            pick = first_of(rivals)
            while any_of(pick < CENTERS):
                # A rival waits until some row has two, so that one exact pass serves many rows.
                if any_of((pick < CENTERS) & (waiting >= 0)):
                    leaders = _challenge(leaders, X + rows * d, centers, waiting, d)
                    waiting = tl.full((ROWS,), -1, tl.int32)
                waiting = tl.where(pick < CENTERS, start + pick, waiting)
                pick = first_of(rivals & (lanes[:, None] > pick[None, :]))
        labels, best, second = _challenge(leaders, X + rows * d, centers, waiting, d)
        # The filter's own floor keeps these bounds safe where float32 underflows.
        upper = scaled_distance(best, scale) * _UP + 2.0**-56
        lower = tl.minimum(scaled_distance(second, scale) * _DOWN, reach)
        _store(state, rows, slots < count, labels, upper, lower)


@triton.jit
def _challenge(
    leaders: tl.tuple, x: tensor, centers: tensor, rivals: tensor, d: tensor
) -> tl.tuple:
    """The label and the two least rdists after one more rival. Rivals come in rising order."""
    labels, best, second = leaders
    rdists = row_squares(x, centers + rivals.to(tl.int64) * d, d, rivals >= 0)
    rdists = tl.where(rivals >= 0, rdists, INFINITY)
    second = tl.minimum(second, tl.maximum(best, rdists))
    return tl.where(rdists < best, rivals, labels), tl.minimum(best, rdists), second


@triton.jit
def _store(
    state: _State, rows: tensor, live: tensor, labels: tensor, upper: tensor, lower: tensor
) -> None:
    tl.store(state.labels + rows, labels, live)
    tl.store(state.upper + rows, upper, live)
    tl.store(state.lower + rows, lower, live)
