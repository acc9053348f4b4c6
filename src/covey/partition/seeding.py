"""The starts of k-means."""

import math
from typing import Any

from covey.data import Random, Rows, read_rows
from covey.data.blocks import Blocks
from covey.data.randomness import RowSampler
from covey.estimator import check_cluster_count
from covey.ops import Array
from covey.ops.contract import Seeder
from covey.parameters import ParameterError, check_integer
from covey.partition.block_seeder import BlockSeeder
from covey.partition.lloyd import Lloyd

_MOST_TRIALS = 32
_OVERSAMPLING_ROUNDS = 5


def kmeans_plusplus(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    x_squared_norms: Any = None,
    random_state: Any = None,
    n_local_trials: int | None = None,
    device: str | None = None,
) -> tuple[Array, Array]:
    """Choose starting centres by greedy k-means++.

    Parameters
    ----------
    X : array-like of shape (n, d)
    n_clusters : int
    sample_weight : array-like of shape (n,), optional
    x_squared_norms : optional
        Accepted for scikit-learn's sake, and not needed.
    random_state : int, Generator or RandomState, optional
    n_local_trials : int, optional
        The candidates drawn for each centre, of which the best is kept: at most 32, and by
        default ``2 + log(n_clusters)``.
    device : {None, "cpu", "cuda", "cuda:N"}, default=None
        Where to compute. None follows `X`.

    Returns
    -------
    centers : array of shape (n_clusters, d)
    indices : int64 array of shape (n_clusters,)
        The rows of `X` that they are.

    Examples
    --------
    >>> from covey import kmeans_plusplus
    >>> centers, _ = kmeans_plusplus([[0], [0], [9], [9]], 2, random_state=0)
    >>> sorted(centers.ravel().tolist())
    [0.0, 9.0]
    """
    k = check_integer("n_clusters", n_clusters, at_least=1)
    if n_local_trials is not None:
        n_local_trials = check_integer("n_local_trials", n_local_trials, at_least=1)
        if n_local_trials > _MOST_TRIALS:
            raise ParameterError(f"n_local_trials is at most {_MOST_TRIALS}, got {n_local_trials}.")
    random = Random(random_state)
    with read_rows(
        X, sample_weight, job="centres", device=device, in_blocks=True, takes_sparse=True
    ) as given:
        rows, xp = given.with_weight(), given.xp
        check_cluster_count(k, rows)
        indices = greedy_seeds(rows, k, random, n_local_trials)
        if rows is not given:
            indices = xp.take(xp.nonzero(given.weights)[0], indices)
        return given.result(given.take(indices).X), given.result(indices)


def greedy_seeds(rows: Rows, k: int, random: Random, trials: int | None = None) -> Array:
    """The indices of `k` seeds. Each is the best of a few rows that were drawn by their cost."""
    xp = rows.xp
    uniforms = random.uniform(rows, k, trials or 2 + int(math.log(k)))
    seeds = [RowSampler(rows, random).draw(1)]
    if isinstance(rows, Blocks):
        seeder: Seeder = BlockSeeder(rows, seeds[0])
    else:
        seeder = rows.ops.seeder(rows.X, rows.weights, int(seeds[0][0]), k)
    for step in range(1, k):
        candidates = seeder.draw(uniforms[step, :])
        gains = seeder.gains(candidates)
        # Two rows that only gain each other gain the same, and rounding must not choose.
        best = xp.argmax(xp.astype(gains >= xp.max(gains) * (1 - 1e-9), xp.int8))
        seeder.accept(best)
        seeds.append(xp.take(candidates, xp.reshape(best, (1,))))
    return xp.concat(seeds)


def parallel_seeds(rows: Rows, k: int, random: Random) -> Array:
    """`k` centres by k-means|| (Bahmani and others, 2012).

    Each round draws `k` more rows by their cost. All these, weighted by the rows nearest to them,
    are then clustered in memory.
    """
    seeder = BlockSeeder(rows, RowSampler(rows, random).draw(1))
    for _ in range(_OVERSAMPLING_ROUNDS):
        seeder.add(seeder.draw(random.uniform(rows, k)))
    sample = rows.holding(seeder.seeds, seeder.seed_weights()).with_weight()
    if sample.n <= k:  # Lloyd's algorithm moves the repeats
        return sample.values_at(rows.arange(k) % sample.n)
    centres = sample.values_at(greedy_seeds(sample, k, random))
    return Lloyd(sample, k, rows.extent).run(centres, 10, 0.0, lambda: None).centres
