"""Rows arranged for searches: tiles in k-d order, under a tree of bounding boxes."""

import math
from typing import NamedTuple

import numpy as np

from covey.ops.cpu import error_bounds
from covey.ops.cpu.error_bounds import ErrorBound, Frame, at_most, clamped
from covey.ops.cpu.runtime.jit import Floats, Ints, frozen, kernel
from covey.ops.cpu.runtime.pool import Tasks, chunks, claimed, run
from covey.ops.cpu.search.boxes import Boxes, box_term_of, first_alive
from covey.ops.cpu.search.kd_order import kd_order
from covey.ops.cpu.simd.sketch import Sketch, find_sketch, project
from covey.ops.cpu.simd.terms import NO_TERM, SQUARED
from covey.ops.cpu.simd.tiles import Tiles, pack, row_table
from covey.ops.cpu.simd.vector import LANES, bits, gather
from covey.ops.distance import Distance, Term
from covey.ops.exact_sums import ValueRange

# Up to this width, Euclidean rdists cost less in float64 than filtered and rechecked.
_WIDEST_DIRECT = 4
_NARROWEST_SKETCHED, _FEWEST_SKETCHED = 49, 512
_PROBED_TILES = 8
_NO_ROWS = frozen(np.empty((0, 0)))


class Filter(NamedTuple):
    """How the squared distances between float32 tiles relate to the true ones."""

    scale: float  # of the rdists
    error: ErrorBound
    box_error: ErrorBound  # of the rdists in the boxes' coordinates
    screens: bool  # whether the sketches are worth comparing before the rows
    largest_sure: float  # only up to this can a float32 rdist prove that a pair is within reach


class Formula(NamedTuple):
    """How float64 tiles give exact rdists."""

    term: int
    p: float
    margin: float  # the share by which a box's rdist, added in another order, may differ


class Tree(NamedTuple):
    X: Floats  # for rechecks in float64
    rows: Ints  # (tiles, LANES)
    alive: Ints  # for each tile, a bit for each lane that counts
    tiles: Tiles
    boxed: Tiles  # the rows in the boxes' coordinates: the tiles themselves, or their sketch
    boxes: Boxes


class Layout(NamedTuple):
    """How rows are stored and compared. Queries share it with their targets."""

    box_term: int
    tight_boxes: bool  # whether a box's far corner also bounds the rdists inside it
    frame: Frame
    formula: Formula | None = None  # either this or `filter` is None
    filter: Filter | None = None
    sketch: Sketch | None = None
    clamps: bool = False  # whether rows enter the frame by `clamped`


class SearchIndex(NamedTuple):
    X: np.ndarray
    layout: Layout
    tree: Tree

    @property
    def is_alive(self) -> np.ndarray:
        """`tree.alive` as booleans of shape (tiles, LANES)."""
        packed = self.tree.alive.astype("<u4").view(np.uint8)
        return np.unpackbits(packed, bitorder="little").view(bool).reshape(-1, LANES)


def build_index(X: np.ndarray, distance: Distance, value_range: ValueRange) -> SearchIndex:
    if distance.term == Term.SQUARED and X.shape[1] > _WIDEST_DIRECT:
        points = _index(X, _filtered_layout(X, value_range))
        if _filter_pays(points):
            return points
        del points
    return _index(X, _exact_layout(X.shape[1], distance))


def index_queries(X: np.ndarray, points: SearchIndex) -> SearchIndex:
    return _index(X, points.layout)


def without_filter(points: SearchIndex, distance: Distance) -> SearchIndex:
    """The same rows in the same order, as float64 tiles."""
    layout = _exact_layout(points.X.shape[1], distance)
    return _index(points.X, layout, points.tree.rows[points.is_alive])


def subset(points: SearchIndex, rows: np.ndarray) -> SearchIndex:
    tree, (n, d) = points.tree, points.X.shape
    if len(rows) == n:
        return points
    chosen, alive = np.zeros(n, np.int8), tree.alive.copy()
    chosen[rows] = 1
    run(_keep_lanes, len(alive), 2 * n, tree.rows, chosen, alive, per_task=256)
    kept = points._replace(tree=tree._replace(alive=alive))
    # Where boxes prune well, empty lanes cost less than tiles that straddle the splits.
    if d > 8 and len(rows) < 0.8 * n:
        return _index(points.X, points.layout, tree.rows[kept.is_alive])
    boxes = Boxes.around(tree.boxed.values, tree.rows, alive, tree.boxes.low.shape[1])
    return kept._replace(tree=kept.tree._replace(boxes=boxes))


@kernel
def _keep_lanes(tasks: Tasks, rows: Ints, chosen: Ints, alive: Ints) -> None:
    for t in claimed(tasks):
        alive[t] &= bits(gather(chosen, rows[t], 0) != 0)


def _exact_layout(d: int, distance: Distance) -> Layout:
    term = distance.term
    margin = d * 2.0**-50 if term == Term.SQUARED and d >= 8 else 0.0
    formula = Formula(int(term), distance.p, margin)
    return Layout(box_term_of(distance), term.traits.tight_boxes, Frame(np.zeros(d), 1.0), formula)


def _filtered_layout(X: np.ndarray, value_range: ValueRange) -> Layout:
    (n, d), clamping = X.shape, error_bounds.clamping_frame(X, value_range)
    frame = clamping or error_bounds.centered_frame(X, value_range, X.dtype)
    error, sketch = error_bounds.error_bound_for(d), None
    if d >= _NARROWEST_SKETCHED and n >= _FEWEST_SKETCHED:
        sketch = find_sketch(clamped(X[:: n // _FEWEST_SKETCHED], frame))
    filter = Filter(
        scale=frame.scale**2,
        error=error,
        box_error=sketch.error if sketch else error,
        screens=sketch is not None and sketch.share > 0.5 and d >= 4 * LANES,
        largest_sure=error_bounds.largest_unclamped(error) if clamping else math.inf,
    )
    return Layout(SQUARED, sketch is None, frame, None, filter, sketch, clamping is not None)


def _filter_pays(points: SearchIndex) -> bool:
    """Whether float32 can tell nearly all the rows from those a few tiles away.

    Far from the origin it cannot. All the pairs among such rows are then rechecked one by one,
    which is quadratic, while float64 tiles cost a few times as much as the filter and no more.
    """
    (n, d), tree, filter = points.X.shape, points.tree, points.layout.filter
    tiles = np.arange(0, len(tree.rows) - _PROBED_TILES + 1, _PROBED_TILES)
    if filter is None or not tiles.size:
        return True
    first, last = (points.X[tree.rows[t, 0]] for t in (tiles, tiles + _PROBED_TILES - 1))
    squares = np.square(first.astype(float) - last).sum(axis=1) * filter.scale
    errors = at_most.py_func(filter.box_error, 0.0, tree.tiles.norms[tiles, 0].astype(float))
    unresolved = n * np.mean((squares > 0) & (squares < errors))
    return bool(unresolved**2 <= n * min(n / 8, d * d))


def _index(X: np.ndarray, layout: Layout, order: np.ndarray | None = None) -> SearchIndex:
    """An index of the rows in `order`, or of all the rows in k-d order."""
    values, frame, sketch, exact = X, layout.frame, layout.sketch, layout.filter is None
    if layout.clamps:
        values, frame = clamped(X, frame), Frame(np.zeros(X.shape[1], np.float32), 1.0)
    if order is None and layout.box_term == NO_TERM:
        order = np.arange(len(X))
    elif order is None:
        order = kd_order(X if sketch is None else _sketched(values, frame, sketch))
    rows, alive = row_table(order), first_alive(len(order))
    tiles = pack(values, rows, frame, np.float64 if exact else np.float32)
    boxed = tiles if sketch is None else project(tiles, sketch)
    columns = 0 if layout.box_term == NO_TERM else boxed.values.shape[1]
    boxes = Boxes.around(boxed.values, rows, alive, columns)
    tree = Tree(_NO_ROWS if exact else frozen(X), rows, alive, tiles, boxed, boxes)
    return SearchIndex(X, layout, tree)


def _sketched(X: np.ndarray, frame: Frame, sketch: Sketch) -> np.ndarray:
    result = np.empty((chunks(len(X), LANES), LANES, LANES), np.float32)
    table, step = row_table(np.arange(len(X))), max(1, 2**16 // X.shape[1])
    for t in range(0, len(table), step):
        tiles = pack(X, table[t : t + step], frame, np.float32)
        result[t : t + step] = project(tiles, sketch).values.transpose(0, 2, 1)
    return result.reshape(-1, LANES)[: len(X)]
