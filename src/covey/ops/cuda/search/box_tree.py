"""A tree over consecutive tiles of rows, in which each node has `FAN` children.

It is stored as one array for each quantity, the tiles first and then each level above them.
"""

from typing import Literal

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from covey.ops.arrays import Array, namespace
from covey.ops.cuda.reductions import block_range
from covey.ops.cuda.runtime.launch import Fixed, Kernel, blocks_of

_FAN_BITS = constexpr(4)
FAN = constexpr(2**_FAN_BITS.value)
_NODES = constexpr(32)


def level_sizes(n: int, tile: int) -> list[int]:
    """The nodes on each level, up to the first that has only one group of them."""
    sizes = [blocks_of(n, tile)]
    while sizes[-1] > FAN.value:
        sizes.append(blocks_of(sizes[-1], FAN.value))
    return sizes


@triton.jit
def level_size(tiles: tensor, level: tensor) -> tensor:
    return ((tiles - 1) >> (_FAN_BITS * level)) + 1


def summarize(values: Array, tile: int, how: Literal["min", "max", "sum"], axis: int = 0) -> Array:
    """The "min", "max" or "sum" under each node, for the points along `axis` of `values`.

    The result is flat: the nodes of each quantity along the other axis, if there is one, and then
    padding, so that a whole group of nodes can be read from anywhere.
    """
    xp, n = namespace(values), values.shape[axis]
    lines, sizes = values.size // n, level_sizes(n, tile)
    nodes = sum(sizes)
    tree = xp.zeros(lines * nodes + FAN.value, dtype=values.dtype)
    (line_step, step), width, start = (1, lines) if axis == 0 else (n, 1), tile, 0
    for size in sizes:
        programs, level = blocks_of(size, _NODES.value) * lines, tree[start:]
        _summarize(programs, values, n, lines, line_step, step, level, nodes, width, Fixed(how))
        values, n, line_step, step, width, start = level, size, nodes, 1, FAN.value, start + size
    return tree


def bounding_box(X: Array) -> tuple[Array, Array]:
    """Each column's least and greatest value. CuPy gives a tall, narrow reduction few threads."""
    xp, (n, d) = namespace(X), X.shape
    top = level_sizes(n, 64)[-1]
    trees = summarize(X, 64, "min"), summarize(X, 64, "max")
    lows, highs = (xp.reshape(tree[: -FAN.value], (d, -1)) for tree in trees)
    low, high = xp.min(lows[:, -top:], axis=1), xp.max(highs[:, -top:], axis=1)
    return xp.astype(low, xp.float64), xp.astype(high, xp.float64)


@Kernel
def _summarize(
    values: tensor,
    n: tensor,
    lines: tensor,
    line_step: tensor,
    step: tensor,
    result: tensor,
    result_step: tensor,
    width: tensor,
    HOW: constexpr,
) -> None:
    line = (tl.program_id(0) % lines).to(tl.int64)
    nodes = block_range(tl.program_id(0) // lines, _NODES)
    found = tl.zeros((_NODES, FAN), values.dtype.element_ty)
    for start in range(0, width, FAN):
        children = nodes[:, None] * width + start + tl.arange(0, FAN)[None, :]
        more = tl.load(values + line * line_step + tl.minimum(children, n - 1) * step)
        if HOW == "sum":
            found += tl.where(children < n, more, 0)
        else:
            both = tl.minimum(found, more) if HOW == "min" else tl.maximum(found, more)
            found = tl.where(start == 0, more, both)
    if HOW == "sum":
        summary = tl.sum(found, 1)
    else:
        summary = tl.min(found, 1) if HOW == "min" else tl.max(found, 1)
    tl.store(result + line * result_step + nodes, summary, nodes * width < n)
