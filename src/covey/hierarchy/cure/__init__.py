"""CURE."""

from covey.hierarchy.cure.estimator import CURE

__all__ = ["CURE"]
