"""Algebraic multigrid for a graph's Laplacian: smoothed aggregation (Vanek, Mandel and Brezina).

One V-cycle approximates the Laplacian's inverse, and preconditions LOBPCG. The coarse graphs are
built once on the host, and the cycles run on the device.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from covey.data import Rows
from covey.ops import Array, namespace
from covey.ops.host import Floats, Ints, kernel

Product = Callable[[Array, Array, Array, float, float, float], None]  # as `Sparse.multiply`

PRODUCTS_PER_SOLVE = 4  # with the whole graph
_COARSEST = 128  # nodes
_DAMPING = 0.85  # of a Jacobi step. Every level is scaled so that no eigenvalue is above 2.
_STRONG = 0.25  # a link, as a share of its node's heaviest
_SHIFT = 1e-12  # makes the Laplacian invertible; its norm is about 1 whatever the data's units
_MOST_FILL = 16  # the work of making a level, for each of the graph's links


class Level(NamedTuple):
    multiply: Product  # by the identity less this level's Laplacian
    restrict: Product
    interpolate: Product
    coarse_nodes: int


class Multilevel(NamedTuple):
    levels: list[Level]
    inverse: Array  # of the coarsest Laplacian

    def solve(self, block: Array, depth: int = 0) -> None:
        """Multiply `block` in place by the approximate inverse.

        That is two Jacobi steps, a correction from the next level, and the two steps in reverse.
        """
        if depth == len(self.levels):
            block[...] = self.inverse @ block
            return
        xp, (multiply, restrict, interpolate, nodes) = namespace(block), self.levels[depth]
        one, other = xp.zeros_like(block), xp.zeros_like(block)
        coarse = xp.zeros_like(block[:nodes, :])
        multiply(block, block, one, _DAMPING, 1 - _DAMPING, 0.0)  # the first step's residual
        multiply(one, one, other, 1.0, 0.0, 0.0)  # the second's
        restrict(other, block[:nodes, :], coarse, 1.0, 0.0, 0.0)
        self.solve(coarse, depth + 1)
        interpolate(coarse, block, one, 1.0, _DAMPING, 1.0)  # the solution so far
        multiply(one, block, other, 1.0, 1.0, 0.0)
        multiply(other, other, block, _DAMPING, 1 - _DAMPING, _DAMPING)


def product_with(matrix: sparse.csr_array, rows: Rows) -> Product:
    """The product with a copy of `matrix` on the rows' device."""
    xp, ops = rows.xp, rows.dense_ops
    starts = rows.to_device(matrix.indptr, xp.int64)
    columns, values = rows.to_device(matrix.indices, xp.int32), rows.to_device(matrix.data)
    return partial(ops.multiply_sparse, ops.sparse_matrix(starts, columns, values))


def coarsened(
    operator: sparse.csr_array, multiply: Product, roots: np.ndarray, rows: Rows, least_hops: int
) -> Multilevel | None:
    """The levels of a graph, unless it is crossed in under `least_hops` or does not coarsen."""
    n = len(roots)
    # The nodes are in breadth-first order, so a link reaches back about as far as a layer is long.
    reaches = np.arange(n) - np.minimum.reduceat(operator.indices, operator.indptr[:-1])
    if n < least_hops * (1 + np.abs(reaches).mean()):
        return None
    laplacian, levels = (1 + _SHIFT) * sparse.eye_array(n, format="csr") - operator, []
    while (n := len(roots)) > _COARSEST:
        groups = np.full(n, -1, np.int32)
        count = _aggregate(laplacian.indptr, laplacian.indices, laplacian.data, groups)
        steps = sparse.csr_array((roots, groups, np.arange(n + 1, dtype=np.int32)), (n, count))
        up = steps - _DAMPING * (laplacian @ steps)
        fill = np.diff(up.indptr).astype(float) @ np.diff(laplacian.indptr)  # a hub makes it huge
        if 4 * count > 3 * n or fill > _MOST_FILL * operator.nnz:
            return None
        down = up.T.tocsr()
        laplacian = down @ (laplacian @ up)
        roots = np.sqrt(abs(laplacian).sum(axis=1) / 2)
        up.data /= roots[up.indices]
        down.data /= roots.repeat(np.diff(down.indptr))
        laplacian.data /= roots[laplacian.indices] * roots.repeat(np.diff(laplacian.indptr))
        levels.append(Level(multiply, product_with(down, rows), product_with(up, rows), count))
        multiply = product_with(sparse.eye_array(count, format="csr") - laplacian, rows)
    return Multilevel(levels, rows.to_device(np.linalg.inv(laplacian.toarray())))


@kernel
def _aggregate(starts: Ints, columns: Ints, values: Floats, groups: Ints) -> int:
    """Fill `groups`, which is all -1, from a Laplacian, whose links are negative. Return how many.

    A node whose strong neighbors are all free starts a group with them. Each node that is left
    joins one of those groups by its heaviest link.
    """
    count = 0
    for i in range(len(groups)):
        if groups[i] >= 0:
            continue
        entries, strong, free = range(starts[i], starts[i + 1]), 0.0, True
        for e in entries:
            strong = min(strong, _STRONG * values[e])
        for e in entries:
            free &= values[e] >= strong or groups[columns[e]] < 0
        if free:
            groups[i] = count
            for e in entries:
                if values[e] < strong:
                    groups[columns[e]] = count
            count += 1
    for i in range(len(groups)):
        if groups[i] == -1:
            heaviest = 0.0
            for e in range(starts[i], starts[i + 1]):
                if values[e] < heaviest and groups[columns[e]] >= 0:
                    # Negative for now, so that no other node joins through this one.
                    heaviest, groups[i] = values[e], -2 - groups[columns[e]]
    for i in range(len(groups)):
        if groups[i] < 0:
            groups[i] = -2 - groups[i]
    return count
