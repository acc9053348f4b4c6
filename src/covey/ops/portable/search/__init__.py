"""Searches over tiles of rows under a tree of boxes, many pairs of tiles to an array call."""
