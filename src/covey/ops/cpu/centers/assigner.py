"""Nearest centers on the CPU: which search runs, and what is kept from one to the next."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from covey.config import get_config
from covey.ops.cpu.centers import lower_bounds
from covey.ops.cpu.centers.hamerly_bounds import (
    GROUPS_STEP,
    Assignment,
    empty_bounds,
    find_other_drift,
    with_drift,
)
from covey.ops.cpu.centers.tile_search import Centers, Scratch, assign_rows, lay_out
from covey.ops.cpu.centers.wide_search import (
    CODED_PER_TASK,
    WideCenters,
    WideScratch,
    assign_wide_rows,
    code_centers,
)
from covey.ops.cpu.error_bounds import WIDEST_SUBTRACTED, centered_frame, error_bound_for
from covey.ops.cpu.runtime.jit import aligned, frozen
from covey.ops.cpu.runtime.pool import chunks, run, threads_for
from covey.ops.cpu.search.boxes import Boxes
from covey.ops.cpu.search.kd_order import kd_order
from covey.ops.cpu.simd.lowering import BYTE_RATE
from covey.ops.cpu.simd.tiles import empty_tiles, row_table
from covey.ops.cpu.simd.vector import LANES
from covey.ops.exact_sums import ValueRange

MOST_CENTERS = 2**24  # as far as float32 counts
# With fewer columns or fewer numbers in all the centers, whole tiles cost less than bookkeeping.
# Half of what the wide search saves comes from its bounds.
_NARROWEST_WIDE, _FEWEST_WIDE = 48, 28_000 // BYTE_RATE
# With this many centers and pairs, narrow centers are worth sorting into compact tiles.
_FEWEST_SORTED, _FEWEST_SORTED_PAIRS = 160, 2**22
_NO_LABELS = frozen(np.empty(0, np.int32))


def nearest_center(X: np.ndarray, centers: np.ndarray, value_range: ValueRange) -> np.ndarray:
    return Assigner(X, len(centers), value_range, keep_bounds=False).assign(X, centers)


class Assigner:
    def __init__(
        self, X: np.ndarray, k: int, value_range: ValueRange, keep_bounds: bool = True
    ) -> None:
        if k > MOST_CENTERS:
            raise ValueError(f"There are {k:,} centers, and the limit is {MOST_CENTERS:,}.")
        n, d = X.shape
        self._value_range = value_range
        fewest = _FEWEST_WIDE if keep_bounds else 2 * _FEWEST_WIDE
        self._is_wide = _NARROWEST_WIDE <= d <= lower_bounds.WIDEST and k * (d - 32) >= fewest
        self._sorts = (
            d <= WIDEST_SUBTRACTED and k >= _FEWEST_SORTED and n * k >= _FEWEST_SORTED_PAIRS
        )
        groups = _group_count(n, d, k) if self._is_wide and keep_bounds else 0
        self._bounds = empty_bounds(n if keep_bounds else 0, groups)
        self._work = n * (3 + d / 4 + k * (d + 6) / 110)
        size = _round_up(chunks(n, 8 * threads_for(self._work)), LANES)
        self._size = min(size, 256 if groups else 4096)
        self._labels, self._error = _NO_LABELS, error_bound_for(d)
        self._previous: np.ndarray | None = None

    def assign(self, X: np.ndarray, centers: np.ndarray) -> np.ndarray:
        centers = frozen(np.ascontiguousarray(centers))
        if self._previous is None:
            frame = centered_frame(centers, self._value_range, X.dtype)
            self._previous, self._frames = centers, (frame, frame.in_float64())
        elif self._bounds.drift.size == 0:
            self._bounds = with_drift(self._bounds, len(centers))
        labels = np.empty(len(X), np.int32)
        try:
            (self._wide if self._is_wide else self._narrow)(frozen(X), centers, labels)
        except BaseException:
            vars(_last).clear()  # an interrupted search may still be using them
            raise
        self._previous, self._labels = centers, frozen(labels)
        return labels

    def _narrow(self, X: np.ndarray, exact: np.ndarray, labels: np.ndarray) -> None:
        order, tiles, numbers, tile_of, boxes = _kept(_narrow_centers, *exact.shape, self._sorts)
        centers = Centers(exact, tiles, numbers, tile_of, boxes, *self._frames, self._error)
        if self._sorts:
            order = row_table(kd_order(exact)).reshape(-1)
        lay_out(centers, order, self._previous, self._bounds)
        buckets = len(centers.numbers) if self._sorts else 0
        if self._sorts and self._labels is _NO_LABELS:
            # These first labels only have to put each row in the bucket of a tile near it.
            origin, scale = centers.frame
            corners = np.stack([boxes.low, boxes.high])[:, len(boxes.low) // 2 :][:, :buckets]
            middles = corners.mean(axis=0, dtype=float) / scale + origin
            self._labels = frozen(order[::LANES][nearest_center(X, middles, self._value_range)])
        self._search(assign_rows, X, centers, labels, _narrow_scratch, buckets)

    def _wide(self, X: np.ndarray, exact: np.ndarray, labels: np.ndarray) -> None:
        (k, d), (frame, wide_frame) = exact.shape, self._frames
        coded, tiles = _kept(lower_bounds.empty_centers, k, d)
        places = len(coded.plain)
        # In cycles: a row's quantized product and the visit that follows it, over one distance.
        product = places * (d / (32 * BYTE_RATE) + 1) + d / 2
        most_open = product / (d / 6 + 45) / chunks(k, max(self._bounds.lower.shape[1], 1))
        centers = WideCenters(exact, coded, tiles, frame, self._error, most_open)
        args = centers, wide_frame, self._previous, self._bounds
        run(code_centers, k, k * d, *args, per_task=CODED_PER_TASK)
        self._search(assign_wide_rows, X, centers, labels, _wide_scratch, places)

    def _search(
        self, kernel: Any, X: np.ndarray, centers: Any, labels: np.ndarray, make: Any, count: int
    ) -> None:
        if self._bounds.drift.size:
            find_other_drift(self._bounds)
        shape, size = (self._size, X.shape[1], count), self._size
        args = self._work, Assignment(X, self._bounds, self._labels, labels), centers
        spares = _kept(_no_spares, make, shape)
        run(kernel, len(X), *args, per_task=size, scratch=lambda: make(*shape), spares=spares)


def _group_count(n: int, d: int, k: int) -> int:
    """The most groups of about equal size whose bounds fit the budget, and the rows' own size."""
    most = min(d, get_config().memory_budget // (4 * n)) // GROUPS_STEP * GROUPS_STEP
    return _round_up(chunks(k, chunks(k, most)), GROUPS_STEP) if most else 0


_last = threading.local()


def _kept(make: Callable[..., Any], *shape: Any) -> Any:
    """Working space. A caller's last of each kind is kept, since small steps come many in a row."""
    kept = vars(_last).get(make.__name__)
    if kept is None or kept[0] != shape:
        vars(_last)[make.__name__] = kept = shape, make(*shape)
    return kept[1]


def _no_spares(*_: Any) -> list[Any]:
    return []


def _narrow_centers(k: int, d: int, sorts: bool) -> tuple[Any, ...]:
    """The centers' own order, and room for what `lay_out` fills."""
    count = chunks(k, LANES)
    order = row_table(np.arange(k)).reshape(-1)
    boxes = Boxes.empty(count if sorts else 0, d, np.float32)
    numbers, tile_of = np.empty((count, LANES), np.float32), np.empty(k, np.int32)
    return order, empty_tiles(count, d, np.float32), numbers, tile_of, boxes


def _narrow_scratch(size: int, d: int, buckets: int) -> Scratch:
    return Scratch(
        queue=np.zeros(size, np.int32),
        waiting=np.zeros((buckets, LANES), np.int32),
        n_waiting=np.zeros(buckets, np.uint32),
        ready=np.zeros(size + buckets * LANES if buckets else 0, np.int32),
        unsure=np.zeros(2 * LANES, np.int32),
        reach=aligned((2 * LANES,), np.float32),
        tile=aligned((d, LANES), np.float32),
        norms=aligned((LANES,), np.float32),
        rdists=aligned((LANES, LANES), np.float32),
        found=aligned((3, LANES), np.float32),
        exact=np.zeros(LANES),
    )


def _wide_scratch(size: int, d: int, places: int) -> WideScratch:
    rows = lower_bounds.empty_rows(LANES, d)
    return WideScratch(
        queue=np.zeros(size + 1, np.int32),
        rows=rows,
        numbers=np.zeros(LANES, np.int32),
        lower=aligned((LANES, places), np.float32),
        products=aligned((LANES, LANES), rows.words.dtype),
    )


def _round_up(count: int, step: int) -> int:
    return chunks(count, step) * step
