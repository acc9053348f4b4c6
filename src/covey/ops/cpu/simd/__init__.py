"""SIMD vectors, and rows laid out for them."""
