"""The primitives as Triton kernels, with no first-use check and no fallback."""

from covey.ops.cuda.centers.assigner import Assigner as assigner
from covey.ops.cuda.centers.assigner import nearest_center
from covey.ops.cuda.centers.filtered_seeding import seeder
from covey.ops.cuda.centers.means import means
from covey.ops.cuda.centers.medoids import swap_changes
from covey.ops.cuda.matrices import distance_sums, pairwise
from covey.ops.cuda.mixtures import moments, posteriors
from covey.ops.cuda.rows import move_rows, paired_squares, value_range
from covey.ops.cuda.search.group_distances import group_distances, nearest_groups
from covey.ops.cuda.search.index import build_index, index_queries, subset
from covey.ops.cuda.search.neighbors import core_neighbors, nearest
from covey.ops.cuda.search.other_clusters import nearest_other_cluster
from covey.ops.cuda.search.radius import radius_components, radius_counts
from covey.ops.cuda.spmm import multiply_sparse, sparse_matrix
from covey.ops.portable import fit_two_means

__all__ = [
    "assigner",
    "build_index",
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
