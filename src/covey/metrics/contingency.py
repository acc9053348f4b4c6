"""The contingency table, and the scores that read its largest cells."""

from typing import Any

from scipy.sparse import csr_matrix

from covey.data.labels import run_ends
from covey.metrics.table import Table, read_table
from covey.ops import Array, to_host
from covey.ops.arrays import device_memory
from covey.parameters import check_flag, check_number


def contingency_matrix(
    labels_true: Any,
    labels_pred: Any,
    *,
    eps: float | None = None,
    sparse: bool = False,
    dtype: Any = None,
) -> Array:
    """How many rows of each class are in each cluster.

    Parameters
    ----------
    labels_true, labels_pred : array-like of shape (n,)
    eps : float, optional
        Added to every cell of a dense table.
    sparse : bool, default=False
        Whether to return a SciPy CSR matrix, which is on the host and takes linear memory.
    dtype : dtype, default=int64
        A dtype of the labels' library, or of NumPy for a sparse table.

    Returns
    -------
    array of shape (n_classes, n_clusters)
        Both go in the order of their labels.

    Examples
    --------
    >>> from covey.metrics import contingency_matrix
    >>> contingency_matrix(["a", "a", "b", "b"], [0, 1, 1, 1])
    array([[1, 1],
           [0, 2]])
    """
    if check_flag("sparse", sparse) and eps is not None:
        raise ValueError("eps would fill every cell, so it cannot be set when sparse=True.")
    eps = None if eps is None else check_number("eps", eps, at_least=0)
    with read_table(labels_true, labels_pred) as table:
        cells = to_host(table.counts), (to_host(table.classes), to_host(table.clusters))
        if sparse:
            return csr_matrix(cells, table.shape, dtype)
        _check_room(table)
        # The array API cannot assign through indices, so the cells are laid out on the host.
        xp, dense = table.home[0], table.to_output(csr_matrix(cells, table.shape).toarray())
        if eps is not None:
            return xp.astype(dense, xp.float64) + eps
        return dense if dtype is None else xp.astype(dense, dtype, copy=False)


def purity_score(labels_true: Any, labels_pred: Any) -> float:
    """The share of the rows that belong to the largest class of their cluster.

    Parameters
    ----------
    labels_true, labels_pred : array-like of shape (n,)

    Returns
    -------
    float
        Up to 1, which is best. Splitting clusters never lowers it.

    Examples
    --------
    >>> from covey.metrics import purity_score
    >>> purity_score([0, 0, 1, 1], [0, 1, 2, 2])
    1.0
    """
    with read_table(labels_true, labels_pred) as table:
        return _purity(table)


def inverse_purity_score(labels_true: Any, labels_pred: Any) -> float:
    """The share of the rows that are in the cluster with the most of their class.

    Parameters
    ----------
    labels_true, labels_pred : array-like of shape (n,)

    Returns
    -------
    float
        Up to 1, which is best. Merging clusters never lowers it.

    Examples
    --------
    >>> from covey.metrics import inverse_purity_score
    >>> inverse_purity_score([0, 0, 1, 1], [0, 1, 2, 2])
    0.75
    """
    with read_table(labels_true, labels_pred) as table:
        return _purity(table.transposed())


def _purity(table: Table) -> float:
    xp, base = table.xp, table.n + 1
    # Sorted by cluster and then by count, each cluster ends with its largest cell.
    cells = xp.sort(table.clusters * base + table.counts, stable=False)
    return int(xp.sum(xp.take(cells, run_ends(cells // base) - 1) % base)) / table.n


def _check_room(table: Table) -> None:
    size = 8 * table.shape[0] * table.shape[1]
    if size > device_memory(table.counts):
        raise MemoryError(
            f"A dense table of shape {table.shape} needs {size / 2**30:,.1f} GiB, which is more "
            "than the device has. Use sparse=True."
        )
