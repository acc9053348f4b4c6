"""A user's choice of starting centers."""

from typing import Any

from scipy import sparse
from sklearn.base import BaseEstimator, clone

from covey.data import Random, Rows, read_array
from covey.data.blocks import Blocks
from covey.distances.transforms import unit_length
from covey.estimator import check_cluster_count
from covey.ops import Array
from covey.parameters import ParameterError, check_choice, check_integer
from covey.partition.kmeans.seeding import (
    coreset_seeds,
    greedy_seeds,
    parallel_seeds,
    seeds_by_size,
)

_NAMED = {
    "auto": seeds_by_size,
    "k-means++": lambda rows, k, random: rows.values_at(greedy_seeds(rows, k, random)),
    "k-means||": parallel_seeds,
    "coreset": coreset_seeds,
    "random": lambda rows, k, random: rows.values_at(random.distinct_rows(rows, k)),
}


class Starts:
    """`init`, `n_init` and `n_clusters`, checked. `k` is 0 if the start decides it."""

    def __init__(self, init: Any, n_init: Any, k: Any, random_runs: int) -> None:
        self.init, self.name = init, None
        if isinstance(init, str):
            self.name = check_choice("init", init, tuple(_NAMED))
        is_model = isinstance(init, BaseEstimator)
        self.is_array = not (self.name or is_model or callable(init))
        is_free = k is None and (is_model or self.is_array)
        self.k = 0 if is_free else check_integer("n_clusters", k, at_least=1)
        if isinstance(n_init, str) and check_choice("n_init", n_init, ("auto",)):
            n_init = random_runs if self.name == "random" or callable(init) else 1
        runs = check_integer("n_init", n_init, at_least=1)
        self.runs = 1 if self.is_array or is_model else runs

    def draw(self, rows: Rows, random: Random, spherical: bool) -> Array:
        """One set of starting centers."""
        if self.name:
            centers = _NAMED[self.name](rows, self.k, random)
        else:
            data = self._given(rows, random)
            data = data.toarray() if sparse.issparse(data) else data
            centers = read_array(data, rows, "init", (self.k or None, rows.d))
            check_cluster_count(centers.shape[0], rows)
        return unit_length(centers) if spherical else rows.xp.asarray(centers, copy=True)

    def _given(self, rows: Rows, random: Random) -> Any:
        if self.is_array:
            return self.init
        if isinstance(rows, Blocks):
            raise ParameterError(
                "For rows that are not in memory, init must be a name or an array."
            )
        if callable(self.init):
            return self.init(rows.to_output(rows.X), self.k, random_state=random.legacy())
        model = clone(self.init)
        if getattr(model, "random_state", 0) is None:
            model.random_state = random.legacy()
        centers = model.fit(rows.X, sample_weight=rows.weights).cluster_centers_
        if self.k not in (0, centers.shape[0]):
            raise ParameterError(
                f"init found {centers.shape[0]} centers, but n_clusters is {self.k}. Use "
                "n_clusters=None to take their number from it."
            )
        return centers
