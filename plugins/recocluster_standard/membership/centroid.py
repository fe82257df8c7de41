"""Membership by the distance to a cluster's centroid (section 3)."""

import numpy as np

from recocluster.plugin import (
    Array,
    Placement,
    Placer,
    Points,
    Roles,
    SettingsError,
    View,
    grown,
    spans,
)
from recocluster_standard.distances.vectors import Cosine, Haversine
from recocluster_standard.membership.sequential import Loop, SequentialRule
from recocluster_standard.reclusterers.coordinates import has_coordinates

BLOCK = 128


class Centroid(SequentialRule):
    """Join the cluster whose mean is nearest."""

    name = "centroid"

    def start(self, view: View) -> Placer:
        return _Centroids(self)

    def refuses(self, roles: Roles) -> str | None:
        # A fitted distance has an encoding of its own, in which a mean is no point.
        usable = has_coordinates(roles.distance) and not roles.distance.fitted
        return None if usable else _no_centroids(roles.distance.name)


def _no_centroids(distance: str) -> str:
    return (
        f"centroid measures to the mean of vectors, which the distance {distance!r} cannot; "
        f"use the membership 'average'"
    )


class _Centroids(Loop):
    """Keeps a column for each cluster: its label, its size, and the sum and mean of its points."""

    names: Array | None = None  # ascending; None until needed, and again once members leave
    sizes: Array
    sums: Array
    means: Array

    def run(
        self, view: View, rows: Array, nearest: Array, distances: Array, radii: Array
    ) -> Placement:
        names, distance = self._load(view), view.graph.distance
        used = len(names)
        columns, least = np.zeros(len(rows), np.int64), np.full(len(rows), np.inf)
        for span in spans(len(rows), BLOCK):
            points = view.graph.points[rows[span]].astype(np.float64)
            self.sizes, self.sums, self.means = (
                grown(array, used + len(points)) for array in (self.sizes, self.sums, self.means)
            )
            table = np.full((len(points), used + len(points)), np.inf)
            if used:
                table[:, :used] = distance.matrix(points, self.means[:used])
            for i, at in enumerate(range(span.start, span.stop)):
                column = int(table[i].argmin())
                least[at] = table[i, column]
                if least[at] > radii[at]:
                    column, used = used, used + 1
                columns[at], one = column, slice(column, column + 1)
                self.sizes[column] += 1
                self.sums[column] += points[i]
                # A copy of the mean leaves it where it is, free of rounding.
                if least[at] > 0 or self.sizes[column] == 1:
                    self.means[one] = _mean(view, self.sums[one], self.sizes[one])
                if i + 1 < len(points):
                    table[i + 1 :, one] = distance.matrix(points[i + 1 :], self.means[one])
        self.names = np.concatenate([names, view.next_cluster + np.arange(used - len(names))])
        return Placement(self.names[columns], least)

    def best(
        self, view: View, points: Points, nearest: Array, distances: Array, radii: Array
    ) -> tuple[Array, Array]:
        names = self._load(view)
        clusters, least = np.zeros(len(points), np.int64), np.zeros(len(points))
        for span in spans(len(points), BLOCK):
            table = view.graph.distance.matrix(
                np.asarray(points[span], np.float64), self.means[: len(names)]
            )
            clusters[span], least[span] = names[table.argmin(axis=1)], table.min(axis=1)
        return clusters, least

    def leave(self, view: View, rows: Array, clusters: Array) -> None:
        self.names = None

    def _load(self, view: View) -> Array:
        if self.names is None:
            from scipy.sparse import csr_array

            members = np.flatnonzero(view.labels >= 0)
            points = view.graph.points[members]
            x = view.graph.distance.coordinates(points)
            if x is None or not isinstance(points, np.ndarray) or not np.array_equal(x, points):
                raise SettingsError(_no_centroids(view.graph.distance.name))
            names, columns = np.unique(view.labels[members], return_inverse=True)
            cells = np.ones(len(members)), (columns, np.arange(len(members)))
            self.sums = csr_array(cells, shape=(len(names), len(members))) @ points
            self.sizes = np.bincount(columns, minlength=len(names))
            self.means = _mean(view, self.sums, self.sizes)
            self.names = names
        return self.names


def _mean(view: View, sums: Array, sizes: Array) -> Array:
    if isinstance(view.graph.distance, Cosine | Haversine):  # their points lie on the unit sphere
        lengths = np.sqrt((sums * sums).sum(axis=1, keepdims=True))
        return sums / np.where(lengths > 0, lengths, 1)
    return sums / sizes[:, None]
