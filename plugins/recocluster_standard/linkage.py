"""Connected components of the graph that links items within the threshold (section 3)."""

import numpy as np

from recocluster.plugin import Array, View, grown, roots, unite
from recocluster_standard.membership.arrivals import radii_of


class Forest:
    """Links known to lie within the threshold. They only save searches, so any may be missing."""

    def __init__(self) -> None:
        self._links, self._count = np.zeros((0, 2), np.int64), 0

    def join(self, parents: Array, a: Array, b: Array) -> None:
        """Unite these pairs, and keep those that joined two sets."""
        joined = unite(parents, a, b)
        self.add(a[joined], b[joined])

    def add(self, a: Array, b: Array) -> None:
        start, self._count = self._count, self._count + len(a)
        self._links = grown(self._links, self._count)
        self._links[start : self._count, 0], self._links[start : self._count, 1] = a, b

    def cut(self, rows: Array) -> None:
        a, b = self.ends()
        kept = ~(np.isin(a, rows) | np.isin(b, rows))
        self._count = 0
        self.add(a[kept], b[kept])

    def ends(self) -> tuple[Array, Array]:
        return self._links[: self._count, 0].copy(), self._links[: self._count, 1].copy()


def listed_links(view: View, rows: Array) -> tuple[Array, Array]:
    """Pairs of one of these rows and an item in its list, each within the other's radius."""
    lists = view.graph.neighbours[rows].astype(np.int64)
    reach = radii_of(view, rows)[:, None]
    if not view.threshold.uniform:
        reach = np.minimum(reach, radii_of(view, lists))
    owners, columns = np.nonzero((lists >= 0) & (view.graph.distances[rows] <= reach))
    return rows[owners], lists[owners, columns]


def pieces(view: View, rows: Array, groups: Array, forest: Forest) -> Array:
    """A root row for each of `rows`: the same for those that links inside one group connect.

    `groups` is by row, and `rows` holds whole groups. Exact under a uniform threshold.
    """
    parents = np.arange(len(groups))

    def inside(a: Array, b: Array) -> tuple[Array, Array]:
        same = groups[a] == groups[b]
        return a[same], b[same]

    if not view.threshold.uniform:
        unite(parents, *inside(*listed_links(view, rows)))
        return roots(parents)[rows]

    graph, radius = view.graph, float(radii_of(view, rows[:1])[0])
    unite(parents, *forest.ends())
    found = roots(parents)[rows]
    a, b = inside(*listed_links(view, rows[found != largest_piece(found, groups[rows])]))
    useful = unite(parents.copy(), a, b)
    a, b = a[useful], b[useful]
    sure = graph.distance.pairs(graph.points, a, graph.points, b) <= radius  # lists may round
    forest.join(parents, a[sure], b[sure])

    # A link between two pieces has an end outside the largest, so that one needs no search.
    found = roots(parents)
    open_rows, anchors = rows, largest_piece(found[rows], groups[rows])
    step = 256
    while (apart := found[open_rows] != found[anchors]).any():
        open_rows, anchors = open_rows[apart], anchors[apart]
        queries = open_rows[:step]
        for links in graph.within(graph.points[queries], radius):
            forest.join(parents, *inside(queries[links.queries], links.rows.astype(np.int64)))
        open_rows, anchors, step = open_rows[step:], anchors[step:], 2 * step
        found = roots(parents)
    return found[rows]


def largest_piece(found: Array, groups: Array) -> Array:
    """For each item, the commonest root in its group."""
    sizes = np.bincount(found)
    group_of = np.zeros(len(sizes), np.int64)
    group_of[found] = groups
    heads = np.flatnonzero(sizes)
    heads = heads[np.argsort(-sizes[heads], kind="stable")]
    _, first, back = np.unique(group_of[heads], return_index=True, return_inverse=True)
    winners = np.zeros(len(sizes), np.int64)
    winners[heads] = heads[first][back]
    return winners[found]
