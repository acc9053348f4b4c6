"""Nearly exact eigenvectors in a few steps, given a preconditioner for the Laplacian.

This is Knyazev's LOBPCG, with the orthonormal basis of Duersch, Shao, Yang and Gu. It works with
the Laplacian, whose tiny eigenvalues would lose their digits beside the operator's 1.
"""

from collections.abc import Iterator
from typing import NamedTuple

from covey.ops import Array, namespace, to_host
from covey.spectral.eigen.amg import PRODUCTS_PER_SOLVE, Multilevel, Product

PRODUCTS_PER_STEP = 2 + PRODUCTS_PER_SOLVE
PRODUCTS_TO_START = PRODUCTS_PER_SOLVE  # beyond those of the first step
# A direction whose squared length is under this share of its sources' is mostly rounding.
_LOST = 1e-9
_ABOVE_ALL = 3.0  # of the Laplacian's eigenvalues
_NOISE = 1e-3


class Step(NamedTuple):
    vectors: Array
    values: list[float]  # the Laplacian's, rising
    residuals: list[float]


def descend(multiply: Product, inverse: Multilevel, block: Array, known: Array) -> Iterator[Step]:
    """From a random `block`, ever better vectors that are orthogonal to `known`.

    A step takes `PRODUCTS_PER_STEP` products, and waits once.
    """
    xp, width, fixed = namespace(block), block.shape[1], known.shape[1]
    block = _smoothed(block, inverse, known)
    # The basis is `known`, the vectors, and their last search directions. `energies` is the
    # Laplacian projected on it.
    basis, energies = known, xp.zeros((fixed, fixed), dtype=xp.float64, device=block.device)
    while True:
        block -= basis @ (basis.T @ block)
        basis, energies, values = _step(multiply, basis, energies, block, fixed)
        vectors = xp.asarray(basis[:, fixed : fixed + width], copy=True)
        block = vectors * (1 - values)
        multiply(vectors, vectors, block, 1.0, 0.0, -1.0)
        yield Step(vectors, *to_host(xp.stack([values, _lengths(block)])).tolist())
        inverse.solve(block)


def _step(
    multiply: Product, basis: Array, energies: Array, block: Array, fixed: int
) -> tuple[Array, Array, Array]:
    """The next basis and its energies, from the span of this one and `block`; and the values."""
    xp, width, size = namespace(block), block.shape[1], basis.shape[1]
    image = xp.zeros_like(block)
    multiply(block, block, image, -1.0, 1.0, 0.0)
    overlaps, coupling, gram = basis.T @ block, basis.T @ image, block.T @ block
    # The new directions are (block - basis @ overlaps) @ whitening, which is never formed.
    squares = xp.linalg.diagonal(gram)
    scales = 1 / xp.sqrt(xp.where(squares > 0, squares, 1.0))
    sizes, axes = xp.linalg.eigh((gram - overlaps.T @ overlaps) * scales * scales[:, None])
    whitening = scales[:, None] * axes / xp.sqrt(xp.where(sizes > _LOST, sizes, xp.inf))
    side = coupling - energies @ overlaps
    corner = whitening.T @ (block.T @ image - coupling.T @ overlaps - overlaps.T @ side) @ whitening
    identity = xp.eye(size + width, dtype=xp.float64, device=block.device)
    corner += xp.where(sizes > _LOST, 0.0, _ABOVE_ALL * identity[:width, :width])
    side = side @ whitening
    whole = xp.concat([xp.concat([energies, side], axis=1), xp.concat([side.T, corner], axis=1)])
    values, axes = xp.linalg.eigh(whole[fixed:, fixed:])
    kept = [identity[:, :fixed], identity[:, fixed:] @ axes[:, :width]]
    if size > fixed:  # the directions span the part of the old vectors that the new ones leave out
        turn = xp.linalg.svd(axes[:width, width:], full_matrices=False)[2]
        kept.append(identity[:, fixed:] @ axes[:, width:] @ turn.T)
    chosen = xp.concat(kept, axis=1)
    new = whitening @ chosen[size:, :]
    basis = basis @ (chosen[:size, :] - overlaps @ new)
    basis += block @ new
    return basis, chosen.T @ whole @ chosen, values[:width]


def _smoothed(noise: Array, inverse: Multilevel, known: Array) -> Array:
    block = namespace(noise).asarray(noise, copy=True)
    for _ in range(2):
        block -= known @ (known.T @ block)
        inverse.solve(block)
    # Some noise is kept, or one tiny eigenvalue would turn every column into the same vector.
    block += noise * (_NOISE * _lengths(block) / _lengths(noise))
    return block


def _lengths(block: Array) -> Array:
    xp = namespace(block)
    return xp.sqrt(xp.linalg.diagonal(block.T @ block))
