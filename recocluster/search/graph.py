"""The neighbour graph of a space: each item's nearest, kept current as items come and go."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from recocluster.components import Distance
from recocluster.points import Array, Points, State, grown, nested, put, unnested
from recocluster.search.index import Index, Links, Nearest
from recocluster.search.lists import empty_lists, strike
from recocluster.search.twins import Twins

NEIGHBOURS = 16


class NeighbourGraph:
    """Points by row, with each one's nearest. Arrays may have spare rows, which are not alive."""

    def __init__(self, distance: Distance, width: int = NEIGHBOURS) -> None:
        self.distance = distance
        self.points: Any = None
        self.alive = np.zeros(0, bool)
        self.neighbours, self.distances = empty_lists(0, width)
        self.size = 0

    @classmethod
    def of(cls, distance: Distance, points: Points, width: int = NEIGHBOURS) -> "NeighbourGraph":
        graph = cls(distance, width)
        graph.insert(np.arange(len(points)), points)
        return graph

    @cached_property
    def index(self) -> Index:
        index = self.distance.index(self.points)
        index.adopt(self)
        return index

    @cached_property
    def twins(self) -> Twins:
        return Twins.of(self)

    def rows(self) -> Array:
        return np.flatnonzero(self.alive)

    def insert(self, rows: Array, points: Points) -> None:
        """Enter points at rows that are not alive."""
        if not len(rows):
            return
        rows = np.require(rows, np.int64, ["C", "W"])
        count = int(rows.max()) + 1
        self.points = put(self.points, rows, points)
        self.alive = grown(self.alive, count)
        self.neighbours = grown(self.neighbours, count, -1)
        self.distances = grown(self.distances, count, np.inf)
        index, wanting = self.index, self.twins.add(self, rows, points)
        self.alive[rows] = True
        self.size += len(rows)
        index.add(self, rows)
        if len(wanting):
            index.link(self, wanting)

    def remove(self, rows: Array) -> Array:
        """Take out live rows, and mend the lists that held them. Returns those lists' owners."""
        if not len(rows):
            return rows
        rows = np.require(rows, np.int64, ["C", "W"])
        index, twins = self.index, self.twins
        self.alive[rows] = False
        self.size -= len(rows)
        twins.remove(rows)
        index.remove(self, rows)
        self.neighbours[rows], self.distances[rows] = -1, np.inf
        bereft = strike(self.neighbours, self.distances, self.alive, rows.min(), rows.max())
        if len(wanting := twins.link(self, bereft, False)):
            index.mend(self, wanting)
        return bereft

    def nearest(self, queries: Points, k: int, allowed: Array | None = None) -> Nearest:
        """The k nearest of each query, among the rows that the mask `allowed` keeps.

        Approximate on large graphs, but never short while k rows lie at a finite distance.
        """
        if not (self.size and k and len(queries)):
            return Nearest(*empty_lists(len(queries), k))
        if allowed is not None:
            allowed = grown(allowed, len(self.alive))[: len(self.alive)] & self.alive
        return self.index.nearest(self, queries, k, allowed)

    def within(self, queries: Points, radius: float) -> Iterator[Links]:
        """Exactly the pairs at `radius` or nearer, in blocks of bounded size."""
        if self.size and len(queries) and radius >= 0:
            yield from self.index.within(self, queries, float(radius))

    def subgraph(self, rows: Array, copy: bool = True) -> "NeighbourGraph":
        """These live rows, numbered from 0. Without `copy`, it is only good until the next write.

        A link that leaves them keeps its place and distance in the list, with -1 for its row.
        """
        part, count = NeighbourGraph(self.distance, self.neighbours.shape[1]), len(rows)
        part.alive, part.size = np.ones(count, bool), count
        if not copy and count == self.size and np.array_equal(rows, np.arange(count)):
            part.neighbours, part.distances = self.neighbours[:count], self.distances[:count]
            part.points = self.points[:count]
            return part
        local = np.full(len(self.alive) + 1, -1, np.int32)
        local[rows] = np.arange(count)
        part.neighbours = local.take(self.neighbours.take(rows, axis=0))
        part.points, part.distances = self.points[rows], self.distances.take(rows, axis=0)
        return part

    def state(self) -> State:
        """All but the points, as plain arrays."""
        end = len(self.alive) - int(np.argmax(self.alive[::-1]))
        lists = {"alive": self.alive, "neighbours": self.neighbours, "distances": self.distances}
        lists |= self.twins.state()
        index = nested("index", self.index.state())
        return {name: array[:end] for name, array in lists.items()} | index

    @classmethod
    def restore(cls, distance: Distance, points: Points, state: State) -> "NeighbourGraph":
        """The graph that gave `state`, over a table with the same points in its live rows."""
        graph = cls(distance)
        graph.points, graph.alive, graph.size = points, state["alive"], int(state["alive"].sum())
        graph.neighbours, graph.distances = state["neighbours"], state["distances"]
        graph.twins = Twins(graph.rows(), state["marks"], state["ages"])
        graph.index = distance.index(points)
        graph.index.restore(graph, unnested("index", state))
        return graph
