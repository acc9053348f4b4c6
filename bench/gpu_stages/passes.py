"""The card's ceilings, and one unpruned assignment pass against its floor, by tile shape."""

from functools import cache, partial
from unittest.mock import patch

import numpy as np
from numpy.testing import assert_array_equal

from covey.ops.cuda import kernels
from covey.ops.cuda.centers import assigner as centers
from covey.ops.cuda.centers.assigner import Tile

# For each kind of tile: (n, d, k), and the shapes to try beside the present one.
SWEEPS = {
    "held": (
        (10_000_000, 128, 1024),
        [Tile(128, 64, 4, 2), Tile(128, 128, 8, 2), Tile(256, 64, 8, 3), Tile(64, 128, 4, 2)],
    ),
    "narrow": (
        (100_000_000, 3, 64),
        [Tile(256, 16, 2, 1), Tile(1024, 8, 4, 1), Tile(512, 16, 4, 1)],
    ),
    "streamed": (
        (1_000_000, 768, 4096),
        [Tile(128, 128, 8, 4), Tile(256, 128, 8, 3), Tile(128, 128, 4, 3)],
    ),
}


def ceilings(card):
    yield "copy", lambda: {"bytes a second": _copy_rate(card)}
    for dtype in "float16", "float32", "float64":
        yield f"{dtype} product", lambda dtype=dtype: {"flop a second": _product_rate(card, dtype)}


def sweep(card):
    for kind, ((n, d, k), tiles) in SWEEPS.items():
        X, first_labels = card.blobs(card.size(n, 50), d, k), []
        for tile in [centers.TILES[kind], *tiles][: card.size(None, 2)]:
            step = partial(_one_pass, card, X, card.size(k, 5), {kind: tile}, first_labels)
            yield f"{n} x {d}, k={k}, {tile}", step


@cache
def _copy_rate(card):
    source = card.cupy.zeros(card.size(2**29, 8), dtype=np.float32)
    return 2 * source.nbytes / card.time(source.copy)[0]


@cache
def _product_rate(card, dtype):
    n = card.size(8192, 8)
    matrix = card.blobs(n, n, 1).astype(dtype)
    return 2 * n**3 / card.time(lambda: matrix @ matrix)[0]


def _one_pass(card, X, k, tiles, first_labels):
    (n, d), value_range, start = X.shape, kernels.value_range(X), X[:k].astype(np.float64)

    def search():
        assigner = kernels.assigner(X, k, value_range)
        return assigner.assign(X, start), assigner.last_lengths

    with patch.dict(centers.TILES, tiles):
        seconds, (labels, lengths) = card.time(search)
    first_labels.append(labels[:1_000_000].get())
    assert_array_equal(first_labels[-1], first_labels[0])
    # Subtracting first takes two instructions a coordinate, each as long as a product's two flop.
    flop, dtype = (4, "float32") if "narrow" in tiles else (2, "float16")
    floor = max(X.nbytes / _copy_rate(card), flop * n * d * k / _product_rate(card, dtype))
    return {"seconds": seconds, "over the floor": seconds / floor, "rechecked": int(lengths[1]) / n}
