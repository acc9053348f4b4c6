"""MDCA."""

from covey.density.mdca.estimator import MDCA

__all__ = ["MDCA"]
