"""Single linkage: the sequential loop, with merges and splits that keep it the components."""

from collections.abc import Iterator

import numpy as np

from recocluster.plugin import (
    OUTLIER,
    Array,
    MembershipRule,
    Placement,
    Placer,
    Points,
    Regrouping,
    Roles,
    View,
    find,
    kernel,
)
from recocluster_standard.linkage import Forest, largest_piece, listed_links, pieces
from recocluster_standard.membership.arrivals import nearest_among, nearest_earlier, radii_of

CHECKED = 500


class SingleLinkage(MembershipRule):
    """Join every cluster that has a member within the threshold, and merge them."""

    name = "single-linkage"
    threshold = "plateau"

    def start(self, view: View) -> Placer:
        return _Linker()

    def check(self, view: View) -> list[str]:
        """On a sample: no item has a member of another cluster within the threshold."""
        placed = np.flatnonzero(view.labels >= 0)
        sample = placed[:: len(placed) // CHECKED + 1]
        for a, b in _links(view, sample) if view.threshold.uniform else ():
            apart = np.flatnonzero((view.labels[b] >= 0) & (view.labels[a] != view.labels[b]))
            if len(apart):
                first, second = view.labels[a[apart[0]]], view.labels[b[apart[0]]]
                return [f"clusters {first} and {second} touch within the threshold"]
        return []

    def refuses(self, roles: Roles) -> str | None:
        if roles.reclusterer is None:
            return None
        if roles.reclusterer.name != "relink":
            return (
                f"single-linkage keeps clusters equal to the connected components, which "
                f"{roles.reclusterer.name} would undo; set the reclusterer to none, or the "
                f"membership to another, such as 'nearest'"
            )
        if roles.outliers is None:
            return (
                "single-linkage would link again what relink cuts; set outliers first, "
                "for example to 'few-neighbours'"
            )
        return None


class _Linker(Placer):
    def __init__(self) -> None:
        self.forest = Forest()

    def place(self, view: View, rows: Array) -> Placement:
        rows = rows.astype(np.int64)
        parents = np.arange(len(view.labels))
        arriving = np.zeros(len(view.labels), bool)
        arriving[rows] = True
        delegates = np.zeros(view.next_cluster, np.int64)
        touched = [rows[:0]]
        for a, b in _links(view, rows):
            joined = _bridge(parents, view.labels, arriving, delegates, a, b)
            a, b = a[joined], b[joined]
            self.forest.add(a, b)
            touched.append(view.labels[b[~arriving[b]]])

        # Each set takes its oldest cluster, or else a new one, in order of arrival.
        old = np.unique(np.concatenate(touched))
        sets = _roots_of(parents, np.concatenate([delegates[old] - 1, rows]))
        _, first, back = np.unique(sets, return_index=True, return_inverse=True)
        heads = first[back]
        names = np.concatenate([old, np.zeros(len(rows), np.int64)])
        founders = np.sort(first[first >= len(old)])
        names[founders] = view.next_cluster + np.arange(len(founders))
        merges = np.column_stack([old, names[heads[: len(old)]]])
        merges = merges[merges[:, 0] != merges[:, 1]]
        distances = nearest_earlier(view, rows)[1]
        return Placement(names[heads[len(old) :]], distances, merges if len(merges) else None)

    def assign(self, view: View, points: Points) -> Placement:
        placed = view.labels >= 0
        found, distances = nearest_among(view, points, placed)
        radii = radii_of(view, found)
        # The nearest may be approximate, so only an exact search can say that nothing is in reach.
        unsure = np.flatnonzero((found >= 0) & (distances > radii))
        if view.threshold.uniform and len(unsure):
            for links in view.graph.within(points[unsure], radii[unsure[0]]):
                queries, rows, lengths = (column[placed[links.rows]] for column in links)
                np.minimum.at(distances, unsure[queries], lengths)
                best = lengths == distances[unsure[queries]]
                found[unsure[queries[best]]] = rows[best]
        clusters = np.full(len(points), OUTLIER)
        fits = distances <= radii
        clusters[fits] = view.labels[found[fits]]
        return Placement(clusters, distances)

    def leave(self, view: View, rows: Array, clusters: Array) -> Regrouping | None:
        self.forest.cut(rows)
        members = np.flatnonzero(np.isin(view.labels, np.unique(clusters[clusters >= 0])))
        if not len(members):
            return None
        found = pieces(view, members, view.labels, self.forest)
        moved = found != largest_piece(found, view.labels[members])
        if not moved.any():
            return None
        numbers = np.unique(found[moved], return_inverse=True)[1]
        return Regrouping(members[moved], view.next_cluster + numbers)


def _links(view: View, rows: Array) -> Iterator[tuple[Array, Array]]:
    if not view.threshold.uniform:
        yield listed_links(view, rows)
    elif len(rows):
        radius = float(radii_of(view, rows[:1])[0])
        for links in view.graph.within(view.graph.points[rows], radius):
            yield rows[links.queries], links.rows.astype(np.int64)


@kernel
def _bridge(
    parents: Array, labels: Array, arriving: Array, delegates: Array, a: Array, b: Array
) -> Array:
    """Unite arrivals `a` with `b`. A cluster's first row seen, kept plus one, stands for it."""
    joined = np.zeros(len(a), np.bool_)
    for i in range(len(a)):
        other, label = b[i], labels[b[i]]
        if label >= 0:
            if delegates[label] == 0:
                delegates[label] = other + 1
            other = delegates[label] - 1
        elif not arriving[other]:
            continue
        left, right = find(parents, a[i]), find(parents, other)
        joined[i] = left != right
        parents[max(left, right)] = min(left, right)
    return joined


@kernel
def _roots_of(parents: Array, nodes: Array) -> Array:
    found = np.empty_like(nodes)
    for i in range(len(nodes)):
        found[i] = find(parents, nodes[i])
    return found
