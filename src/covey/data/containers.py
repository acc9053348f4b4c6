"""Lists, frames and arrays as arrays of real numbers."""

from itertools import chain
from numbers import Number
from typing import Any

import array_api_compat as compat
import numpy as np
from scipy import sparse

from covey.ops import Array, namespace
from covey.ops.dispatch import converted


def as_array(values: Any, name: str) -> Array:
    """`values` as an array of real numbers, in its own library and on its own device."""
    # Another estimator is a remedy only for the rows themselves.
    if sparse.issparse(values):
        others = " KMeans, MiniBatchKMeans, BisectingKMeans and DBSCAN take sparse coordinates."
        raise TypeError(
            f"{name} is sparse, but dense data is required here. Use {name}.toarray()."
            + (others if name == "X" else "")
        )
    if compat.is_dask_array(values):
        others = " KMeans, MiniBatchKMeans, GaussianMixture and DBSCAN fit coordinates on Dask."
        raise TypeError(
            f"{name} is a Dask array, but this needs all of its rows in one place. Use "
            f"{name}.compute()." + (others if name == "X" else "")
        )
    refuse_masked(values, name)
    if isinstance(values, np.ndarray) or not compat.is_array_api_obj(values):
        array = _as_numpy(values, name)
    elif compat.is_torch_array(values) and values.is_floating_point() and values.itemsize < 4:
        array = values.float()  # NumPy and CuPy have no bfloat16
    else:
        array = values
    if namespace(array).isdtype(array.dtype, "complex floating"):
        raise ValueError(f"Complex data not supported: {name} has dtype {array.dtype}.")
    return array


def as_floats(array: Array) -> Array:
    """`array` in C order, as float32 if that holds every value of its type, or else float64."""
    xp = namespace(array)
    if xp.isdtype(array.dtype, "bool"):
        narrow = True
    elif xp.isdtype(array.dtype, "integral"):
        narrow = xp.iinfo(array.dtype).bits <= 16
    else:
        narrow = xp.finfo(array.dtype).bits <= 32
    return converted(array, xp.float32 if narrow else xp.float64)


def place(index: Any, columns: Any = None) -> str:
    """Words for the position of one value."""
    words = [f"row {index[0]}"] if len(index) else ["its only place"]
    if len(index) > 1:
        words.append(f"column {index[1] if columns is None else repr(columns[index[1]])}")
    return ", ".join(words)


def refuse_masked(values: Any, name: str, first_row: int = 0) -> None:
    """NumPy drops a mask when it converts, and would expose the values under it."""
    if (index := first_masked(values)) is not None:
        index = (first_row + index[0], *index[1:]) if index else index
        raise ValueError(f"{name} has a masked value at {place(index)}.")


def first_masked(values: Any) -> tuple[int, ...] | None:
    """The index of the first masked value of an array, or of lists and tuples at any depth."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        return tuple(np.argwhere(values.mask)[0])
    if isinstance(values, np.ndarray) and values.dtype == object and values.ndim:
        values = values.tolist()
    if isinstance(values, list | tuple) and _holds_masked_array(values):
        for row, item in enumerate(values):
            if (index := first_masked(item)) is not None:
                return row, *index
    return None


def _holds_masked_array(items: Any) -> bool:
    """A whole level of nesting at a time, so that no Python code runs for each number."""
    kinds = set(map(type, items))
    if any(issubclass(kind, np.ma.MaskedArray) for kind in kinds):
        return True
    nested = {kind for kind in kinds if issubclass(kind, list | tuple)}
    return bool(nested) and _holds_masked_array(
        list(chain.from_iterable(item for item in items if type(item) in nested))
    )


def _as_numpy(values: Any, name: str) -> np.ndarray:
    columns = list(values.columns) if hasattr(values, "columns") else None
    # pandas would make Python objects of booleans beside floats, and of its nullable types.
    is_numeric = (
        columns and hasattr(values, "iloc") and all(t.kind in "biuf" for t in values.dtypes)
    )
    if is_numeric and values.iloc[:1].to_numpy().dtype == object:
        return values.to_numpy(dtype=np.float64, na_value=np.nan)
    try:
        array = np.asanyarray(values)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must have rows of equal length, of numbers: {error}") from error
    if isinstance(array, np.ma.MaskedArray):  # a store, such as netCDF, may convert to one
        refuse_masked(array, name)
    array = np.asarray(array)
    if array.dtype.kind in "biufc":
        if columns is not None:
            _refuse_dates(values, columns, name)
        return array
    if array.dtype.kind in "mMV":
        raise ValueError(f"{name} must hold numbers, but its dtype is {array.dtype}.")
    # NumPy would read "12" as a number, and has turned the numbers beside any text into text.
    array = np.asarray(values, dtype=object)
    odd = {kind for kind in set(map(type, array.flat)) if not issubclass(kind, Number | np.bool_)}
    for index, value in np.ndenumerate(array) if odd else ():
        if type(value) not in odd:
            continue
        where = place(index, columns)
        if value is None or type(value).__name__ == "NAType":
            raise ValueError(f"{name} has a missing value (NaN) at {where}.")
        if isinstance(value, str | bytes):
            raise ValueError(f"{name} must hold numbers, but has the text {value!r} at {where}.")
        raise TypeError(
            f"{name} has a {type(value).__name__} at {where}: each argument must be neither a "
            "string nor any other object, but a number."
        )
    return array.astype(np.float64)


def _refuse_dates(frame: Any, columns: list[Any], name: str) -> None:
    """polars turns dates that stand beside numbers into numbers, in units of its choosing."""
    for column, dtype in zip(columns, getattr(frame, "dtypes", ()), strict=False):
        if hasattr(dtype, "is_temporal") and dtype.is_temporal():
            raise ValueError(f"{name} must hold numbers, but column {column!r} is {dtype}.")
