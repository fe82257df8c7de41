"""All items under one numbering, whether events name them, content describes them, or both."""

from collections.abc import Sequence

import numpy as np

from recocluster.components import OUTLIER, UNPLACED
from recocluster.points import Array, grown
from recocluster.serving.log import EventLog, Side
from recocluster.space import Space


class Bridge:
    """Between the items' numbers in the events and their rows in a space."""

    def __init__(self, space: Space, items: Side) -> None:
        self.space, self.items = space, items
        self.rows = np.full(1, -1)  # by number; -1 for none
        self.numbers = np.zeros(0, np.int64)  # by row; 0 for none
        self._revision = self._top = 0
        self._present: tuple[object, Array] = None, self.numbers

    def present(self, log: EventLog) -> Array:
        """By key of a `Catalogue`: whether it stands for an item that an answer may hold."""
        stamp, roster = (self._revision, self._top, log.head.hidings), self.space.roster
        if stamp != self._present[0]:
            unnamed = (roster.labels[: roster.top] != UNPLACED) & (self.numbers[: roster.top] == 0)
            self._present = stamp, np.concatenate([~log.hidden[: self._top + 1], unnamed])
        return self._present[1]

    def follow(self) -> None:
        space, items = self.space, self.items
        if (self._revision, self._top) == (space.head.revision, items.top):
            return
        roster = space.roster
        self.rows, self.numbers = (
            grown(self.rows, items.top + 1, -1),
            grown(self.numbers, roster.top),
        )
        changed = space.tables.since(self._revision) if self._revision else None
        written = changed[0] if changed else np.arange(len(self.numbers))
        written = written[written < len(self.numbers)]
        self.rows[self.numbers[written]], self.numbers[written] = -1, 0
        written = written[roster.holds(written)]
        self._link(items.find(roster.ids[written].tolist()), written)
        if changed:
            named = np.arange(self._top + 1, items.top + 1)
            self._link(named, roster.find(items.ids[named].tolist()))
        self._revision, self._top = space.head.revision, items.top

    def _link(self, numbers: Array, rows: Array) -> None:
        both = (numbers > 0) & (rows >= 0)
        self.rows[numbers[both]], self.numbers[rows[both]] = rows[both], numbers[both]


class Catalogue:
    """For one read. A key is an item's number, or else `named` plus its content row. 0 is none."""

    def __init__(self, log: EventLog, content: Bridge, clustered: Bridge) -> None:
        self.log, self.content, self.roster = log, content.space, content.space.roster
        self._bridge, self._clustered = content, clustered
        self.named, self.present = log.items.top + 1, content.present(log)

    def keys(self, ids: Sequence[str]) -> Array:
        keys = self.log.items.find(ids)
        if len(self.roster):
            rows = self.roster.find(ids)
            keys = np.where((keys == 0) & (rows >= 0), self.named + rows, keys)
        return keys

    def ids(self, keys: Array) -> list[str]:
        """None for key 0."""
        named, others = self.log.items.ids, self.roster.ids
        return [
            named[key] if key < self.named else others[key - self.named] for key in keys.tolist()
        ]

    def keys_of_rows(self, rows: Array) -> Array:
        numbers = self._bridge.numbers[rows]
        return np.where(numbers > 0, numbers, self.named + rows)

    def numbers(self, keys: Array) -> Array:
        return keys * (keys < self.named)

    def rows(self, keys: Array) -> Array:
        """In the content space, or -1."""
        return np.where(keys < self.named, self._bridge.rows[self.numbers(keys)], keys - self.named)

    def clusters(self, keys: Array) -> Array:
        """OUTLIER for an item that the chosen space does not hold."""
        bridge = self._clustered
        rows = self.rows(keys) if bridge is self._bridge else bridge.rows[self.numbers(keys)]
        labels = bridge.space.roster.labels
        return np.where(rows < 0, OUTLIER, labels[rows] if len(labels) else OUTLIER)

    def likes(self, keys: Array) -> Array:
        return self.log.items.timelines.lengths(self.numbers(keys))
