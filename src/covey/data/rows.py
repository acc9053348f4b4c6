"""Checked rows, with their weights and the backend that works on them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, NoReturn

import array_api_compat as compat
from scipy import sparse

from covey.data.containers import as_array, as_floats, place
from covey.ops import (
    Array,
    Backend,
    DenseBackend,
    SumGrid,
    ValueRange,
    backend_for,
    namespace,
    portable,
    to_host,
)
from covey.ops.arrays import (
    contiguous,
    coordinate_order,
    device_memory,
    is_on_cuda,
    move,
)
from covey.ops.dispatch import take_rows

# Inside these limits a weighted sum of squares neither overflows nor vanishes in float64.
LARGEST, SMALLEST = 1e100, 1e-100
MOST_ROWS, MOST_COLUMNS = 2**31 - 2**16, 1_000_000


@dataclass(frozen=True)
class Rows:
    """Finite float32 or float64 rows on their working device."""

    X: Array
    value_range: ValueRange
    dense_ops: DenseBackend
    home: tuple[Any, Any]  # the namespace and device of the user's input
    single: bool = False  # whether that was float32, which large results then are too
    weights: Array | None = None
    # For a block: where it starts, and the part of the memory budget that its cache may take.
    first: int = 0
    share: float = 1.0
    cache: dict[Any, Any] = field(default_factory=dict, init=False, compare=False)

    @property
    def ops(self) -> Backend:
        """The primitives for the layout of `X`."""
        return self.dense_ops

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

    def __reduce__(self) -> tuple[Any, ...]:
        # Blocks travel between Dask's workers, and a backend or a namespace cannot be pickled.
        return rebuild, (self.X, self.value_range, self.single, self.weights, self.ops is portable)

    def to_device(self, array: Array, dtype: Any = None) -> Array:
        """`array` on the rows' device."""
        array = move(array, self.xp, self.device)
        return contiguous(array, array.dtype if dtype is None else dtype)

    def to_output(self, array: Array) -> Array:
        """`array` with the type and device of the user's input."""
        if compat.is_dask_array(array):
            goes_back = is_on_cuda(array._meta) and compat.is_numpy_namespace(self.home[0])
            return array.map_blocks(to_host, meta=to_host(array._meta)) if goes_back else array
        return array if sparse.issparse(array) else move(array, *self.home)

    def arange(self, n: int) -> Array:
        return self.xp.arange(n, dtype=self.xp.int64, device=self.device)

    def map(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        """``function(block, *args)`` for each block of the rows, wherever they are.

        The function's result may not depend on the block's `cache`, which can be lost at any time.
        """
        return [function(self, *args)]

    def map_sum(self, function: Callable[..., Any], *args: Any) -> Any:
        """The sum of `map`'s results."""
        return function(self, *args)

    def map_concat(self, function: Callable[..., Any], *args: Any) -> Array:
        """`map`'s results end to end. For a Dask array they stay on the workers."""
        return function(self, *args)

    def table(self, function: Callable[..., Any], width: int, *args: Any) -> Array:
        """`map_concat` as a result of `width` floats a row. `function` takes their type last."""
        dtype = self.xp.float32 if self.single else self.xp.float64
        if not self.is_distributed:
            self.check_room(self.n * width, dtype, "Give a block of X at a time")
        return self.to_output(self.map_concat(function, *args, dtype))

    @property
    def is_distributed(self) -> bool:
        """Whether `map_concat` leaves its results on Dask's workers."""
        return False

    def blocks(self) -> Iterator["Rows"]:
        """The blocks in order, brought here, for methods that are sequential."""
        yield self

    def mapped(self, transform: Callable[["Rows"], "Rows"]) -> "Rows":
        """The rows after a transform that treats each row alone."""
        return transform(self)

    def only(self, indices: Array) -> "Rows":
        """The rows at rising `indices`, left where they are."""
        return self.take(indices)

    def take(self, indices: Array) -> "Rows":
        """Some rows, in memory."""
        weights = None if self.weights is None else self.xp.take(self.weights, indices)
        X = self.X[indices] if sparse.issparse(self.X) else take_rows(self.X, indices)
        return replace(self, X=X, weights=weights)

    def batches(self, indices: Array, size: int) -> Iterator["Rows"]:
        """`take`, `size` rows at a time."""
        return (self.take(indices[i : i + size]) for i in range(0, indices.shape[0], size))

    def values_at(self, indices: Array) -> Array:
        """The given rows, as float64."""
        return self.xp.astype(self.take(indices).X, self.xp.float64, copy=False)

    def stored(self, values: Array) -> Array:
        """The inverse of `values_at`."""
        return self.xp.astype(values, self.X.dtype, copy=False)

    def holding(self, values: Array, weights: Array | None = None) -> "Rows":
        """Rows in memory from what `values_at` gave."""
        return Rows(
            self.stored(values), self.value_range, self.dense_ops, self.home, self.single, weights
        )

    def with_values(self, X: Array) -> "Rows":
        """The same rows after a transform."""
        X = contiguous(X, X.dtype)
        return replace(self, X=X, value_range=self.ops.value_range(X))

    def is_nonzero(self) -> Array:
        return self.xp.any(self.X != 0, axis=1)

    def coordinate_order(self) -> Array:
        """The order of the rows by their first column, then their second, and so on."""
        return coordinate_order(self.X)

    def drop_zero_weights(self) -> "Rows":
        """The rows whose weight is not zero."""
        if self.weights is None:
            return self
        kept = self.xp.nonzero(self.weights > 0)[0]
        return self if kept.shape[0] == self.n else self.only(kept)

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

    def sum_grid(self, value_range: ValueRange | None = None) -> SumGrid:
        """The grids on which weighted sums are exact: of these rows, or in `value_range`."""
        weights = None if self.weights is None else portable.value_range(self.weights[:, None])
        return SumGrid.for_rows(self.n, value_range or self.value_range, weights)


def rebuild(
    X: Array,
    value_range: ValueRange,
    single: bool,
    weights: Array | None = None,
    is_portable: bool = False,
) -> Rows:
    """Rows that have been checked already."""
    # A worker unpickles rows outside the `config_context` that their tasks run in.
    ops = portable if is_portable else backend_for(X)
    return Rows(X, value_range, ops, (namespace(X), X.device), single, weights)


def read_more_rows(values: Any, rows: Rows, name: str) -> Rows:
    """Check a second set of rows, and give it the device and the backend of `rows`."""
    array = as_array(values, name)
    check_shape(tuple(array.shape), name)
    if array.shape[1] != rows.d:
        raise ValueError(f"X has {rows.d} features, but {name} has {array.shape[1]}.")
    single = array.dtype == namespace(array).float32
    more = replace(rows, single=single, weights=None).with_values(as_floats(rows.to_device(array)))
    check_values(more.X, more.value_range, name)
    return more


def read_array(values: Any, rows: Rows, name: str, shape: tuple[int | None, ...]) -> Array:
    """Check a user's further array, and give it as float64 on the rows' device.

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
    array = rows.to_device(as_floats(array), rows.xp.float64)
    check_values(array, portable.value_range(rows.xp.reshape(array, (found[0], -1))), name)
    return array


def attach_weights(rows: Rows, sample_weight: Any) -> Rows:
    return replace(rows, weights=read_weights(sample_weight, rows, rows.n))


def read_weights(sample_weight: Any, rows: Rows, n: int) -> Array | None:
    """A user's `n` weights on the rows' device: none negative, not all 0, and None if all are 1."""
    xp = rows.xp
    if isinstance(sample_weight, Real):
        sample_weight = xp.full(n, float(sample_weight), dtype=xp.float64, device=rows.device)
    weights = read_array(sample_weight, rows, "sample_weight", (n,))
    least, most = to_host(xp.stack([xp.min(weights), xp.max(weights)]))
    if least < 0:
        row = int(xp.argmin(weights))
        raise ValueError(f"sample_weight must not be negative, but is {least} at row {row}.")
    if most < SMALLEST:
        raise ValueError(f"sample_weight is zero, or below {SMALLEST:g}, for every row.")
    return None if least == most == 1 else weights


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


def check_values(
    array: Array, value_range: ValueRange, name: str, columns: Any = None, first_row: int = 0
) -> None:
    if value_range.largest <= LARGEST:
        return
    xp = namespace(array)
    limit = min(LARGEST, float(xp.finfo(array.dtype).max))
    flat = xp.reshape(array, (-1,))
    first = int(xp.argmin(xp.astype(xp.abs(flat) <= limit, xp.int8)))
    value = float(flat[first])
    row, column = divmod(first, math.prod(array.shape[1:]))
    index = (first_row + row, column)[: array.ndim]
    where = place(index, None if columns is None else list(columns))
    refuse_value(value, name, where)


def refuse_value(value: float, name: str, where: str) -> NoReturn:
    if math.isfinite(value):
        raise ValueError(f"{name} has {value:g} at {where}; the limit is {LARGEST:g}. Rescale it.")
    raise ValueError(f"{name} contains {'NaN' if math.isnan(value) else 'infinity'} at {where}.")
