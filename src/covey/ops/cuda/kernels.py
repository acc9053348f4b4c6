"""The primitives as Triton kernels, with no first-use check and no fallback."""

from covey.ops.cuda.centres import Assigner as assigner
from covey.ops.cuda.centres import nearest_centre
from covey.ops.cuda.matrices import distance_sums, pairwise
from covey.ops.cuda.neighbours import core_neighbors, nearest
from covey.ops.cuda.points import arrange, arrange_beside, subset
from covey.ops.cuda.radius import radius_components, radius_counts
from covey.ops.cuda.rows import extent, move_rows, paired_squares
from covey.ops.cuda.seeding import Seeder as seeder
from covey.ops.portable import means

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
