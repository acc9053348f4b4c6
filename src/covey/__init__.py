"""Fast, exact clustering in linear memory, on CPUs and NVIDIA GPUs."""

from covey.config import config_context
from covey.density.dbscan import DBSCAN
from covey.distances.neighbors import kneighbors_graph, nearest_neighbors, radius_counts
from covey.distances.pairwise import pairwise_distances
from covey.partition.bisecting import BisectingKMeans
from covey.partition.canopy import Canopy
from covey.partition.kmeans import KMeans
from covey.partition.minibatch import MiniBatchKMeans
from covey.partition.seeding import kmeans_plusplus
from covey.storage.files import load, save

__version__ = "0.1.0"

__all__ = [
    "DBSCAN",
    "BisectingKMeans",
    "Canopy",
    "KMeans",
    "MiniBatchKMeans",
    "config_context",
    "kmeans_plusplus",
    "kneighbors_graph",
    "load",
    "nearest_neighbors",
    "pairwise_distances",
    "radius_counts",
    "save",
]
