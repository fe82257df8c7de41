"""First guesses for a distance that is a black box: the items that look alike.

Vectors look alike when they are near in a straight line, and anything else when its text shares
runs of characters. Guesses start a walk, and replace it only once they prove right on a sample, so
a distance that disagrees loses a little time.
"""

import numpy as np

from recocluster.kernels import kernel
from recocluster.points import Array, State
from recocluster.search.graph import NeighbourGraph
from recocluster.search.minkowski import Minkowski
from recocluster.search.twins import spelled

COLUMNS = 256  # of a text's sketch
LONGEST = 2000  # characters that are read


class _Straight(Minkowski):
    name = "straight"
    geometry = (Minkowski.SQUARES, Minkowski.LINE, 1.0)


class Guide:
    """A second graph over the same rows, on sketches of their points."""

    def __init__(self, width: int) -> None:
        self.graph = NeighbourGraph(_Straight(), width)

    def add(self, points: Array, rows: Array) -> None:
        if points.ndim == 2:  # vectors are their own sketches, so one table does for both graphs
            self.graph.points = points
        self.graph.insert(rows, sketches(points[rows]))

    def remove(self, rows: Array) -> None:
        self.graph.remove(rows)

    def guesses(self, queries: Array, rows: Array, stored: bool) -> Array:
        """A list of rows for each of `queries[rows]`."""
        if stored:
            return self.graph.neighbours[rows]
        return self.graph.nearest(sketches(queries[rows]), 2 * self.graph.neighbours.shape[1]).rows

    def state(self) -> State:
        return self.graph.state()

    def restore(self, points: Array, state: State) -> None:
        self.graph = NeighbourGraph.restore(_Straight(), sketches(points), state)


def sketches(points: Array) -> Array:
    if points.ndim == 2:
        return points
    texts = [item if isinstance(item, str) else spelled(item) for item in points]
    texts = [f" {text[:LONGEST].lower()} " for text in texts]
    codes = np.frombuffer("".join(texts).encode("utf-32-le", "replace"), np.uint32)
    table = np.zeros((len(texts), COLUMNS), np.float32)
    _count_runs(codes, np.cumsum([0, *map(len, texts)]), table)
    return table / np.maximum(np.linalg.norm(table, axis=1, keepdims=True), 1)


@kernel
def _count_runs(codes: Array, offsets: Array, table: Array) -> None:
    """Hash each run of two or three characters to a column and a sign."""
    for i in range(len(table)):
        for start in range(offsets[i], offsets[i + 1]):
            bits = np.uint64(0)
            for at in range(start, min(start + 3, offsets[i + 1])):
                bits = (bits ^ (bits >> np.uint64(29))) + np.uint64(codes[at])
                bits *= np.uint64(0x9E3779B97F4A7C15)
                if at > start:
                    sign = 1 if (bits >> np.uint64(63)) else -1
                    table[i, (bits >> np.uint64(48)) % np.uint64(COLUMNS)] += sign
