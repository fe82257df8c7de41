"""Neighbour search: the graph that every other part reads, and the indexes that keep it."""

from recocluster.components import Distance
from recocluster.search.graph import NeighbourGraph
from recocluster.search.index import Index, Links, Nearest, ScanIndex


def general_index(distance: Distance) -> Index:
    """An index for any distance."""
    return ScanIndex(distance)


__all__ = ["Index", "Links", "Nearest", "NeighbourGraph", "ScanIndex", "general_index"]
