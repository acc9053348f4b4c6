"""Rows arranged for searches: compact tiles under a binary tree of bounding boxes.

The tree is implicit. Node 1 is the root, node i has the children 2 i and 2 i + 1, and the second
half of the nodes are the tiles, followed by empty leaves.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from covey.ops.cpu.centers.sketch import Sketch, find_sketch, project
from covey.ops.cpu.error_bounds import (
    ErrorBound,
    Frame,
    at_most,
    centered_frame,
    clamped,
    clamping_frame,
    largest_unclamped,
    slack_for,
)
from covey.ops.cpu.runtime.jit import frozen, kernel
from covey.ops.cpu.runtime.pool import chunks, claimed, run, span
from covey.ops.cpu.search.kd_order import kd_order
from covey.ops.cpu.simd.tiles import Tiles, pack, row_table
from covey.ops.cpu.simd.vector import (
    LANES,
    bits,
    convert,
    gather,
    highest,
    load,
    lowest,
    mask_of,
    where,
)
from covey.ops.distance import Distance, Term
from covey.ops.exact_sums import ValueRange

# Up to this width, Euclidean rdists cost less in float64 than filtered and rechecked.
_WIDEST_DIRECT = 4
_NARROWEST_SKETCHED, _FEWEST_SKETCHED = 49, 512
_TILES_PER_TASK, _PROBED_TILES = 256, 8
_NO_ROWS = frozen(np.empty((0, 0)))
NO_BOXES = -1
NO_ROW = np.iinfo(np.int32).max


class Filter(NamedTuple):
    """How float32 rdists relate to the true ones."""

    scale: float  # of the rdists
    slack: ErrorBound
    guide_slack: ErrorBound
    screens: bool  # whether the guides are worth comparing before the rows
    largest_sure: float  # only up to this can a float32 rdist prove that a pair is within reach


class Formula(NamedTuple):
    """How float64 tiles give exact rdists."""

    term: int
    p: float
    margin: float  # the share by which a box's rdist, added in another order, may differ


class Ruler(NamedTuple):
    """How rdists are measured: by `formula` or by `filter`. The other is None."""

    box_term: int  # a term that is never above the rdist, for the gaps to boxes
    boxes_are_tight: bool  # whether a box's far corner also bounds the rdists inside it
    formula: Formula | None
    filter: Filter | None


class Tree(NamedTuple):
    X: np.ndarray  # for rechecks
    rows: np.ndarray  # (tiles, LANES)
    alive: np.ndarray  # for each tile, a bit for each lane that counts
    tiles: Tiles
    guides: Tiles  # the coordinates of the boxes: the tiles themselves, or their sketch
    low: np.ndarray  # (nodes, columns)
    high: np.ndarray
    first_row: np.ndarray  # the least in each node, or NO_ROW


class SearchIndex(NamedTuple):
    tree: Tree
    ruler: Ruler
    X: np.ndarray
    frame: Frame
    sketch: Sketch | None
    clamps: bool  # whether rows enter the frame by `clamped`

    @property
    def is_alive(self) -> np.ndarray:
        """`tree.alive` as booleans of shape (tiles, LANES)."""
        packed = self.tree.alive.astype("<u4").view(np.uint8)
        return np.unpackbits(packed, bitorder="little").view(bool).reshape(-1, LANES)


def build_index(X: np.ndarray, distance: Distance, value_range: ValueRange) -> SearchIndex:
    d, term = X.shape[1], distance.term
    box_term = NO_BOXES if term > Term.POWER else int(Term.MAXIMUM if term == Term.POWER else term)
    margin = d * 2.0**-50 if term == Term.SQUARED and d >= 8 else 0.0
    exact = Ruler(box_term, term <= Term.MAXIMUM, Formula(int(term), distance.p, margin), None)
    if term == Term.SQUARED and d > _WIDEST_DIRECT:
        points = _index_for_filter(X, value_range)
        if _filter_pays(points):
            return points
        del points
    return _build_index(X, exact, Frame(np.zeros(d), 1.0), None, clamps=False)


def _index_for_filter(X: np.ndarray, value_range: ValueRange) -> SearchIndex:
    (n, d), clamping = X.shape, clamping_frame(X, value_range)
    frame, slack, sketch = clamping or centered_frame(X, value_range, X.dtype), slack_for(d), None
    if d >= _NARROWEST_SKETCHED and n >= _FEWEST_SKETCHED:
        sketch = find_sketch(clamped(X[:: n // _FEWEST_SKETCHED], frame))
    rdists = Filter(
        scale=frame.scale**2,
        slack=slack,
        guide_slack=sketch.slack if sketch else slack,
        screens=sketch is not None and sketch.share > 0.5 and d >= 4 * LANES,
        largest_sure=largest_unclamped(slack) if clamping else math.inf,
    )
    ruler = Ruler(int(Term.SQUARED), sketch is None, None, rdists)
    return _build_index(X, ruler, frame, sketch, clamping is not None)


def _filter_pays(points: SearchIndex) -> bool:
    """Whether float32 can tell nearly all the rows from those a few tiles away.

    Far from the origin it cannot. All the pairs among such rows are then rechecked one by one,
    which is quadratic, while float64 tiles cost a few times as much as the filter and no more.
    """
    (n, d), tree, rdists = points.X.shape, points.tree, points.ruler.filter
    tiles = np.arange(0, len(tree.rows) - _PROBED_TILES + 1, _PROBED_TILES)
    if rdists is None or not tiles.size:
        return True
    first, last = (points.X[tree.rows[t, 0]] for t in (tiles, tiles + _PROBED_TILES - 1))
    squares = np.square(first.astype(float) - last).sum(axis=1) * rdists.scale
    doubts = at_most.py_func(rdists.guide_slack, 0.0, tree.tiles.norms[tiles, 0].astype(float))
    unresolved = n * np.mean((squares > 0) & (squares < doubts))
    return bool(unresolved**2 <= n * min(n / 8, d * d))


def index_queries(X: np.ndarray, points: SearchIndex) -> SearchIndex:
    return _build_index(X, points.ruler, points.frame, points.sketch, points.clamps)


def subset(points: SearchIndex, rows: np.ndarray) -> SearchIndex:
    tree, (n, d) = points.tree, points.X.shape
    if len(rows) == n:
        return points
    chosen = np.zeros(n, np.int8)
    chosen[rows] = 1
    alive = np.empty_like(tree.alive)
    run(
        _keep_lanes,
        chunks(len(alive), _TILES_PER_TASK),
        2 * n,
        tree.rows,
        tree.alive,
        chosen,
        alive,
    )
    kept = points._replace(tree=tree._replace(alive=alive))
    # Where boxes prune well, empty lanes cost less than tiles that straddle the splits.
    if d > 8 and len(rows) < 0.8 * n:
        return points._replace(
            tree=_build_tree(points, *_packable(points), tree.rows[kept.is_alive])
        )
    return points._replace(tree=_with_boxes(kept.tree, points.ruler))


@kernel
def _keep_lanes(tasks: Any, rows: Any, alive: Any, chosen: Any, kept: Any) -> None:
    for task in claimed(tasks):
        start, stop = span(task, _TILES_PER_TASK, len(rows))
        for t in range(start, stop):
            kept[t] = alive[t] & bits(gather(chosen, rows[t], 0) != 0)


def fold_upward(leaves: np.ndarray, combine: np.ufunc, identity: Any) -> np.ndarray:
    """A value for each node of the tree, from one for each tile."""
    width = 1 << (len(leaves) - 1).bit_length()
    nodes = np.full((2 * width, *leaves.shape[1:]), identity, leaves.dtype)
    nodes[width : width + len(leaves)] = leaves
    while width > 1:
        children, width = nodes[width : 2 * width], width // 2
        combine(children[::2], children[1::2], out=nodes[width : 2 * width])
    return nodes


def _build_index(
    X: np.ndarray, ruler: Ruler, frame: Frame, sketch: Sketch | None, clamps: bool
) -> SearchIndex:
    points = SearchIndex(None, ruler, X, frame, sketch, clamps)  # type: ignore[arg-type]
    values, frame = _packable(points)
    if sketch is not None:
        guides = np.empty((chunks(len(X), LANES), LANES, LANES), np.float32)
        table, step = row_table(np.arange(len(X))), max(1, 2**16 // X.shape[1])
        for t in range(0, len(table), step):
            tiles = pack(values, table[t : t + step], frame, np.float32)
            guides[t : t + step] = project(tiles, sketch).values.transpose(0, 2, 1)
        order = kd_order(guides.reshape(-1, LANES)[: len(X)])
    elif ruler.box_term != NO_BOXES:
        order = kd_order(X)
    else:
        order = np.arange(len(X), dtype=np.int32)
    return points._replace(tree=_build_tree(points, values, frame, order))


def _packable(points: SearchIndex) -> tuple[np.ndarray, Frame]:
    """The rows to pack into tiles, and the frame that they have yet to enter."""
    if not points.clamps:
        return points.X, points.frame
    return clamped(points.X, points.frame), Frame(np.zeros(points.X.shape[1], np.float32), 1.0)


def _build_tree(points: SearchIndex, values: np.ndarray, frame: Frame, order: np.ndarray) -> Tree:
    table, exact = row_table(order), points.ruler.filter is None
    tiles = pack(values, table, frame, np.float64 if exact else np.float32)
    guides = tiles if points.sketch is None else project(tiles, points.sketch)
    alive = np.full(len(table), 2**LANES - 1, np.int64)
    alive[-1] >>= table.size - len(order)
    X = _NO_ROWS if exact else frozen(points.X)
    return _with_boxes(
        Tree(X, table, alive, tiles, guides, _NO_ROWS, _NO_ROWS, table), points.ruler
    )


def _with_boxes(tree: Tree, ruler: Ruler) -> Tree:
    values = tree.guides.values
    # A box with no columns is at 0 from everything, which suits the terms that boxes cannot bound.
    count, columns = len(values), values.shape[1] if ruler.box_term != NO_BOXES else 0
    low, high = np.empty((2, count, columns), values.dtype)
    first = np.empty(count, np.int32)
    args = values, tree.rows, tree.alive, low, high, first
    run(_bound_tiles, chunks(count, _TILES_PER_TASK), count * (20 + 8 * columns), *args)
    return tree._replace(
        low=fold_upward(low, np.minimum, np.inf),
        high=fold_upward(high, np.maximum, -np.inf),
        first_row=fold_upward(first, np.minimum, NO_ROW),
    )


@kernel
def _bound_tiles(
    tasks: Any, values: Any, rows: Any, alive: Any, low: Any, high: Any, first: Any
) -> None:
    for task in claimed(tasks):
        start, stop = span(task, _TILES_PER_TASK, len(values))
        for t in range(start, stop):
            counted = mask_of(alive[t])
            for c in range(low.shape[1]):
                low[t, c] = lowest(where(counted, load(values, (t, c)), np.inf))
                high[t, c] = highest(where(counted, load(values, (t, c)), -np.inf))
            first[t] = lowest(where(counted, convert(load(rows, t), 0.0), NO_ROW))
