"""An inverted index over sparse rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from recocluster.components import Distance
from recocluster.kernels import CORES, parallel, spans
from recocluster.points import Array, Ragged, grown
from recocluster.search.accumulate import Scratch, enter, find_nearest, find_within
from recocluster.search.index import Index, Links, Nearest
from recocluster.search.lists import empty_lists
from recocluster.search.overlap import (
    Measure,
    Rows,
    sparse_matrix,
    sparse_pairs,
)
from recocluster.search.postings import Postings, purge

if TYPE_CHECKING:
    from recocluster.search.graph import NeighbourGraph

PART = 64  # queries in one kernel call
ROUND = 8 * PART  # queries between two updates of the graph's lists
WORK = 3 * 10**8  # postings that linking all of a small graph may read
LEAST_WORK = 6000  # postings that one query may read, however large the graph
WORK_PER_KEY = 100  # and a long query, for each of its keys


class InvertedIndex(Index):
    """For `Ragged` points whose distance is their cosine or weighted Jaccard distance.

    Rows that share nothing are at distance 1. `nearest` returns them; the graph's lists do not.
    """

    pairs = staticmethod(sparse_pairs)
    matrix = staticmethod(sparse_matrix)

    def __init__(
        self, distance: Distance, measure: Measure = "cosine", budget: int | None = None
    ) -> None:
        """`budget` is how many postings a query may read. By default it follows the size."""
        super().__init__(distance)
        self.jaccard, self.budget = measure == "jaccard", budget
        self.postings = Postings.empty()
        self.sizes = np.zeros(0)
        self.linking = np.zeros(0, bool)
        self.spare: list[Scratch] = []

    def add(self, graph: "NeighbourGraph", rows: Array) -> None:
        self.sizes = grown(self.sizes, len(graph.alive))
        self.linking = grown(self.linking, len(graph.alive))
        if len(rows):
            points = graph.points[rows]
            self.sizes[rows] = Rows.of(points, self.jaccard).sizes
            self.postings = self.postings.entered(rows.astype(np.int64), points)

    def remove(self, graph: "NeighbourGraph", rows: Array) -> None:
        purge(self.postings, np.unique(graph.points[rows].csr()[1]), graph.alive)

    def link(self, graph: "NeighbourGraph", rows: Array) -> None:
        rows = rows.astype(np.int64)
        width, budget = graph.neighbours.shape[1], self._budget(graph)
        self.linking[rows] = True
        try:
            for span in spans(len(rows), ROUND):
                owners = rows[span]
                found, offers = self._search(
                    graph, graph.points[owners], owners, width, graph.alive, budget
                )
                for links in offers:
                    enter(graph.neighbours, graph.distances, links.rows, *links[::2])
                lists = (found.rows.ravel().astype(np.int64), found.distances.ravel())
                enter(graph.neighbours, graph.distances, owners.repeat(width), *lists)
        finally:
            self.linking[rows] = False

    def nearest(
        self, graph: "NeighbourGraph", queries: Any, k: int, allowed: Array | None
    ) -> Nearest:
        mask, budget = graph.alive, self._budget(graph) * (8 if len(queries) <= PART else 1)
        if allowed is not None:
            mask, budget = allowed, budget * graph.size // max(1, int(np.count_nonzero(allowed)))
        return self._search(graph, queries, np.full(len(queries), -1), k, mask, budget)[0]

    def within(self, graph: "NeighbourGraph", queries: Any, radius: float) -> Iterator[Links]:
        if radius >= 1:
            yield from super().within(graph, queries, radius)
            return

        def job(part: slice) -> Links:
            with self._scratch() as scratch:
                asked = Rows.of(queries[part], self.jaccard)
                at, rows, distances = find_within(
                    self.postings, self._stored(graph), asked, self.jaccard, float(radius), scratch
                )
            return Links(at + part.start, rows, distances)

        parts = spans(len(queries), min(4 * PART, 2**22 // max(1, graph.size)))
        for span in spans(len(parts), 2 * CORES):
            yield from parallel(job, parts[span])

    def _search(
        self, graph: "NeighbourGraph", queries: Ragged, own: Array, k: int, mask: Array, budget: int
    ) -> tuple[Nearest, list[Links]]:
        """The lists of queries, whose own rows are `own` or -1, and their offers to other lists."""
        found = Nearest(*empty_lists(len(queries), k))
        index = (self.postings, self._stored(graph), self.jaccard, mask, self.linking)
        lists = Nearest(graph.neighbours, graph.distances)
        per_key = WORK_PER_KEY if self.budget is None else 0

        def job(part: slice) -> Links:
            asked = Rows.of(queries[part], self.jaccard)
            into = Nearest(found.rows[part], found.distances[part])
            with self._scratch() as scratch:
                return Links(
                    *find_nearest(*index, lists, asked, own[part], budget, per_key, scratch, into)
                )

        return found, parallel(job, spans(len(queries), PART))

    def _budget(self, graph: "NeighbourGraph") -> int:
        return self.budget or max(LEAST_WORK, WORK // max(1, graph.size))

    def _stored(self, graph: "NeighbourGraph") -> Rows:
        points = graph.points
        return Rows(points.starts, points.stops, points.keys, points.values, self.sizes)

    @contextmanager
    def _scratch(self) -> Iterator[Scratch]:
        count = len(self.sizes) + 1
        try:
            scratch = self.spare.pop()
        except IndexError:
            scratch = None
        if scratch is None or len(scratch.sums) < count:
            scratch = Scratch(np.zeros(count), np.zeros(count, bool), np.zeros(count, np.int32))
        yield scratch
        self.spare.append(scratch)
