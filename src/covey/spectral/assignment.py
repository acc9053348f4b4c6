"""Three ways from an embedding to labels."""

from covey.data import Random, Rows
from covey.distances.transforms import unit_length
from covey.ops import Array, namespace
from covey.partition.kmeans.estimator import KMeans

METHODS = ("kmeans", "discretize", "cluster_qr")
_MOST_ROTATIONS = 30


def assign(method: str, embedding: Array, k: int, runs: int, rows: Rows, random: Random) -> Array:
    """Labels by one of `METHODS`."""
    embedding = embedding / rows.xp.max(rows.xp.abs(embedding))  # tiny degrees make it huge
    if method == "kmeans":
        # Refining every start would cost about as much as the eigenvectors do.
        model = KMeans(k, n_init=runs, refine=False, random_state=random.generator)
        return model.fit_predict(embedding)
    return (
        _by_pivots(embedding) if method == "cluster_qr" else _by_rotation(embedding, rows, random)
    )


def _by_pivots(embedding: Array) -> Array:
    """Damle, Minden and Ying's: turn the axes onto the rows that a pivoted QR would pick."""
    xp = namespace(embedding)
    left, pivots = xp.asarray(embedding, copy=True), []
    for _ in range(embedding.shape[1]):
        pivots.append(xp.argmax(xp.vecdot(left, left), axis=0, keepdims=True))
        direction = unit_length(xp.take(left, pivots[-1], axis=0))
        left -= (left @ direction.T) * direction
    rotation = _nearest_rotation(xp.take(embedding, xp.concat(pivots), axis=0))
    return xp.argmax(xp.abs(embedding @ rotation), axis=1)


def _by_rotation(embedding: Array, rows: Rows, random: Random) -> Array:
    """Yu and Shi's: alternate between the nearest axis and the rotation that fits those best."""
    xp, k = rows.xp, embedding.shape[1]
    directions = unit_length(unit_length(embedding.T).T)
    axes = [
        xp.take(
            directions,
            rows.to_device(random.generator.choice(embedding.shape[0], 1, replace=False)),
            axis=0,
        )
    ]
    overlap: Array = 0.0
    for _ in range(1, k):
        overlap = overlap + xp.abs(directions @ axes[-1][0, :])
        axes.append(xp.take(directions, xp.argmin(overlap, axis=0, keepdims=True), axis=0))
    labels = xp.argmax(directions @ xp.concat(axes).T, axis=1)
    for _ in range(_MOST_ROTATIONS):
        members = xp.astype(rows.arange(k)[:, None] == labels, xp.float64)
        before, rotation = labels, _nearest_rotation(members @ directions)
        labels = xp.argmax(directions @ rotation, axis=1)
        if bool(xp.all(labels == before)):
            break
    return labels


def _nearest_rotation(targets: Array) -> Array:
    """The rotation that takes the rows of `targets` nearest to the axes."""
    left, _, right = namespace(targets).linalg.svd(targets.T)
    return left @ right
