"""Renumbering labels."""

from covey.ops import Array, namespace


def numbered_by_first_row(labels: Array) -> Array:
    """The same clusters as int64, numbered from 0 in the order of their first rows. -1 stays."""
    xp = namespace(labels)
    order = xp.argsort(labels, stable=True)
    firsts = xp.take(order, xp.searchsorted(xp.take(labels, order), labels))
    rows = xp.arange(labels.shape[0], dtype=firsts.dtype, device=labels.device)
    numbers = xp.cumulative_sum(xp.astype((firsts == rows) & (labels >= 0), xp.int64)) - 1
    return xp.where(labels >= 0, xp.take(numbers, firsts), -1)


def labels_at(labels: Array, indices: Array) -> Array:
    """``labels[indices]``, and -1 where an index is -1."""
    xp = namespace(labels)
    return xp.where(indices >= 0, xp.take(labels, xp.clip(indices, min=0)), -1)
