"""The workers as a space sees them for one call: they encode, and stand in for its index."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from recocluster.callables import FunctionDistance
from recocluster.components import Distance, Items
from recocluster.distributed import jobs
from recocluster.distributed.crew import Crew, Job, Kept
from recocluster.distributed.shards import Shards
from recocluster.kernels import spans
from recocluster.points import Array, Points, State, put
from recocluster.search import Index, Links, Minkowski, Nearest, NeighbourGraph

FEWEST = 1000  # items that are worth a round trip
DWARFED = 16  # a model this many times the batch costs more to send than the batch does to search
PART = 8192  # items that one job encodes


class Workers:
    def __init__(self, client: Any) -> None:
        self.crew = Crew(client)
        self._distances: dict[int, Kept] = {}
        self._index: ShardedIndex | None = None

    def kept(self, distance: Distance) -> Kept:
        made = Kept(jobs.make_distance, partial(jobs.recipe, distance))
        return self._distances.setdefault(id(distance), made)

    def encode(self, distance: Distance, items: Items) -> Points:
        # These two only check their items, which is quicker than sending them.
        if len(items) < FEWEST or isinstance(distance, Minkowski | FunctionDistance):
            return distance.encode(items)

        def arguments(part: slice) -> tuple[Items, int]:
            return items[part], part.start

        parts = spans(len(items), min(PART, -(-len(items) // len(self.crew))))
        encoded = self.crew.run(
            Job(seat, jobs.encode, self.kept(distance), partial(arguments, part))
            for seat, part in enumerate(parts)
        )
        table: Any = None
        for part, points in zip(parts, encoded, strict=True):
            table = put(table, np.arange(part.start, part.stop), points)
        return table[: len(items)]

    def take_over(self, graph: NeighbourGraph, count: int) -> None:
        """Search this graph for the next `count` arrivals or queries, if they are enough."""
        self.hand_back()
        if _worth_sending(count, graph):
            graph.index = self._index = ShardedIndex(self, graph)

    def hand_back(self) -> None:
        """Leave the graph with an index of its own, or with none, which it then makes."""
        if index := self._index:
            index.drop_shards()
            del index.graph.index
            if "local" in vars(index):
                index.graph.index = index.local
            self._index = None

    def close(self) -> None:
        self.crew.close()
        self.hand_back()


class ShardedIndex(Index):
    """Links and answers bulk queries on the workers. The rest goes to an index in this process."""

    def __init__(self, workers: Workers, graph: NeighbourGraph) -> None:
        super().__init__(graph.distance)
        self.workers, self.graph = workers, graph
        self.shards: Shards | None = None
        if "index" in vars(graph):
            self.local = graph.index

    @cached_property
    def local(self) -> Index:
        index = self.distance.index(self.graph.points)
        index.adopt(self.graph)
        return index

    def drop_shards(self) -> None:
        if self.shards:
            self.workers.crew.release(self.shards.kept)
        self.shards = None

    def add(self, graph: NeighbourGraph, rows: Array) -> None:
        self.drop_shards()
        vars(self).pop("local", None)

    remove = add

    def link(self, graph: NeighbourGraph, rows: Array) -> None:
        """Every row is searched for, which also finds the older lists that newcomers join."""
        self._sharded(linking=True).link()

    def mend(self, graph: NeighbourGraph, rows: Array) -> None:
        self.local.mend(graph, rows)

    def nearest(
        self, graph: NeighbourGraph, queries: Points, k: int, allowed: Array | None
    ) -> Nearest:
        if _worth_sending(len(queries), graph):
            return self._sharded(linking=False).nearest(queries, k, allowed)
        return self.local.nearest(graph, queries, k, allowed)

    def within(self, graph: NeighbourGraph, queries: Points, radius: float) -> Iterator[Links]:
        if _worth_sending(len(queries), graph):
            return self._sharded(linking=False).within(queries, radius)
        return self.local.within(graph, queries, radius)

    def state(self) -> State:
        return self.local.state()

    def _sharded(self, linking: bool) -> Shards:
        if self.shards is None:
            distance = self.workers.kept(self.distance)
            self.shards = Shards(self.workers.crew, distance, self.graph, linking)
        return self.shards


def _worth_sending(count: int, graph: NeighbourGraph) -> bool:
    return count >= FEWEST and count * DWARFED >= graph.size
