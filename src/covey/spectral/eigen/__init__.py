"""The top eigenvectors of a graph."""
