"""Membership by the mean distance to a cluster's members (section 5)."""

import numpy as np

from recocluster.plugin import Array, Placement, Placer, Points, View, kernel, spans
from recocluster_standard.membership.sequential import Loop, SequentialRule

BLOCK = 64


class Average(SequentialRule):
    """Join the cluster whose members are nearest on average."""

    name = "average"

    def start(self, view: View) -> Placer:
        return _Average(self)


class _Average(Loop):
    def run(
        self, view: View, rows: Array, nearest: Array, distances: Array, radii: Array
    ) -> Placement:
        labels, next_cluster = view.labels.copy(), view.next_cluster
        means = np.empty(len(rows))
        for span in spans(len(rows), BLOCK):
            points = view.graph.points[rows[span]]
            names, sizes, sums = _sums(view, labels, points, nearest[span], radii[span])
            inner = np.asarray(view.graph.distance.matrix(points, points), float)
            columns, means[span] = _join(sums, sizes, len(names), inner, radii[span])
            fresh = next_cluster + np.arange(max(columns.max() + 1 - len(names), 0))
            labels[rows[span]] = np.concatenate([names, fresh])[columns]
            next_cluster += len(fresh)
        return Placement(labels[rows], means)

    def best(
        self, view: View, points: Points, nearest: Array, distances: Array, radii: Array
    ) -> tuple[Array, Array]:
        clusters, least = np.zeros(len(points), np.int64), np.full(len(points), np.inf)
        for span in spans(len(points), BLOCK):
            names, sizes, sums = _sums(view, view.labels, points[span], nearest[span], radii[span])
            if len(names):
                means = (sums / np.maximum(sizes, 1))[:, : len(names)]
                clusters[span], least[span] = names[means.argmin(axis=1)], means.min(axis=1)
        return clusters, least


def _sums(
    view: View, labels: Array, points: Points, nearest: Array, radii: Array
) -> tuple[Array, Array, Array]:
    """The clusters in reach, their sizes, and each point's summed distance to their members.

    A mean is never below the least distance, so a cluster with no member in reach cannot be
    joined. Sizes and sums have a spare column for each point.
    """
    graph = view.graph
    near = np.zeros(len(labels), bool)
    near[nearest[nearest >= 0]] = True
    scales = np.frexp(radii)[1] // 2  # searched apart, so that one wide radius costs one search
    for scale in np.unique(scales[radii >= 0]):
        alike = np.flatnonzero((scales == scale) & (radii >= 0))
        for links in graph.within(points[alike], radii[alike].max()):
            near[links.rows[links.distances <= radii[alike][links.queries]]] = True
    names = np.unique(labels[near & (labels >= 0)])
    members = np.flatnonzero(np.isin(labels, names))
    columns = np.searchsorted(names, labels[members])
    sums = np.zeros((len(points), len(names) + len(points)))
    for span in spans(len(members), 8192):
        block = graph.distance.matrix(points, graph.points[members[span]])
        _add_columns(sums, columns[span], np.asarray(block, float))
    return names, np.bincount(columns, minlength=sums.shape[1]), sums


@kernel
def _add_columns(sums: Array, columns: Array, block: Array) -> None:
    for i in range(len(block)):
        for j in range(len(columns)):
            sums[i, columns[j]] += block[i, j]


@kernel
def _join(sums: Array, sizes: Array, used: int, inner: Array, radii: Array) -> tuple[Array, Array]:
    """The column that each arrival joins or founds, and its least mean distance."""
    columns, least = np.zeros(len(radii), np.int64), np.full(len(radii), np.inf)
    for i in range(len(radii)):
        for column in range(used):
            if sums[i, column] / sizes[column] < least[i]:
                columns[i], least[i] = column, sums[i, column] / sizes[column]
        if least[i] > radii[i]:
            columns[i] = used
            used += 1
        sizes[columns[i]] += 1
        for later in range(i + 1, len(radii)):
            sums[later, columns[i]] += inner[later, i]
    return columns, least
