"""The primitives in array API operations alone: the oracle, and the path for any other device."""

from covey.ops.portable.centers import Assigner as assigner
from covey.ops.portable.centers import means, move_rows, nearest_center, paired_squares, value_range
from covey.ops.portable.matrices import distance_sums, pairwise
from covey.ops.portable.medoids import swap_changes
from covey.ops.portable.mixtures import moments, posteriors
from covey.ops.portable.searches import (
    asymmetry,
    build_index,
    column_sums,
    core_neighbors,
    index_queries,
    nearest,
    radius_components,
    radius_counts,
    subset,
)
from covey.ops.portable.seeding import Seeder as seeder
from covey.ops.portable.spmm import multiply_sparse, sparse_matrix
from covey.ops.portable.trees import group_distances, nearest_groups, nearest_other_cluster
from covey.ops.portable.two_means import fit_two_means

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
