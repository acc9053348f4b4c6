"""Neighbor searches."""
