"""A tree for any distance: each row hangs below the nearest of a few earlier rows, level by level.

Similar items take the same path, so a descent ends among them however far apart clusters lie.
"""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from recocluster.kernels import kernel, spans
from recocluster.points import Array, Points, State, grown
from recocluster.search.index import Links, measured

if TYPE_CHECKING:
    from recocluster.search.graph import NeighbourGraph

BRANCHES = 4
# Row r is node r + 1, and node 0 is the root. A node's columns follow its children's.
# SIZE counts the node and all below it, so 0 means absent. GROWN is its size when last regrown.
FILLED, PARENT, SIZE, GROWN = range(BRANCHES, BRANCHES + 4)
AT, MEASURED, BEST = range(3)  # a descent's columns
BLOCK = 1 << 16


class PivotTree:
    def __init__(self, state: State | None = None) -> None:
        self.nodes = state["nodes"] if state else np.zeros((1, GROWN + 1), np.int32)
        self.radii = state["radii"] if state else np.zeros(1)  # to the farthest row below
        self.nodes[0, SIZE] = max(self.nodes[0, SIZE], 1)

    def __len__(self) -> int:
        return int(self.nodes[0, SIZE]) - 1

    def state(self) -> State:
        return {"nodes": self.nodes, "radii": self.radii}

    def reserve(self, count: int) -> None:
        self.nodes, self.radii = grown(self.nodes, count + 1), grown(self.radii, count + 1)

    def descend(
        self, graph: "NeighbourGraph", queries: Points, rows: Array, attach: bool, top: int = 0
    ) -> Links:
        """Lead `queries[rows]` down in lock step. Returns every pair that was measured.

        With `attach` they are stored rows, and those not yet in the tree stay where they end.
        """
        paths, least = np.zeros((len(rows), 3), np.int64), np.zeros(len(rows))
        paths[:, AT] = top
        rounds = [Links(rows[:0], rows[:0], least[:0])]
        while True:
            pairs = np.empty((2, len(rows) * BRANCHES), np.int64)
            count = _step(
                self.nodes, self.radii, rows, attach, top, paths, least, *rounds[-1], pairs
            )
            if not count:
                return Links(*map(np.concatenate, zip(*rounds, strict=True)))
            asked, others = pairs[0, :count], pairs[1, :count]
            found = measured(graph.distance, queries, rows[asked], graph.points, others)
            rounds.append(Links(asked, others, found))

    def plant(self, graph: "NeighbourGraph", rows: Array, top: int = 0) -> None:
        rows = np.random.default_rng(len(rows)).permutation(rows)
        for part in spans(len(rows), BLOCK // BRANCHES):
            self.descend(graph, graph.points, rows[part], True, top)

    def balance(self, graph: "NeighbourGraph", rows: Array) -> None:
        """Regrow, in random order, the subtrees in which these rows lie too deep."""
        limit = int(3 * math.log(len(self) + 1, BRANCHES)) + 4
        while (top := _lopsided(self.nodes, rows, limit)) >= 0:
            self.regrow(graph, top)

    def regrow(self, graph: "NeighbourGraph", top: int) -> None:
        levels = [self._children(np.array([top]))[1]]
        while len(levels[-1]):
            levels.append(self._children(levels[-1])[1])
        below = np.concatenate(levels)
        self.nodes[below], self.radii[below] = 0, 0
        self.nodes[top, FILLED], self.nodes[top, SIZE] = 0, 1
        self.plant(graph, below - 1, top)
        below = np.append(below, top)
        self.nodes[below, GROWN] = self.nodes[below, SIZE]

    def remove(self, rows: Array) -> None:
        _uproot(self.nodes, self.radii, rows)

    def within(self, graph: "NeighbourGraph", queries: Points, radius: float) -> Iterator[Links]:
        """Exact for a metric: a subtree is skipped by the triangle inequality."""
        asked = np.arange(len(queries))
        todo = [(asked, np.zeros_like(asked))]
        while todo:
            asked, nodes = todo.pop()
            if len(asked) > BLOCK:
                todo.append((asked[BLOCK:], nodes[BLOCK:]))
            at, nodes = self._children(nodes[:BLOCK])
            if len(at):
                asked = asked[at]
                found = measured(graph.distance, queries, asked, graph.points, nodes - 1)
                near, open_ = found <= radius, found <= (radius + self.radii[nodes]) * (1 + 1e-6)
                yield Links(asked[near], nodes[near] - 1, found[near])
                todo.append((asked[open_], nodes[open_]))

    def _children(self, nodes: Array) -> tuple[Array, Array]:
        """Each child's parent, as a position in `nodes`, and the child."""
        at, columns = np.nonzero(np.arange(BRANCHES) < self.nodes[nodes, FILLED, None])
        return at, self.nodes[nodes[at], columns].astype(np.int64)


@kernel
def _step(
    nodes: Array,
    radii: Array,
    rows: Array,
    attach: bool,
    top: int,
    paths: Array,
    least: Array,
    asked: Array,
    others: Array,
    found: Array,
    pairs: Array,
) -> int:
    """Take in one round's distances, and write the pairs of the next."""
    for at in range(len(asked)):
        i, node = asked[at], others[at] + 1
        best = paths[i, BEST]
        smaller = found[at] == least[i] and nodes[node, SIZE] < nodes[best, SIZE]
        if not best or found[at] < least[i] or smaller:
            paths[i, BEST], least[i] = node, found[at]
    count = 0
    for i in range(len(rows)):
        node, own = paths[i, AT], rows[i] + 1
        if node < 0:
            continue
        joining = attach and not nodes[own, SIZE]
        if paths[i, MEASURED] == BRANCHES:
            node = paths[i, BEST]
            paths[i, AT], paths[i, MEASURED], paths[i, BEST] = node, 0, 0
            if joining:
                nodes[node, SIZE] += 1
                radii[node] = max(radii[node], least[i])
        filled = nodes[node, FILLED]
        for column in range(paths[i, MEASURED], filled):
            pairs[0, count], pairs[1, count] = i, nodes[node, column] - 1
            count += 1
        if paths[i, MEASURED] == filled:
            paths[i, AT] = -1
            if joining:
                nodes[node, filled], nodes[node, FILLED] = own, filled + 1
                nodes[own, PARENT], nodes[own, SIZE] = node, 1
                nodes[top, SIZE] += 1
        paths[i, MEASURED] = filled
    return count


@kernel
def _lopsided(nodes: Array, rows: Array, limit: int) -> int:
    """Above a row that lies too deep, the highest node that has doubled and leans its way."""
    for row in rows:
        node, depth, top = row + 1, 0, -1
        while node:
            parent, depth = nodes[node, PARENT], depth + 1
            size = nodes[parent, SIZE]
            if size > 2 * nodes[parent, GROWN] + 16 and 4 * nodes[node, SIZE] > 3 * size:
                top = parent
            node = parent
        if depth > limit and top >= 0:
            return top
    return -1


@kernel
def _uproot(nodes: Array, radii: Array, rows: Array) -> None:
    """Take rows out. A leaf from below takes the place of each."""
    for row in rows:
        node = leaf = row + 1
        while nodes[leaf, FILLED]:
            leaf = nodes[leaf, nodes[leaf, FILLED] - 1]
        above = nodes[leaf, PARENT]
        last = nodes[above, FILLED] = nodes[above, FILLED] - 1
        for column in range(last):
            if nodes[above, column] == leaf:
                nodes[above, column] = nodes[above, last]
        while above:
            nodes[above, SIZE] -= 1
            above = nodes[above, PARENT]
        nodes[0, SIZE] -= 1
        if leaf != node:
            radii[leaf], above = 2 * radii[node], nodes[node, PARENT]
            for column in range(nodes.shape[1]):
                nodes[leaf, column] = nodes[node, column]
            for column in range(BRANCHES):
                if column < nodes[node, FILLED]:
                    nodes[nodes[node, column], PARENT] = leaf
                if nodes[above, column] == node:
                    nodes[above, column] = leaf
        radii[node] = 0
        for column in range(nodes.shape[1]):
            nodes[node, column] = 0
