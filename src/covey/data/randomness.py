"""Random numbers, drawn on the host so that a seed means the same on every device."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from covey.data.rows import Rows
from covey.ops import Array, namespace, to_host
from covey.parameters import ParameterError


class Random:
    """The draws that the methods need, from a user's `random_state`."""

    def __init__(self, random_state: Any) -> None:
        # As in scikit-learn, None follows NumPy's global seed.
        if random_state is None or isinstance(random_state, np.random.RandomState):
            random_state = (random_state or np.random).randint(2**31 - 1, size=4)
        elif not isinstance(random_state, np.random.Generator) and not (
            isinstance(random_state, Integral) and int(random_state) >= 0
        ):
            raise ParameterError(
                "random_state must be None, an integer of at least 0, or a NumPy Generator or "
                f"RandomState, got {random_state!r}."
            )
        self.generator = np.random.default_rng(random_state)

    def uniform(self, rows: Rows, *shape: int) -> Array:
        """Numbers in [0, 1), on the rows' device."""
        return rows.to_device(self.generator.random(shape))

    def legacy(self) -> np.random.RandomState:
        """The kind of generator that scikit-learn hands to a user's function."""
        return np.random.RandomState(self.generator.integers(2**32))

    def sample(self, rows: Rows, size: int) -> tuple[Rows, Array]:
        """`size` rows in memory, drawn by weight with replacement, and their indices."""
        drawn = RowSampler(rows, self).draw(size)
        return replace(rows.take(drawn), weights=None), drawn

    def distinct_rows(self, rows: Rows, count: int) -> Array:
        """The indices of `count` different rows, drawn by weight."""
        if rows.weights is None:
            return rows.to_device(self.generator.choice(rows.n, count, replace=False))
        # Efraimidis and Spirakis: the least of exponential variables with the weights as rates.
        waits = self.generator.exponential(size=rows.n) / to_host(rows.weights)
        return rows.to_device(np.argsort(waits, kind="stable")[:count])


class RowSampler:
    """Draws rows by weight, with replacement, in a time that does not depend on their number."""

    def __init__(self, rows: Rows, random: Random) -> None:
        self._rows, self._random = rows, random
        self._running = None if rows.weights is None else exact_running_sum(rows.weights)

    def draw(self, count: int) -> Array:
        rows, xp = self._rows, self._rows.xp
        uniforms = self._random.uniform(rows, count)
        if self._running is None:
            return xp.astype(uniforms * rows.n, xp.int64)
        drawn = xp.searchsorted(self._running, uniforms * self._running[-1], side="right")
        # On CuPy, `clip` would wait for the device.
        return xp.astype(xp.where(drawn < rows.n, drawn, rows.n - 1), xp.int64)


def exact_running_sum(values: Array) -> Array:
    """Of the values rounded to a grid on which it is exact, since a GPU adds in no fixed order."""
    xp = namespace(values)
    rounder = 2 * xp.sum(values)
    return xp.cumulative_sum((values + rounder) - rounder)
