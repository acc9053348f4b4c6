"""A search's tile of queries (axis 1) against one tile of targets (axis 0)."""

from typing import Any, NamedTuple

import triton
import triton.language as tl
from triton.language import tensor

from covey.ops.cuda.blocks import any_of, block_range, first_of
from covey.ops.cuda.filters import Error, error_of, scaled_distance, score_above, score_below
from covey.ops.cuda.folds import COSTLY_TERMS, fold, row_squares
from covey.ops.cuda.launch import Fixed, Kernel
from covey.ops.cuda.points import STEP, Points, Tiles
from covey.ops.distance import Term


class Search(NamedTuple):
    """Each program of a search kernel takes one tile of the queries."""

    queries: Tiles
    targets: Tiles
    d: int
    p: float
    limit: float
    scale: float
    term: Any
    tile: Any
    filtered: Any


def run_search(kernel: Kernel, queries: Points, targets: Points, limit: float, *job: Any) -> None:
    """Launch a kernel whose first parameter is a `Search`."""
    frame, term = targets.frame, targets.frame.distance.term
    sizes = targets.X.shape[1], float(frame.distance.p), float(limit), frame.scale
    fixed = Fixed(term.value), Fixed(frame.tile), Fixed(frame.filtered)
    search = Search(queries.tiles, targets.tiles, *sizes, *fixed)
    # With one warp a thread owns one query, and no reduction needs shared memory.
    warps = 8 if term in COSTLY_TERMS else 1 if term == Term.SQUARED and not frame.filtered else 4
    kernel(queries.tiles.count, search, *job, warps=warps)


@triton.jit
def own_points(search: Search) -> tensor:
    return block_range(tl.program_id(0), search.tile)


@triton.jit
def paired_keys(search: Search, targets: tensor, live: tensor) -> tensor:
    """The exact key from each query to one target of its own."""
    if search.filtered:
        x = search.queries.data + own_points(search) * search.d
        keys = row_squares(x, search.targets.data + targets * search.d, search.d, live)
    else:
        keys = _folded(search, own_points(search), tl.where(live, targets, 0))
    return keys


@triton.jit
def tile_keys(search: Search, tile: tensor) -> tensor:
    """The exact keys, in a search that is not filtered."""
    return _folded(search, own_points(search)[None, :], block_range(tile, search.tile)[:, None])


@triton.jit
def tile_scores(search: Search, tile: tensor) -> tuple[tensor, Error]:
    """The filter's scores. Centring on a query keeps their error in step with the tile's size."""
    width = tl.cdiv(search.d, STEP) * STEP
    first = search.queries.coarse + tl.program_id(0).to(tl.int64) * search.tile * width
    columns = tl.arange(0, STEP)[None, :]
    x = search.queries.coarse + own_points(search)[:, None] * width + columns
    y = search.targets.coarse + block_range(tile, search.tile)[:, None] * width + columns
    products = tl.zeros((search.tile, search.tile), tl.float32)
    x_squares = tl.zeros((search.tile, STEP), tl.float32)
    y_squares, origin_squares = x_squares, tl.zeros((1, STEP), tl.float32)
    for start in range(0, width, STEP):
        origin = tl.load(first + (search.tile // 2) * width + start + columns)
        a = (tl.load(x + start) - origin).to(tl.float16)
        b = (tl.load(y + start) - origin).to(tl.float16)
        products = tl.dot(a, tl.trans(b), products)
        x_squares = tl.fma(a.to(tl.float32), a.to(tl.float32), x_squares)
        y_squares = tl.fma(b.to(tl.float32), b.to(tl.float32), y_squares)
        origin_squares = tl.fma(origin, origin, origin_squares)
    x_norms, y_norms = tl.sum(x_squares, 1), tl.sum(y_squares, 1)
    # Both rows were rounded to float32 before this origin was taken off.
    floor = tl.sqrt(tl.sum(tl.sum(origin_squares, 1), 0)) * 2.0**-22
    scores = tl.fma(products, -2.0, x_norms[:, None] + y_norms[None, :])
    return tl.trans(scores), error_of(x_norms, search.d, floor, True)


@triton.jit
def within_limit(search: Search, tile: tensor, needed: tensor) -> tensor:
    """Which of the `needed` pairs have a key of at most the limit."""
    if search.filtered:
        scores, error = tile_scores(search, tile)
        radius = scaled_distance(search.limit, search.scale)
        near = needed & (scores <= score_above(radius, error)[None, :])
        doubtful = near & (scores >= score_below(radius, error)[None, :])
        lanes = tl.arange(0, search.tile)[:, None]
        pick = first_of(doubtful)
        while any_of(pick < search.tile):
            keys = paired_keys(search, tile.to(tl.int64) * search.tile + pick, pick < search.tile)
            near &= lanes != tl.where(keys > search.limit, pick, -1)[None, :]
            pick = first_of(doubtful & (lanes > pick[None, :]))
    else:
        near = needed & (tile_keys(search, tile) <= search.limit)
    return near


@triton.jit
def _folded(search: Search, queries: tensor, targets: tensor) -> tensor:
    x, x_step = search.queries.data + queries, search.queries.count * search.tile
    y, y_step = search.targets.data + targets, search.targets.count * search.tile
    return fold(x, x_step, y, y_step, search.d, search.p, search.term)
