"""Kernels for the methods that have centers."""
