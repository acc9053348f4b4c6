"""Clustering by the eigenvectors of a graph."""
