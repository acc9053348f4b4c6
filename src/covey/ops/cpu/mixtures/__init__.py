"""Kernels for EM."""
