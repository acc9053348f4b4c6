"""Launching kernels, checking them, and moving rows to a GPU."""
