"""The primitives that every method is built from, and the choice of who computes them."""

from covey.ops.arrays import Array, namespace, to_host
from covey.ops.contracts import Backend, DenseBackend
from covey.ops.dispatch import backend_for
from covey.ops.distance import EUCLIDEAN, SQUARED_EUCLIDEAN, Distance, Finish, Term
from covey.ops.exact_sums import SumGrid, ValueRange

__all__ = [
    "EUCLIDEAN",
    "SQUARED_EUCLIDEAN",
    "Array",
    "Backend",
    "DenseBackend",
    "Distance",
    "Finish",
    "SumGrid",
    "Term",
    "ValueRange",
    "backend_for",
    "namespace",
    "to_host",
]
