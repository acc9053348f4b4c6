"""Nearest centres on the CPU: what is prepared for the search, and kept from one to the next."""

import threading

import numpy as np

from covey.config import get_config
from covey.ops.cpu.bounds import PADDING, UP, Bounds, Groups
from covey.ops.cpu.centre_search import Centres, Scratch, assign_rows
from covey.ops.cpu.frame import WIDEST_SUBTRACTED, centred_frame, slack_for
from covey.ops.cpu.jit import aligned, frozen
from covey.ops.cpu.order import kd_order
from covey.ops.cpu.pool import chunks, run, threads_for
from covey.ops.cpu.rows import paired_squares
from covey.ops.cpu.tiles import ALL_LANES, pack, row_table
from covey.ops.cpu.vector import LANES
from covey.ops.exact_sums import Extent

MOST_CENTRES = 2**24  # as far as float32 counts
# Below this width, a search of every centre costs less than keeping a bound for each group.
_NARROWEST_GROUPED = 96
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
        self._groups = _groups_for(n, d, k) if keep_bounds else None
        self._upper = np.empty(n if keep_bounds else 0, np.float32)
        self._lower = _NONE if self._groups else np.empty_like(self._upper)
        self._sorts = (
            d <= WIDEST_SUBTRACTED and k >= _FEWEST_SORTED and n * k >= _FEWEST_SORTED_PAIRS
        )
        self._numbers = np.arange(k, dtype=np.int32)
        self._work = n * (4 + d / 4 + k * (d + 6) / 110)
        self._size = min(max(n // (8 * threads_for(self._work)), LANES), 4096)
        self._previous: np.ndarray | None = None

    def assign(self, X: np.ndarray, centres: np.ndarray) -> np.ndarray:
        centres, previous = frozen(np.ascontiguousarray(centres)), self._previous
        if previous is None:
            self._frame = centred_frame(centres, self._extent)
        packed = self._pack(centres)
        if previous is None:
            self._labels, drifts = self._first_guess(X, packed), (_NONE, _NONE)
        else:
            self._labels, drifts = self._labels.copy(), self._drifts(centres, previous)
        if self._groups:
            plain = self._groups.centres[:, : X.shape[1]]
            np.multiply(centres - self._frame.origin, self._frame.scale, plain, casting="same_kind")
        bounds = Bounds(self._upper, self._lower, *drifts)
        args = self._size, frozen(X), packed, bounds, self._groups, self._labels
        homes = max(len(packed.low), 1)
        run(
            assign_rows,
            chunks(len(X), self._size),
            self._work,
            *args,
            scratch=lambda: _scratch(self._size, X.shape[1], homes),
        )
        self._previous = centres
        return self._labels

    def _pack(self, centres: np.ndarray) -> Centres:
        order = kd_order(centres, self._frame.scale) if self._sorts else self._numbers
        table = row_table(order)
        tiles = pack(centres, table, self._frame, np.float32)
        home, low, high = np.zeros_like(order), _NO_BOXES, _NO_BOXES
        if self._sorts:
            home[order] = self._numbers // LANES
            low, high = tiles.values.min(axis=2), tiles.values.max(axis=2)
        numbers = table.astype(np.float32)
        return Centres(centres, tiles, numbers, home, low, high, self._frame, self._slack)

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
        drift = (moved * self._frame.scale).astype(np.float32) * UP
        if self._groups:
            members = np.zeros((self._groups.lower.shape[1], self._groups.size), np.float32)
            members.reshape(-1)[: len(drift)] = drift
            return drift, members.max(axis=1)
        fastest, others = drift.argmax(), drift.copy()
        others[fastest] = 0
        rivals = np.full_like(drift, drift[fastest])
        rivals[fastest] = others.max()
        return drift, rivals


_kept = threading.local()


def _scratch(size: int, d: int, homes: int) -> Scratch:
    """A thread's scratch space. Its last one is kept, since small steps come many in a row."""
    if getattr(_kept, "shape", None) != (size, d, homes):
        _kept.scratch = Scratch(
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
            row=aligned((_round_up(d, PADDING),), np.float32),
        )
        _kept.shape = size, d, homes
    return _kept.scratch


def _round_up(count: int, step: int = LANES) -> int:
    return chunks(count, step) * step


def _groups_for(n: int, d: int, k: int) -> Groups | None:
    """The smallest groups whose bounds fit the budget and are no larger than the rows."""
    most = min(d, get_config().memory_budget // (4 * n)) if d >= _NARROWEST_GROUPED else 0
    for size in (1, 2, 4, 8, 16, 32):
        count = _round_up(k) // size
        if _round_up(count) <= most:
            lower = aligned((n, _round_up(count)), np.float32)
            lower[:, count:] = np.inf
            return Groups(size, lower, aligned((k, _round_up(d, PADDING)), np.float32))
    return None
