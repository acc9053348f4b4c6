"""Reading rows together with the metric that they will be measured by."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, cast

from scipy import sparse

from covey.data import Rows, read_rows
from covey.data.containers import as_array, place
from covey.data.graphs import read_graph
from covey.data.rows import read_more_rows, with_weights
from covey.distances.metric import Metric, settle_metric
from covey.ops.contract import GivenBackend, Points
from covey.ops.dispatch import backend_for_distances


class Pair(NamedTuple):
    """Transformed rows to measure from and to. With one set, `targets` is `queries`."""

    queries: Rows
    targets: Rows
    metric: Metric

    @property
    def n_targets(self) -> int:
        return self.queries.d if self.metric.is_given else self.targets.n

    def arrange(self) -> tuple[Points, Points]:
        """Queries and targets, ready for a search."""
        ops = self.queries.ops
        extent = self.queries.extent.including(self.targets.extent)
        targets = ops.arrange(self.targets.X, self.metric.distance, extent)
        if self.targets is self.queries and self.n_targets == self.queries.n:
            return targets, targets
        return ops.arrange_beside(self.queries.X, targets), targets


@contextmanager
def read_measurable(
    X: Any,
    sample_weight: Any,
    metric: Any,
    *,
    job: str,
    device: Any,
    other_rows: int = 0,
    **layouts: bool,
) -> Iterator[Rows]:
    """`read_rows`, which with ``metric="precomputed"`` reads distances, dense or sparse."""
    given = _is_given(metric)
    if given and sparse.issparse(X) and job == "searches":
        yield read_graph(X, sample_weight, device)
        return
    layouts = {} if given else layouts
    with read_rows(
        X, sample_weight, job=job, device=device, other_rows=other_rows, **layouts
    ) as rows:
        if given and bool(rows.xp.min(rows.X) < 0):
            index = divmod(int(rows.xp.argmin(rows.X)), rows.d)
            raise ValueError(f"Negative values in data: a distance at {place(index)} of X.")
        yield replace(rows, ops=backend_for_distances(rows.X, job)) if given else rows


@contextmanager
def read_pair(
    X: Any,
    Y: Any,
    metric: Any,
    params: Any,
    *,
    job: str,
    device: Any,
    sample_weight: Any = None,
    symmetric_for: str | None = None,
    takes_sparse: bool = False,
) -> Iterator[Pair]:
    """The rows of `X` and, if given, `Y`. The weights belong to the targets.

    A search within one set always takes sparse rows.
    """
    if Y is not None and _is_given(metric):
        raise ValueError("With metric='precomputed', X holds the distances and Y must be None.")
    alone = Y is None or Y is X
    other = None if alone else as_array(Y, "Y")
    other_rows = 0 if other is None or other.ndim == 0 else other.shape[0]
    takes_sparse = alone and (takes_sparse or job == "searches")
    with read_measurable(
        X, None, metric, job=job, device=device, other_rows=other_rows, takes_sparse=takes_sparse
    ) as rows:
        targets = rows if other is None else read_more_rows(other, rows, "Y")
        if sample_weight is not None:
            counted = replace(rows, X=rows.X.T) if _is_given(metric) else targets
            targets = replace(targets, weights=with_weights(counted, sample_weight).weights)
        samples = [targets] if alone else [rows, targets]
        settled = settle_metric(metric, params, *samples, symmetric_for=symmetric_for)
        samples = [settled.transform(sample) for sample in samples]
        yield Pair(samples[0], samples[-1], settled)


def check_square(rows: Rows, symmetric_for: str | None = None) -> None:
    """Refuse given distances that are not between the rows of one set."""
    if rows.n != rows.d:
        raise ValueError(f"A precomputed matrix must be square, but has shape {rows.X.shape}.")
    if symmetric_for is None or sparse.issparse(rows.X):
        return
    # The tolerance admits distances that were computed by dot products in float32.
    if float(cast(GivenBackend, rows.ops).asymmetry(rows.X)) > 1e-3 * rows.extent.largest:
        raise ValueError(f"{symmetric_for} needs a symmetric matrix of distances, and X is not.")


def _is_given(metric: Any) -> bool:
    return isinstance(metric, str) and metric == "precomputed"
