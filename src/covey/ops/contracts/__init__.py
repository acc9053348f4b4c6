"""What each primitive computes. The portable, CPU and CUDA backends provide them all.

Rows (`X`, `Y`) are finite, C-ordered float32 or float64, and are never written to. Centers,
weights and every real result are float64. All the arrays of a call are on one device. Whatever
arithmetic a backend filters with, its decisions are those of subtract-first float64, with ties
to the lowest index. No primitive waits for the device unless it says so, except that on all but
small inputs the portable path waits a few times for each block that fits the memory budget.
"""

from typing import Protocol

from covey.ops.contracts.centers import Assigner, Centers, Seeder
from covey.ops.contracts.matrices import Matrices
from covey.ops.contracts.medoids import Medoids
from covey.ops.contracts.mixtures import Mixtures
from covey.ops.contracts.searches import PrecomputedBackend, Searches, SearchIndex
from covey.ops.contracts.spmm import SparseProducts
from covey.ops.contracts.trees import Trees
from covey.ops.contracts.two_means import TwoMeans

__all__ = ["Assigner", "Backend", "DenseBackend", "PrecomputedBackend", "SearchIndex", "Seeder"]


class Backend(Centers, TwoMeans, Searches, Matrices, Protocol):
    """The primitives that exist for CSR rows too."""


class DenseBackend(Backend, Trees, Medoids, Mixtures, SparseProducts, Protocol):
    """All the primitives."""
