"""Mahalanobis distances and moments, from tiles of the rows that are centered as they are read."""

from typing import NamedTuple

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from covey.ops.arrays import Array, contiguous, namespace
from covey.ops.contracts.mixtures import Gaussians
from covey.ops.cuda.reductions import block_range
from covey.ops.cuda.runtime.launch import Fixed, Kernel, blocks_of
from covey.ops.reference.mixtures import from_squares

_ROWS, _COLUMNS = constexpr(64), constexpr(16)
_ENOUGH_PROGRAMS, _MIN_STRIP_ROWS = 2048, 256


class _Centered(NamedTuple):
    """Rows, and the points that they are measured from."""

    X: Array
    origins: Array
    n: int
    d: int
    k: int


def posteriors(X: Array, gaussians: Gaussians) -> tuple[Array, Array]:
    xp, data = namespace(X), _centered(X, gaussians.means)
    factors = contiguous(gaussians.factors, xp.float64)
    squares = xp.empty((data.k, data.n), dtype=xp.float64)
    programs = blocks_of(data.n, _ROWS.value) * data.k
    _squares(programs, data, factors, factors.shape[0], squares, Fixed(factors.ndim == 2))
    return from_squares(squares, gaussians.offsets)


def moments(X: Array, shares: Array, origins: Array, diagonal: bool) -> Array:
    xp, data = namespace(X), _centered(X, origins)
    width = data.d + 1
    tiles = data.k * blocks_of(width, _COLUMNS.value) ** (1 if diagonal else 2)
    # Each strip of rows has its own sums, since atomic adds would come in no fixed order.
    size = max(blocks_of(data.n, blocks_of(_ENOUGH_PROGRAMS, tiles)), _MIN_STRIP_ROWS)
    shape = blocks_of(data.n, size), data.k, 2 if diagonal else width, width
    sums, kernel = xp.zeros(shape, dtype=xp.float64), _add_squares if diagonal else _add_products
    kernel(shape[0] * tiles, data, contiguous(shares, xp.float64), size, sums)
    return xp.sum(sums, axis=0)


def _centered(X: Array, origins: Array) -> _Centered:
    n, d = X.shape
    return _Centered(
        contiguous(X, X.dtype), contiguous(origins, origins.dtype), n, d, origins.shape[0]
    )


@triton.jit
def _load_centered(data: _Centered, j: tensor, rows: tensor, columns: tensor) -> tensor:
    """A tile of the rows less origin `j`. Beyond the array it holds arbitrary finite numbers."""
    inside = columns < data.d
    live = (rows < data.n)[:, None] & inside[None, :]
    values = tl.load(data.X + rows[:, None] * data.d + columns[None, :], live, 0.0)
    return (
        values.to(tl.float64) - tl.load(data.origins + j * data.d + columns, inside, 0.0)[None, :]
    )


@triton.jit
def _load_with_ones(data: _Centered, j: tensor, rows: tensor, columns: tensor) -> tensor:
    return tl.where((columns == data.d)[None, :], 1.0, _load_centered(data, j, rows, columns))


@Kernel
def _squares(
    data: _Centered, factors: tensor, n_factors: tensor, squares: tensor, DIAGONAL: constexpr
) -> None:
    j = (tl.program_id(0) % data.k).to(tl.int64)
    rows, own = block_range(tl.program_id(0) // data.k, _ROWS), j % n_factors * data.d
    total = tl.zeros((_ROWS, _COLUMNS), tl.float64)
    for panel in range(tl.cdiv(data.d, _COLUMNS)):
        columns = block_range(panel, _COLUMNS)
        if DIAGONAL:
            scales = tl.load(factors + own + columns, columns < data.d, 0.0)
            whitened = _load_centered(data, j, rows, columns) * scales[None, :]
        else:
            whitened = tl.zeros((_ROWS, _COLUMNS), tl.float64)
            for above in range(panel + 1):
                lines = block_range(above, _COLUMNS)
                live = (lines < data.d)[:, None] & (columns < data.d)[None, :]
                places = (own + lines[:, None]) * data.d + columns[None, :]
                part = tl.load(factors + places, live, 0.0)
                whitened = tl.dot(
                    _load_centered(data, j, rows, lines), part, whitened, out_dtype=tl.float64
                )
        total += whitened * whitened
    tl.store(squares + j * data.n + rows, tl.sum(total, 1), rows < data.n)


@triton.jit
def _strip(data: _Centered, size: tensor, job: tensor) -> tuple[tensor, tensor, tensor]:
    """The component of a job, and the start and the stop of its rows."""
    start = job // data.k * size
    return job % data.k, start, tl.minimum(start + size, data.n)


@Kernel
def _add_squares(data: _Centered, shares: tensor, size: tensor, sums: tensor) -> None:
    width, panels = data.d + 1, tl.cdiv(data.d + 1, _COLUMNS)
    job = (tl.program_id(0) // panels).to(tl.int64)
    columns = block_range(tl.program_id(0) % panels, _COLUMNS)
    j, start, stop = _strip(data, size, job)
    second = tl.zeros((_ROWS, _COLUMNS), tl.float64)
    first = tl.zeros((_ROWS, _COLUMNS), tl.float64)
    for begin in range(start, stop, _ROWS):
        rows = begin + tl.arange(0, _ROWS).to(tl.int64)
        values = _load_with_ones(data, j, rows, columns)
        weighted = values * tl.load(shares + j * data.n + rows, rows < stop, 0.0)[:, None]
        second += weighted * values
        first += weighted
    tl.store(sums + 2 * job * width + columns, tl.sum(second, 0), columns < width)
    tl.store(sums + (2 * job + 1) * width + columns, tl.sum(first, 0), columns < width)


@Kernel
def _add_products(data: _Centered, shares: tensor, size: tensor, sums: tensor) -> None:
    width, panels = data.d + 1, tl.cdiv(data.d + 1, _COLUMNS)
    down, across = tl.program_id(0) // panels % panels, tl.program_id(0) % panels
    if down <= across:
        job = (tl.program_id(0) // panels // panels).to(tl.int64)
        lines, columns = block_range(down, _COLUMNS), block_range(across, _COLUMNS)
        j, start, stop = _strip(data, size, job)
        total = tl.zeros((_COLUMNS, _COLUMNS), tl.float64)
        for begin in range(start, stop, _ROWS):
            rows = begin + tl.arange(0, _ROWS).to(tl.int64)
            own = tl.load(shares + j * data.n + rows, rows < stop, 0.0)
            weighted = tl.trans(_load_with_ones(data, j, rows, lines) * own[:, None])
            values = _load_with_ones(data, j, rows, columns)
            total = tl.dot(weighted, values, total, out_dtype=tl.float64)
        upper = (lines[:, None] <= columns[None, :]) & (columns < width)[None, :]
        tl.store(sums + (job * width + lines[:, None]) * width + columns[None, :], total, upper)
