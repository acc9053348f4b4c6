"""The searches between clusters, as Numba kernels."""

from covey.ops.cpu.groups import group_distances, nearest_groups
from covey.ops.cpu.outsiders import find_outsiders, nearest_outside

__all__ = ["MAIN_KERNEL", "group_distances", "nearest_groups", "nearest_outside"]

MAIN_KERNEL = find_outsiders
