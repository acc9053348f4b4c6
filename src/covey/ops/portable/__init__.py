"""The primitives in array API operations alone: the oracle, and the path for any other device."""

from covey.ops.portable.centres import Assigner as assigner
from covey.ops.portable.centres import extent, means, move_rows, nearest_centre, paired_squares
from covey.ops.portable.keys import distance_sums, pairwise
from covey.ops.portable.searches import (
    arrange,
    arrange_beside,
    asymmetry,
    column_sums,
    core_neighbors,
    nearest,
    radius_components,
    radius_counts,
    subset,
)
from covey.ops.portable.seeding import Seeder as seeder

__all__ = [
    "arrange",
    "arrange_beside",
    "assigner",
    "asymmetry",
    "column_sums",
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
