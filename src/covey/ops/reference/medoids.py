"""The changes in cost that swaps of medoids would make."""

from covey.ops.arrays import Array, namespace, row_blocks


def swap_changes(
    distances: Array, labels: Array, first: Array, second: Array, weights: Array | None, k: int
) -> Array:
    xp, (n, m) = namespace(distances), distances.shape
    medoids = xp.arange(k, dtype=xp.int64, device=distances.device)[:, None]
    weights = xp.ones_like(first) if weights is None else weights
    changes: Array = 0.0
    for rows in row_blocks(distances, n, m + k):
        near, far, given = first[rows, None], second[rows, None], distances[rows, :]
        gains = xp.minimum(given, near) - near
        losses = xp.maximum(xp.minimum(given, far), near) - near
        owned = xp.where(medoids == labels[rows], weights[rows], 0.0)
        changes = changes + (owned @ losses + weights[rows] @ gains)
    return changes
