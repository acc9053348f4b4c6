"""The starts of EM: what a user gives, completed from the rows."""

from collections.abc import Iterator
from typing import Any

from covey.data import Random, Rows, read_array
from covey.ops import Array
from covey.partition.kmeans.center_model import value_range_with
from covey.partition.kmeans.init import Starts
from covey.partition.kmeans.lloyd import Lloyd
from covey.partition.mixture.covariances import CovarianceType
from covey.partition.mixture.em import EM, Mixture

START_METHODS = ("kmeans", "k-means++", "random", "random_from_data")


def read_start(
    rows: Rows, k: int, kind: CovarianceType, weights: Any, means: Any, precisions: Any
) -> Mixture:
    """A user's parts of a start, checked. Those that were not given are None."""
    xp, covariances, factors = rows.xp, None, None
    if weights is not None:
        weights = read_array(weights, rows, "weights_init", (k,))
        # The tolerance admits weights that were rounded to float32.
        if not bool(xp.all(weights >= 0) & (xp.abs(xp.sum(weights) - 1) < 1e-6)):
            raise ValueError("weights_init must not be negative, and must sum to 1.")
        weights = weights / xp.sum(weights)
    if means is not None:
        means = xp.asarray(read_array(means, rows, "means_init", (k, rows.d)), copy=True)
    if precisions is not None:
        precisions = read_array(precisions, rows, "precisions_init", kind.shape(k, rows.d))
        factors = kind.factors_of_precisions(precisions)
        covariances = 1 / precisions if kind.is_diagonal else xp.linalg.inv(precisions)
    return Mixture(weights, means, covariances, factors)


def complete_starts(
    em: EM, rows: Rows, k: int, known: Mixture, method: str, runs: int, random: Random
) -> Iterator[Mixture]:
    """`runs` starts that have the `known` parts, or just one if nothing is left to draw."""
    if all(part is not None for part in known):
        yield known
        return
    for _ in range(runs if known.means is None or method == "random" else 1):
        if method == "random":
            drawn = em.at_random(k, random)
        else:
            # Given means get the spread of their own rows, and not that of unrelated clusters.
            data = known.means
            drawn = em.around(_centers(rows, k, method, random) if data is None else data)
        start = Mixture(*(b if a is None else a for a, b in zip(known, drawn, strict=True)))
        if start.factors is None:
            start = start._replace(factors=em.kind.factors(start.covariances))
        yield start


def _centers(rows: Rows, k: int, method: str, random: Random) -> Array:
    init = {"kmeans": "auto", "random_from_data": "random"}.get(method, method)
    seeds = Starts(init, 1, k, random_runs=1).draw(rows, random, spherical=False)
    if method != "kmeans":
        return seeds
    return Lloyd(rows, k, value_range_with(rows, seeds)).run(seeds, 300, 1e-4, lambda: None).centers
