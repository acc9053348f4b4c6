"""Nearest centres on the CPU: what is prepared for the search, and kept from one to the next."""

import threading

import numpy as np

from covey.config import get_config
from covey.ops.cpu.bounds import UP, Bounds
from covey.ops.cpu.centre_search import Centres, Scratch, assign_rows
from covey.ops.cpu.frame import centred_frame, slack_for
from covey.ops.cpu.jit import aligned, frozen
from covey.ops.cpu.pool import chunks, run, threads_for
from covey.ops.cpu.rows import paired_squares
from covey.ops.cpu.tiles import ALL_LANES, empty_tiles, pack, row_table
from covey.ops.cpu.vector import LANES
from covey.ops.exact_sums import Extent

MOST_CENTRES = 2**24
# Below this width, a search of every centre costs less than keeping a bound for each group.
_NARROWEST_GROUPED = 96
_NONE = np.empty(0, np.float32)


def nearest_centre(X: np.ndarray, centres: np.ndarray, extent: Extent) -> np.ndarray:
    return Assigner(X, len(centres), extent, keep_bounds=False).assign(centres)


class Assigner:
    def __init__(self, X: np.ndarray, k: int, extent: Extent, keep_bounds: bool = True) -> None:
        if k > MOST_CENTRES:
            raise ValueError(f"There are {k:,} centres, and the limit is {MOST_CENTRES:,}.")
        n, d = X.shape
        self._X, self._extent, self._slack = frozen(X), extent, slack_for(d)
        self._numbers = np.arange(k, dtype=np.int32)
        self._table, self._tiles = (
            row_table(self._numbers),
            empty_tiles(chunks(k, LANES), d, np.float32),
        )
        self._group_size = size = _group_size(n, d, k) if keep_bounds else 0
        self._upper = np.empty(n if keep_bounds else 0, np.float32)
        if size:
            self._lower = aligned((n, _padded(_padded(k) // size)), np.float32)
            self._lower[:, _padded(k) // size :] = np.inf
        else:
            self._lower = np.empty((len(self._upper), 1), np.float32)
        self._plain = aligned((k, _padded(d)) if size else (0, 0), np.float32)
        self._work = n * (4 + d / 4 + k * (d + 6) / 110)
        self._size = min(max(n // (8 * threads_for(self._work)), LANES), 4096)
        self._scratches: dict[int, Scratch] = {}
        self._previous: np.ndarray | None = None

    def assign(self, centres: np.ndarray) -> np.ndarray:
        centres, n = frozen(np.ascontiguousarray(centres)), len(self._X)
        fresh = self._previous is None
        if fresh:
            self._frame = centred_frame(centres, self._extent)
        self._labels = np.empty(n, np.int32) if fresh else self._labels.copy()
        tiles = pack(centres, self._table, self._frame, np.float32, self._tiles)
        drifts = (_NONE, _NONE) if fresh else self._drifts(centres)
        bounds = Bounds(self._upper, self._lower, self._group_size, *drifts, self._plain)
        packed = Centres(centres, tiles, self._frame, self._slack)
        args = self._size, self._X, packed, bounds, fresh, self._labels
        run(assign_rows, chunks(n, self._size), self._work, *args, scratch=self._scratch)
        self._previous = centres
        return self._labels

    def _drifts(self, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        origin, scale = self._frame
        moved = np.sqrt(paired_squares(centres, self._previous, self._numbers))
        drift = (moved * scale).astype(np.float32) * UP
        if size := self._group_size:
            np.multiply(
                centres - origin, scale, out=self._plain[:, : len(origin)], casting="same_kind"
            )
            members = np.zeros((self._lower.shape[1], size), np.float32)
            members.reshape(-1)[: len(drift)] = drift
            return drift, members.max(axis=1)
        fastest = drift.argmax()
        rivals = np.full_like(drift, drift[fastest])
        rivals[fastest] = max(drift[:fastest].max(initial=0), drift[fastest + 1 :].max(initial=0))
        return drift, rivals

    def _scratch(self) -> Scratch:
        thread, d = threading.get_ident(), self._X.shape[1]
        if thread not in self._scratches:
            floats = aligned((d + LANES + 3 + chunks(d, LANES), LANES), np.float32)
            self._scratches[thread] = Scratch(
                queue=np.zeros(self._size + 2 * LANES, np.int32),
                doubts=np.zeros(2 * LANES, np.int32),
                reach=floats[:2].reshape(-1),
                norms=floats[2],
                keys=floats[3 : 3 + LANES],
                tile=floats[3 + LANES : 3 + LANES + d],
                row=floats[3 + LANES + d :].reshape(-1),
                lanes=ALL_LANES,
                exact=np.zeros(LANES),
            )
        return self._scratches[thread]


def _padded(count: int) -> int:
    return chunks(count, LANES) * LANES


def _group_size(n: int, d: int, k: int) -> int:
    """The least for which the bounds fit the budget and are no larger than the rows, or else 0."""
    most_groups = min(d, get_config().memory_budget // (4 * n))
    sizes = (size for size in (1, 2, 4, 8, 16, 32) if _padded(_padded(k) // size) <= most_groups)
    return next(sizes, 0) if d >= _NARROWEST_GROUPED else 0
