"""The primitives by float64 brute force: what the other backends are checked against.

It shares none of their filters, bounds or trees. The portable path runs it on the smallest inputs.
"""

from covey.ops.reference.centers import Assigner as assigner
from covey.ops.reference.centers import (
    means,
    move_rows,
    nearest_center,
    paired_squares,
    value_range,
)
from covey.ops.reference.matrices import distance_sums, pairwise
from covey.ops.reference.medoids import swap_changes
from covey.ops.reference.mixtures import moments, posteriors
from covey.ops.reference.searches import (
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
from covey.ops.reference.seeding import Seeder as seeder
from covey.ops.reference.spmm import multiply_sparse, sparse_matrix
from covey.ops.reference.trees import group_distances, nearest_groups, nearest_other_cluster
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
