"""The searches between clusters, as Triton kernels.

There are kernels for the metrics that come down to squared distances. The others take the portable
path on the GPU.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from covey.ops import portable
from covey.ops.arrays import Array
from covey.ops.cuda import kernels
from covey.ops.cuda.groups import group_distances, nearest_groups
from covey.ops.cuda.outsiders import nearest_outside
from covey.ops.distance import EUCLIDEAN

__all__ = ["group_distances", "nearest_groups", "nearest_outside", "trial"]


def trial(ops: Any, asarray: Callable[[np.ndarray], Array]) -> Iterator[Array]:
    random, n = np.random.default_rng(0), 70
    core = kernels if ops.nearest_outside is nearest_outside else portable
    floors, spreads = random.random((2, n))
    traits = np.arange(n), floors / 50, spreads + 0.1, np.full(n, np.inf)
    for d in (3, 40):
        X = asarray(rows := random.random((n, d)))
        points = core.arrange(X, EUCLIDEAN, portable.extent(rows))
        yield from ops.nearest_outside(points, EUCLIDEAN, 2, *map(asarray, traits))
    starts = asarray(np.array([0, 1, 4, 6, 7]))
    for shares in (None, asarray(spreads[:7])):
        yield from ops.nearest_groups(asarray(rows[:7, :2].copy()), starts, shares, EUCLIDEAN, 3)
