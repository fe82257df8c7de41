"""One threshold for all items, found by sweeping it."""

from typing import Any

import numpy as np

from recocluster.plugin import Array, State, ThresholdStrategy, View, find, kernel
from recocluster_standard.plateaus import least_size, widest_plateau

BRIDGES = 512  # items whose pairs span the gaps that no neighbour list crosses


class Plateau(ThresholdStrategy):
    """The middle of the widest range of thresholds that leaves the count of clusters steady."""

    name = "plateau"
    fitted = True
    uniform = True

    def radii(self, view: View, rows: Array) -> Array:
        return np.full(len(rows), self.state["value"][0] if self.state else 0.0)

    def summary(self) -> dict[str, Any]:
        return {name: float(array[0]) for name, array in self.state.items()}

    def fit(self, view: View) -> State:
        a, b, lengths = _links(view)
        order = np.argsort(lengths)
        size = view.graph.size
        steps, counts, held, largest = _sweep(
            a[order], b[order], len(view.graph.alive), least_size(size)
        )
        # A range counts for less while items are strays, or one cluster has swallowed most.
        weights = held / size * (held - largest) / size
        scales = lengths[order[steps]]
        if not scales.any():
            return {"value": np.zeros(1)}
        # A log axis has no 0 for duplicates, and no end for groups that are infinitely far apart.
        scales = np.append(np.maximum(scales, scales[scales > 0][0] / 4), 4 * scales[-1])
        last = np.flatnonzero(np.diff(scales))
        scales, counts, weights = np.unique(scales), counts[last], weights[last]
        typical = float(np.median(scales[:-1]))
        low, high = widest_plateau(scales, counts, weights) or (typical, 4 * typical)
        found = {"value": low**0.5 * high**0.5, "low": low, "high": high}
        return {name: np.array([value]) for name, value in found.items()}


def _links(view: View) -> tuple[Array, Array, Array]:
    """Enough finite links to stand for the complete graph."""
    graph, rows = view.graph, view.graph.rows()
    sample = np.random.default_rng(0).permutation(rows)[:BRIDGES]
    left, right = (sample[ends] for ends in np.triu_indices(len(sample), 1))
    a = np.concatenate([rows.repeat(graph.neighbours.shape[1]), left])
    b = np.concatenate([graph.neighbours[rows].ravel(), right])
    across = graph.distance.pairs(graph.points, left, graph.points, right)
    lengths = np.concatenate([graph.distances[rows].ravel(), across])
    real = (b >= 0) & np.isfinite(lengths)
    return a[real], b[real], lengths[real]


@kernel
def _sweep(a: Array, b: Array, nodes: int, least: int) -> Array:
    """Four rows on Kruskal's merges: each one's link, and then, of the clusters with `least`
    items or more, their count, the items they hold and the size of the largest.
    """
    parents, sizes = np.arange(nodes), np.ones(nodes, np.int64)
    found = np.zeros((4, nodes), np.int64)
    merges = count = held = largest = 0
    for link in range(len(a)):
        left, right = find(parents, a[link]), find(parents, b[link])
        if left != right:
            for size in (sizes[left], sizes[right]):
                if size >= least:
                    count, held = count - 1, held - size
            if sizes[left] < sizes[right]:
                left, right = right, left
            parents[right] = left
            sizes[left] += sizes[right]
            if sizes[left] >= least:
                count, held, largest = count + 1, held + sizes[left], max(largest, sizes[left])
            found[0, merges], found[1, merges] = link, count
            found[2, merges], found[3, merges] = held, largest
            merges += 1
    return found[:, :merges]
