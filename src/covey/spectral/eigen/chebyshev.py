"""The top eigenvectors of a graph's operator, by Chebyshev-filtered subspace iteration.

A pass applies to a block of vectors a polynomial that is small over the unwanted eigenvalues and
steep above them. That takes only products with the operator: no factorization, and no wait for
the device. The block is then rotated onto its Ritz vectors. Being a block, it finds repeated
eigenvalues, which nearly disconnected graphs are full of.

The degrees that it needs grow with the graph's diameter. So on a long graph it starts from the
result of LOBPCG with a multigrid preconditioner, and then it mostly has only to confirm that.
"""

import math
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from covey.data import Random, Rows
from covey.ops import Array, namespace, to_host
from covey.ops.contracts.spmm import COLUMN_STEP
from covey.spectral.eigen.lobpcg import PRODUCTS_PER_STEP, PRODUCTS_TO_START, Step, descend
from covey.spectral.eigen.operator import Graph

# The operator's norm is 1 whatever the data's units, so these residuals are relative ones.
_LEAST_RESIDUAL, _ENOUGH_RESIDUAL = 1e-13, 1e-10
_SHARE_OF_GAP = 1e-3
# Natural logarithms of what one pass may multiply a vector by, and of what it should at least.
# Beyond the first, the block's Gram matrix would lose the weaker vectors.
_MOST_GAIN, _LEAST_GAIN = 13.0, 3.0
_FIRST_DEGREE = 8
_FAINT, _SETTLED = 1e-2, 0.9
# LOBPCG repays its dense products on a graph of this many hops, and one more for each vector.
_LEAST_HOPS = 16
_FEWEST_STEPS, _MOST_STEPS = 8, 60


class Eigenpairs(NamedTuple):
    values: Array  # falling
    vectors: Array
    products: int = 1
    residual: float = 0.0  # the largest
    converged: bool = True


class Limits(NamedTuple):
    tolerance: float | None  # of the residuals
    products: int

    def goal(self, gap: float) -> float:
        """The largest residual to accept, given the gap to the eigenvalues that are left out."""
        if self.tolerance is None:
            return max(_SHARE_OF_GAP * gap, _ENOUGH_RESIDUAL)
        return max(self.tolerance, _LEAST_RESIDUAL)


def top_eigenpairs(
    graph: Graph,
    known: Array,
    count: int,
    limits: Limits,
    rows: Rows,
    random: Random,
    tick: Callable[[int], object],
) -> Eigenpairs:
    """The `count` greatest eigenpairs apart from the orthonormal eigenvectors `known`, of value 1.

    With no tolerance, residuals must be a small share of the gap to the eigenvalues that the
    block leaves out, which bounds the vectors' angle to those.
    """
    xp, (n, n_known) = rows.xp, known.shape
    width = _padded(count + max(4, count // 4))
    if n - n_known <= 4 * width:
        return _solve_whole(graph, known, count, rows)

    def solve(scales: Array, spent: int) -> Eigenpairs:
        # The start is not named here, so that its memory is freed after the first pass.
        return _iterate(
            graph,
            (random.uniform(rows, n, width) - 0.5) * scales,
            known,
            count,
            limits,
            spent,
            tick,
        )

    # A row is only ever mixed with itself and its neighbors. If it starts in scale with its
    # degree, even an outlier's tiny entries come out with small relative errors.
    scales = graph.roots[:, None] / xp.linalg.vector_norm(graph.roots)
    if float(xp.min(scales) / xp.max(scales)) > _FAINT:
        steps = min(_MOST_STEPS, (limits.products - PRODUCTS_TO_START - 1) // PRODUCTS_PER_STEP)
        inverse = graph.coarsen(_LEAST_HOPS + width) if steps >= _FEWEST_STEPS else None
        if inverse is None:
            return solve(scales, 0)
        descent = descend(graph.multiply, inverse, random.uniform(rows, n, width) - 0.5, known)
        block, spent = _follow(islice(descent, steps), count, limits, tick)
        del descent, inverse  # frees their memory
        return _iterate(graph, block, known, count, limits, spent, tick)
    # But that start would hide an eigenvector that lies on outliers, so a uniform start is tried
    # first.
    first = solve(1.0, 0)
    if not first.converged:
        return first
    shares = xp.linalg.vector_norm(first.vectors, axis=1, keepdims=True)
    return solve(xp.where(shares > _FAINT, shares, scales), first.products)


def _follow(
    descent: Iterator[Step], count: int, limits: Limits, tick: Callable[[int], object]
) -> tuple[Array, int]:
    """The first LOBPCG vectors that are good enough, or its last, and the products spent."""
    products, edge = PRODUCTS_TO_START, math.inf
    for step in descent:
        products += PRODUCTS_PER_STEP
        tick(PRODUCTS_PER_STEP)
        # While the block's last eigenvalue is still falling, it overstates the gap.
        settled, edge = step.values[-1] > _SETTLED * edge, step.values[-1]
        if max(step.residuals[:count]) <= limits.goal(settled * (edge - step.values[count - 1])):
            break
    return step.vectors, products


def _iterate(
    graph: Graph,
    block: Array,
    known: Array,
    count: int,
    limits: Limits,
    products: int,
    tick: Callable[[int], object],
) -> Eigenpairs:
    xp, most_products = namespace(block), limits.products
    # No eigenvalue is below -1, and the squares of them all have a known sum.
    lowest = -min(1.0, math.sqrt(max(graph.squares - known.shape[1], 0.0)) + 1e-6)
    degree = _FIRST_DEGREE // 2
    while True:
        block, values, residuals = _ritz_pairs(graph, block, known)
        products += 1
        found, sizes = to_host(xp.stack([values, residuals])).tolist()
        top, last, edge, residual = found[0], found[count - 1], found[-1], max(sizes[:count])
        goal = limits.goal(last - edge)
        if residual <= goal or products + 1 >= most_products:
            return Eigenpairs(
                values[:count], block[:, :count], products, residual, residual <= goal
            )
        degree = min(2 * degree, most_products - products - 1)
        # If the block lies within one cluster of eigenvalues, a cut at its edge would gain nothing.
        margin = (last - lowest) * min(0.5, (_LEAST_GAIN / degree) ** 2 / 4)
        cut = max(min(edge, last - margin), lowest + (last - lowest) / 8)
        center, radius = (cut + lowest) / 2, (cut - lowest) / 2
        top_rate, known_rate, last_rate = (
            math.acosh(max((value - center) / radius, 1 + 1e-15)) for value in (top, 1.0, last)
        )
        # The known vectors come back only by rounding, so they may gain twice as much.
        safe = _MOST_GAIN / max(top_rate, known_rate / 2)
        needed = math.log(4 * residual / goal) / last_rate + 1
        degree = max(1, int(min(degree, safe, needed)))
        block = _filtered(graph, block, degree, center, radius, tick)
        products += degree


def _filtered(
    graph: Graph,
    block: Array,
    degree: int,
    center: float,
    radius: float,
    tick: Callable[[int], object],
) -> Array:
    """`block`, which is used up, times the Chebyshev polynomial of the given interval."""
    before = namespace(block).zeros_like(block)
    for step in range(degree):
        scale = (2 if step else 1) / radius
        graph.multiply(block, block, before, scale, -center * scale, -1.0)
        block, before = before, block
        tick(1)
    return block


def _ritz_pairs(graph: Graph, block: Array, known: Array) -> tuple[Array, Array, Array]:
    """The Ritz vectors in the span of `block`, their falling values, and their residuals."""
    xp = namespace(block)
    for _ in range(2):  # the second round removes the rounding errors of the first
        block -= known @ (known.T @ block)
        gram = block.T @ block
        scales = 1 / xp.sqrt(xp.linalg.diagonal(gram))
        sizes, axes = xp.linalg.eigh(gram * scales * scales[:, None])
        whitening = (axes / xp.sqrt(xp.clip(sizes, min=1e-15))) @ axes.T
        block = block @ (scales[:, None] * whitening)
    image = xp.zeros_like(block)
    graph.multiply(block, block, image, 1.0, 0.0, 0.0)
    values, axes = _falling(block.T @ image)
    block = block @ axes
    image = image @ axes
    image -= block * values
    return block, values, xp.sqrt(xp.linalg.diagonal(image.T @ image))


def _solve_whole(graph: Graph, known: Array, count: int, rows: Rows) -> Eigenpairs:
    """By the dense solver, when a block would be a large part of the whole space."""
    xp, n = rows.xp, known.shape[0]
    identity = xp.eye(n, _padded(n), dtype=xp.float64, device=rows.device)
    whole = xp.zeros_like(identity)
    graph.multiply(identity, identity, whole, 1.0, 0.0, 0.0)
    values, vectors = _falling(whole[:, :n] - 3 * (known @ known.T))
    return Eigenpairs(values[:count], vectors[:, :count])


def _falling(symmetric: Array) -> tuple[Array, Array]:
    values, vectors = namespace(symmetric).linalg.eigh(-symmetric)
    return -values, vectors


def _padded(width: int) -> int:
    return -(-width // COLUMN_STEP) * COLUMN_STEP
