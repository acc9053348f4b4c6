"""From a user's rows and metric to a `Space`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from scipy import sparse

from covey.data import Rows, read_rows
from covey.data.containers import as_array, as_floats
from covey.data.graphs import read_graph
from covey.data.rows import attach_weights, read_more_rows
from covey.data.sparse_rows import SparseRows, read_sparse
from covey.distances.coordinates import Coordinates
from covey.distances.metric import Metric, is_precomputed, settle_metric
from covey.distances.precomputed import Precomputed
from covey.distances.space import Space
from covey.distances.validation import (
    check_square,
    with_both_triangles,
    without_rounding_below_zero,
)
from covey.ops import Array


@contextmanager
def read_space(
    X: Any,
    metric: Any,
    params: Any,
    *,
    device: Any,
    sample_weight: Any = None,
    p: Any = None,
    symmetric_for: str | None = None,
    **layouts: bool,
) -> Iterator[tuple[Rows, Space]]:
    """A user's rows as they gave them, and the space of the distances between them.

    The options are those of `read_for_metric` and `settle_metric`.
    """
    with read_for_metric(X, sample_weight, metric, device=device, **layouts) as data:
        settled = settle_metric(metric, params, data, p=p, symmetric_for=symmetric_for)
        if settled.is_precomputed:
            check_square(data, symmetric_for)
            yield data, Precomputed(data)
        else:
            yield data, Coordinates(settled.transform(data), settled)


@contextmanager
def read_two_sets(
    X: Any,
    Y: Any,
    metric: Any,
    params: Any,
    *,
    device: Any,
    is_search: bool = False,
    sample_weight: Any = None,
) -> Iterator[Space]:
    """The distances from the rows of `X` to those of `Y`, or else to its rows or columns."""
    if Y is not None and is_precomputed(metric):
        raise ValueError("With metric='precomputed', X holds the distances and Y must be None.")
    other = None if Y is None or Y is X else as_array(Y, "Y")
    takes_sparse = other is None and is_search
    with read_for_metric(
        X, None, metric, is_search=is_search, device=device, takes_sparse=takes_sparse
    ) as data:
        sets = [data] if other is None else [data, read_more_rows(other, data, "Y")]
        if sample_weight is not None and not is_precomputed(metric):  # they count in V and VI
            sets[-1] = attach_weights(sets[-1], sample_weight)
        settled = settle_metric(metric, params, *sets)
        if settled.is_precomputed:
            yield Precomputed(data, columns=None if data.n == data.d else data.arange(data.d))
        else:
            rows, *targets = map(settled.transform, sets)
            yield Coordinates(rows, settled, *targets)


@contextmanager
def read_for_metric(
    X: Any,
    sample_weight: Any,
    metric: Any,
    *,
    device: Any,
    is_search: bool = False,
    **layouts: bool,
) -> Iterator[Rows]:
    """`read_rows`, which with ``metric="precomputed"`` reads distances.

    A caller that only searches says `is_search`, and may then be given a sparse graph of them.
    """
    are_distances = is_precomputed(metric)
    if are_distances and is_search and sparse.issparse(X):
        yield without_rounding_below_zero(read_graph(X, sample_weight, device))
        return
    # To a search, an infinite distance is an unknown one, as a pair that a graph leaves out is.
    layouts = {"takes_infinity": is_search} if are_distances else layouts
    with read_rows(X, sample_weight, device=device, **layouts) as rows:
        yield with_both_triangles(without_rounding_below_zero(rows)) if are_distances else rows


class Targets(NamedTuple):
    """The rows or centers that a fitted model compares new rows with."""

    metric: Metric
    coordinates: Array | None  # before the metric's transform
    indices: Array | None = None  # among the fit's rows; for a search, rising

    def measured_from(self, block: Rows) -> Space:
        """The space from a block of rows, as `read_for_metric` gives them, to these targets."""
        if self.metric.is_precomputed:
            return Precomputed(block, columns=block.to_device(self.indices))
        if isinstance(block, SparseRows) or sparse.issparse(self.coordinates):
            block = read_sparse(block.X, None)
            points: Rows = read_sparse(self.coordinates, None)
        else:
            values = as_floats(block.to_device(self.coordinates))
            points = block.holding(block.X).with_values(values)
        return Coordinates(self.metric.transform(block), self.metric, self.metric.transform(points))
