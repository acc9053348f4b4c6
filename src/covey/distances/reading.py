"""Reading rows together with the metric that they will be measured by."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from scipy import sparse

from covey.data import Rows, read_rows
from covey.data.containers import as_array
from covey.data.graphs import read_graph
from covey.data.rows import attach_weights, read_more_rows
from covey.distances.duplicates import first_duplicates
from covey.distances.metric import Metric, settle_metric
from covey.distances.precomputed import check_square as check_square
from covey.distances.precomputed import with_both_triangles, without_rounding_below_zero
from covey.ops import Job
from covey.ops.contracts import SearchIndex
from covey.ops.dispatch import backend_for_distances


class Pair(NamedTuple):
    """Transformed rows to measure from and to. With one set, `targets` is `queries`."""

    queries: Rows
    targets: Rows
    metric: Metric

    @property
    def n_targets(self) -> int:
        return self.queries.d if self.metric.is_precomputed else self.targets.n

    def build_index(self) -> tuple[SearchIndex, SearchIndex]:
        """Queries and targets, ready for a search."""
        ops = self.queries.ops
        value_range = self.queries.value_range.including(self.targets.value_range)
        targets = ops.build_index(self.targets.X, self.metric.distance, value_range)
        if self.targets is self.queries and self.n_targets == self.queries.n:
            return targets, targets
        return ops.index_queries(self.queries.X, targets), targets

    def index_for_lists(self, k: int, enough: int = 0) -> tuple[SearchIndex, SearchIndex]:
        """`build_index`, for lists of `k` targets, or of as many as weigh `enough`."""
        (queries, targets), rows = self.build_index(), self.targets
        kept = first_duplicates(rows, self.metric.distance, rows.arange(rows.n), k, enough)
        return queries, targets if kept.shape[0] == rows.n else rows.ops.subset(targets, kept)


@contextmanager
def read_measurable(
    X: Any,
    sample_weight: Any,
    metric: Any,
    *,
    job: Job,
    device: Any,
    other_rows: int = 0,
    **layouts: bool,
) -> Iterator[Rows]:
    """`read_rows`, which with ``metric="precomputed"`` reads distances, dense or sparse."""
    given = _is_precomputed(metric)
    if given and sparse.issparse(X) and job == Job.SEARCHES:
        yield without_rounding_below_zero(read_graph(X, sample_weight, device))
        return
    # To a search, an infinite distance is an unknown one, as a pair that a graph leaves out is.
    layouts = {"takes_infinity": job == Job.SEARCHES} if given else layouts
    with read_rows(
        X, sample_weight, job=job, device=device, other_rows=other_rows, **layouts
    ) as rows:
        if given:
            rows = replace(
                without_rounding_below_zero(rows), dense_ops=backend_for_distances(rows.X, job)
            )
        yield with_both_triangles(rows) if given and not other_rows else rows


@contextmanager
def read_pair(
    X: Any,
    Y: Any,
    metric: Any,
    params: Any,
    *,
    job: Job,
    device: Any,
    sample_weight: Any = None,
    symmetric_for: str | None = None,
    takes_sparse: bool = False,
) -> Iterator[Pair]:
    """The rows of `X` and, if given, `Y`. The weights belong to the targets.

    A search within one set always takes sparse rows.
    """
    if Y is not None and _is_precomputed(metric):
        raise ValueError("With metric='precomputed', X holds the distances and Y must be None.")
    alone = Y is None or Y is X
    other = None if alone else as_array(Y, "Y")
    other_rows = 0 if other is None or other.ndim == 0 else other.shape[0]
    takes_sparse = alone and (takes_sparse or job == Job.SEARCHES)
    with read_measurable(
        X, None, metric, job=job, device=device, other_rows=other_rows, takes_sparse=takes_sparse
    ) as rows:
        targets = rows if other is None else read_more_rows(other, rows, "Y")
        if sample_weight is not None:
            counted = replace(rows, X=rows.X.T) if _is_precomputed(metric) else targets
            targets = replace(targets, weights=attach_weights(counted, sample_weight).weights)
        samples = [targets] if alone else [rows, targets]
        settled = settle_metric(metric, params, *samples, symmetric_for=symmetric_for)
        samples = [settled.transform(sample) for sample in samples]
        yield Pair(samples[0], samples[-1], settled)


def _is_precomputed(metric: Any) -> bool:
    return isinstance(metric, str) and metric == "precomputed"
