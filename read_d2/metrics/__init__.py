"""Measures of layouts and of sets of layouts. Nothing here imports torch."""

from read_d2.metrics.clustering import cluster
from read_d2.metrics.pairs import docsim, docsim_matrix, normalised_docsim
from read_d2.metrics.search import Neighbour, PageIndex
from read_d2.metrics.sets import score_sets
from read_d2.metrics.spatial import spatial_metrics

__all__ = [
    "Neighbour",
    "PageIndex",
    "cluster",
    "docsim",
    "docsim_matrix",
    "normalised_docsim",
    "score_sets",
    "spatial_metrics",
]
