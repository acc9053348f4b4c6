"""What it would cost to swap a medoid for another row."""

from typing import Protocol

from covey.ops.arrays import Array


class Medoids(Protocol):
    def swap_changes(
        self,
        distances: Array,
        labels: Array,
        first: Array,
        second: Array,
        weights: Array | None,
        k: int,
    ) -> Array:
        """The change in cost if each of `k` medoids gave way to each candidate, of shape (k, m).

        `distances`, float64 of shape (n, m), are from the rows to the candidates, in any layout.
        `labels` are the rows' nearest medoids, as int64, at the distances `first`. `second` are the
        distances to the next nearest, and may be infinite. The order of the sums depends on the
        input alone.

        A row at distance x adds ``min(x - first, 0)`` whichever medoid leaves, and
        ``clip(x, first, second) - first`` if its own does, so that no large terms cancel.
        """
