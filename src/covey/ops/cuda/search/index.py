"""Rows in k-d order, cut into tiles, and put under a tree of boxes."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from triton.language import constexpr

from covey.ops import contracts, portable
from covey.ops.arrays import Array, contiguous, namespace
from covey.ops.cuda.error_bounds import WIDE, scale_for
from covey.ops.cuda.runtime.card import card_of
from covey.ops.cuda.runtime.launch import Aligned, AlignedArray, blocks_of
from covey.ops.cuda.search.box_tree import bounding_box, level_sizes, summarize
from covey.ops.distance import Distance, Term
from covey.ops.exact_sums import ValueRange
from covey.ops.kd_order import Cuts, kd_order, leaves_of

# The columns that the filter's matrix product takes in one step.
STEP = constexpr(32)
_LEAF = 8  # fewer rows than a tile, since a first bound comes from the rows next to a query
_MARGIN = 64.0


class Frame(NamedTuple):
    """What all the rows of a search share."""

    distance: Distance
    cuts: Cuts
    middle: Array
    value_range: ValueRange
    filtered: bool  # by scores in low precision, before any pair is measured in float64
    wide: bool  # those scores come from the tensor cores

    @property
    def tile(self) -> int:
        return 64 if self.wide else 32


class Tiles(NamedTuple):
    """An index as kernels take it. Copies of the last point fill the last tile."""

    data: AlignedArray  # float64: by row if wide, and else by column
    rows: Array  # each point's row number
    n: int
    n_tiles: int
    lows: Array  # the corners of the tree's boxes, by column
    highs: Array
    nodes: int
    top: int  # the tree's highest level
    rounded: AlignedArray  # for the filter: float32, centered and scaled; if wide, padded to steps
    rounded_lows: Array  # the boxes of those, if the filter is narrow
    rounded_highs: Array


@dataclass
class SearchIndex:
    X: Array
    frame: Frame
    rows: Array  # the row numbers, in k-d order
    ranks: Array  # the position of each of those when they are sorted by row number
    leaves: Array  # the leaf of the k-d tree that each is in

    @cached_property
    def tiles(self) -> Tiles:
        xp, frame, n, d = namespace(self.X), self.frame, self.rows.shape[0], self.X.shape[1]
        sizes = level_sizes(n, frame.tile)
        rows = xp.take(self.rows, xp.minimum(xp.arange(sizes[0] * frame.tile), n - 1))
        values = xp.take(self.X, rows, axis=0)
        rounded = rounded_lows = rounded_highs = None
        if frame.wide:
            rounded = xp.zeros((rows.shape[0], STEP.value * blocks_of(d, STEP.value)), dtype="f4")
            rounded[:, :d] = (values - frame.middle) * scale_for(frame.value_range)
        elif frame.filtered:
            rounded = contiguous(
                ((values - frame.middle) * scale_for(frame.value_range)).T, xp.float32
            )
            rounded_lows = summarize(rounded, frame.tile, "min", axis=1)
            rounded_highs = summarize(rounded, frame.tile, "max", axis=1)
        values = contiguous(values if frame.wide else values.T, xp.float64)
        axis = 0 if frame.wide else 1
        return Tiles(
            data=Aligned(values),
            rows=xp.astype(rows, xp.int32),
            n=n,
            n_tiles=sizes[0],
            lows=summarize(values, frame.tile, "min", axis),
            highs=summarize(values, frame.tile, "max", axis),
            nodes=sum(sizes),
            top=len(sizes) - 1,
            rounded=Aligned(rounded) if frame.filtered else None,
            rounded_lows=rounded_lows,
            rounded_highs=rounded_highs,
        )

    def portable(self) -> contracts.SearchIndex:
        """The portable path's index of all of `X`."""
        return portable.build_index(self.X, self.frame.distance, self.frame.value_range)


def is_wide(term: Term, d: int) -> bool:
    return term == Term.SQUARED and d >= WIDE


def build_index(X: Array, distance: Distance, value_range: ValueRange) -> SearchIndex:
    xp, d = namespace(X), X.shape[1]
    # The second half of a KL row is logarithms, which may be infinite.
    columns = d // 2 if distance.term == Term.KL else d
    low, high = _without_outliers(X, *(end[:columns] for end in bounding_box(X)))
    order, cuts = kd_order(X[:, :columns], _LEAF)
    wide = is_wide(distance.term, d)
    filtered = wide or (distance.term.traits.tight_boxes and not card_of(X).has_fast_float64)
    frame = Frame(distance, cuts, (low + high) / 2, value_range, filtered, wide)
    return SearchIndex(X, frame, order, order, xp.arange(X.shape[0]) // _LEAF)


def _without_outliers(X: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """A bounding box, cut down to a wide margin around the middle half of a sample of the rows.

    Otherwise one outlier would move the filter's origin far from all other rows.
    """
    xp = namespace(X)
    sample = xp.sort(X[:: max(1, X.shape[0] // 64), : low.shape[0]], axis=0)
    quarter = sample.shape[0] // 4
    first, last = (xp.astype(sample[i, :], xp.float64) for i in (quarter, -1 - quarter))
    margin = xp.max(last - first) * _MARGIN
    margin = xp.where(margin > 0, margin, xp.inf)
    return xp.maximum(low, first - margin), xp.minimum(high, last + margin)


def index_queries(X: Array, index: SearchIndex) -> SearchIndex:
    xp, leaves = namespace(X), leaves_of(X, index.frame.cuts)
    order = xp.argsort(leaves)
    return SearchIndex(X, index.frame, order, order, xp.take(leaves, order))


def subset(index: SearchIndex, rows: Array) -> SearchIndex:
    xp = namespace(rows)
    places = xp.empty_like(index.rows)
    places[index.rows] = xp.arange(places.shape[0])
    places = xp.take(places, rows)
    ranks = xp.argsort(places)
    leaves = xp.take(index.leaves, xp.take(places, ranks))
    return SearchIndex(index.X, index.frame, xp.take(rows, ranks), ranks, leaves)
