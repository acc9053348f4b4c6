"""The mutual information that two partitions have by chance."""

import math

from covey.data.labels import tally
from covey.metrics.table import Table
from covey.ops import Array, namespace, to_host

# Overlaps are left out where all of them together have a probability below exp(-_TAIL).
_TAIL = 45


def expected_information(table: Table) -> float:
    """The mean mutual information over all shuffles of the labels.

    A pair of groups matters only through its two sizes, and n rows make under sqrt(2 n) distinct
    sizes. So the cost does not grow with the number of groups.
    """
    xp = table.xp
    few, many = sorted(
        (tally(table.class_sizes), tally(table.cluster_sizes)), key=lambda found: found[0].shape[0]
    )
    others, copies = (xp.astype(array, xp.float64) for array in many)
    largest = int(many[0][-1])
    terms = [
        repeats * xp.sum(copies * _cell_means(size, others[:, None], largest, table.n))
        for size, repeats in zip(*(to_host(array).tolist() for array in few), strict=True)
    ]
    return float(xp.sum(xp.stack(terms)))


def _cell_means(a: int, b: Array, largest: int, n: int) -> Array:
    """The mean term of the cell where a group of size `a` meets one of each size in `b`.

    Their overlap is hypergeometric. Its probabilities come from the ratios of neighbors, since
    differences of log-factorials lose as many digits as n log n has.
    """
    xp = namespace(b)
    means = b * (a / n)
    # Bernstein's inequality bounds the tails.
    reach = math.ceil(math.sqrt(2 * _TAIL * a * largest / n) + 2 * _TAIL / 3)
    first = xp.clip(xp.maximum(xp.floor(means) - reach, b + (a - n)), min=0.0)
    width = min(2 * reach + 2, a + 1, largest + 1)
    overlaps = first + xp.arange(width, dtype=xp.float64, device=b.device)
    possible = overlaps <= xp.clip(b, max=float(a))
    before, after = overlaps[:, :-1], overlaps[:, 1:]
    ratios = (a - before) * (b - before) / (after * (after + (n - a) - b))
    steps = xp.log(xp.where(possible[:, 1:], ratios, 1.0))
    logs = xp.cumulative_sum(steps, axis=1, include_initial=True)
    chances = xp.where(possible, xp.exp(logs - xp.max(logs, axis=1, keepdims=True)), 0.0)
    terms = overlaps * xp.log(xp.clip(overlaps, min=1.0) / means)
    return xp.sum(chances * terms, axis=1) / xp.sum(chances, axis=1) / n
