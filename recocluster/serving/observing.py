"""The calls that write events, and keep the behaviour and user spaces in step with them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import timedelta
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from recocluster import engine
from recocluster.arguments import as_ids, as_seconds, as_times, distinct
from recocluster.commit import restate
from recocluster.errors import InputError, ItemError, NotFoundError
from recocluster.inspection import Inspection
from recocluster.points import Array, Ragged
from recocluster.serving.log import EventLog, Side
from recocluster.serving.weights import NUMBERS, as_weights
from recocluster.sources import Source
from recocluster.space import Space
from recocluster.store.events import EventTables

# Rows that are due after fewer new events than this wait for company: 1/256 of all rows.
FEW = 4
COMPANY = 256


class Expired(NamedTuple):
    items: int
    events: int


class Described(Source):
    """An item as the users who liked it, or a user as the items that they liked."""

    def __init__(self, side: Callable[[], Side]) -> None:
        self.side = side

    def read(self, rows: Array, ids: Sequence[str]) -> Ragged:
        side = self.side()
        points = side.timelines.described(side.find(ids))
        # A row that has lost its likes, and is yet to leave, gets the key that stands for no one.
        empty, end = points.starts == points.stops, len(points.keys)
        starts, stops = np.where(empty, end, points.starts), np.where(empty, end + 1, points.stops)
        return Ragged(
            starts, stops, np.append(points.keys, 0), np.append(points.values, np.float32(1))
        )


class Observing(Inspection):
    @cached_property
    def _log(self) -> EventLog:
        return EventLog(EventTables(self._db))

    def _events(self) -> EventLog:
        """The events as of the open read or write."""
        self._log.follow()
        return self._log

    def _forget(self) -> None:
        super()._forget()
        vars(self).pop("_log", None)

    def _side(self, space: str) -> Side:
        log = self._events()
        return log.users if space == "users" else log.items

    def _new_space(self, name: str) -> Space:
        if name == "content":
            return super()._new_space(name)
        defaults: dict[str, Any] = {"distance": "sparse-cosine"}
        if name == "behaviour":  # popular items shade into one another, with no border to find
            defaults["reclusterer"] = {"name": "communities", "divide_above": 300}
        source = Described(lambda: self._side(name))
        return Space(self._db, name, self._cast, defaults, source)

    def observe(
        self,
        users: Iterable[str | int],
        items: Iterable[str | int],
        weights: Any = None,
        at: Any = None,
        *,
        scale: float | None = None,
    ) -> int:
        """Store events, and return how many were new. They shape the next recommendation.

        A weight above 0 is a like (default 1), 0 is merely seen, and below 0 is a dislike. With
        `scale`, the weights are ratings from 0 to `scale`, and only the upper half are likes.
        `at` is epoch seconds or a datetime, for all or for each, and defaults to now.
        """
        users, items = as_ids(users, "users"), as_ids(items, "items")
        if len(users) != len(items):
            raise InputError(f"there are {len(users)} users but {len(items)} items")
        try:
            weights = as_weights(weights, len(users), scale)
            at = np.full(len(users), as_times(at, len(users)), float)
        except ItemError as error:
            user, item = users[error.position], items[error.position]
            raise InputError(f"user {user!r}, item {item!r}: {error.cause}") from None
        if not users:
            return 0
        with self._writing():
            log = self._events()
            events = log.append(users, items, at, weights)
            self._count_changes("behaviour", log.items, events["item"][events["weight"] > 0])
            if log.head.segmented:
                self._count_changes("users", log.users, events["user"])
            return len(events)

    def _count_changes(self, space: str, side: Side, numbers: Array) -> None:
        """Describe anew what has doubled, so that a row's cost grows as the log of its events."""
        if not len(numbers):
            return
        side.table.count_changes(Counter(numbers.tolist()))
        due = side.table.due()
        urgent = any(not described or changed >= FEW for _, described, changed in due)
        if urgent or len(due) * COMPANY >= side.top:
            self._describe(space, np.sort([number for number, *_ in due]))

    def _describe(self, name: str, numbers: Array, leaving: Sequence[str] = ()) -> None:
        """Bring these rows of a space level with their events, and take out the `leaving` ids."""
        log, side, space = self._events(), self._side(name), self._space(name)
        side.table.settle(numbers, side.timelines.lengths(numbers))
        if side is log.items:
            numbers = numbers[~log.hidden[numbers]]
        points = side.timelines.described(numbers)
        liked = points.stops > points.starts
        leaving = [*leaving, *side.ids[numbers[~liked]]]
        if gone := [id_ for id_ in leaving if id_ in space.roster.rows]:
            engine.remove(space, gone)
        if liked.any():
            if not space.head.version:
                restate(space)
            numbers = numbers[liked]
            at = side.timelines.latest(numbers).tolist()
            engine.upsert(space, side.ids[numbers].tolist(), points[liked], at)

    def segment(self) -> None:
        """Cluster the users, from now on. The first call with `space="users"` does it too."""
        with self._reading():
            if self._log.tables.head().segmented:
                return
        with self._writing():
            log = self._events()
            if not log.head.segmented:
                log.tables.start_segments()
                self._describe("users", np.fromiter(log.users.numbers.values(), np.int64))

    def _added(self, ids: list[str]) -> None:
        self._reveal(ids)

    def _reveal(self, ids: list[str]) -> int:
        tables = self._log.tables
        if (back := tables.reveal(ids)) and tables.head().seq:
            numbers = self._events().items.find(back)
            self._describe("behaviour", numbers[numbers > 0])
        return len(back)

    def restore(self, ids: Iterable[str | int]) -> int:
        """Let removed items appear again by their events, and return how many had been removed.

        Their content is gone: `add` brings an item back with it.
        """
        ids = distinct(as_ids(ids))
        with self._writing():
            return self._reveal(ids)

    def _remove(self, ids: list[str]) -> None:
        content, tables = self._space("content"), self._log.tables
        rows = content.roster.find(ids)
        if others := [id_ for id_, row in zip(ids, rows.tolist(), strict=True) if row < 0]:
            named, removed = self._events().items.numbers, tables.removed(others)
            for id_ in others:
                if id_ not in named or id_ in removed:
                    raise NotFoundError(f"item {id_!r} is not in the model")
        if not ids:
            return
        engine.remove(content, content.roster.ids[rows[rows >= 0]].tolist())
        behaviour = self._space("behaviour")
        engine.remove(behaviour, [id_ for id_ in ids if id_ in behaviour.roster.rows])
        tables.hide(ids)

    def expire(
        self,
        age: float | timedelta | None = None,
        *,
        before: Any = None,
        only: Literal["items", "events"] | None = None,
    ) -> Expired:
        """Remove the items and delete the events that are older than `age`, or from `before`.

        An age, in seconds, counts back from the latest item for items, and from the latest event
        for events. `before` is epoch seconds or a datetime.
        """
        if (age is None) == (before is None):
            raise InputError("give either an age or a time in `before`")
        if only not in (None, "items", "events"):
            raise InputError(f"only must be 'items' or 'events', not {only!r}")
        seconds = age.total_seconds() if isinstance(age, timedelta) else age or 0
        if not isinstance(seconds, NUMBERS) or not 0 <= seconds < np.inf:
            raise InputError(f"the age must be a timedelta or seconds from 0 up, not {age!r}")

        def cutoff(latest: Callable[[], float | None]) -> float:
            return (latest() or 0) - float(seconds) if before is None else as_seconds(before)

        with self._writing():
            content, tables = self._space("content").tables, self._log.tables
            ids = [] if only == "events" else content.older_than(cutoff(content.latest))
            self._remove(ids)
            if only == "items":
                return Expired(len(ids), 0)
            return Expired(len(ids), self._delete(tables.delete_before, cutoff(tables.latest)))

    def forget(self, users: Iterable[str | int]) -> int:
        """Erase users, their events and their influence, from the file's bytes too.

        Returns how many events went. It rewrites the file, so pass many users at once. An unknown
        user is no error: the traces of one whose events have expired are erased all the same.
        """
        users = as_ids(users, "users")
        if not users:
            return 0
        with self._writing():
            log = self._events()
            count = self._delete(log.tables.delete_of, log.users.find(users))
            log.tables.blank_in_changes(users)
            self._scrub()
            return count

    def _delete(self, deletion: Callable[[Any], Array], which: Any) -> int:
        """Delete events, and describe anew every item and user that they were part of."""
        log = self._events()
        names = ["behaviour", "users"] if log.head.segmented else ["behaviour"]
        ids = {name: self._side(name).ids for name in names}
        gone = deletion(which)
        for name in names if len(gone) else ():
            touched = ids[name][np.unique(gone["user" if name == "users" else "item"])]
            numbers = self._side(name).find(touched.tolist())
            self._describe(name, numbers[numbers > 0], touched[numbers == 0].tolist())
        return len(gone)

    def info(self, *, space: str | None = None) -> dict[str, Any]:
        """Counts, settings and what was inferred from the data, as JSON values."""
        with self._reading():
            counts = self._log.tables.counts()
            return super().info(space=space) | (counts if counts["events"] else {})

    def check(self) -> list[str]:
        """The invariants that are broken; none in a sound model."""
        with self._reading():
            return super().check() or [f"events: {line}" for line in self._broken_events()]

    def _broken_events(self) -> Iterator[str]:
        tables = self._log.tables
        if orphans := tables.orphans():
            yield f"{orphans} name a user or an item that is not listed"
            return
        log = self._events()
        users = np.arange(log.users.top + 1)
        if log.users.timelines.lengths(users).sum() != tables.counts()["events"]:
            yield "this handle's memory differs from the file"
        items = np.flatnonzero(~log.hidden[: log.items.top + 1])
        liked = set(log.items.ids[items[log.items.timelines.lengths(items) > 0]])
        for id_ in sorted(liked ^ self._space("behaviour").roster.rows.keys())[:10]:
            fault = "missing from" if id_ in liked else "left over in"
            yield f"item {id_!r} is {fault} the behaviour space"
        for id_ in sorted(tables.removed(list(self._space("content").roster.rows)))[:10]:
            yield f"item {id_!r} is both stored and removed"
