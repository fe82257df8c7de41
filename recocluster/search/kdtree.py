"""An exact index for narrow vectors: a kd-tree that is kept in balance as points come and go."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from recocluster.kernels import parallel, spans
from recocluster.points import Array, State, grown
from recocluster.search import kdnodes
from recocluster.search.gaps import merge, to_gap
from recocluster.search.index import ENOUGH, Index, Links, Nearest
from recocluster.search.kdnodes import BUCKETS, CHILD, COUNT, FILL, NODES, PARENT, ROOM, Tree
from recocluster.search.lists import empty_lists

if TYPE_CHECKING:
    from recocluster.search.graph import NeighbourGraph
    from recocluster.search.minkowski import Minkowski

PART = 2048  # queries in one kernel call


class KdTreeIndex(Index):
    """Each node also bounds the k-th distance below it, to find the lists that a newcomer joins."""

    def __init__(self, distance: "Minkowski") -> None:
        super().__init__(distance)
        self.geometry = distance.geometry
        self.tree: Any = None
        self.removed = 0

    def add(self, graph: "NeighbourGraph", rows: Array) -> None:
        if self.tree is not None and 3 * len(rows) < graph.size:
            if len(self.tree.leaves) < len(graph.alive):
                self.tree = self.tree._replace(leaves=grown(self.tree.leaves, len(graph.alive)))
            points = _floats(graph.points[rows])
            if kdnodes.insert(self.tree, self.geometry, graph.distances, points, rows):
                return
        self._rebuild(graph)

    def remove(self, graph: "NeighbourGraph", rows: Array) -> None:
        self.removed += len(rows)
        if self.removed > graph.size:  # boxes only ever grow, and leaves are never merged
            self._rebuild(graph)
        else:
            kdnodes.delete(self.tree, rows)

    def link(self, graph: "NeighbourGraph", rows: Array) -> None:
        lists = graph.neighbours, graph.distances
        everyone = 2 * len(rows) > graph.size
        if everyone:  # in leaf order, where one search warms the cache for the next
            points, rows = np.empty((graph.size, graph.points.shape[1])), graph.rows()
            kdnodes.collect(self.tree, 0, points, rows)
        else:
            rows = self.in_company(rows)
            points = _floats(graph.points[rows])
        self._search(points, rows, graph.alive, rows, *lists)
        kdnodes.note_reaches(self.tree, self.geometry, rows, graph.distances)
        if not everyone:
            self._announce(points, rows, lists)

    def _announce(self, points: Array, rows: Array, lists: tuple[Array, Array]) -> None:
        """The root's two halves share no list. Both write its reach, which is never read."""
        child = int(self.tree.nodes[0, CHILD])
        tops = [0] if child < 0 else [child, child + 1]

        def job(part: slice) -> None:
            for top in tops[part]:
                kdnodes.announce(self.tree, self.geometry, top, points, rows, lists)

        parallel(job, spans(len(tops), 1 if len(rows) > 100 else 2))

    def nearest(
        self, graph: "NeighbourGraph", queries: Any, k: int, allowed: Array | None
    ) -> Nearest:
        found, count = Nearest(*empty_lists(len(queries), k)), len(queries)
        allowed = graph.alive if allowed is None else allowed
        self._search(_floats(queries), np.full(count, -1), allowed, np.arange(count), *found)
        return found

    def within(self, graph: "NeighbourGraph", queries: Any, radius: float) -> Iterator[Links]:
        points, limit, at = _floats(queries), to_gap(self.geometry, radius), 0
        pairs = np.empty((2, min(ENOUGH, len(points) * graph.size) + graph.size + 1), np.int64)
        while at < len(points):
            count, at = kdnodes.within(
                self.tree, self.geometry[0], points, at, limit, ENOUGH, pairs
            )
            yield self.confirm(graph, queries, pairs[0, :count], pairs[1, :count], radius)

    def in_company(self, rows: Array) -> Array:
        return rows[np.argsort(self.tree.leaves[rows], kind="stable")]

    def state(self) -> State:
        tree, nodes = self.tree, self.tree.used[NODES]
        return {
            "nodes": tree.nodes[:nodes],
            "boxes": tree.boxes[:nodes],
            "members": tree.members[: tree.used[BUCKETS]],
            "reaches": tree.coordinates[: tree.used[BUCKETS], -1],
            "leaves": tree.leaves,
            "counts": np.array([len(tree.members), self.removed]),
        }

    def restore(self, graph: "NeighbourGraph", state: State) -> None:
        nodes, members = state["nodes"], state["members"]
        room, self.removed = state["counts"].tolist()
        self.tree = tree = _empty(graph, room)._replace(leaves=state["leaves"].copy())
        tree.nodes[: len(nodes)], tree.boxes[: len(nodes)] = nodes, state["boxes"]
        tree.members[: len(members)], tree.used[:] = members, (len(nodes), len(members))
        if graph.size:  # spare slots may name rows that the table no longer has
            points = graph.points.take(members, axis=0, mode="clip")
            tree.coordinates[: len(members), :-1] = points.transpose(0, 2, 1)
            tree.coordinates[: len(members), -1] = state["reaches"]

    def _search(
        self, points: Array, own: Array, allowed: Array, owners: Array, *lists: Array
    ) -> None:
        def job(part: slice) -> None:
            found = empty_lists(part.stop - part.start, lists[0].shape[1])
            kdnodes.nearest(self.tree, self.geometry[0], points[part], own[part], allowed, *found)
            merge(self.geometry, lists[0], lists[1], owners[part], *found)

        parallel(job, spans(len(points), PART if len(points) > PART else PART // 4))

    def _rebuild(self, graph: "NeighbourGraph") -> None:
        rows = graph.rows()
        self.tree, self.removed = _empty(graph, 3 * len(rows) // FILL + 64), 0
        points = _floats(graph.points.take(rows, axis=0))
        kdnodes.build(self.tree, self.geometry, graph.distances, 0, points, rows)


def _empty(graph: "NeighbourGraph", buckets: int) -> Tree:
    width = graph.points.shape[1]
    nodes = np.zeros((2 * buckets, COUNT + 1), np.int32)
    nodes[0, PARENT] = -1
    return Tree(
        nodes,
        np.zeros((2 * buckets, 2 * width + 1)),
        np.zeros((buckets, ROOM), np.int32),
        np.zeros((buckets, width + 1, ROOM)),
        np.zeros(len(graph.alive), np.int32),
        np.array([1, 0]),
    )


def _floats(points: Array) -> Array:
    """One type for every kernel, so that each compiles once."""
    return np.require(points, np.float64, ["C", "W"])
