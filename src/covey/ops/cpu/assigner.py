"""Nearest centres on the CPU: which search runs, and what is kept from one to the next."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from covey.config import get_config
from covey.ops.cpu import coarse
from covey.ops.cpu.bounds import GROUPS_STEP, UP, Bounds
from covey.ops.cpu.centre_search import Centres, Scratch, assign_rows
from covey.ops.cpu.frame import WIDEST_SUBTRACTED, centred_frame, slack_for
from covey.ops.cpu.jit import aligned, frozen
from covey.ops.cpu.lowering import MULTIPLIES_BYTES
from covey.ops.cpu.order import kd_order
from covey.ops.cpu.pool import chunks, run, threads_for
from covey.ops.cpu.rows import paired_squares
from covey.ops.cpu.tiles import ALL_LANES, pack, row_table
from covey.ops.cpu.vector import LANES
from covey.ops.cpu.wide_search import WideCentres, WideScratch, assign_wide_rows
from covey.ops.exact_sums import Extent

MOST_CENTRES = 2**24  # as far as float32 counts
# With fewer columns or fewer numbers in all the centres, whole tiles cost less than bookkeeping.
_NARROWEST_WIDE, _FEWEST_WIDE = 48, 7000
# With this many centres and pairs, narrow centres are worth sorting into compact tiles.
_FEWEST_SORTED, _FEWEST_SORTED_PAIRS = 160, 2**22
_NONE = np.empty(0, np.float32)
_NO_BOXES = np.empty((0, 0), np.float32)


def nearest_centre(X: np.ndarray, centres: np.ndarray, extent: Extent) -> np.ndarray:
    return Assigner(X, len(centres), extent, keep_bounds=False).assign(X, centres)


class Assigner:
    def __init__(self, X: np.ndarray, k: int, extent: Extent, keep_bounds: bool = True) -> None:
        if k > MOST_CENTRES:
            raise ValueError(f"There are {k:,} centres, and the limit is {MOST_CENTRES:,}.")
        n, d = X.shape
        self._extent, self._slack = extent, slack_for(d)
        self._is_wide = _NARROWEST_WIDE <= d <= coarse.WIDEST and k * (d - 32) >= _FEWEST_WIDE
        self._sorts = (
            d <= WIDEST_SUBTRACTED and k >= _FEWEST_SORTED and n * k >= _FEWEST_SORTED_PAIRS
        )
        groups = _group_count(n, d, k) if self._is_wide and keep_bounds else 1
        self._upper = np.empty(n if keep_bounds else 0, np.float32)
        self._lower = aligned((len(self._upper), groups), np.float32)
        self._numbers = np.arange(k, dtype=np.int32)
        self._work = n * (4 + d / 4 + k * (d + 6) / 110)
        self._size = min(
            max(n // (8 * threads_for(self._work)), LANES), 256 if groups > 1 else 4096
        )
        self._previous: np.ndarray | None = None

    def assign(self, X: np.ndarray, centres: np.ndarray) -> np.ndarray:
        centres, previous = frozen(np.ascontiguousarray(centres)), self._previous
        if previous is None:
            self._frame = centred_frame(centres, self._extent, X.dtype)
        search, packed, scratch = (self._wide if self._is_wide else self._narrow)(centres)
        if previous is None:
            self._labels, drifts = self._first_guess(X, packed), (_NONE, _NONE)
        else:
            self._labels, drifts = self._labels.copy(), self._drifts(centres, previous)
        args = (
            self._size,
            frozen(X),
            packed,
            Bounds(self._upper, self._lower, *drifts),
            self._labels,
        )
        run(search, chunks(len(X), self._size), self._work, *args, scratch=scratch)
        self._previous = centres
        return self._labels

    def _narrow(self, centres: np.ndarray) -> tuple[Any, Any, Callable[[], Any]]:
        order = kd_order(centres, self._frame.scale) if self._sorts else self._numbers
        table = row_table(order)
        tiles = pack(centres, table, self._frame, np.float32)
        home, low, high = np.zeros_like(order), _NO_BOXES, _NO_BOXES
        if self._sorts:
            home[order] = self._numbers // LANES
            low, high = tiles.values.min(axis=2), tiles.values.max(axis=2)
        numbers = table.astype(np.float32)
        packed = Centres(centres, tiles, numbers, home, low, high, self._frame, self._slack)
        shape = self._size, centres.shape[1], max(len(low), 1)
        return assign_rows, packed, partial(_kept, _narrow_scratch, *shape)

    def _wide(self, centres: np.ndarray) -> tuple[Any, Any, Callable[[], Any]]:
        (k, d), places = centres.shape, _round_up(len(centres), LANES)
        coded = _kept(coarse.empty_rows, places, d)
        tiles = coarse.code_centres(centres, self._frame, coded)
        # In cycles: a row's coarse product and the visit that follows it, over one distance.
        product = places * (d / (128 if MULTIPLIES_BYTES else 32) + 1) + d / 2
        most_open = product / (d / 6 + 45) / chunks(k, self._lower.shape[1])
        packed = WideCentres(centres, coded, tiles, self._frame, self._slack, most_open)
        return assign_wide_rows, packed, partial(_kept, _wide_scratch, self._size, d, places)

    def _first_guess(self, X: np.ndarray, packed: Centres) -> np.ndarray:
        """Labels that only have to bring each row to a home near it."""
        if not self._sorts:
            return np.zeros(len(X), np.int32)
        middles = (
            packed.low + packed.high.astype(float)
        ) / 2 / self._frame.scale + self._frame.origin
        return packed.numbers[:, 0].astype(np.int32)[nearest_centre(X, middles, self._extent)]

    def _drifts(self, centres: np.ndarray, previous: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        moved = np.sqrt(paired_squares(centres, previous, self._numbers))
        drift, groups = (moved * self._frame.scale).astype(np.float32) * UP, self._lower.shape[1]
        if groups > 1:
            members = np.zeros((chunks(len(drift), groups), groups), np.float32)
            members.reshape(-1)[: len(drift)] = drift
            return drift, members.max(axis=0)
        fastest, others = drift.argmax(), drift.copy()
        others[fastest] = 0
        rivals = np.full_like(drift, drift[fastest])
        rivals[fastest] = others.max()
        return drift, rivals


def _group_count(n: int, d: int, k: int) -> int:
    """The most groups of about equal size whose bounds fit the budget, and the rows' own size."""
    most = min(d, get_config().memory_budget // (4 * n)) // GROUPS_STEP * GROUPS_STEP
    return _round_up(chunks(k, chunks(k, most)), GROUPS_STEP) if most else 1


_last = threading.local()


def _kept(make: Callable[..., Any], *shape: int) -> Any:
    """A thread's scratch space. Its last one is kept, since small steps come many in a row."""
    if vars(_last).get(make.__name__, [None])[0] != shape:
        vars(_last)[make.__name__] = shape, make(*shape)
    return vars(_last)[make.__name__][1]


def _narrow_scratch(size: int, d: int, homes: int) -> Scratch:
    return Scratch(
        queue=np.zeros(size + 1, np.int32),
        waiting=np.zeros((homes, LANES), np.int32),
        n_waiting=np.zeros(homes, np.uint32),
        doubts=np.zeros(2 * LANES, np.int32),
        reach=aligned((2 * LANES,), np.float32),
        tile=aligned((d, LANES), np.float32),
        norms=aligned((LANES,), np.float32),
        keys=aligned((LANES, LANES), np.float32),
        lanes=ALL_LANES,
        exact=np.zeros(LANES),
    )


def _wide_scratch(size: int, d: int, places: int) -> WideScratch:
    rows = coarse.empty_rows(LANES, d)
    lower, products = (
        aligned((LANES, places), np.float32),
        aligned((LANES, LANES), rows.words.dtype),
    )
    return WideScratch(
        np.zeros(size + 1, np.int32), rows, np.zeros(LANES, np.int32), lower, products
    )


def _round_up(count: int, step: int) -> int:
    return chunks(count, step) * step
