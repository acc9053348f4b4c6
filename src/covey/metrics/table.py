"""The contingency table of two partitions, as its occupied cells: never more than the rows."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import array_api_compat as compat
from scipy import sparse

from covey.data.containers import as_array
from covey.data.labels import as_labels, find_groups, groups_on_device, tally
from covey.data.rows import check_shape
from covey.ops import Array, namespace
from covey.ops.arrays import current_device, move, to_working_device


class Table(NamedTuple):
    """Cell i holds the ``counts[i]`` rows of class ``classes[i]`` in cluster ``clusters[i]``."""

    classes: Array
    clusters: Array
    counts: Array
    class_sizes: Array
    cluster_sizes: Array
    n: Any
    home: tuple[Any, Any]  # the namespace and device of the user's input

    @property
    def xp(self) -> Any:
        return namespace(self.counts)

    @property
    def shape(self) -> tuple[int, int]:
        return self.class_sizes.shape[0], self.cluster_sizes.shape[0]

    @property
    def is_matching(self) -> bool:
        """Whether the two partitions are the same."""
        return self.shape == (self.counts.shape[0],) * 2

    def transposed(self) -> "Table":
        return self._replace(
            classes=self.clusters,
            clusters=self.classes,
            class_sizes=self.cluster_sizes,
            cluster_sizes=self.class_sizes,
        )

    def to_output(self, array: Array) -> Array:
        return move(array, *self.home)


@contextmanager
def read_table(labels_true: Any, labels_pred: Any) -> Iterator[Table]:
    """The table of a user's labels. If only one of the two is on a device, it is made there."""
    true, pred = as_labels(labels_true, "labels_true"), as_labels(labels_pred, "labels_pred")
    n = true.shape[0]
    if pred.shape[0] != n:
        raise ValueError(f"labels_true has {n} labels, but labels_pred has {pred.shape[0]}.")
    leader = true if compat.is_numpy_array(pred) else pred
    home = namespace(leader), compat.device(leader)
    like = to_working_device(leader, None)
    with current_device(like):
        if leader is true:
            classes = find_groups(like, "labels_true")
            clusters = groups_on_device(pred, "labels_pred", classes.codes)
        else:
            clusters = find_groups(like, "labels_pred")
            classes = groups_on_device(true, "labels_true", clusters.codes)
        cells, counts = tally(classes.codes * clusters.k + clusters.codes)
        places = cells // clusters.k, cells % clusters.k
        yield Table(*places, counts, classes.sizes, clusters.sizes, n, home)


@contextmanager
def read_counts(contingency: Any) -> Iterator[Table]:
    """A user's own table, dense or sparse. Its counts are float64, and it may have empty lines."""
    if sparse.issparse(contingency):
        matrix = sparse.csr_array(contingency, dtype=float, copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    else:
        matrix = to_working_device(as_array(contingency, "contingency"), None)
    check_shape(tuple(matrix.shape), "contingency", most_columns=math.inf)
    with current_device(matrix):
        xp = namespace(matrix)
        if sparse.issparse(matrix):
            places, counts = matrix.tocoo().coords, matrix.data
        else:
            matrix = xp.astype(matrix, xp.float64)
            places, counts = xp.nonzero(matrix), matrix[matrix != 0]
        n = float(xp.sum(counts))
        if not 0 < n < math.inf or bool(xp.min(counts) < 0):
            raise ValueError("contingency must hold counts: finite, none negative, not all zero.")
        margins = xp.sum(matrix, axis=1), xp.sum(matrix, axis=0)
        yield Table(places[0], places[1], counts, *margins, n, (xp, counts.device))
