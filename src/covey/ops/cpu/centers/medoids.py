"""FasterPAM's change in cost for each swap of a medoid, with a candidate in each lane."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from covey.ops.cpu.runtime.jit import Floats, Ints, aligned, frozen, kernel, or_no_weights
from covey.ops.cpu.runtime.pool import Tasks, chunks, claimed, run, span
from covey.ops.cpu.simd.vector import LANES, fma, load, maximum, minimum, store

_MOST_STRIPS, _FEWEST_STRIP_ROWS = 32, 1024


def swap_changes(
    distances: np.ndarray,
    labels: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    weights: np.ndarray | None,
    k: int,
) -> np.ndarray:
    n, m = distances.shape
    if m % LANES:
        distances = np.pad(distances, ((0, 0), (0, -m % LANES)))
    # Some columns of a wider matrix are read where they lie, which spares a pass over memory.
    if not (distances.flags.aligned and distances.strides[1] == 8 and distances.strides[0] > 0):
        distances = np.array(distances, order="C")
    pitch = distances.strides[0] // 8
    flat = as_strided(distances, ((n - 1) * pitch + distances.shape[1],), (8,))
    # Each strip of rows has its own sums, so that their order does not depend on the threads.
    size = max(chunks(n, _MOST_STRIPS), _FEWEST_STRIP_ROWS, 8 * k)
    sums = aligned((chunks(n, size), k + 1, distances.shape[1]), float)
    arrays = (frozen(np.ascontiguousarray(array)) for array in (flat, labels, first, second))
    args = size, pitch, *arrays, or_no_weights(weights), sums
    run(sum_swap_changes, len(sums), distances.size / 4, *args)
    total = sums.sum(axis=0)[:, :m]
    return total[:k] + total[k]


@kernel
def sum_swap_changes(
    tasks: Tasks,
    size: int,
    pitch: int,
    distances: Floats,
    labels: Ints,
    first: Floats,
    second: Floats,
    weights: Floats,
    sums: Floats,
) -> None:
    """The last line of a strip's sums holds the gains, which all the medoids share."""
    for strip in claimed(tasks):
        start, stop = span(strip, size, len(labels))
        losses, gains = sums[strip], sums[strip, -1]
        for i in range(start, stop):
            near, far, own = first[i], second[i], labels[i]
            weight = weights[i] if weights.size else 1.0
            for c in range(0, len(gains), LANES):
                distance = load(distances, i * pitch + c)
                loss = maximum(minimum(distance, far), near) - near
                store(losses, (own, c), fma(loss, weight, load(losses, (own, c))))
                store(gains, c, fma(minimum(distance, near) - near, weight, load(gains, c)))
