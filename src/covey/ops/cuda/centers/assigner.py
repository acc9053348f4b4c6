"""The nearest center: Hamerly's bounds, a low-precision filter, then float64 for near ties."""

import weakref
from typing import NamedTuple

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from covey.ops.arrays import Array, contiguous, namespace
from covey.ops.cuda.centers.scores import (
    MAX_HELD_COLUMNS,
    Rounded,
    padded_width,
    round_rows,
    row_error_bound,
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
from covey.ops.cuda.runtime.launch import (
    MAX_PROGRAMS,
    Constant,
    Fixed,
    Kernel,
    blocks_of,
)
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
_MAX_CENTERS, _PRUNED_ROWS = 128, constexpr(512)
_WORST = constexpr(0x7F00_0000)  # the bits of a float32 above n_all score
# These make float32 bounds err on the safe side.
_UP, _DOWN = constexpr(1 + 2.0**-20), constexpr(1 - 2.0**-20)


class _State(NamedTuple):
    """Each row's label, with Hamerly's bounds in the filter's units."""

    labels: Array
    upper: Array  # on the distance to that center
    lower: Array  # on the distance to any other


class _List(NamedTuple):
    """Row numbers. There is room for n_all row, and the length stays on the device."""

    rows: Array
    length: Array


class _Shape(NamedTuple):
    steps: Constant  # a rounded row is `steps` times `columns` wide
    columns: Constant
    rows: Constant
    centers: Constant


class _Pass(NamedTuple):
    """What the filter and the float64 recheck both need."""

    rows: Rounded
    centers: Rounded
    state: _State
    doubtful: _List  # the rows whose two best scores are within the error bound of each other
    k: int
    d: int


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
        self._rounded_rows: list[Rounded] = []

    def assign(self, X: Array, centers: Array) -> Array:
        xp, (n, d) = namespace(X), X.shape
        centers, first = contiguous(centers, xp.float64), self._centers is None
        lengths = xp.zeros(2, dtype=xp.int32)
        unsettled, doubtful = (_List(xp.empty(n, dtype=xp.int32), lengths[i:]) for i in range(2))
        self.last_lengths = lengths  # how many rows were filtered, and how many rechecked
        if first:
            self._origin = xp.mean(centers, axis=0)
        else:
            self._prune(centers, unsettled)
        self._centers = centers
        rounded = round_rows(centers, self._origin, self._scale, _MAX_CENTERS)
        job = _Pass(self._rounded(X), rounded, self._state, doubtful, centers.shape[0], d)

        width = padded_width(d)
        kind = "narrow" if d < WIDE else "held" if d <= MAX_HELD_COLUMNS else "streamed"
        tile, columns = TILES[kind], {"narrow": 1, "held": width, "streamed": 64}[kind]
        steps = width // columns if kind == "streamed" else Fixed(width // columns)
        shape = _Shape(steps, Fixed(columns), Fixed(tile.rows), Fixed(tile.centers))
        programs, n_all = blocks_of(n, tile.rows), n if first else 0
        _filter(programs, job, unsettled, n_all, shape, warps=tile.warps, stages=tile.stages)

        columns, rows, depth = (1, 128, 16) if d < WIDE else (32, 64, 32)
        shape = _Shape(width // columns, Fixed(columns), Fixed(rows), Fixed(depth))
        _recheck(min(blocks_of(n, rows), MAX_PROGRAMS), job, X, centers, self._scale, shape)
        return self._state.labels.copy()

    def _rounded(self, X: Array) -> Rounded:
        """The rounded rows, kept only while `X` lives, so that streamed rows leave the card."""
        if not (kept := self._rounded_rows):
            kept.append(round_rows(X, self._origin, self._scale))
            self._watch = weakref.ref(X, lambda _: kept.clear())
        return kept[0]

    def _prune(self, centers: Array, unsettled: _List) -> None:
        xp, n = namespace(centers), unsettled.rows.shape[0]
        own = xp.arange(centers.shape[0], dtype=xp.int32)
        drifts = xp.sqrt(paired_squares(self._centers, centers, own)) * self._scale
        _prune(blocks_of(n, _PRUNED_ROWS.value), self._state, drifts, xp.max(drifts), unsettled, n)


@Kernel
def _prune(state: _State, drifts: tensor, most: tensor, unsettled: _List, n: tensor) -> None:
    """Widen the bounds by how far the centers moved, and list the rows where they now overlap."""
    rows = block_range(tl.program_id(0), _PRUNED_ROWS)
    live = rows < n
    drift = tl.load(drifts + tl.load(state.labels + rows, live, 0)).to(tl.float32)
    upper = (tl.load(state.upper + rows, live, 0.0) + drift) * _UP
    lower = tl.load(state.lower + rows, live, 0.0) * _DOWN - tl.load(most).to(tl.float32) * _UP
    tl.store(state.upper + rows, upper, live)
    tl.store(state.lower + rows, lower, live)
    append(unsettled.rows, unsettled.length, rows, live & (upper >= lower))


@Kernel
def _filter(job: _Pass, unsettled: _List, n_all: tensor, shape: _Shape) -> None:
    """Find the two best scores of the `unsettled` rows, or else of the first `n_all` rows."""
    count = tl.maximum(tl.load(unsettled.length), n_all)
    if tl.program_id(0) * shape.rows < count:
        slots = block_range(tl.program_id(0), shape.rows)
        rows = tl.minimum(slots, count - 1)
        if n_all == 0:
            rows = tl.load(unsettled.rows + rows).to(tl.int64)
        best = tl.full((shape.rows,), _WORST, tl.int32)
        second, best_start = best, tl.zeros((shape.rows,), tl.int32)
        norms, lanes = tl.load(job.rows.norms + rows), tl.arange(0, shape.centers)
        # Adding k stops the compiler from folding the indices into constants, which it would
        # pack into the scores with two instructions instead of one.
        tags = (lanes + job.k) & (shape.centers - 1)
        for start in range(0, job.k, shape.centers):
            tile = scores(
                job.rows,
                rows,
                norms,
                job.centers,
                tl.cast(start, tl.int64) + lanes,
                shape.steps,
                shape.columns,
            )
            # Scores are compared as integers, with their index in their last bits. That misorders
            # only two negative scores, and those leave the row in doubt either way.
            tile = (tile.to(tl.int32, bitcast=True) & -shape.centers) | tags[:, None]
            least = tl.min(tile, 0)
            # Subtracting least + 1 as unsigned makes the least the greatest, leaving the second.
            above_least = tl.min((tile + ~least[None, :]).to(tl.uint32, bitcast=True), 0)
            runner_up = above_least.to(tl.int32, bitcast=True) - ~least
            second = tl.minimum(tl.minimum(second, runner_up), tl.maximum(best, least))
            best_start = tl.where(least < best, start, best_start)
            best = tl.minimum(best, least)
        error = row_error_bound(job.rows, norms, job.d)
        upper = distance_above(best.to(tl.float32, bitcast=True), error)
        lower = distance_below(second.to(tl.float32, bitcast=True), error)
        labels = best_start + ((best - job.k) & (shape.centers - 1))
        _store(job.state, rows, slots < count, labels, upper, lower)
        append(job.doubtful.rows, job.doubtful.length, rows, (slots < count) & (upper >= lower))


@Kernel
def _recheck(job: _Pass, X: tensor, centers: tensor, scale: tensor, shape: _Shape) -> None:
    """Decide in float64 among the centers that the filter cannot rule out."""
    count = tl.load(job.doubtful.length)
    for block in range(tl.program_id(0), tl.cdiv(count, shape.rows), tl.num_programs(0)):
        slots = block_range(block, shape.rows)
        rows = tl.load(job.doubtful.rows + tl.minimum(slots, count - 1)).to(tl.int64)
        old_upper, norms = tl.load(job.state.upper + rows), tl.load(job.rows.norms + rows)
        score_limit = score_above(old_upper, row_error_bound(job.rows, norms, job.d))
        unknown = tl.full((shape.rows,), INFINITY, tl.float64)
        pending = tl.full((shape.rows,), -1, tl.int32)
        nearest = (tl.zeros((shape.rows,), tl.int32), unknown, unknown)
        lanes = tl.arange(0, shape.centers)
        for start in range(0, job.k, shape.centers):
            tile = scores(
                job.rows,
                rows,
                norms,
                job.centers,
                tl.cast(start, tl.int64) + lanes,
                shape.steps,
                shape.columns,
            )
            candidates = (tile <= score_limit[None, :]) & (start + lanes < job.k)[:, None]
            pick = first_of(candidates)
            while any_of(pick < shape.centers):
                # Measuring is put off until a row has two candidates, to do many rows at once.
                if any_of((pick < shape.centers) & (pending >= 0)):
                    nearest = _measure_candidate(nearest, X + rows * job.d, centers, pending, job.d)
                    pending = tl.full((shape.rows,), -1, tl.int32)
                pending = tl.where(pick < shape.centers, start + pick, pending)
                pick = first_of(candidates & (lanes[:, None] > pick[None, :]))
        labels, best, second = _measure_candidate(
            nearest, X + rows * job.d, centers, pending, job.d
        )
        # 2^-56 keeps the upper bound safe where its square underflows float32.
        upper = scaled_distance(best, scale) * _UP + 2.0**-56
        lower = tl.minimum(scaled_distance(second, scale) * _DOWN, old_upper)
        _store(job.state, rows, slots < count, labels, upper, lower)


@triton.jit
def _measure_candidate(
    nearest: tl.tuple, x: tensor, centers: tensor, candidates: tensor, d: tensor
) -> tl.tuple:
    """The label and the two least rdists after one more candidate, taken in rising order."""
    labels, best, second = nearest
    rdists = row_squares(x, centers + candidates.to(tl.int64) * d, d, candidates >= 0)
    rdists = tl.where(candidates >= 0, rdists, INFINITY)
    second = tl.minimum(second, tl.maximum(best, rdists))
    return tl.where(rdists < best, candidates, labels), tl.minimum(best, rdists), second


@triton.jit
def _store(
    state: _State, rows: tensor, live: tensor, labels: tensor, upper: tensor, lower: tensor
) -> None:
    tl.store(state.labels + rows, labels, live)
    tl.store(state.upper + rows, upper, live)
    tl.store(state.lower + rows, lower, live)
