"""A user's choice of starting centres."""

from typing import Any

from sklearn.base import BaseEstimator, clone

from covey.data import Random, Rows, read_array
from covey.data.blocks import Blocks
from covey.data.sparse_rows import SparseRows
from covey.distances.transforms import unit_length
from covey.estimator import check_cluster_count
from covey.ops import Array
from covey.parameters import ParameterError, check_choice, check_integer
from covey.partition.seeding import greedy_seeds, parallel_seeds

# From this size on, a pass over the rows for each centre costs more than k-means|| does in all.
_LARGE_DATA, _MANY_CENTRES = 2**24, 16


class Starts:
    """`init`, `n_init` and `n_clusters`, checked. `k` is 0 if the start decides it."""

    def __init__(self, init: Any, n_init: Any, k: Any, random_runs: int) -> None:
        self.init, self.name = init, None
        if isinstance(init, str):
            self.name = check_choice("init", init, ("auto", "k-means++", "k-means||", "random"))
        is_model = isinstance(init, BaseEstimator)
        self.is_array = not (self.name or is_model or callable(init))
        is_free = k is None and (is_model or self.is_array)
        self.k = 0 if is_free else check_integer("n_clusters", k, at_least=1)
        if isinstance(n_init, str) and check_choice("n_init", n_init, ("auto",)):
            n_init = random_runs if self.name == "random" or callable(init) else 1
        runs = check_integer("n_init", n_init, at_least=1)
        self.runs = 1 if self.is_array or is_model else runs

    def draw(self, rows: Rows, random: Random, spherical: bool) -> Array:
        """One set of starting centres."""
        # k-means|| holds 5 k dense rows, which sparse data may have no room for.
        is_large = rows.n * rows.d >= _LARGE_DATA and self.k >= _MANY_CENTRES
        is_large = is_large and not isinstance(rows, SparseRows)
        if self.name == "random":
            return rows.values_at(random.distinct_rows(rows, self.k))
        if self.name == "k-means||" or (self.name == "auto" and is_large):
            centres = parallel_seeds(rows, self.k, random)
        elif self.name:
            return rows.values_at(greedy_seeds(rows, self.k, random))
        else:
            centres = read_array(self._given(rows, random), rows, "init", (self.k or None, rows.d))
            check_cluster_count(centres.shape[0], rows)
        return unit_length(centres) if spherical else rows.xp.asarray(centres, copy=True)

    def _given(self, rows: Rows, random: Random) -> Any:
        if self.is_array:
            return self.init
        if isinstance(rows, Blocks):
            raise ParameterError(
                "For rows that are not in memory, init must be a name or an array."
            )
        if callable(self.init):
            return self.init(rows.result(rows.X), self.k, random_state=random.legacy())
        model = clone(self.init)
        if getattr(model, "random_state", 0) is None:
            model.random_state = random.legacy()
        centres = model.fit(rows.X, sample_weight=rows.weights).cluster_centers_
        if self.k not in (0, centres.shape[0]):
            raise ParameterError(
                f"init found {centres.shape[0]} centres, but n_clusters is {self.k}. Use "
                "n_clusters=None to take their number from it."
            )
        return centres
