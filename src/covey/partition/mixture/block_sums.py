"""The work of a mixture on one block of rows, as pure functions of it and the parameters."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any, cast

from covey.data import Random, Rows
from covey.ops import Array
from covey.ops.arrays import row_blocks
from covey.ops.contracts.mixtures import Gaussians
from covey.partition.kmeans.center_model import nearest_labels


@dataclass(frozen=True)
class Sums:
    """What some rows add to a step."""

    moments: Array  # see `Mixtures.moments`
    log_likelihood: Array

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(self.moments + other.moments, self.log_likelihood + other.log_likelihood)


def em_sums(block: Rows, gaussians: Gaussians, origins: Array) -> Sums:
    """The E and M steps of one block. Responsibilities exist for a slab of it at a time."""

    def step(slab: Rows) -> Sums:
        densities, shares = slab.dense_ops.posteriors(slab.X, gaussians)
        return _sums(slab, shares, origins, gaussians.factors.ndim == 2, densities)

    return reduce(add, map(step, _slabs(block, origins.shape[0])))


def nearest_sums(block: Rows, centers: Array, diagonal: bool, origins: Array) -> Sums:
    """The M step of one block, with each row given wholly to its nearest center."""

    def step(slab: Rows) -> Sums:
        xp, labels = slab.xp, nearest_labels(slab, centers, spherical=False)
        own = slab.arange(centers.shape[0])[:, None] == labels
        return _sums(slab, xp.astype(own, xp.float64), origins, diagonal)

    return reduce(add, map(step, _slabs(block, centers.shape[0])))


def random_sums(block: Rows, origins: Array, diagonal: bool, seed: int) -> Sums:
    """The M step of one block, with responsibilities drawn at random."""
    random, k = Random(seed), origins.shape[0]
    # Each row has its own place in one stream of numbers, however the rows are cut into blocks.
    cast(Any, random.generator.bit_generator).advance(block.first * k)

    def step(slab: Rows) -> Sums:
        shares = random.uniform(slab, slab.n, k).T
        return _sums(slab, shares / slab.xp.sum(shares, axis=0), origins, diagonal)

    return reduce(add, map(step, _slabs(block, k)))


def labels_of(block: Rows, gaussians: Gaussians) -> Array:
    xp = block.xp
    labels = [xp.argmax(shares, axis=0) for _, shares in _posteriors(block, gaussians)]
    return xp.astype(xp.concat(labels), xp.int32)


def probabilities_of(block: Rows, gaussians: Gaussians, dtype: Any) -> Array:
    xp, start = block.xp, 0
    result = xp.empty((block.n, gaussians.means.shape[0]), dtype=dtype, device=block.device)
    for _, shares in _posteriors(block, gaussians):
        result[start : start + shares.shape[1], :] = xp.astype(shares.T, dtype, copy=False)
        start += shares.shape[1]
    return result


def log_densities_of(block: Rows, gaussians: Gaussians) -> Array:
    return block.xp.concat([densities for densities, _ in _posteriors(block, gaussians)])


def log_likelihood_of(block: Rows, gaussians: Gaussians) -> Array:
    return block.weighted_sum(log_densities_of(block, gaussians))


def _posteriors(block: Rows, gaussians: Gaussians) -> Iterator[tuple[Array, Array]]:
    for slab in _slabs(block, gaussians.means.shape[0]):
        yield slab.dense_ops.posteriors(slab.X, gaussians)


def _slabs(block: Rows, k: int) -> Iterator[Rows]:
    """Consecutive parts of a block, each small enough to have `k` numbers a row."""
    for part in row_blocks(block.X, block.n, (k + min(block.d, 64)) // 4):
        weights = None if block.weights is None else block.weights[part]
        yield replace(block, X=block.X[part, :], weights=weights)


def _sums(slab: Rows, shares: Array, origins: Array, diagonal: bool, densities: Any = None) -> Sums:
    shares = shares if slab.weights is None else shares * slab.weights
    moments = slab.dense_ops.moments(slab.X, shares, origins, diagonal)
    return Sums(moments, 0.0 if densities is None else slab.weighted_sum(densities))
