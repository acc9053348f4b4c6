"""Cutting clusters of sparse rows in two, by passes over them."""

from covey.ops.portable.halves import settle_halves

__all__ = ["settle_halves"]
