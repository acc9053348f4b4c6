"""Sends each call to the kernels, if they suit the card and pass their self-check.

Other calls take the portable path. Each failed check gives a warning.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from covey.ops import portable
from covey.ops.arrays import Array
from covey.ops.contracts import SearchIndex
from covey.ops.cuda import kernels, warn_of_fallback
from covey.ops.cuda.runtime import parallel
from covey.ops.cuda.runtime import self_check as checks
from covey.ops.cuda.runtime.card import Card
from covey.ops.cuda.search.index import SearchIndex as KernelIndex


class _Switch(NamedTuple):
    """Joins two forms of a primitive. `use_kernels` is given the arguments of each call."""

    use_kernels: Callable[..., bool]

    def __call__[**P, R, S](
        self, kernel: Callable[P, R], fallback: Callable[..., S]
    ) -> Callable[P, R | S]:
        def primitive(*args: P.args, **kwargs: P.kwargs) -> R | S:
            if self.use_kernels(*args, **kwargs):
                return kernel(*args, **kwargs)
            return fallback(*args, **kwargs)

        return primitive


class CheckedBackend:
    """The `DenseBackend` of one GPU, which must be the current one during a call."""

    def __init__(self, card: Card) -> None:
        self._card = card
        self.passes = passes = cache(self._passes)
        self.fit_two_means = kernels.fit_two_means
        self.means = _Switch(lambda *_, **__: passes(checks.MEANS))(kernels.means, portable.means)

        rows = _Switch(lambda X, *_, **__: passes(checks.for_rows(X.dtype)))
        self.value_range = rows(kernels.value_range, portable.value_range)
        self.paired_squares = rows(kernels.paired_squares, portable.paired_squares)

        centers = _Switch(lambda X, *_, **__: passes(checks.for_centers(X.dtype, X.shape[1])))
        self.nearest_center = centers(kernels.nearest_center, portable.nearest_center)
        self.assigner = centers(kernels.assigner, portable.assigner)

        sums = _Switch(
            lambda sums, grid, X, weights, *_, **__: passes(
                checks.for_sums(X.dtype, weights is not None)
            )
        )
        self.move_rows = sums(kernels.move_rows, portable.move_rows)

        seeding = _Switch(
            lambda X, weights, *_, **__: passes(
                checks.for_seeding(X.dtype, weights is not None, X.shape[1])
            )
        )
        self.seeder = seeding(kernels.seeder, portable.seeder)

        searches = _Switch(
            lambda X, distance, *_, **__: passes(checks.for_searches(distance.term, X.shape[1]))
        )
        self.build_index = searches(kernels.build_index, portable.build_index)

        # An index is searched by the backend that built it.
        queries = _Switch(lambda X, index: isinstance(index, KernelIndex))
        self.index_queries = queries(kernels.index_queries, portable.index_queries)
        built = _Switch(lambda index, *_, **__: isinstance(index, KernelIndex))
        self.subset = built(kernels.subset, portable.subset)
        self.radius_counts = built(kernels.radius_counts, portable.radius_counts)
        self.radius_components = built(kernels.radius_components, portable.radius_components)
        self.nearest = built(kernels.nearest, portable.nearest)
        self.core_neighbors = built(kernels.core_neighbors, portable.core_neighbors)

        trees = _Switch(
            lambda index, *_, **__: (
                isinstance(index, KernelIndex)
                and passes(checks.for_other_clusters(index.frame.wide))
            )
        )
        self.nearest_other_cluster = trees(kernels.nearest_other_cluster, _portable_other_cluster)
        groups = _Switch(lambda *_, **__: passes(checks.GROUPS))
        self.group_distances = groups(kernels.group_distances, portable.group_distances)
        self.nearest_groups = groups(kernels.nearest_groups, portable.nearest_groups)

        matrices = _Switch(
            lambda X, Y, distance, *_, **__: passes(checks.for_matrices(distance.term))
        )
        self.pairwise = matrices(kernels.pairwise, portable.pairwise)
        sums = _Switch(
            lambda X, Y, starts, distance, *_, **__: passes(checks.for_matrices(distance.term))
        )
        self.distance_sums = sums(kernels.distance_sums, portable.distance_sums)

        medoids = _Switch(lambda *_, **__: passes(checks.MEDOIDS))
        self.swap_changes = medoids(kernels.swap_changes, portable.swap_changes)

        e_step = _Switch(
            lambda X, gaussians: passes(checks.for_mixtures(gaussians.factors.ndim == 2))
        )
        self.posteriors = e_step(kernels.posteriors, portable.posteriors)
        m_step = _Switch(lambda X, shares, origins, diagonal: passes(checks.for_mixtures(diagonal)))
        self.moments = m_step(kernels.moments, portable.moments)

        products = _Switch(lambda *_, **__: passes(checks.SPARSE_PRODUCTS))
        self.sparse_matrix = products(kernels.sparse_matrix, portable.sparse_matrix)
        self.multiply_sparse = products(kernels.multiply_sparse, portable.multiply_sparse)

    def _passes(self, check: checks.SelfCheck) -> bool:
        import cupy

        if not check.suits(self._card):
            return False
        try:
            parallel.compile_variants(check, self._card.capability)
            check.verify(cupy.asarray)
        except MemoryError:
            raise  # a full card says nothing about the kernels
        except Exception as error:
            warn_of_fallback(f"its kernels for {check}", error)
            return False
        return True


def _portable_other_cluster(
    index: SearchIndex, *args: Array, **kwargs: Array
) -> tuple[Array, Array]:
    """The kernels may have built the index, and failed only this search's check."""
    index = index.portable() if isinstance(index, KernelIndex) else index
    return portable.nearest_other_cluster(index, *args, **kwargs)
