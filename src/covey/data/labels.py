"""A user's labels, of any kind, as the numbers of their groups."""

from typing import Any, NamedTuple

import array_api_compat as compat
import numpy as np

from covey.data.containers import first_masked
from covey.data.rows import Rows
from covey.ops import Array, namespace
from covey.ops.arrays import move


class Groups(NamedTuple):
    """A partition of some rows. Its groups are numbered in the order of their labels."""

    codes: Array  # int64, for each row
    sizes: Array  # int64, for each group

    @property
    def n(self) -> int:
        return self.codes.shape[0]

    @property
    def k(self) -> int:
        return self.sizes.shape[0]


def as_labels(labels: Any, name: str) -> Array:
    """`labels` as a flat array, in its own library. Only NumPy's can hold anything but numbers."""
    if compat.is_dask_array(labels):
        raise TypeError(f"{name} is a Dask array, but labels in memory are required.")
    if index := first_masked(labels):
        raise ValueError(f"{name} has a missing value at row {index[0]}.")
    array = labels
    if isinstance(labels, np.ndarray) or not compat.is_array_api_obj(labels):
        array = np.asarray(labels)
        # NumPy turns the numbers and NaN in a list into text, if there is text beside them.
        if array.dtype.kind == "U" and isinstance(labels, list | tuple):
            array = np.asarray(labels, dtype=object)
    if array.ndim != 1:
        raise ValueError(f"{name} must be 1D, but has shape {tuple(array.shape)}.")
    if array.shape[0] == 0:
        raise ValueError(f"{name} is empty.")
    return array


def find_groups(labels: Array, name: str) -> Groups:
    """The groups of rows with equal labels, from what `as_labels` gives."""
    if isinstance(labels, np.ndarray) and labels.dtype.kind not in "biuf":
        labels = _ranks(labels.tolist(), name)
    xp = namespace(labels)
    if not xp.isdtype(labels.dtype, "real floating"):
        # The largest unsigned labels would wrap, and so lose their order.
        labels = labels if labels.dtype == xp.uint64 else xp.astype(labels, xp.int64, copy=False)
    elif bool(xp.any(missing := xp.isnan(labels))):
        raise ValueError(f"{name} has a missing value at row {int(xp.nonzero(missing)[0][0])}.")
    values, sizes = tally(labels)
    if labels.dtype == xp.int64 and int(values[-1]) - int(values[0]) == values.shape[0] - 1:
        return Groups(labels - values[0], sizes)
    return Groups(xp.astype(xp.searchsorted(values, labels), xp.int64, copy=False), sizes)


def read_groups(labels: Any, rows: Rows) -> Groups:
    """The groups that a user's labels make of `rows`, on their device."""
    array = as_labels(labels, "labels")
    if array.shape[0] != rows.n:
        raise ValueError(f"X has {rows.n} rows, but there are {array.shape[0]} labels.")
    return groups_on_device(array, "labels", rows.arange(0))


def groups_on_device(labels: Array, name: str, like: Array) -> Groups:
    """`find_groups`, on the device of `like`."""
    xp, device = namespace(like), compat.device(like)
    if isinstance(labels, np.ndarray):
        return Groups(*(move(array, xp, device) for array in find_groups(labels, name)))
    return find_groups(move(labels, xp, device), name)


def tally(values: Array) -> tuple[Array, Array]:
    """The distinct values in rising order, which `unique_counts` does not promise, and counts."""
    xp = namespace(values)
    values = xp.sort(values, stable=False)
    ends = run_ends(values)
    return xp.take(values, ends - 1), ends - xp.concat([xp.zeros_like(ends[:1]), ends[:-1]])


def run_ends(values: Array) -> Array:
    """The int64 position after each run of equal values."""
    xp = namespace(values)
    last = xp.ones(1, dtype=xp.bool, device=compat.device(values))
    changes = xp.concat([values[1:] != values[:-1], last])
    return xp.astype(xp.nonzero(changes)[0], xp.int64, copy=False) + 1


def _ranks(labels: list[Any], name: str) -> np.ndarray:
    """Each label's place among the distinct ones. Hashing text is quicker than sorting it."""
    distinct = set(labels)
    for label in distinct:
        if label is None or type(label).__name__ == "NAType" or label != label:
            row = next(row for row, other in enumerate(labels) if other is label)
            raise ValueError(f"{name} has a missing value at row {row}.")
    try:
        ranks = {label: rank for rank, label in enumerate(sorted(distinct))}
    except TypeError as error:
        raise TypeError(f"{name} mixes labels that have no common order: {error}") from error
    return np.fromiter(map(ranks.__getitem__, labels), np.int64, len(labels))
