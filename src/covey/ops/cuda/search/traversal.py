"""The traversal of the tree of boxes, which every search shares."""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from covey.ops.cuda.error_bounds import ErrorBound, score_below
from covey.ops.cuda.reductions import INFINITY, any_of, first_of
from covey.ops.cuda.search.box_tree import FAN, level_size
from covey.ops.cuda.search.pairs import (
    NO_TERM,
    Search,
    add_rounded_gap,
    as_score,
    filter_distance,
    narrow_error_bound,
    query_positions,
    rounded_column,
    score_limit,
)
from covey.ops.cuda.terms import MAXIMUM, add_gap

# A box's bound and a pair's rdist round differently, by far less than this.
BOX_ERROR = constexpr(1e-9)


@triton.jit
def traverse(
    search: Search, job: tl.tuple, state: tl.tuple, screen: constexpr, visit: constexpr
) -> tl.tuple:
    """Update `state` with the near targets. `state.bound` is each query's greatest useful rdist.

    Only nodes that may hold an rdist within it are opened, so a negative bound ends a query.

    - ``screen(search, job, state, nodes, whole, new)`` sees a group of nodes: which lie wholly
      within the limit of every query, and whether the group is new. It returns the state, and
      whether each node (axis 0) is of any more use to each query (axis 1).
    - ``visit(search, job, state, first)`` returns the state after `search.depth` targets.

    There is no stack. On the way back up, later siblings are tested again with the new bound.
    """
    tree, lanes = search.targets, tl.arange(0, FAN)
    level, group = tree.top, tl.zeros((), tl.int32)
    start = group
    base = tree.nodes - level_size(tree.n_tiles, level)
    while level <= tree.top:
        size = level_size(tree.n_tiles, level)
        ahead = (lanes >= start) & (group * FAN + lanes < size)
        nodes = (base + group * FAN).to(tl.int64) + lanes
        near, whole = _test_boxes(search, nodes, state.bound)
        state, useful = screen(search, job, state, nodes, ahead & whole, start == 0)
        wanted = useful & ahead[:, None] & near & (state.bound >= 0)[None, :]
        child = tl.min(first_of(wanted), 0)
        if level == 0:
            while child < FAN:
                first = (group * FAN + child).to(tl.int64) * search.tile
                for part in range(0, search.tile, search.depth):
                    state = visit(search, job, state, first + part)
                later = first_of(wanted & (lanes > child)[:, None])
                child = tl.min(tl.where(state.bound >= 0, later, FAN), 0)
        if child < FAN:
            level, group, start = level - 1, group * FAN + child, 0
            base -= level_size(tree.n_tiles, level)
        else:
            level, group, start, base = level + 1, group // FAN, group % FAN + 1, base + size
    return state


@triton.jit
def _test_boxes(search: Search, nodes: tensor, bound: tensor) -> tuple[tensor, tensor]:
    """Whether each node may be within each query's `bound`, and is within the limit of all."""
    if search.filtered and not search.wide:
        error = narrow_error_bound(search)
        # Outliers or a huge range can blur float32 boxes until they prune nothing.
        if any_of((bound >= 0) & (16 * error.absolute > filter_distance(search, bound))):
            near, whole = _test_exact_boxes(search, nodes, bound)
        else:
            near, whole = _test_rounded_boxes(search, nodes, bound, error)
    else:
        near, whole = _test_exact_boxes(search, nodes, bound)
    return near, whole


@triton.jit
def _test_rounded_boxes(
    search: Search, nodes: tensor, bound: tensor, error: ErrorBound
) -> tuple[tensor, tensor]:
    """A box's nearest and farthest points bracket its rounded rows, and have their error bound."""
    queries, targets = search.queries, search.targets
    least, most = tl.zeros((FAN, search.tile), tl.float32), tl.zeros((FAN,), tl.float32)
    for column in range(search.d):
        own = column * tl.cast(queries.nodes, tl.int64) + tl.program_id(0)
        corners = column * tl.cast(targets.nodes, tl.int64) + nodes
        lows, highs = (
            tl.load(targets.rounded_lows + corners),
            tl.load(targets.rounded_highs + corners),
        )
        x = rounded_column(search, column)[None, :]
        gaps = tl.maximum(tl.maximum(lows[:, None] - x, x - highs[:, None]), 0.0)
        spans = tl.maximum(
            highs - tl.load(queries.rounded_lows + own), tl.load(queries.rounded_highs + own) - lows
        )
        least, most = add_rounded_gap(search, least, gaps), add_rounded_gap(search, most, spans)
    least, most = as_score(search, least), as_score(search, most)
    inside = tl.min(score_below(filter_distance(search, search.limit), error), 0)
    return least <= score_limit(search, bound, error)[None, :], most < inside


@triton.jit
def _test_exact_boxes(search: Search, nodes: tensor, bound: tensor) -> tuple[tensor, tensor]:
    queries, targets = search.queries, search.targets
    if search.near_term == NO_TERM:
        least, most = tl.zeros((FAN, 1), tl.float64), tl.full((FAN,), INFINITY, tl.float64)
    else:
        width: constexpr = 16 if search.wide else 1
        near = tl.zeros((FAN, width), tl.float64)
        far = near
        for start in range(0, search.d, width):
            columns = (start + tl.arange(0, width)[None, :]).to(tl.int64)
            real = columns < search.d
            own, other = columns * queries.nodes + tl.program_id(0), columns * targets.nodes
            low, high = tl.load(queries.lows + own, real, 0), tl.load(queries.highs + own, real, 0)
            lows = tl.load(targets.lows + other + nodes[:, None], real, 0)
            highs = tl.load(targets.highs + other + nodes[:, None], real, 0)
            near = add_gap(near, _gap(low, high, lows, highs), search.near_term)
            if search.far_term == NO_TERM:
                far += INFINITY
            else:
                far = add_gap(far, tl.maximum(highs - low, high - lows), search.far_term)
        most = tl.max(far, 1) if search.far_term == MAXIMUM else tl.sum(far, 1)
        least = tl.sum(near, 1)[:, None] if search.wide else _least_rdists(search, nodes)
    return least * (1 - BOX_ERROR) <= bound[None, :], most * (1 + BOX_ERROR) <= search.limit


@triton.jit
def _least_rdists(search: Search, nodes: tensor) -> tensor:
    """Query by query, since a tile that spans a gap in the data has a box that prunes nothing."""
    targets, step = search.targets, tl.cast(search.queries.n_tiles, tl.int64) * search.tile
    least = tl.zeros((FAN, search.tile), tl.float64)
    for column in range(search.d):
        x = tl.load(search.queries.data + column * step + query_positions(search)[None, :])
        corners = column * tl.cast(targets.nodes, tl.int64) + nodes[:, None]
        gap = _gap(x, x, tl.load(targets.lows + corners), tl.load(targets.highs + corners))
        least = add_gap(least, gap, search.near_term)
    return least


@triton.jit
def _gap(low: tensor, high: tensor, lows: tensor, highs: tensor) -> tensor:
    below, above = lows - high, low - highs
    # There is no instruction for a float64 maximum, and absolute values are free.
    return ((below + tl.abs(below)) + (above + tl.abs(above))) * 0.5
