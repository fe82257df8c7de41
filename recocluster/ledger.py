"""Lasting cluster ids: one call's working labels, matched at its end to the ids that were."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from recocluster.points import Array

# An updated item says little about its old cluster, but a cluster of one keeps its id through it.
UPDATED_WEIGHT = 1e-9


@dataclass
class Outcome:
    """The net effect of a call."""

    rows: Array  # that were written, or whose cluster changed
    before: Array
    after: Array
    written: Array  # a mask over `rows`
    sizes: dict[int, int]  # of every cluster that gained or lost; 0 if it retired
    parents: dict[int, int | None]  # new clusters, with the one that each split from
    heirs: dict[int, int | None]  # retired clusters, with the one that each merged into
    renamed: bool  # whether a working label became another id


class Draft:
    """Labels under change. Any number may be used; `settle` turns them into cluster ids."""

    def __init__(self, labels: Array, sizes: dict[int, int], next_cluster: int) -> None:
        self.labels, self.sizes = labels, sizes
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
        names[-2:], names[old] = (-2, -1), new
        renamed = names[self.labels]
        rows = np.flatnonzero(renamed != self.labels)
        self.relabel(rows, renamed[rows])

    def settle(self, written: Array) -> Outcome:
        """Give every group its id. `written` are the rows whose items came, changed or left."""
        rows, before, is_written = self._touched(written)
        flows = _tally(before, self.labels[rows], is_written)
        ids, parents, heirs = self._match(flows)
        renames = {group: id_ for group, id_ in ids.items() if group != id_}
        if renames:
            self.next_cluster = max(self.next_cluster, *renames.values(), *renames) + 1
            self.rename(list(renames), list(renames.values()))
            rows, before, is_written = self._touched(written)
        after = self.labels[rows]
        kept = is_written | (before != after)
        rows, before, after, is_written = rows[kept], before[kept], after[kept], is_written[kept]
        sizes: dict[int, int] = {}
        for (old, new, _), count in (
            _tally(before, after, is_written) if renames else flows
        ).items():
            for cluster, gain in ((old, -count), (new, count)):
                if cluster >= 0:
                    sizes[cluster] = sizes.get(cluster, self.sizes.get(cluster, 0)) + gain
        return Outcome(rows, before, after, is_written, sizes, parents, heirs, bool(renames))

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
        self, flows: dict[tuple[int, int, bool], int]
    ) -> tuple[dict[int, int], dict[int, int | None], dict[int, int | None]]:
        """An id follows its cluster's largest part; where several meet, the largest stays."""
        overlap: dict[tuple[int, int], float] = {}
        stayed: dict[int, int] = {}
        groups = set()
        for (old, group, written), count in flows.items():
            if group >= 0:
                groups.add(group)
                if group in self.sizes:
                    stayed.setdefault(group, self.sizes[group])
            if old >= 0:
                stayed[old] = stayed.get(old, self.sizes[old]) - count
                if group >= 0:
                    weight = count * (UPDATED_WEIGHT if written else 1)
                    overlap[old, group] = overlap.get((old, group), 0) + weight
        for old, count in stayed.items():
            if count:
                groups.add(old)
                overlap[old, old] = overlap.get((old, old), 0) + count

        ids: dict[int, int] = {}
        main_part: dict[int, int] = {}
        main_source: dict[int, int] = {}
        for old, group in sorted(overlap, key=lambda p: (-overlap[p], p[0] != p[1], p)):
            if old not in main_part:
                main_part[old] = group
                ids.setdefault(group, old)
            if overlap[old, group] >= 1:
                main_source.setdefault(group, old)
        parents: dict[int, int | None] = {}
        for id_, group in enumerate(sorted(groups - ids.keys()), self.first_new):
            ids[group], parents[id_] = id_, main_source.get(group)
        heirs = {
            old: ids[main_part[old]] if old in main_part else None
            for old in sorted(stayed.keys() - ids.values())
        }
        return ids, parents, heirs


def _tally(before: Array, after: Array, written: Array) -> dict[tuple[int, int, bool], int]:
    """How many rows went from each label to each other, written or not."""
    counts = None
    if len(before) > 200:  # sorting beats counting in Python from about here
        keys, counts = np.unique(
            (before + 2) << 32 | (after + 2) << 1 | written, return_counts=True
        )
        before, after, written = (keys >> 32) - 2, (keys >> 1 & 0x7FFFFFFF) - 2, keys & 1 == 1
    triples = zip(before.tolist(), after.tolist(), written.tolist(), strict=True)
    return Counter(triples) if counts is None else dict(zip(triples, counts.tolist(), strict=True))
