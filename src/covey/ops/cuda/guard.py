"""Gives each call to the kernels if they pass their trial on this GPU, or to the portable path."""

from typing import Any

from covey.ops import portable
from covey.ops.arrays import Array, namespace
from covey.ops.contract import Assigner, Points, Seeder
from covey.ops.cuda import kernels, trials, warn_of_fallback
from covey.ops.distance import Distance
from covey.ops.exact_sums import Extent, SumGrid
from covey.ops.portable.searches import Points as PortablePoints


class Guarded:
    """The `Backend` of one GPU."""

    means = staticmethod(kernels.means)

    def __init__(self) -> None:
        self._chosen: dict[trials.Trial, Any] = {}
        self._warned = False

    def choose(self, trial: trials.Trial, X: Array) -> Any:
        if trial not in self._chosen:
            try:
                trial.check(namespace(X).asarray)
            except MemoryError:
                raise  # a full card says nothing about the kernels
            except Exception as error:
                # One cause, such as an old driver, often fails every trial.
                if not self._warned:
                    warn_of_fallback(f"its kernels for {trial}", error)
                self._chosen[trial], self._warned = trial.portable, True
            else:
                self._chosen[trial] = trial.kernels
        return self._chosen[trial]

    def family(self, name: str, X: Array) -> Any:
        return self.choose(trials.for_family(name), X)

    def extent(self, X: Array) -> Extent:
        return self.choose(trials.for_rows(X.dtype), X).extent(X)

    def paired_squares(self, X: Array, centres: Array, labels: Array) -> Array:
        return self.choose(trials.for_rows(X.dtype), X).paired_squares(X, centres, labels)

    def nearest_centre(self, X: Array, centres: Array, extent: Extent) -> Array:
        ops = self.choose(trials.for_centres(X.dtype, X.shape[1]), X)
        return ops.nearest_centre(X, centres, extent)

    def assigner(self, X: Array, k: int, extent: Extent) -> Assigner:
        return self.choose(trials.for_centres(X.dtype, X.shape[1]), X).assigner(X, k, extent)

    def move_rows(
        self,
        sums: Array,
        grid: SumGrid,
        X: Array,
        weights: Array | None,
        old: Array | None,
        new: Array,
    ) -> Array:
        ops = self.choose(trials.for_sums(X.dtype, weights is not None), X)
        return ops.move_rows(sums, grid, X, weights, old, new)

    def seeder(self, X: Array, weights: Array | None, first: int, extent: Extent, k: int) -> Seeder:
        ops = self.choose(trials.for_seeding(X.dtype, weights is not None), X)
        return ops.seeder(X, weights, first, extent, k)

    def arrange(self, X: Array, distance: Distance, extent: Extent) -> Points:
        ops = self.choose(trials.for_searches(distance.term, X.shape[1]), X)
        return ops.arrange(X, distance, extent)

    def arrange_beside(self, X: Array, points: Points) -> Points:
        return _maker(points).arrange_beside(X, points)

    def subset(self, points: Points, rows: Array) -> Points:
        return _maker(points).subset(points, rows)

    def radius_counts(self, queries: Points, *others: Any, **options: Any) -> Array:
        return _maker(queries).radius_counts(queries, *others, **options)

    def radius_components(self, points: Points, limit: float) -> Array:
        return _maker(points).radius_components(points, limit)

    def nearest(self, queries: Points, *others: Any, **options: Any) -> tuple[Array, Array]:
        return _maker(queries).nearest(queries, *others, **options)

    def core_neighbors(self, queries: Points, *others: Any, **options: Any) -> Any:
        return _maker(queries).core_neighbors(queries, *others, **options)

    def pairwise(self, X: Array, Y: Array, distance: Distance, dtype: Any) -> Array:
        return self.choose(trials.for_matrices(distance.term), X).pairwise(X, Y, distance, dtype)

    def distance_sums(
        self, X: Array, Y: Array, starts: Array, distance: Distance, weights: Array | None = None
    ) -> Array:
        ops = self.choose(trials.for_matrices(distance.term), X)
        return ops.distance_sums(X, Y, starts, distance, weights)


def _maker(points: Points) -> Any:
    return portable if isinstance(points, PortablePoints) else kernels
