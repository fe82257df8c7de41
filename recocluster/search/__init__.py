"""Neighbour search: the graph that every other part reads, and the indexes that keep it."""

from recocluster.components import Distance
from recocluster.search.graph import NeighbourGraph
from recocluster.search.index import Index, Links, Nearest, ScanIndex
from recocluster.search.inverted import InvertedIndex
from recocluster.search.minkowski import Minkowski, as_vectors


def general_index(distance: Distance, costly: bool = False) -> Index:
    """An index for any distance."""
    return ScanIndex(distance)


__all__ = [
    "Index",
    "InvertedIndex",
    "Links",
    "Minkowski",
    "Nearest",
    "NeighbourGraph",
    "ScanIndex",
    "as_vectors",
    "general_index",
]
