"""The primitives for CSR rows: Euclidean, on the CPU.

Distances come from dot products in float64. Where that form cancels, or a search's decision is
close, the pair is measured again by subtracting first.
"""

from covey.ops.cpu import means
from covey.ops.csr.centers import Assigner as assigner
from covey.ops.csr.centers import Seeder as seeder
from covey.ops.csr.centers import move_rows, nearest_center, paired_squares, pairwise, value_range
from covey.ops.csr.searches import (
    build_index,
    core_neighbors,
    distance_sums,
    index_queries,
    nearest,
    radius_components,
    radius_counts,
    subset,
)
from covey.ops.two_means import fit_two_means

__all__ = [
    "assigner",
    "build_index",
    "core_neighbors",
    "distance_sums",
    "fit_two_means",
    "index_queries",
    "means",
    "move_rows",
    "nearest",
    "nearest_center",
    "paired_squares",
    "pairwise",
    "radius_components",
    "radius_counts",
    "seeder",
    "subset",
    "value_range",
]
