"""The starts of k-means."""

import math
from dataclasses import replace
from typing import Any

from covey.data import Random, Rows, read_rows
from covey.data.blocks import Blocks
from covey.data.randomness import RowSampler
from covey.data.sparse_rows import SparseRows
from covey.estimator import check_cluster_count
from covey.ops import Array
from covey.ops.contracts import Seeder
from covey.parameters import ParameterError, check_integer
from covey.partition.kmeans.block_seeder import BlockSeeder
from covey.partition.kmeans.center_model import nearest_squares
from covey.partition.kmeans.lloyd import Lloyd
from covey.partition.ties import TOLERANCE

_MOST_TRIALS = 32
_OVERSAMPLING_ROUNDS = 5
_MOST_CORESET_ROUNDS = 8
# From this size on, a pass over the rows for each center costs more than k-means|| does in all.
_LARGE_DATA, _MANY_CENTERS = 2**24, 16
# With fewer numbers read in all those passes, they cost less than a coreset's many small steps.
_WORTH_A_CORESET = 2**26
_LARGEST_CORESET = 2**25  # numbers, which are held in memory wherever the rows are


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
    """Choose starting centers by greedy k-means++.

    Parameters
    ----------
    X : array-like of shape (n, d)
    n_clusters : int
    sample_weight : array-like of shape (n,), optional
    x_squared_norms : optional
        Accepted for scikit-learn's sake, and not needed.
    random_state : int, Generator or RandomState, optional
    n_local_trials : int, optional
        The candidates drawn for each center, of which the best is kept: at most 32, and by
        default ``2 + log(n_clusters)``.
    device : {None, "cpu", "cuda", "cuda:N"}, default=None
        Where to compute. None follows `X`.

    Returns
    -------
    centers : array of shape (n_clusters, d)
        Dense, even if `X` is sparse.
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
    with read_rows(X, sample_weight, device=device, in_blocks=True, takes_sparse=True) as data:
        rows, xp = data.drop_zero_weights(), data.xp
        check_cluster_count(k, rows)
        indices = greedy_seeds(rows, k, random, n_local_trials)
        if rows is not data:
            indices = xp.take(xp.nonzero(data.weights)[0], indices)
        if isinstance(data, SparseRows):  # centers are dense, as those of a fit are
            dtype = xp.float32 if data.single else xp.float64
            return xp.astype(data.values_at(indices), dtype, copy=False), indices
        return data.to_output(data.take(indices).X), data.to_output(indices)


def greedy_seeds(rows: Rows, k: int, random: Random, trials: int | None = None) -> Array:
    """The indices of `k` seeds. Each is the best of a few rows that were drawn by their cost."""
    xp = rows.xp
    uniforms = random.uniform(rows, k, trials or 2 + int(math.log(k)))
    first = RowSampler(rows, random).draw(1)
    if isinstance(rows, Blocks):
        seeder: Seeder = BlockSeeder(rows, rows.values_at(first))
    else:
        seeder = rows.ops.seeder(rows.X, rows.weights, int(first[0]), rows.value_range, k)
    tried, winners = [xp.broadcast_to(first, uniforms.shape[1:])], [xp.argmax(first)]
    for step in range(1, k):
        tried.append(seeder.draw(uniforms[step, :]))
        gains = seeder.gains(tried[-1])
        # Two rows that only gain each other gain the same, and rounding must not choose.
        winners.append(xp.argmax(xp.minimum(gains, xp.max(gains) * (1 - TOLERANCE))))
        seeder.accept(winners[-1])
    return xp.take(xp.concat(tried), rows.arange(k) * uniforms.shape[1] + xp.stack(winners))


def parallel_seeds(rows: Rows, k: int, random: Random) -> Array:
    """`k` centers by k-means|| (Bahmani and others, 2012).

    Each round draws `k` more rows by their cost. All these, weighted by the rows nearest to them,
    are then clustered in memory.
    """
    seeder = BlockSeeder(rows, rows.values_at(RowSampler(rows, random).draw(1)))
    for _ in range(_OVERSAMPLING_ROUNDS):
        seeder.add(seeder.draw(random.uniform(rows, k)))
    sample = rows.holding(seeder.seeds, seeder.seed_weights()).drop_zero_weights()
    if sample.n <= k:  # Lloyd's algorithm moves the repeats
        return sample.values_at(rows.arange(k) % sample.n)
    return _after_lloyd(sample, sample.values_at(greedy_seeds(sample, k, random)))


def coreset_seeds(rows: Rows, k: int, random: Random) -> Array:
    """`k` centers from a weighted sample whose cost is like that of all the rows, for one pass.

    Half of it is drawn by weight. The other half is drawn by its cost to the first half's seeds, so
    that it has any rare, remote cluster (Bachem, Lucic and Krause, arXiv 1703.06476).
    """
    xp, size = rows.xp, _coreset_half(k)
    sample, common = random.sample(rows, size)
    seeds = seeds_by_size(sample, k, random)
    seeder, drawn, rounds = BlockSeeder(rows, seeds), [common], []
    weight = rows.n if rows.weights is None else float(xp.sum(rows.weights))
    for _ in range(_MOST_CORESET_ROUNDS):
        drawn.append(seeder.draw(random.uniform(rows, size)))
        rounds.append((seeder.seeds, seeder.cost / weight))
        # If a few very remote rows took most draws, they hid the less remote: draw again.
        distinct = xp.sort(xp.unique_values(drawn[-1]))
        if seeder.cost == 0 or distinct.shape[0] > size // 8:
            break
        seeder.add(distinct)
    sample = rows.take(xp.concat(drawn))
    # A row stands for as many fewer rows as it was likelier to be drawn.
    odds = [nearest_squares(sample, known) / mean for known, mean in rounds if mean > 0]
    sample = replace(sample, weights=1 / (1 + sum(odds)) if odds else None)
    return _after_lloyd(sample, seeds_by_size(sample, k, random))


def seeds_by_size(rows: Rows, k: int, random: Random) -> Array:
    """`k` centers by whichever start is quickest for this many rows."""
    fits = 2 * _coreset_half(k) <= min(rows.n / 4, _LARGEST_CORESET / rows.d)
    if fits and rows.n * (rows.d + 12) * (k - 3) >= _WORTH_A_CORESET:
        return coreset_seeds(rows, k, random)
    # k-means|| holds 5 k dense rows, which sparse data may have no room for.
    if rows.n * rows.d >= _LARGE_DATA and k >= _MANY_CENTERS and not isinstance(rows, SparseRows):
        return parallel_seeds(rows, k, random)
    return rows.values_at(greedy_seeds(rows, k, random))


def _coreset_half(k: int) -> int:
    return 32 * k + 2048


def _after_lloyd(sample: Rows, centers: Array) -> Array:
    lloyd = Lloyd(sample, centers.shape[0], sample.value_range)
    return lloyd.run(centers, 10, 0.0, lambda: None).centers
