"""What a user hands in, checked once and offered as rows on their working device."""

from covey.data.randomness import Random
from covey.data.reading import read_rows
from covey.data.rows import Rows, read_array

__all__ = ["Random", "Rows", "read_array", "read_rows"]
