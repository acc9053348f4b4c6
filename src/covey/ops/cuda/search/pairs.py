"""A search's tile of queries (axis 1) against a run of targets (axis 0)."""

from typing import NamedTuple

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from covey.ops.cuda.error_bounds import (
    ErrorBound,
    error_bound,
    scale_for,
    scaled_distance,
    score_above,
    score_below,
)
from covey.ops.cuda.reductions import INFINITY, any_of, block_range, first_of
from covey.ops.cuda.runtime.launch import Argument, Constant, Fixed, Kernel
from covey.ops.cuda.search.index import STEP, SearchIndex, Tiles
from covey.ops.cuda.terms import SQUARED, add_gap, compute_rdists, row_squares
from covey.ops.distance import Term

NO_TERM = constexpr(-1)
# Upper bounds for terms whose own boxes give none. No p-norm is above the 1-norm.
_FAR_TERMS = {Term.POWER: Term.ABSOLUTE, Term.UNEQUAL: Term.UNEQUAL}


class Search(NamedTuple):
    """Each program of a search kernel takes one tile of the queries."""

    queries: Tiles
    targets: Tiles
    d: int
    p: float
    limit: float
    scale: float
    term: Constant
    near_term: Constant  # on the gaps between boxes, it bounds rdists from below; or NO_TERM
    far_term: Constant  # on their farthest corners, it bounds rdists from above; or NO_TERM
    tile: Constant
    depth: Constant  # the targets that are compared at once
    filtered: Constant
    wide: Constant


def run_search(
    kernel: Kernel,
    queries: SearchIndex,
    targets: SearchIndex,
    limit: float,
    *job: Argument,
    light: bool = False,
) -> None:
    """Launch a kernel whose first parameter is a `Search`.

    A `light` one has a few numbers of state for each query, so more of its programs fit at once.
    """
    frame, term = targets.frame, targets.frame.distance.term
    near_term = term.traits.box_term
    far_term = near_term if term.traits.tight_boxes else _FAR_TERMS.get(term)
    search = Search(
        queries=queries.tiles,
        targets=targets.tiles,
        d=targets.X.shape[1],
        p=float(frame.distance.p),
        limit=float(limit),
        scale=scale_for(frame.value_range),
        term=Fixed(term.value),
        near_term=Fixed(NO_TERM.value if near_term is None else near_term.value),
        far_term=Fixed(NO_TERM.value if far_term is None else far_term.value),
        tile=Fixed(frame.tile),
        # With fewer targets than a warp has threads, Triton spreads the threads over the queries.
        depth=Fixed(frame.tile if frame.wide else 16),
        filtered=Fixed(frame.filtered),
        wide=Fixed(frame.wide),
    )
    # With one warp a thread owns one query, and no reduction needs shared memory.
    warps = (
        8
        if frame.wide or term.traits.costly
        else 1
        if term == Term.SQUARED or frame.filtered
        else 4
    )
    registers = 128 if light and not frame.filtered else 255
    kernel(queries.tiles.n_tiles, search, *job, warps=warps, registers=registers)


@triton.jit
def query_positions(search: Search) -> tensor:
    return block_range(tl.program_id(0), search.tile)


@triton.jit
def target_positions(search: Search, first: tensor) -> tensor:
    return first + tl.arange(0, search.depth)[:, None]


@triton.jit
def paired_rdists(search: Search, targets: tensor, live: tensor) -> tensor:
    """The exact rdist from each query to one target of its own."""
    if search.wide:
        x = search.queries.data + query_positions(search) * search.d
        rdists = row_squares(x, search.targets.data + targets * search.d, search.d, live)
    else:
        rdists = _column_rdists(search, query_positions(search), tl.where(live, targets, 0))
    return rdists


@triton.jit
def tile_rdists(search: Search, first: tensor) -> tensor:
    """The exact rdists, in a search that is not filtered."""
    return _column_rdists(search, query_positions(search)[None, :], target_positions(search, first))


@triton.jit
def tile_scores(search: Search, first: tensor) -> tuple[tensor, ErrorBound]:
    """The filter's scores, and each query's error bound."""
    if search.wide:
        scores, error = _product_scores(search, first)
    else:
        scores, error = (
            tl.zeros((search.depth, search.tile), tl.float32),
            narrow_error_bound(search),
        )
        step = tl.cast(search.targets.n_tiles, tl.int64) * search.tile
        for column in range(search.d):
            y = tl.load(search.targets.rounded + column * step + target_positions(search, first))
            scores = add_rounded_gap(search, scores, rounded_column(search, column)[None, :] - y)
        scores = as_score(search, scores)
    return scores, error


@triton.jit
def rounded_column(search: Search, column: tensor) -> tensor:
    """One coordinate of the queries, for the narrow filter."""
    step = tl.cast(search.queries.n_tiles, tl.int64) * search.tile
    return tl.load(search.queries.rounded + column * step + query_positions(search))


@triton.jit
def add_rounded_gap(search: Search, total: tensor, gap: tensor) -> tensor:
    return tl.fma(gap, gap, total) if search.term == SQUARED else add_gap(total, gap, search.term)


@triton.jit
def as_score(search: Search, rdists: tensor) -> tensor:
    """Scores are squared distances in any norm, so that one error bound serves all."""
    return rdists if search.term == SQUARED else rdists * rdists


@triton.jit
def filter_distance(search: Search, rdists: tensor) -> tensor:
    """Float64 rdists as distances in the filter's units."""
    if search.term == SQUARED:
        distances = scaled_distance(rdists, search.scale)
    else:
        distances = (rdists * search.scale).to(tl.float32)
    return distances


@triton.jit
def narrow_error_bound(search: Search) -> ErrorBound:
    norms = tl.zeros((search.tile,), tl.float32)
    for column in range(search.d):
        norms = add_rounded_gap(search, norms, rounded_column(search, column))
    return error_bound(as_score(search, norms), search.d, tl.zeros((), tl.float32), False)


@triton.jit
def _product_scores(search: Search, first: tensor) -> tuple[tensor, ErrorBound]:
    """Centering on a query makes their error scale with the tile's extent."""
    width = tl.cdiv(search.d, STEP) * STEP
    # One 64-bit base for each tile, and 32-bit offsets inside it, spare many registers.
    x = search.queries.rounded + tl.program_id(0).to(tl.int64) * search.tile * width
    y = search.targets.rounded + first * width
    columns = tl.arange(0, STEP)[None, :]
    offsets = tl.arange(0, search.tile)[:, None] * width + columns
    products = tl.zeros((search.tile, search.tile), tl.float32)
    x_norms = tl.zeros((search.tile,), tl.float32)
    y_norms, origin_squares = x_norms, tl.zeros((1, STEP), tl.float32)
    for start in range(0, width, STEP):
        origin = tl.load(x + (search.tile // 2 * width + start) + columns)
        a = (tl.load(x + start + offsets) - origin).to(tl.float16)
        b = (tl.load(y + start + offsets) - origin).to(tl.float16)
        products = tl.dot(a, tl.trans(b), products)
        x_norms += tl.sum(a.to(tl.float32) * a.to(tl.float32), 1)
        y_norms += tl.sum(b.to(tl.float32) * b.to(tl.float32), 1)
        origin_squares = tl.fma(origin, origin, origin_squares)
    # Both rows were rounded to float32 before this origin was taken off.
    floor = tl.sqrt(tl.sum(tl.sum(origin_squares, 1), 0)) * 2.0**-22
    scores = tl.fma(products, -2.0, x_norms[:, None] + y_norms[None, :])
    return tl.trans(scores), error_bound(x_norms, search.d, floor, True)


@triton.jit
def score_limit(search: Search, bound: tensor, error: ErrorBound) -> tensor:
    """The greatest score of a pair whose rdist is within `bound`. A negative bound admits none."""
    if search.filtered:
        limit = score_above(filter_distance(search, bound), error)
        bound = tl.where(bound >= 0, limit, -INFINITY)
    return bound


@triton.jit
def within_limit(search: Search, first: tensor, needed: tensor) -> tensor:
    """Which of the `needed` pairs have an rdist of at most the limit."""
    if search.filtered:
        scores, error = tile_scores(search, first)
        radius = filter_distance(search, search.limit)
        near = needed & (scores <= score_above(radius, error)[None, :])
        doubtful = near & (scores >= score_below(radius, error)[None, :])
        lanes = tl.arange(0, search.depth)[:, None]
        pick = first_of(doubtful)
        while any_of(pick < search.depth):
            rdists = paired_rdists(search, first + pick, pick < search.depth)
            near &= lanes != tl.where(rdists > search.limit, pick, -1)[None, :]
            pick = first_of(doubtful & (lanes > pick[None, :]))
    else:
        near = needed & (tile_rdists(search, first) <= search.limit)
    return near


@triton.jit
def _column_rdists(search: Search, queries: tensor, targets: tensor) -> tensor:
    x, x_step = search.queries.data + queries, search.queries.n_tiles * search.tile
    y, y_step = search.targets.data + targets, search.targets.n_tiles * search.tile
    return compute_rdists(x, x_step, y, y_step, search.d, search.p, search.term)
