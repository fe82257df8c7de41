"""What an index does, and the plainest one: an exact scan in blocks."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from recocluster.components import Distance
from recocluster.errors import PluginError, blame
from recocluster.kernels import spans
from recocluster.points import Array, Points, State
from recocluster.search.lists import empty_lists, offer_block

if TYPE_CHECKING:
    from recocluster.search.graph import NeighbourGraph

BLOCK = 1024
ENOUGH = 1 << 18  # pairs at which a block of `within` may end


class Nearest(NamedTuple):
    """A list for each query, nearest first. Short lists end in -1 and inf."""

    rows: Array  # int32
    distances: Array  # float64


class Links(NamedTuple):
    """Pairs of a query, by position, and a stored row."""

    queries: Array
    rows: Array
    distances: Array


def measured(distance: Distance, a: Points, rows_a: Array, b: Points, rows_b: Array) -> Array:
    """`distance.pairs`, checked: it may be anyone's code."""
    with blame(f"distance {distance.name!r}"):
        return _checked(distance, distance.pairs(a, rows_a, b, rows_b), (len(rows_a),))


def _checked(distance: Distance, values: Array, shape: tuple[int, ...]) -> Array:
    values = np.require(values, np.float64, ["C", "W"])
    if values.shape != shape:
        raise PluginError(f"distance {distance.name!r} returned shape {values.shape}, not {shape}")
    if not (least := values.min(initial=0)) >= 0:
        raise PluginError(f"distance {distance.name!r} returned {least}, not a number from 0 up")
    return values


class Index(ABC):
    """Finds points of a graph. `graph.points` and `graph.alive` are current in every call."""

    def __init__(self, distance: Distance) -> None:
        self.distance = distance

    @abstractmethod
    def add(self, graph: "NeighbourGraph", rows: Array) -> None:
        """Make these rows findable."""

    @abstractmethod
    def remove(self, graph: "NeighbourGraph", rows: Array) -> None:
        """Forget these rows. They may come back with other points."""

    @abstractmethod
    def link(self, graph: "NeighbourGraph", rows: Array) -> None:
        """Fill the lists of these added rows, and enter them in the lists of others.

        A list may hold identical points already, which must stay.
        """

    def mend(self, graph: "NeighbourGraph", rows: Array) -> None:
        """Fill up the lists of these rows, which have lost links."""
        self.link(graph, rows)

    @abstractmethod
    def nearest(
        self, graph: "NeighbourGraph", queries: Points, k: int, allowed: Array | None
    ) -> Nearest:
        """The k nearest at a finite distance, among the rows that the mask `allowed` keeps."""

    def within(self, graph: "NeighbourGraph", queries: Points, radius: float) -> Iterator[Links]:
        """Exactly the pairs at `radius` or nearer, in blocks of bounded size."""
        for part, rows, block in self.scan(graph, queries, graph.rows()):
            i, j = np.nonzero(block <= radius)
            yield Links(i + part.start, rows[j], block[i, j])

    def confirm(
        self, graph: "NeighbourGraph", queries: Points, asked: Array, rows: Array, radius: float
    ) -> Links:
        """Those of some candidate pairs that lie at `radius` or nearer."""
        distances = self.distance.pairs(queries, asked, graph.points, rows)
        near = distances <= radius
        return Links(asked[near], rows[near], distances[near])

    def scan(
        self, graph: "NeighbourGraph", queries: Points, rows: Array
    ) -> Iterator[tuple[slice, Array, Array]]:
        """Blocks of the distances from all queries to all these rows."""
        for span in spans(len(rows), BLOCK * BLOCK // max(1, min(len(queries), BLOCK))):
            points = graph.points[rows[span]]
            for part in spans(len(queries), BLOCK):
                with blame(f"distance {self.distance.name!r}"):
                    block = self.distance.matrix(queries[part], points)
                    block = _checked(self.distance, block, (part.stop - part.start, len(points)))
                yield part, rows[span], block

    def in_company(self, rows: Array) -> Array:
        """These rows with near ones together, so that work on one warms the cache for the next."""
        return rows

    def adopt(self, graph: "NeighbourGraph") -> None:
        """Start on a graph whose rows, if it has any, are linked already."""
        self.add(graph, graph.rows())

    def state(self) -> State:
        """Arrays that let `restore` skip the work of `add`."""
        return {}

    def restore(self, graph: "NeighbourGraph", state: State) -> None:
        self.adopt(graph)


class ScanIndex(Index):
    """Compares every query with every point."""

    def add(self, graph: "NeighbourGraph", rows: Array) -> None:
        """The graph's own points are all that a scan needs."""

    def remove(self, graph: "NeighbourGraph", rows: Array) -> None:
        """The graph's own points are all that a scan needs."""

    def link(self, graph: "NeighbourGraph", rows: Array) -> None:
        for part, others, block in self.scan(graph, graph.points[rows], graph.rows()):
            offer_block(graph.neighbours, graph.distances, rows[part], others, block, True)

    def nearest(
        self, graph: "NeighbourGraph", queries: Points, k: int, allowed: Array | None
    ) -> Nearest:
        found = Nearest(*empty_lists(len(queries), k))
        rows = graph.rows()
        rows = rows if allowed is None else rows[allowed[rows]]
        for part, others, block in self.scan(graph, queries, rows):
            offer_block(*found, np.arange(part.start, part.stop), others, block, False)
        return found
