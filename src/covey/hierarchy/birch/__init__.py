"""BIRCH."""

from covey.hierarchy.birch.estimator import Birch

__all__ = ["Birch"]
