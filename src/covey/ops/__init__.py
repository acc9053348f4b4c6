"""The primitives that every method is built from, and the choice of who computes them."""

from covey.ops.arrays import Array, namespace, to_host
from covey.ops.contract import Backend
from covey.ops.dispatch import backend_for, family
from covey.ops.distance import EUCLIDEAN, SQUARED_EUCLIDEAN, Distance, Finish, Term
from covey.ops.exact_sums import Extent, SumGrid

__all__ = [
    "EUCLIDEAN",
    "SQUARED_EUCLIDEAN",
    "Array",
    "Backend",
    "Distance",
    "Extent",
    "Finish",
    "SumGrid",
    "Term",
    "backend_for",
    "family",
    "namespace",
    "to_host",
]
