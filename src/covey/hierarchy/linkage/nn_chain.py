"""The nearest-neighbor chain, for clusters that are few enough to hold all their linkages."""

import math

import numpy as np

from covey.graphs.linkage_matrix import Merges
from covey.hierarchy.linkage.clusters import END, WARD, blend, share_of
from covey.ops.host import Floats, Ints, Steps, each_step, inline, kernel, run_steps

_BLOCK = 16


def merge_by_matrix(method: int, matrix: np.ndarray, masses: np.ndarray) -> Merges:
    """All the merges of a reducible method, in no useful order.

    `matrix` holds the linkages below its diagonal, or for Ward the means' squared distances. It is
    overwritten.
    """
    m = len(matrix)
    merges, live, chain = Merges.empty(m - 1), np.arange(m, dtype=np.uint32), np.empty(m, np.int64)
    run_steps(_follow_chain, 10 * m * m, method, matrix, masses.copy(), live, chain, merges)
    return merges


@kernel
def _follow_chain(
    steps: Steps,
    method: int,
    matrix: Floats,
    masses: Floats,
    live: Ints,
    chain: Ints,
    merges: Merges,
) -> None:
    m, length = len(matrix), 0
    strips = -(-m // _BLOCK)
    for step in each_step(steps):
        if step < strips:
            _mirror(method, matrix, masses, step * _BLOCK, min((step + 1) * _BLOCK, m))
            continue
        i = step - strips
        if i == m - 1:
            return
        if length == 0:
            chain[0], length = live[0], 1
        while True:
            a = chain[length - 1]
            # The previous cluster wins a tie, so linkages fall along the chain and it never loops.
            b = before = chain[length - 2] if length > 1 else END
            line, least = matrix[a], matrix[a, b] if length > 1 else math.inf
            for place in range(m - i):
                if line[live[place]] < least:
                    least, b = line[live[place]], np.int64(live[place])
            if b == before:
                break
            chain[length] = b
            length += 1
        length -= 2
        merges.first[i], merges.second[i], merges.heights[i] = a, b, least
        _lance_williams(method, matrix, masses, live[: m - i], max(a, b), min(a, b))


@inline
def _mirror(method: int, matrix: Floats, masses: Floats, first: int, last: int) -> None:
    for column in range(last):
        for row in range(max(first, column + 1), last):
            if method == WARD:
                matrix[row, column] /= 0.5 / masses[row] + 0.5 / masses[column]
            matrix[column, row] = matrix[row, column]
    for row in range(first, last):
        matrix[row, row] = math.inf


@inline
def _lance_williams(
    method: int, matrix: Floats, masses: Floats, live: Ints, a: int, b: int
) -> None:
    """Put the linkages of the union of `a` and `b` in the place of those of `a`."""
    to_a, to_b, gap, kept = matrix[a], matrix[b], matrix[a, b], 0
    share, both = share_of(method, masses[b], masses[a]), masses[a] + masses[b]
    for c in live:
        live[kept] = c
        kept += c != b
        if (c == a) | (c == b):
            continue
        value = blend(method, to_a[c], to_b[c], share)
        if method == WARD:
            value += (to_a[c] + to_b[c] - gap - value) * (masses[c] / (both + masses[c]))
            value = max(value, min(to_a[c], to_b[c]))
        to_a[c] = matrix[c, a] = value
    masses[a] = both
