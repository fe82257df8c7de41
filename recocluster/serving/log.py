"""The events in memory, kept level with the file."""

from collections.abc import Sequence
from itertools import repeat

import numpy as np

from recocluster.points import Array, grown, objects
from recocluster.serving.timelines import Timelines
from recocluster.serving.walk import DAY, Scored, Walker
from recocluster.serving.weights import strength
from recocluster.store.events import EVENT, EventTables, Head, NameTable

HALF_LIFE = 30 * DAY  # of a like's part in an item's popularity


class Side:
    """The users or the items: their ids, their numbers and their events."""

    def __init__(self, table: NameTable) -> None:
        self.table = table
        self.ids = np.empty(1, object)
        self.numbers: dict[str, int] = {}
        self.top = 0  # the highest number; 0 stands for every unknown id
        self.timelines = Timelines.empty().with_rows(1)

    def follow(self) -> None:
        if found := self.table.after(self.top):
            numbers, ids = zip(*found, strict=True)
            self.top = max(numbers)
            self.ids = grown(self.ids, self.top + 1)
            self.ids[list(numbers)] = objects(ids)
            self.numbers.update(zip(ids, numbers, strict=True))
            self.timelines = self.timelines.with_rows(self.top + 1)

    def find(self, ids: Sequence[str]) -> Array:
        return np.fromiter(map(self.numbers.get, ids, repeat(0)), np.int64, len(ids))

    def enter(self, ids: Sequence[str]) -> Array:
        """Each id's number. New ids are written to the file."""
        numbers = self.find(ids)
        if numbers.all():
            return numbers
        new = np.flatnonzero(numbers == 0).tolist()
        self.table.append(list(dict.fromkeys(ids[at] for at in new)))
        self.follow()
        return self.find(ids)

    def extend(self, rows: Array, other: Array, at: Array, strengths: Array) -> None:
        self.timelines = self.timelines.extended(rows, other, at, strengths)


class EventLog:
    """A user's timeline has all their events; an item's has only its likes."""

    def __init__(self, tables: EventTables) -> None:
        self.tables = tables
        self._start(Head(-1, 0, 0, 0))

    def _start(self, head: Head) -> None:
        self.head = head
        self.users, self.items = Side(self.tables.users), Side(self.tables.items)
        self.hidden = np.ones(1, bool)  # by item: whether it was removed, or the number is unused
        self.latest = -np.inf
        self._fame = np.full(1, -np.inf)  # by item: log2 of its likes, each doubled by half-life
        self._walker = Walker()

    def follow(self) -> None:
        """Catch up with the file."""
        head = self.tables.head()
        if head == self.head:
            return
        try:
            if head.epoch != self.head.epoch:
                self._start(head._replace(seq=0))
            known = self.items.top
            self.users.follow()
            self.items.follow()
            if head.hidings != self.head.hidings:
                known = 0
            self._welcome(known)
            if head.seq > self.head.seq:
                self._merge(*_columns(self.tables.after(self.head.seq)))
            self.head = head
        except BaseException:
            self._start(Head(-1, 0, 0, 0))
            raise

    def _welcome(self, known: int) -> None:
        """Make room for the items numbered above `known`."""
        if self.items.top > known:
            self.hidden = grown(self.hidden, self.items.top + 1)
            self._fame = grown(self._fame, self.items.top + 1, -np.inf)
            named = slice(known + 1, self.items.top + 1)
            self.hidden[named] = ~self.items.ids[named].astype(bool)
            self.hidden[self.tables.hidden_after(known)] = True

    def append(
        self, users: Sequence[str], items: Sequence[str], at: Array, weights: Array
    ) -> Array:
        """Write the events that are not there already, and return them."""
        events, known = np.empty(len(users), EVENT), self.items.top
        events["user"], events["item"] = self.users.enter(users), self.items.enter(items)
        events["at"], events["weight"] = at, weights
        self._welcome(known)
        columns = _columns(events)
        held = self.users.timelines.holds(*columns)
        if held.any():
            events = events[~held]
            columns = _columns(events)
        if len(events):
            self.tables.append(events)
            self._merge(*columns)
            self.head = self.head._replace(seq=self.head.seq + len(events))
        return events

    def _merge(self, users: Array, items: Array, at: Array, strengths: Array) -> None:
        self.latest = max(self.latest, float(at.max()))
        self.users.extend(users, items, at, strengths)
        liked = strengths > 0
        if not liked.all():
            users, items, at, strengths = users[liked], items[liked], at[liked], strengths[liked]
        self.items.extend(items, users, at, strengths)
        np.logaddexp2.at(self._fame, items, at / HALF_LIFE)

    def fame(self) -> Array:
        """By item, a measure of recent likes, rising by 1 as they double; -inf for none."""
        return self._fame[: self.items.top + 1]

    def walk(self, seeds: Array, weights: Array, now: float, asker: int, allowed: Array) -> Scored:
        by_user, by_item = self.users.timelines, self.items.timelines
        return self._walker.walk(by_user, by_item, seeds, weights, now, asker, allowed)


def _columns(events: Array) -> tuple[Array, Array, Array, Array]:
    users, items, at = (np.ascontiguousarray(events[name]) for name in ("user", "item", "at"))
    return users, items, at, strength(events["weight"])
