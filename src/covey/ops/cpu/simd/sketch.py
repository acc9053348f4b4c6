"""A few directions that hold most of the rows' variance.

Distances along them are lower bounds on the true ones. In high dimensions they stand in for the
rows in the tree, and rule out most pairs at a fraction of the cost.
"""

from typing import NamedTuple

import numpy as np

from covey.ops.cpu.error_bounds import RUN, ErrorBound, error_bound_for
from covey.ops.cpu.runtime.jit import Floats, aligned, kernel
from covey.ops.cpu.runtime.pool import Tasks, claimed, run
from covey.ops.cpu.simd.tiles import ALL_LANES, Tiles, empty_tiles, store_norms, subtract_products
from covey.ops.cpu.simd.vector import LANES


class Sketch(NamedTuple):
    basis: np.ndarray  # a tile of LANES orthonormal directions, times -1/2
    share: float  # of the variance
    error: ErrorBound


def find_sketch(sample: np.ndarray) -> Sketch:
    """The main directions of a sample, by subspace iteration. Any would do, only more slowly."""
    d, sample = sample.shape[1], sample - sample.mean(axis=0, dtype=float)
    directions = np.random.default_rng(0).normal(size=(d, LANES))
    # Half of the sample finds the directions, and the other half judges them.
    found_on, judged_on = sample[::2], sample[1::2]
    for _ in range(2):
        directions = np.linalg.qr(found_on.T @ (found_on @ directions))[0]
    along = judged_on @ directions
    share = float(np.vdot(along, along) / max(np.einsum("ij,ij", judged_on, judged_on), 1e-300))
    basis = aligned((d, LANES), np.float32)
    basis[:] = directions @ np.linalg.eigh(along.T @ along)[1] / -2
    # Each new coordinate errs by as many units of the row's norm as its sum has roundings.
    moved = LANES**0.5 * (min(d, RUN) + d // RUN + 4) * 2.0**-24
    return Sketch(basis, share, error_bound_for(LANES, moved))


def project(tiles: Tiles, sketch: Sketch) -> Tiles:
    result = empty_tiles(len(tiles.norms), LANES, np.float32, np.zeros)
    run(_project, len(tiles.norms), tiles.values.size / 3, tiles, sketch.basis, result)
    return result


@kernel
def _project(tasks: Tasks, tiles: Tiles, basis: Floats, result: Tiles) -> None:
    for t in claimed(tasks):
        subtract_products(tiles.values[t], basis, ALL_LANES, np.int64(LANES), result.values[t])
        store_norms(result.values[t], result.norms[t])
