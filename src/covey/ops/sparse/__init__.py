"""The primitives for CSR rows: Euclidean, on the CPU.

Distances come from dot products in float64. Where that form cancels, or a search's decision is
close, the pair is measured again by subtracting first.
"""

from covey.ops.cpu import means
from covey.ops.sparse.centres import Assigner as assigner
from covey.ops.sparse.centres import Seeder as seeder
from covey.ops.sparse.centres import extent, move_rows, nearest_centre, paired_squares, pairwise
from covey.ops.sparse.searches import (
    arrange,
    arrange_beside,
    core_neighbors,
    distance_sums,
    nearest,
    radius_components,
    radius_counts,
    subset,
)

__all__ = [
    "arrange",
    "arrange_beside",
    "assigner",
    "core_neighbors",
    "distance_sums",
    "extent",
    "means",
    "move_rows",
    "nearest",
    "nearest_centre",
    "paired_squares",
    "pairwise",
    "radius_components",
    "radius_counts",
    "seeder",
    "subset",
]
