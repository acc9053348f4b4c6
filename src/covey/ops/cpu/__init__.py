"""The primitives as Numba kernels."""

from importlib import import_module

from covey.ops.cpu.assigner import Assigner as assigner
from covey.ops.cpu.assigner import nearest_centre
from covey.ops.cpu.centre_search import assign_rows
from covey.ops.cpu.components import radius_components
from covey.ops.cpu.counts import radius_counts
from covey.ops.cpu.jit import is_ready
from covey.ops.cpu.matrices import distance_sums, pairwise, store_pairs
from covey.ops.cpu.means import means
from covey.ops.cpu.neighbours import core_neighbors, find_nearest, nearest
from covey.ops.cpu.points import arrange, arrange_beside, subset
from covey.ops.cpu.rows import extent, move_rows, paired_squares
from covey.ops.cpu.seeding import Seeder as seeder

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

_MAIN_KERNELS = {"centres": assign_rows, "searches": find_nearest, "matrices": store_pairs}


def is_compiled(job: str) -> bool:
    """Whether the main kernel of a family has been compiled."""
    return is_ready(_MAIN_KERNELS.get(job) or import_module(f"{__name__}.{job}").MAIN_KERNEL)
