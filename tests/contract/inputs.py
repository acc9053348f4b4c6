"""The same rows in every ordinary container, and rows that must be refused."""

import numpy as np
import pandas as pd
import polars as pl

from tests import reference

X = reference.lattice(120, 9, size=12)
NAMES = list("abcdefghi")


def unaligned(X):
    raw = np.zeros(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    raw[:] = X
    return raw


FORMS = {
    "list": np.ndarray.tolist,
    "tuples": lambda X: tuple(map(tuple, X)),
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "backward": lambda X: X[::-1].copy()[::-1],
    "big-endian": lambda X: X.astype(">f4"),
    "unaligned": unaligned,
    "masked": np.ma.masked_array,
    "pandas": lambda X: pd.DataFrame(X, columns=NAMES).astype({"a": int, "b": "Int8", "c": "f2"}),
    "polars": lambda X: pl.DataFrame(X, schema=NAMES).cast({"a": pl.UInt8, "b": pl.Float32}),
} | {
    dtype: lambda X, dtype=dtype: X.astype(dtype)
    for dtype in ["float16", "float32", "longdouble", "int8", "uint16", "int32", "uint64", "object"]
}


def spoiled(value):
    rows = X.copy()
    rows[5, 2] = value
    return rows


BAD_ROWS = [
    (spoiled(np.nan), "NaN at row 5, column 2"),
    (spoiled(-np.inf).astype(np.float32), "infinity at row 5, column 2"),
    (spoiled(1e200), r"1e\+200 at row 5, column 2; the limit"),
    (X * 1e-200, "below 1e-100"),
    (pd.DataFrame(spoiled(np.nan), columns=NAMES), "NaN at row 5, column 'c'"),
    (pd.DataFrame(spoiled(np.nan), columns=NAMES).astype("Int64"), "NaN.* at row 5, column 'c'"),
    (pl.DataFrame({"a": [1, None], "b": [1, 2]}), "NaN at row 1, column 'a'"),
    (np.ma.masked_invalid(spoiled(np.nan)), "masked value at row 5, column 2"),
    (pd.DataFrame({"a": [1, 2], "zip": ["02139", "10001"]}), "text '02139' at row 0, column 'zip'"),
    (pl.DataFrame({"a": [1, 2], "city": ["Oslo", "Bern"]}), "text 'Oslo' at row 0, column 'city'"),
    (pd.DataFrame({"a": [1], "day": pd.to_datetime(["2020-01-01"])}), "column 'day'"),
    (pl.DataFrame({"a": [1], "day": np.array(["2020-01-01"], "M8[D]")}), "column 'day'"),
    ([[1, 2], [3, "4"]], "text '4' at row 1, column 1"),
    ([[1, 2], [3]], "rows of equal length"),
    (X * 1j, "Complex"),
    (X[0], r"2D array, but has shape \(9,\)"),
    (X[None], r"2D array, but has shape \(1, 120, 9\)"),
    (X[:0], "empty: 0 sample"),
    (X[:, :0], "empty: 0 feature"),
    (np.broadcast_to(np.int8(0), (2**32, 1)), "4,294,967,296 samples, and the limit"),
]
