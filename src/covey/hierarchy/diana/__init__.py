"""DIANA."""

from covey.hierarchy.diana.estimator import DIANA

__all__ = ["DIANA"]
