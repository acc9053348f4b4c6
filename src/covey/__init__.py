"""Fast, exact clustering in linear memory, on CPUs and NVIDIA GPUs."""

from importlib import import_module
from typing import Any

from covey import metrics
from covey.config import config_context
from covey.density.dbscan.estimator import DBSCAN
from covey.density.hdbscan.estimator import HDBSCAN
from covey.density.mdca.estimator import MDCA
from covey.distances.neighbors import kneighbors_graph, nearest_neighbors, radius_counts
from covey.distances.pairwise import pairwise_distances
from covey.hierarchy.birch.estimator import Birch
from covey.hierarchy.cure.estimator import CURE
from covey.hierarchy.diana.estimator import DIANA
from covey.hierarchy.linkage.estimator import AgglomerativeClustering
from covey.hierarchy.linkage.tree import linkage
from covey.partition.canopy import Canopy
from covey.partition.kmeans.bisecting import BisectingKMeans
from covey.partition.kmeans.estimator import KMeans
from covey.partition.kmeans.minibatch import MiniBatchKMeans
from covey.partition.kmeans.seeding import kmeans_plusplus
from covey.partition.kmedians import KMedians
from covey.partition.lvq import LVQ
from covey.partition.medoids.estimator import KMedoids
from covey.partition.mixture.estimator import GaussianMixture
from covey.selection import select_k, suggest_eps
from covey.spectral.clustering import SpectralClustering
from covey.storage.files import load, save

__version__ = "0.1.0"

__all__ = [
    "CURE",
    "DBSCAN",
    "DIANA",
    "HDBSCAN",
    "LVQ",
    "MDCA",
    "AgglomerativeClustering",
    "Birch",
    "BisectingKMeans",
    "Canopy",
    "GaussianMixture",
    "KMeans",
    "KMedians",
    "KMedoids",
    "MiniBatchKMeans",
    "SpectralClustering",
    "config_context",
    "kmeans_plusplus",
    "kneighbors_graph",
    "linkage",
    "load",
    "metrics",
    "nearest_neighbors",
    "pairwise_distances",
    "radius_counts",
    "save",
    "select_k",
    "suggest_eps",
]


def __getattr__(name: str) -> Any:
    # `covey.plot` needs matplotlib, so it is imported only when it is first used.
    if name == "plot":
        return import_module("covey.plot")
    raise AttributeError(f"module 'covey' has no attribute {name!r}")
