"""Checked rows, with their weights and the backend that works on them."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import array_api_compat as compat
from scipy import sparse

from covey.data.containers import as_array, as_floats, place
from covey.ops import Array, Backend, Extent, SumGrid, backend_for, namespace, portable, to_host
from covey.ops.arrays import (
    check_device,
    contiguous,
    current_device,
    device_memory,
    move,
    to_working_device,
)

# Inside these limits a weighted sum of squares neither overflows nor vanishes in float64.
LARGEST, SMALLEST = 1e100, 1e-100
MOST_ROWS, MOST_COLUMNS = 2**31 - 2**16, 1_000_000
BLOCK_ROWS = 2**27


@dataclass(frozen=True)
class Rows:
    """Finite float32 or float64 rows on their working device."""

    X: Array
    extent: Extent
    ops: Backend
    home: tuple[Any, Any]  # the namespace and device of the user's input
    single: bool = False  # whether that was float32, which large results then are too
    weights: Array | None = None

    @property
    def n(self) -> int:
        return self.X.shape[0]

    @property
    def d(self) -> int:
        return self.X.shape[1]

    @property
    def xp(self) -> Any:
        return namespace(self.X)

    @property
    def device(self) -> Any:
        return getattr(self.X, "device", "cpu")

    def beside(self, array: Array, dtype: Any = None) -> Array:
        """`array` on the rows' device."""
        array = move(array, self.xp, self.device)
        return contiguous(array, array.dtype if dtype is None else dtype)

    def result(self, array: Array) -> Array:
        """`array` with the type and device of the user's input."""
        return array if sparse.issparse(array) else move(array, *self.home)

    def arange(self, n: int) -> Array:
        return self.xp.arange(n, dtype=self.xp.int64, device=self.device)

    def values_at(self, indices: Array) -> Array:
        """The given rows, as float64."""
        return self.xp.astype(self.xp.take(self.X, indices, axis=0), self.xp.float64, copy=False)

    def take(self, indices: Array) -> "Rows":
        weights = None if self.weights is None else self.xp.take(self.weights, indices)
        X = self.X[indices] if sparse.issparse(self.X) else self.xp.take(self.X, indices, axis=0)
        return replace(self, X=X, weights=weights)

    def with_values(self, X: Array) -> "Rows":
        """The same rows after a transform."""
        X = contiguous(X, X.dtype)
        return replace(self, X=X, extent=self.ops.extent(X))

    def with_weight(self) -> "Rows":
        """The rows whose weight is not zero."""
        if self.weights is None:
            return self
        kept = self.xp.nonzero(self.weights > 0)[0]
        return self if kept.shape[0] == self.n else self.take(kept)

    def blocks(self) -> list["Rows"]:
        """The rows in consecutive blocks, for methods that add up the blocks' small results."""
        spans = (slice(i, min(i + BLOCK_ROWS, self.n)) for i in range(0, self.n, BLOCK_ROWS))
        return [
            replace(self, X=self.X[s, :], weights=None if self.weights is None else self.weights[s])
            for s in spans
        ]

    def weighted_sum(self, values: Array) -> Array:
        return self.xp.sum(values if self.weights is None else values * self.weights)

    def check_room(self, numbers: int, dtype: Any, advice: str) -> None:
        """Refuse a result that cannot fit on the device, before any of it is computed."""
        size = numbers * self.xp.finfo(dtype).bits // 8
        if size > (room := device_memory(self.X)):
            raise MemoryError(
                f"This needs {size / 2**30:,.1f} GiB, and the device has {room / 2**30:,.1f} GiB. "
                f"{advice}."
            )

    def sum_grid(self) -> SumGrid:
        """The grids on which weighted sums of these rows are exact."""
        weights = None if self.weights is None else self.ops.extent(self.weights[:, None])
        return SumGrid.for_rows(self.n, self.extent, weights)


@contextmanager
def read_rows(
    X: Any,
    sample_weight: Any = None,
    *,
    job: str,
    device: Any = None,
    other_rows: int = 0,
    name: str = "X",
) -> Iterator[Rows]:
    """Check a user's rows and weights, and work on them inside a ``with`` block.

    `job` and `other_rows` go to `backend_for`.
    """
    device = check_device(device)
    array = as_array(X, name)
    check_shape(tuple(array.shape), name)
    home = namespace(array), compat.device(array)
    single = array.dtype == home[0].float32
    array = to_working_device(array, device)
    with current_device(array):
        array = as_floats(array)
        ops = backend_for(array, job, other_rows)
        extent = ops.extent(array)
        _check_values(array, extent, name, getattr(X, "columns", None))
        if 0 < extent.largest < SMALLEST:
            raise ValueError(f"All of {name} is below {SMALLEST:g} in size. Rescale it.")
        rows = Rows(array, extent, ops, home, single)
        yield rows if sample_weight is None else with_weights(rows, sample_weight)


def read_more_rows(values: Any, rows: Rows, name: str) -> Rows:
    """Check a second set of rows, and give it the device and the backend of `rows`."""
    array = as_array(values, name)
    check_shape(tuple(array.shape), name)
    if array.shape[1] != rows.d:
        raise ValueError(f"X has {rows.d} features, but {name} has {array.shape[1]}.")
    single = array.dtype == namespace(array).float32
    more = replace(rows, single=single, weights=None).with_values(as_floats(rows.beside(array)))
    _check_values(more.X, more.extent, name)
    return more


def read_array(values: Any, rows: Rows, name: str, shape: tuple[int | None, ...]) -> Array:
    """Check a user's further array, and give it as float64 beside `rows`.

    None in `shape` stands for any length but 0.
    """
    array = as_array(values, name)
    found = tuple(array.shape)
    fits = (
        size > 0 if want is None else size == want for size, want in zip(found, shape, strict=True)
    )
    if len(found) != len(shape) or not all(fits):
        wanted = str(shape).replace("None", "any")
        raise ValueError(f"{name} must have shape {wanted}, but has shape {found}.")
    array = rows.beside(as_floats(array), rows.xp.float64)
    _check_values(array, portable.extent(rows.xp.reshape(array, (found[0], -1))), name)
    return array


def with_weights(rows: Rows, sample_weight: Any) -> Rows:
    """`rows` with a user's weights, which are counts: none negative, and not all zero."""
    xp = rows.xp
    if isinstance(sample_weight, Real):
        sample_weight = xp.full(rows.n, float(sample_weight), dtype=xp.float64, device=rows.device)
    weights = read_array(sample_weight, rows, "sample_weight", (rows.n,))
    least, most = to_host(xp.stack([xp.min(weights), xp.max(weights)]))
    if least < 0:
        row = int(xp.argmin(weights))
        raise ValueError(f"sample_weight must not be negative, but is {least} at row {row}.")
    if most < SMALLEST:
        raise ValueError(f"sample_weight is zero, or below {SMALLEST:g}, for every row.")
    return rows if least == most == 1 else replace(rows, weights=weights)


def check_shape(shape: tuple[int, ...], name: str, most_columns: float = MOST_COLUMNS) -> None:
    if len(shape) != 2:
        hint = (
            f" Reshape your data: {name}.reshape(-1, 1) is one feature." if len(shape) == 1 else ""
        )
        raise ValueError(f"{name} must be a 2D array, but has shape {shape}.{hint}")
    for size, most, what in zip(
        shape, (MOST_ROWS, most_columns), ("sample", "feature"), strict=True
    ):
        if size == 0:
            raise ValueError(
                f"{name} is empty: 0 {what}(s) (shape={shape}) while a minimum of 1 is required."
            )
        if size > most:
            raise ValueError(f"{name} has {size:,} {what}s, and the limit is {most:,}.")


def _check_values(array: Array, extent: Extent, name: str, columns: Any = None) -> None:
    if extent.largest <= LARGEST:
        return
    xp = namespace(array)
    limit = min(LARGEST, float(xp.finfo(array.dtype).max))
    flat = xp.reshape(array, (-1,))
    first = int(xp.argmin(xp.astype(xp.abs(flat) <= limit, xp.int8)))
    value = float(flat[first])
    index = divmod(first, math.prod(array.shape[1:]))[: array.ndim]
    where = place(index, None if columns is None else list(columns))
    if math.isfinite(value):
        raise ValueError(f"{name} has {value:g} at {where}; the limit is {LARGEST:g}. Rescale it.")
    raise ValueError(f"{name} contains {'NaN' if math.isnan(value) else 'infinity'} at {where}.")
