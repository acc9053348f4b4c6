"""An affinity matrix W as the operator D^-1/2 W D^-1/2, whose top eigenvectors are wanted.

As in the normalized Laplacian, a row's affinity to itself is left out. A row with no other
affinity gets a loop, so that every component has exactly one eigenvalue of 1.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from scipy import sparse
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee

from covey.data import Rows
from covey.labels import numbered_by_first_row
from covey.ops import Array
from covey.ops.arrays import row_blocks
from covey.ops.rounds import components_by_rounds
from covey.spectral.eigen.amg import Multilevel, Product, coarsened, product_with

_LARGEST = 1e100


class Graph(NamedTuple):
    """Its arrays are on the working device, and go by nodes, which are the rows reordered."""

    multiply: Product
    roots: Array  # the square roots of the degrees
    components: Array  # a label for each node, from 0 with none left out
    squares: float  # the sum of the operator's squared entries, and so of its squared eigenvalues
    nodes: Array  # the node of each row
    coarsen: Callable[[int], Multilevel | None] = lambda least_hops: None  # as `coarsened`


def _unit(largest: float) -> float:
    """A divisor under which degrees do not overflow, and one huge link makes no other underflow."""
    return largest / _LARGEST if largest > _LARGEST else min(largest, 1.0) or 1.0


def sparse_graph(affinity: sparse.csr_matrix, rows: Rows) -> Graph:
    """The graph of a symmetric SciPy matrix. Its one pass of preparation is on the host."""
    xp = rows.xp
    links = sparse.csr_array(affinity - sparse.diags_array(affinity.diagonal()))
    links.eliminate_zeros()
    links = links / _unit(links.data.max(initial=0.0))
    if (lone := links.sum(axis=1) == 0).any():
        links = links + sparse.diags_array(lone.astype(float))
    # With neighbors close in memory, a product finds most of what it gathers in the cache.
    order = reverse_cuthill_mckee(links, symmetric_mode=True)
    nodes = order.argsort().astype(links.indices.dtype)
    links = links[order]
    links = sparse.csr_array((links.data, nodes[links.indices], links.indptr), links.shape)
    # In a symmetric graph the strong components are the components, and need no transpose.
    components = connected_components(links, connection="strong")[1]
    roots = links.sum(axis=1) ** 0.5
    values = links.data / roots[links.indices] / roots.repeat(links.indptr[1:] - links.indptr[:-1])
    operator = sparse.csr_array((values, links.indices, links.indptr), links.shape)
    multiply = product_with(operator, rows)
    return Graph(
        multiply,
        rows.to_device(roots),
        rows.to_device(components, xp.int64),
        float((values * values).sum()),
        rows.to_device(nodes, xp.int64),
        partial(coarsened, operator, multiply, roots, rows),
    )


def dense_graph(affinity: Array, rows: Rows, kept: Array | None = None) -> Graph:
    """The graph of a symmetric matrix on the rows' device, or of its `kept` rows. It is copied."""
    xp, n = rows.xp, (affinity if kept is None else kept).shape[0]
    nodes, blocks = rows.arange(n), list(row_blocks(affinity, n, n))
    links = xp.empty((n, n), dtype=xp.float64, device=rows.device)
    for block in blocks:
        part = affinity[block, :] if kept is None else affinity[kept[block, None], kept[None, :]]
        links[block, :] = xp.where(nodes[block, None] == nodes, 0.0, part)
    links /= _unit(float(xp.max(links)))
    for block in blocks:
        own = nodes[block, None] == nodes
        others = links[block, :]
        links[block, :] = xp.where(own & xp.all(others == 0, axis=1, keepdims=True), 1.0, others)

    def least_label(labels: Array) -> Array:
        least = [xp.min(xp.where(links[b, :] > 0, labels, n), axis=1) for b in blocks]
        return xp.minimum(labels, xp.concat(least))

    def multiply(X: Array, Y: Array, out: Array, scale: float, shift: float, carry: float) -> None:
        out *= carry
        out += scale * (links @ X) + shift * Y

    components = numbered_by_first_row(components_by_rounds(least_label, n, links))
    roots = xp.sqrt(xp.sum(links, axis=1))
    links /= roots
    links /= roots[:, None]
    return Graph(multiply, roots, components, float(xp.sum(xp.vecdot(links, links))), nodes)
