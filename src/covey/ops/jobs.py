"""The kinds of work that have kernels of their own."""

from enum import Enum, auto


class Job(Enum):
    """What a call mostly does. A tiny input takes the kernels only if that job's are compiled."""

    NONE = auto()
    CENTERS = auto()
    TWO_MEANS = auto()
    SEARCHES = auto()
    MATRICES = auto()
    TREES = auto()
    MEDOIDS = auto()
    MIXTURES = auto()
