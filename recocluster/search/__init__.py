"""Neighbour search: the graph that every other part reads, and the indexes that keep it."""

from recocluster.components import Distance
from recocluster.search.graph import NeighbourGraph
from recocluster.search.index import Index, Links, Nearest, ScanIndex
from recocluster.search.inverted import InvertedIndex
from recocluster.search.minkowski import Minkowski, as_vectors
from recocluster.search.walk import WalkIndex


def general_index(distance: Distance, costly: bool = False, guided: bool = False) -> Index:
    """An index for any distance.

    `costly` trades some recall for fewer evaluations. `guided` first tries items that look alike;
    it is for points that are the items themselves, as vectors or as an array of objects.
    """
    return WalkIndex(distance, costly, guided)


__all__ = [
    "Index",
    "InvertedIndex",
    "Links",
    "Minkowski",
    "Nearest",
    "NeighbourGraph",
    "ScanIndex",
    "WalkIndex",
    "as_vectors",
    "general_index",
]
