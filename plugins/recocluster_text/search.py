"""Neighbour search for the `text` distance: an exact scan, and a walk for large models."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from recocluster.plugin import Array, Distance, spans
from recocluster.search import Nearest, NeighbourGraph, ScanIndex, WalkIndex

ARRIVALS, OTHERS = 512, 4096  # a long block repays the posting lists of its short side
FEW = 16  # queries, for which a scan of any model is affordable
SHORT = 16  # a query with fewer words is a search phrase


class _Arrivals(ScanIndex):
    """Links other rows with these few, and these with them."""

    def __init__(self, distance: Distance, rows: Array) -> None:
        super().__init__(distance)
        self.rows = rows

    def scan(
        self, graph: NeighbourGraph, queries: Any, rows: Array
    ) -> Iterator[tuple[slice, Array, Array]]:
        points = graph.points[self.rows]
        for part in spans(len(queries), OTHERS * ARRIVALS // len(self.rows)):
            yield part, self.rows, self.distance.matrix(queries[part], points)


class TextScan(ScanIndex):
    """Measures each pair of arrivals once, not once from either side."""

    def link(self, graph: NeighbourGraph, rows: Array) -> None:
        met = graph.alive.copy()
        met[rows] = False
        for span in spans(len(rows), ARRIVALS):
            met[rows[span]] = True
            _Arrivals(self.distance, rows[span]).link(graph, np.flatnonzero(met))


class TextWalk(WalkIndex):
    """A walk follows the topic vectors, so texts that they say little of are scanned for."""

    def __init__(self, distance: Distance, vague: float) -> None:
        """A point is vague if the length of its words' part is above `vague`."""
        super().__init__(distance)
        self.vague = vague

    def link(self, graph: NeighbourGraph, rows: Array) -> None:
        super().link(graph, rows)
        rests = graph.points.parts[2]
        if len(rows := rows[rests[rows] > self.vague]):
            # The texts of a new subject are all vague, and arrive at about the same time.
            alive = graph.rows()
            vague = alive[rests[alive] > self.vague]
            for span in spans(len(rows), ARRIVALS):
                end = np.searchsorted(vague, rows[span].max()) + 1
                _Arrivals(self.distance, rows[span]).link(graph, vague[max(end - OTHERS, 0) : end])

    def nearest(
        self, graph: NeighbourGraph, queries: Any, k: int, allowed: Array | None
    ) -> Nearest:
        words, _, rests = queries.parts
        lost = (rests > self.vague) | (words.stops - words.starts < SHORT)
        if len(queries) <= FEW and lost.any():
            return ScanIndex(self.distance).nearest(graph, queries, k, allowed)
        return super().nearest(graph, queries, k, allowed)
