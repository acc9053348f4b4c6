"""Spanning trees, linkage matrices and the sequential structures under them."""
