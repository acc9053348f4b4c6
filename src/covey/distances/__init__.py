"""The metrics, and the public functions that measure and search with them."""
