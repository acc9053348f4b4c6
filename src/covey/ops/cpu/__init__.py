"""The primitives as Numba kernels."""

from covey.ops.cpu.centers.assigner import Assigner as assigner
from covey.ops.cpu.centers.assigner import nearest_center
from covey.ops.cpu.centers.means import means
from covey.ops.cpu.centers.medoids import swap_changes
from covey.ops.cpu.centers.seeding import Seeder as seeder
from covey.ops.cpu.centers.two_means import fit_two_means
from covey.ops.cpu.matrices import distance_sums, pairwise
from covey.ops.cpu.mixtures.moments import moments
from covey.ops.cpu.mixtures.posteriors import posteriors
from covey.ops.cpu.rows import move_rows, paired_squares, value_range
from covey.ops.cpu.search.components import radius_components
from covey.ops.cpu.search.group_distances import group_distances, nearest_groups
from covey.ops.cpu.search.index import build_index, index_queries, subset
from covey.ops.cpu.search.neighbors import core_neighbors, nearest
from covey.ops.cpu.search.other_clusters import nearest_other_cluster
from covey.ops.cpu.search.radius_counts import radius_counts
from covey.ops.cpu.spmm import multiply_sparse, sparse_matrix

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
