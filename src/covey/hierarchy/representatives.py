"""Labeling rows by the points that stand for their clusters."""

from covey.data import Rows
from covey.ops import Array
from covey.partition.kmeans.center_model import nearest_labels


def labels_of_nearest(block: Rows, points: Array, labels: Array) -> Array:
    """For each row, the label of the nearest of `points`."""
    return block.xp.take(labels, nearest_labels(block, points, spherical=False))
