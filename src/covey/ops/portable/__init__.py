"""The primitives in array API operations alone, for any device that has no kernels.

A matrix product filters the pairs, bounds and boxes skip most of them, and float64 decides the
rest. Calls and waits grow with the work over the memory budget. What gains nothing from that is
the brute force of `covey.ops.reference`.
"""

from covey.ops.portable.centers import Assigner as assigner
from covey.ops.portable.centers import nearest_center, paired_squares
from covey.ops.portable.matrices import distance_sums, pairwise
from covey.ops.portable.search.core_distances import core_neighbors
from covey.ops.portable.search.index import build_index, index_queries, subset
from covey.ops.portable.search.neighbors import nearest
from covey.ops.portable.search.other_clusters import nearest_other_cluster
from covey.ops.portable.search.radius import radius_components, radius_counts
from covey.ops.portable.seeding import seeder
from covey.ops.portable.sums import move_rows, value_range
from covey.ops.reference import (
    asymmetry,
    column_sums,
    group_distances,
    means,
    moments,
    multiply_sparse,
    nearest_groups,
    posteriors,
    sparse_matrix,
    swap_changes,
)
from covey.ops.two_means import fit_two_means

__all__ = [
    "assigner",
    "asymmetry",
    "build_index",
    "column_sums",
    "core_neighbors",
    "distance_sums",
    "fit_two_means",
    "group_distances",
    "index_queries",
    "means",
    "moments",
    "move_rows",
    "multiply_sparse",
    "nearest",
    "nearest_center",
    "nearest_groups",
    "nearest_other_cluster",
    "paired_squares",
    "pairwise",
    "posteriors",
    "radius_components",
    "radius_counts",
    "seeder",
    "sparse_matrix",
    "subset",
    "swap_changes",
    "value_range",
]
