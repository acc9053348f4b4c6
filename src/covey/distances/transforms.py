"""The row transforms that turn a metric into one of the kernels' inner loops."""

import math
from collections.abc import Callable

from covey.data import Rows
from covey.ops import Array, namespace, to_host
from covey.ops.arrays import row_blocks


def by_blocks(rows: Rows, width: int, transform: Callable[[Array], Array]) -> Rows:
    """The rows after a float64 `transform`, whose temporaries never span more than a block."""
    xp = rows.xp
    result = xp.empty((rows.n, width), dtype=xp.float64, device=rows.device)
    for block in row_blocks(rows.X, rows.n, 2 * rows.d):
        result[block, :] = transform(xp.astype(rows.X[block, :], xp.float64, copy=False))
    return rows.with_values(result)


def unit_length(X: Array) -> Array:
    """Rows scaled to length 1. A zero row stays zero."""
    xp = namespace(X)
    # A row whose squares would underflow is first lifted, by a power of two that rounds nothing.
    squares = xp.vecdot(X, X)[:, None]
    X = X * xp.where(squares < 1e-280, 2.0**600, xp.ones_like(squares))
    lengths = xp.sqrt(xp.vecdot(X, X))[:, None]
    return X / xp.where(lengths > 0, lengths, 1.0)


def directions(X: Array) -> Array:
    """Unit rows with one more column, along which the zero rows point.

    A zero row is then at a right angle to all other rows, and equal to other zero rows.
    """
    xp = namespace(X)
    X = unit_length(X)
    return xp.concat([X, xp.astype(xp.vecdot(X, X) == 0, xp.float64)[:, None]], axis=1)


def centered_directions(X: Array) -> Array:
    # Taking off the first value leaves a constant row exactly zero, which the mean alone may not.
    X = X - X[:, :1]
    return directions(X - namespace(X).mean(X, axis=1, keepdims=True))


def sets(rows: Rows) -> Rows:
    return rows.with_values(rows.xp.astype(rows.X != 0, rows.xp.float32))


def distributions(rows: Rows, with_logs: bool, name: str) -> Rows:
    """Rows scaled to sum to 1, followed by their logarithms if asked."""
    xp = rows.xp
    valid = (xp.min(rows.X, axis=1) >= 0) & (xp.max(rows.X, axis=1) > 0)
    _require(valid, f"{name} needs distributions, with no negative value and a positive sum")

    def transform(X: Array) -> Array:
        X = X / xp.sum(X, axis=1, keepdims=True)
        if not with_logs:
            return X
        logs = xp.where(X > 0, xp.log(xp.where(X > 0, X, 1.0)), -math.inf)
        return xp.concat([X, logs], axis=1)

    return by_blocks(rows, rows.d * (1 + with_logs), transform)


def on_sphere(rows: Rows, degrees: bool) -> Rows:
    """(latitude, longitude) as points of the unit sphere."""
    xp = rows.xp
    if rows.d != 2:
        raise ValueError(f"haversine needs 2 columns, latitude and longitude, but got {rows.d}.")
    # The margin admits a right angle that was rounded to float32.
    right_angle = 90.0 if degrees else math.pi / 2 + 1e-6
    valid = (xp.abs(rows.X[:, 0]) <= right_angle) & (xp.abs(rows.X[:, 1]) <= 4 * right_angle)
    if degrees:
        _require(valid, "haversine needs latitude within 90 degrees, then longitude within 360")
    else:
        _require(
            valid,
            "haversine takes latitude, then longitude, in radians. For degrees and kilometers, "
            "give unit='km' (an estimator takes metric_params={'unit': 'km'})",
        )

    def transform(X: Array) -> Array:
        X = X * (math.pi / 180) if degrees else X
        latitude, longitude = X[:, 0], X[:, 1]
        across = xp.cos(latitude)
        parts = [across * xp.cos(longitude), across * xp.sin(longitude), xp.sin(latitude)]
        return xp.stack(parts, axis=1)

    return by_blocks(rows, 3, transform)


def _require(valid: Array, message: str) -> None:
    xp = namespace(valid)
    if not bool(xp.all(valid)):
        raise ValueError(f"{message}. See row {int(to_host(valid).argmin())}.")
