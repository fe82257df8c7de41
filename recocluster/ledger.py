"""Lasting cluster ids: one call's working labels, matched at its end to the ids that were."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from recocluster.components import OUTLIER, UNPLACED
from recocluster.points import Array, grown

# An updated item says little about its old cluster, but a cluster of one keeps its id through it.
UPDATED_WEIGHT = 1e-9
ONE = np.ones(1, np.int64)
NO_CLUSTERS = np.array([UNPLACED, OUTLIER])


@dataclass
class Outcome:
    """The net effect of a call."""

    rows: Array  # that were written, or whose cluster changed
    before: Array
    after: Array
    written: Array  # a mask over `rows`
    clusters: Array  # that may have gained or lost, ascending
    gains: Array  # of each of `clusters`
    founded: range  # the new ids
    parents: dict[int, int]  # of the new clusters that split from another
    heirs: dict[int, int | None]  # retired clusters, with the one that each merged into
    renamed: bool  # whether a working label became another id


class Draft:
    """Labels under change. Any number may be used; `settle` turns them into cluster ids."""

    def __init__(self, labels: Array, sizes: Array, next_cluster: int) -> None:
        self.labels, self.sizes = labels, grown(sizes, next_cluster + 1)  # by id, as they were
        self.first_new = self.next_cluster = next_cluster
        self._history: list[tuple[Array, Array]] = []

    def relabel(self, rows: Array, labels: Array | int) -> None:
        self._history.append((rows, self.labels[rows]))
        self.labels[rows] = labels
        if not isinstance(labels, int) and len(rows):
            self.next_cluster = max(self.next_cluster, int(labels.max()) + 1)

    def regroup(self, rows: Array, groups: Array) -> None:
        """Relabel rows by group numbers that have nothing to do with the labels in use."""
        self.relabel(rows, np.where(groups < 0, groups, groups + self.next_cluster))

    def rename(self, old: Any, new: Any) -> None:
        """Move all members of each old label to its new one."""
        names = np.arange(self.next_cluster + 2)
        names[-2:], names[old] = NO_CLUSTERS, new
        renamed = names[self.labels]
        rows = np.flatnonzero(renamed != self.labels)
        self.relabel(rows, renamed[rows])

    def settle(self, written: Array) -> Outcome:
        """Give every group its id. `written` are the rows whose items came, changed or left."""
        rows, before, is_written = self._touched(written)
        after = self.labels[rows]
        if len(rows) == 1 and before[0] < 0 < after[0] < self.first_new and self.sizes[after[0]]:
            # The commonest call: one new item has joined a cluster.
            none = range(self.first_new, self.first_new)
            return Outcome(rows, before, after, is_written, after, ONE, none, {}, {}, False)
        groups, gains = self._net(before, after)
        held = self.sizes[np.minimum(groups, self.first_new)]
        ids = np.where(held > 0, groups, 0)  # 0 for a group that has no id yet
        sources: dict[int, int] = {}
        followed: dict[int, int] = {}
        if (left := before >= 0).any():
            inherited, sources, followed = self._match(before[left], after[left], is_written[left])
            ids[groups.searchsorted(list(followed))] = 0
            ids[groups.searchsorted(list(inherited))] = list(inherited.values())
        occupied = held + gains > 0
        unnamed = np.flatnonzero(occupied & (ids == 0))
        founded = range(self.first_new, self.first_new + len(unnamed))
        ids[unnamed] = founded
        parents, heirs = {}, {}
        if followed:
            id_of = dict(zip(groups.tolist(), ids.tolist(), strict=True))
            parents = {id_of[g]: old for g, old in sources.items() if id_of[g] in founded}
            heirs = {old: id_of.get(g) for old, g in followed.items() if id_of.get(g) != old}

        renamed = np.flatnonzero(occupied & (ids != groups))
        if len(renamed):
            self.next_cluster = max(self.next_cluster, founded.stop)
            self.rename(groups[renamed], ids[renamed])
            rows, before, is_written = self._touched(written)
            after = self.labels[rows]
        if not is_written.all():
            kept = np.flatnonzero(is_written | (before != after))
            rows, before, after, is_written = (a[kept] for a in (rows, before, after, is_written))
        net = self._net(before, after) if len(renamed) else (groups, gains)
        return Outcome(
            rows, before, after, is_written, *net, founded, parents, heirs, len(renamed) > 0
        )

    def _net(self, before: Array, after: Array) -> tuple[Array, Array]:
        """The clusters among these labels, and how many rows each gained."""
        labels = np.concatenate([before, after, NO_CLUSTERS])
        labels.sort()
        labels = labels[1:][labels[1:] != labels[:-1]]
        places = np.empty(self.next_cluster + 2, np.int64)
        places[UNPLACED], places[labels] = 0, np.arange(len(labels))
        came, went = (np.bincount(places[side], minlength=len(labels)) for side in (after, before))
        return labels[1:], (came - went)[1:]

    def _touched(self, written: Array) -> tuple[Array, Array, Array]:
        """Each relabelled row once, with the label that it had first and whether it is written."""
        history = self._history or [(written, written)]
        if all(rows is written for rows, _ in history):
            return written, history[0][1], np.ones(len(written), bool)
        first = self.labels.copy()
        marks = np.zeros(len(first), np.int8)
        for rows, labels in reversed(history):
            first[rows], marks[rows] = labels, 1
        marks[written] = 2
        rows = np.flatnonzero(marks)
        return rows, first[rows], marks[rows] == 2

    def _match(
        self, before: Array, after: Array, written: Array
    ) -> tuple[dict[int, int], dict[int, int], dict[int, int]]:
        """An id follows its cluster's largest part; where several meet, the largest stays.

        Returns the id that a group inherits, the cluster that most of a group came from, and the
        group that took most of a cluster (-1 for none).
        """
        keys, counts = np.unique(before << 32 | (after + 2) << 1 | written, return_counts=True)
        olds, groups = keys >> 32, (keys >> 1 & 0x7FFFFFFF) - 2
        involved = np.union1d(olds, groups[(groups >= 0) & (groups < self.first_new)])
        stayed = dict(zip(involved.tolist(), self.sizes[involved].tolist(), strict=True))
        stayed = {old: size for old, size in stayed.items() if size}
        weights = counts * np.where(keys & 1, UPDATED_WEIGHT, 1)
        overlap: dict[tuple[int, int], float] = defaultdict(float)
        flows = zip(*(a.tolist() for a in (olds, groups, counts, weights)), strict=True)
        for old, group, count, weight in flows:
            stayed[old] -= count
            if group >= 0:
                overlap[old, group] += weight
        for old, count in stayed.items():
            if count:
                overlap[old, old] += count

        inherited: dict[int, int] = {}
        sources: dict[int, int] = {}
        followed = dict.fromkeys(stayed, OUTLIER)
        for old, group in sorted(overlap, key=lambda p: (-overlap[p], p[0] != p[1], p)):
            if followed[old] == OUTLIER:
                followed[old] = group
                inherited.setdefault(group, old)
            if overlap[old, group] >= 1:
                sources.setdefault(group, old)
        return inherited, sources, followed
