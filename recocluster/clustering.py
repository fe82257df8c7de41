"""The way through for one call: filter outliers, place, and regroup, on working labels."""

from dataclasses import replace
from typing import Any

import numpy as np

from recocluster.components import (
    OUTLIER,
    UNPLACED,
    Component,
    Placement,
    Placer,
    Proposal,
    Roles,
    View,
)
from recocluster.errors import PluginError, blame
from recocluster.ledger import Draft
from recocluster.points import Array, Points
from recocluster.search import NeighbourGraph
from recocluster.settings import Settings


def answerable(component: Component) -> Any:
    return blame(f"the {component.role} {component.name!r}")


class Clustering:
    """Runs a space's components against a draft of its labels."""

    def __init__(
        self,
        roles: Roles,
        graph: NeighbourGraph,
        draft: Draft,
        granularity: float,
        placer: Placer | None = None,
    ) -> None:
        self.roles, self.graph, self.draft = roles, graph, draft
        self.granularity, self.placer = granularity, placer
        self.regrouped: Array | None = None  # the rows that a reclusterer has seen

    def view(self) -> View:
        return View(
            self.graph,
            self.draft.labels[: len(self.graph.alive)],
            self.roles.threshold,
            self.graph.size,
            self.draft.next_cluster,
            self.granularity,
            self.roles.outliers,
        )

    def _placer(self) -> Placer:
        if self.placer is None:
            with answerable(self.roles.membership):
                self.placer = self.roles.membership.start(self.view())
        return self.placer

    def assign(self, points: Points) -> Placement:
        with answerable(self.roles.membership):
            return self._checked(self._placer().assign(self.view(), points), len(points), OUTLIER)

    def take_out(self, rows: Array) -> None:
        """Remove rows from the graph and from their clusters."""
        self._placer()  # it must have seen the rows that it is told have left
        with answerable(self.roles.distance):
            bereft = self.graph.remove(rows)
        self._leave(rows, UNPLACED)
        for stage in ("before", "after"):
            members = bereft[self.draft.labels[bereft] >= 0]
            self._leave(members[self._flag(members, stage)], OUTLIER)

    def _leave(self, rows: Array, label: int) -> None:
        clusters = self.draft.labels[rows]
        members = clusters >= 0
        placer = self._placer() if members.any() else None
        if len(rows):
            self.draft.relabel(rows, label)
        if placer is not None:
            with answerable(self.roles.membership):
                moves = placer.leave(self.view(), rows[members], clusters[members])
                if moves is not None:
                    self.draft.relabel(moves.rows, moves.clusters)

    def place(self, rows: Array) -> Array:
        """Place these rows, and outliers that they give company. Returns the rows' distances."""
        if self.roles.outliers is None:
            return self._place(rows)
        outliers = np.flatnonzero(self.draft.labels == OUTLIER)
        outliers = outliers[np.isin(self.graph.neighbours[outliers], rows).any(axis=1)]
        candidates = np.concatenate([rows, outliers])
        flagged = self._flag(candidates, "before")
        self.draft.relabel(candidates, np.where(flagged, OUTLIER, UNPLACED))
        distances, placed = self.graph.distances[candidates, 0], candidates[~flagged]
        distances[~flagged] = self._place(placed)
        self._leave(placed[self._flag(placed, "after")], OUTLIER)
        return distances[: len(rows)]

    def _place(self, rows: Array) -> Array:
        if not len(rows):
            return np.empty(0)
        with answerable(self.roles.membership):
            placement = self._checked(self._placer().place(self.view(), rows), len(rows), 0)
            self.draft.relabel(rows, placement.clusters)
            if placement.merges is not None and len(placement.merges):
                self.draft.rename(*placement.merges.T)
        return placement.distances

    def _checked(self, placement: Placement, count: int, lowest: int) -> Placement:
        clusters, distances = np.asarray(placement.clusters), np.asarray(placement.distances, float)
        highest = self.draft.next_cluster + count
        if not _are_labels(clusters, count, lowest, highest) or distances.shape != (count,):
            name = self.roles.membership.name
            raise PluginError(f"the membership {name!r} did not give each item a valid cluster")
        return Placement(clusters.astype(np.int64, copy=False), distances, placement.merges)

    def _flag(self, rows: Array, stage: str) -> Array:
        screen = self.roles.outliers
        if screen is None or screen.stage != stage or not len(rows):
            return np.zeros(len(rows), bool)
        with answerable(screen):
            return np.asarray(screen.flag(self.view(), rows), bool).reshape(len(rows))

    def place_anew(self) -> Array:
        """Forget every label and place all items in the order of their rows. Distances by row."""
        rows, distances = self.graph.rows(), np.empty(len(self.draft.labels))
        self.draft.relabel(rows, UNPLACED)
        self.placer = None
        distances[rows] = self.place(rows)
        return distances

    def leans_on_reclusterer(self, settings: Settings) -> bool:
        """Whether the rule's own reclusterer has the last word on what the rule places."""
        own = self.roles.reclusterer and self.roles.reclusterer.name
        return (
            settings.auto_recluster and own is not None and own == self.roles.membership.reclusterer
        )

    def cluster_anew(self, settings: Settings) -> Array:
        """Forget every label and cluster all items. Returns their distances, by row."""
        if self.leans_on_reclusterer(settings):
            self.draft.regroup(rows := self.graph.rows(), np.zeros(len(rows), np.int64))
            distances = self.graph.distances[:, 0]
        else:
            distances = self.place_anew()
        if self.roles.reclusterer and settings.auto_recluster:
            self.recluster(settings.count)
        return distances

    def region(self, rows: Array | None = None, copy: bool = True) -> tuple[Array, View]:
        """These rows for the reclusterer, or all that are no outliers."""
        if rows is None:
            rows = self.graph.rows()
            rows = rows[~self._flag(rows, "before")]
        graph, labels = self.graph.subgraph(rows, copy), self.draft.labels[rows]
        return rows, replace(
            self.view(), graph=graph, labels=labels, next_cluster=self.draft.first_new
        )

    def propose(self, region: View, count: int | None) -> Proposal:
        """Reads only the copy, so it needs no lock."""
        reclusterer, size = self.roles.reclusterer, region.graph.size
        if reclusterer is None or not size:
            return Proposal(region.labels)
        with answerable(reclusterer):
            proposal = reclusterer.propose(region, count and min(count, size))
            labels = np.asarray(proposal.labels)
        if not _are_labels(labels, size, OUTLIER, np.inf):
            raise PluginError(f"the reclusterer {reclusterer.name!r} did not label each item")
        if labels.max() > size:
            labels = np.where(labels < 0, labels, np.unique(labels, return_inverse=True)[1])
        return Proposal(labels.astype(np.int64, copy=False), proposal.report)

    def adopt(self, rows: Array, groups: Array, whole: bool, late: Array | None = None) -> None:
        """Take a proposal for these rows. `late` rows came after it was made, and are placed."""
        if whole and (self.roles.outliers or late is not None):
            self.draft.relabel(self.graph.rows(), OUTLIER)
        self.draft.regroup(rows, groups)
        self.placer, self.regrouped = None, rows
        if late is not None:
            self.draft.relabel(late, UNPLACED)
            self.place(late)
        members = rows[groups >= 0]
        self._leave(members[self._flag(members, "after")], OUTLIER)

    def recluster(self, count: int | None, rows: Array | None = None) -> dict[str, Any]:
        """Regroup these rows, or all. Returns the reclusterer's report."""
        chosen, region = self.region(rows, copy=False)
        proposal = self.propose(region, count)
        self.adopt(chosen, proposal.labels, whole=rows is None)
        return proposal.report

    def around(self, unsettled: list[tuple[int, int]], budget: int) -> Array:
        """About `budget` rows: the most unsettled clusters, and those beside them."""
        assert self.roles.reclusterer is not None
        labels = self.draft.labels
        sizes = np.bincount(labels[labels >= 0], minlength=self.draft.next_cluster + 2)
        chosen, room = np.zeros(len(sizes), bool), budget // 2
        for cluster, changed in unsettled:
            size = int(sizes[cluster])
            # A cluster beyond the budget waits until it is due by itself.
            if size <= room or (room > 0 and self.roles.reclusterer.due(changed, size)):
                chosen[cluster], room = True, room - size
        beside = self.graph.neighbours[np.flatnonzero(chosen[labels])].ravel()
        beside = labels[beside[beside >= 0]]
        links = np.bincount(beside[beside >= 0], minlength=len(sizes)) * ~chosen
        room = max(room, 0) + budget // 2
        for cluster in np.argsort(-links, kind="stable")[: np.count_nonzero(links)].tolist():
            if sizes[cluster] <= room:
                chosen[cluster], room = True, room - int(sizes[cluster])
        return np.flatnonzero(chosen[labels])


def _are_labels(labels: Array, count: int, lowest: float, highest: float) -> bool:
    if labels.shape != (count,) or labels.dtype.kind not in "iu":
        return False
    return not count or bool(lowest <= labels.min() and labels.max() <= highest)
