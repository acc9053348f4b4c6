"""Sets of equal rows, so that a method can work on one row of each."""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from covey.labels import numbered_by_first_row


class EqualRows(NamedTuple):
    """On the host. The sets are numbered in the order of their first rows."""

    sets: np.ndarray  # by row
    firsts: np.ndarray  # by set
    counts: np.ndarray  # by set

    @classmethod
    def of_pairs(cls, one: np.ndarray, other: np.ndarray, n: int) -> Self:
        """The sets of `n` rows, given that each row ``one[i]`` equals row ``other[i]``."""
        if not len(one):
            return cls(np.arange(n), np.arange(n), np.ones(n, np.int64))
        links = sparse.coo_array((np.ones(len(one), bool), (one, other)), (n, n))
        sets = numbered_by_first_row(connected_components(links, directed=False)[1])
        return cls(sets, *np.unique(sets, return_index=True, return_counts=True)[1:])

    @classmethod
    def of_lists(cls, distances: np.ndarray, indices: np.ndarray) -> Self:
        """The sets, from lists of each row's nearest other rows."""
        rows, places = np.nonzero(distances == 0)
        return cls.of_pairs(rows, indices[rows, places], len(indices))

    @property
    def copies(self) -> np.ndarray:
        """The rows that are not the first of their sets."""
        return np.flatnonzero(self.firsts[self.sets] != np.arange(len(self.sets)))
