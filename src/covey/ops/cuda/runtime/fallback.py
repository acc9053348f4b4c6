"""Gives each call to the kernels if they pass their trial on this GPU, or to the portable path."""

from typing import Any

from covey.ops import portable
from covey.ops.arrays import Array, namespace
from covey.ops.contracts import Assigner, DenseBackend, SearchIndex, Seeder
from covey.ops.contracts.mixtures import Gaussians
from covey.ops.contracts.spmm import Matrix
from covey.ops.cuda import kernels, warn_of_fallback
from covey.ops.cuda.runtime import self_check
from covey.ops.distance import Distance
from covey.ops.exact_sums import SumGrid, ValueRange
from covey.ops.portable.search.index import SearchIndex as PortableIndex


class CheckedBackend:
    """The `Backend` of one GPU."""

    means = staticmethod(kernels.means)
    fit_two_means = staticmethod(kernels.fit_two_means)

    def __init__(self) -> None:
        self._chosen: dict[self_check.Trial, DenseBackend] = {}
        self._warned = False

    def choose(self, trial: self_check.Trial, X: Array) -> DenseBackend:
        if trial not in self._chosen:
            try:
                trial.check(namespace(X).asarray)
            except MemoryError:
                raise  # a full card says nothing about the kernels
            except Exception as error:
                # One cause, such as an old driver, often fails every trial.
                if not self._warned:
                    warn_of_fallback(f"its kernels for {trial}", error)
                self._chosen[trial], self._warned = portable, True
            else:
                self._chosen[trial] = kernels
        return self._chosen[trial]

    def value_range(self, X: Array) -> ValueRange:
        return self.choose(self_check.for_rows(X.dtype), X).value_range(X)

    def paired_squares(self, X: Array, centers: Array, labels: Array) -> Array:
        return self.choose(self_check.for_rows(X.dtype), X).paired_squares(X, centers, labels)

    def nearest_center(self, X: Array, centers: Array, value_range: ValueRange) -> Array:
        ops = self.choose(self_check.for_centers(X.dtype, X.shape[1]), X)
        return ops.nearest_center(X, centers, value_range)

    def assigner(self, X: Array, k: int, value_range: ValueRange) -> Assigner:
        return self.choose(self_check.for_centers(X.dtype, X.shape[1]), X).assigner(
            X, k, value_range
        )

    def move_rows(
        self,
        sums: Array,
        grid: SumGrid,
        X: Array,
        weights: Array | None,
        old: Array | None,
        new: Array,
    ) -> Array:
        ops = self.choose(self_check.for_sums(X.dtype, weights is not None), X)
        return ops.move_rows(sums, grid, X, weights, old, new)

    def seeder(
        self, X: Array, weights: Array | None, first: int, value_range: ValueRange, k: int
    ) -> Seeder:
        ops = self.choose(self_check.for_seeding(X.dtype, weights is not None), X)
        return ops.seeder(X, weights, first, value_range, k)

    def build_index(self, X: Array, distance: Distance, value_range: ValueRange) -> SearchIndex:
        ops = self.choose(self_check.for_searches(distance.term, X.shape[1]), X)
        return ops.build_index(X, distance, value_range)

    def index_queries(self, X: Array, points: SearchIndex) -> SearchIndex:
        return _maker(points).index_queries(X, points)

    def subset(self, points: SearchIndex, rows: Array) -> SearchIndex:
        return _maker(points).subset(points, rows)

    def radius_counts(self, queries: SearchIndex, *others: Any, **options: Any) -> Array:
        return _maker(queries).radius_counts(queries, *others, **options)

    def radius_components(self, points: SearchIndex, limit: float) -> Array:
        return _maker(points).radius_components(points, limit)

    def nearest(self, queries: SearchIndex, *others: Any, **options: Any) -> tuple[Array, Array]:
        return _maker(queries).nearest(queries, *others, **options)

    def core_neighbors(self, queries: SearchIndex, *others: Any, **options: Any) -> Any:
        return _maker(queries).core_neighbors(queries, *others, **options)

    def pairwise(self, X: Array, Y: Array, distance: Distance, dtype: Any) -> Array:
        return self.choose(self_check.for_matrices(distance.term), X).pairwise(
            X, Y, distance, dtype
        )

    def distance_sums(
        self, X: Array, Y: Array, starts: Array, distance: Distance, weights: Array | None = None
    ) -> Array:
        ops = self.choose(self_check.for_matrices(distance.term), X)
        return ops.distance_sums(X, Y, starts, distance, weights)

    def nearest_other_cluster(
        self,
        points: SearchIndex,
        distance: Distance,
        k: int,
        groups: Array,
        floors: Array,
        spreads: Array,
        limits: Array,
    ) -> tuple[Array, Array]:
        ops = self.choose(self_check.TREES, groups)
        return ops.nearest_other_cluster(points, distance, k, groups, floors, spreads, limits)

    def group_distances(
        self, X: Array, starts: Array, shares: Array | None, distance: Distance
    ) -> Array:
        return self.choose(self_check.TREES, X).group_distances(X, starts, shares, distance)

    def nearest_groups(
        self, X: Array, starts: Array, shares: Array | None, distance: Distance, k: int
    ) -> tuple[Array, Array]:
        return self.choose(self_check.TREES, X).nearest_groups(X, starts, shares, distance, k)

    def swap_changes(self, distances: Array, *others: Any, **options: Any) -> Array:
        return self.choose(self_check.MEDOIDS, distances).swap_changes(
            distances, *others, **options
        )

    def posteriors(self, X: Array, gaussians: Gaussians) -> tuple[Array, Array]:
        return self.choose(self_check.MIXTURES, X).posteriors(X, gaussians)

    def moments(self, X: Array, shares: Array, origins: Array, diagonal: bool) -> Array:
        return self.choose(self_check.MIXTURES, X).moments(X, shares, origins, diagonal)

    def sparse_matrix(self, starts: Array, columns: Array, values: Array) -> Matrix:
        return self.choose(self_check.SPARSE_PRODUCTS, values).sparse_matrix(
            starts, columns, values
        )

    def multiply_sparse(self, matrix: Matrix, X: Array, *others: Any, **options: Any) -> None:
        self.choose(self_check.SPARSE_PRODUCTS, X).multiply_sparse(matrix, X, *others, **options)


def _maker(points: SearchIndex) -> DenseBackend:
    return portable if isinstance(points, PortableIndex) else kernels
