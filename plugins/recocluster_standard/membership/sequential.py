"""The loop of section 3: join the best cluster if it is within the threshold, or found one."""

from abc import abstractmethod
from typing import Literal

import numpy as np

from recocluster.plugin import (
    OUTLIER,
    Array,
    MembershipRule,
    Placement,
    Placer,
    Points,
    View,
    spans,
)
from recocluster_standard.membership.arrivals import nearest_among, nearest_earlier, radii_of

ALL_PAIRS = 2048  # the largest first batch whose antipodes are found exactly
SWEEPS = 8


class SequentialRule(MembershipRule):
    """A rule that takes items one by one, and never merges or splits clusters."""

    threshold = "plateau"

    initial: Literal["first", "antipodean"] = "first"


class Loop(Placer):
    """Orders the arrivals, and gives each the radius of its nearest placed item."""

    def __init__(self, rule: SequentialRule) -> None:
        self.rule = rule

    @abstractmethod
    def run(
        self, view: View, rows: Array, nearest: Array, distances: Array, radii: Array
    ) -> Placement:
        """Place `rows` in order, given the row, distance and radius of each one's nearest."""

    @abstractmethod
    def best(
        self, view: View, points: Points, nearest: Array, distances: Array, radii: Array
    ) -> tuple[Array, Array]:
        """The winning cluster of each point by itself, and the distance to it."""

    def place(self, view: View, rows: Array) -> Placement:
        order, seeded = np.arange(len(rows)), False
        if self.rule.initial == "antipodean" and len(rows) > 1 and not (view.labels >= 0).any():
            a, b, apart = antipodes(view, rows)
            if seeded := apart > 0:
                order = np.concatenate([[a, b], np.delete(order, [a, b])])
        nearest, distances = nearest_earlier(view, rows[order])
        radii = radii_of(view, nearest)
        if seeded:
            radii[:2] = -np.inf
        placement = self.run(view, rows[order], nearest, distances, radii)
        back = np.argsort(order)
        return Placement(placement.clusters[back], placement.distances[back])

    def assign(self, view: View, points: Points) -> Placement:
        nearest, distances = nearest_among(view, points, view.labels >= 0)
        if not (nearest >= 0).any():
            return Placement(np.full(len(points), OUTLIER), distances)
        radii = radii_of(view, nearest)
        clusters, distances = self.best(view, points, nearest, distances, radii)
        return Placement(np.where(distances <= radii, clusters, OUTLIER), distances)


def antipodes(view: View, rows: Array) -> tuple[int, int, float]:
    """The positions of the two most distant rows, and their distance (section 5).

    In a large batch, the best pair met by hopping from an item to the one farthest from it.
    """
    distance, points = view.graph.distance, view.graph.points[rows]
    pairs = []
    if len(rows) <= ALL_PAIRS:
        for span in spans(len(rows), 256):
            block = distance.matrix(points[span], points[span.start :])
            a, b = np.unravel_index(block.argmax(), block.shape)
            pairs.append((span.start + int(a), span.start + int(b), float(block.max())))
    else:
        ends = np.linspace(0, len(rows) - 1, SWEEPS).astype(np.int64)
        for _ in range(3):
            block = distance.matrix(points[ends], points)
            starts, ends = ends, block.argmax(axis=1)
            pairs += zip(starts.tolist(), ends.tolist(), block.max(axis=1).tolist(), strict=True)
    return max(pairs, key=lambda pair: pair[2])


class Nearest(SequentialRule):
    """Join the cluster of the nearest item: the paper's loop to the letter."""

    name = "nearest"

    def start(self, view: View) -> Placer:
        return _Nearest(self)


class _Nearest(Loop):
    def run(
        self, view: View, rows: Array, nearest: Array, distances: Array, radii: Array
    ) -> Placement:
        chosen: dict[int, int] = {}
        next_cluster = view.next_cluster
        steps = rows, nearest, view.labels[nearest], distances <= radii
        for row, other, label, joins in zip(*(column.tolist() for column in steps), strict=True):
            chosen[row] = chosen.get(other, label) if joins else next_cluster
            next_cluster += not joins
        return Placement(np.fromiter(chosen.values(), np.int64, len(rows)), distances)

    def best(
        self, view: View, points: Points, nearest: Array, distances: Array, radii: Array
    ) -> tuple[Array, Array]:
        return view.labels[nearest], distances
