"""The events, the numbers that stand for their users and items, and the ids that were removed."""

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from recocluster.points import Array

if TYPE_CHECKING:
    from recocluster.store.database import Database

EVENT = np.dtype([("user", "i4"), ("item", "i4"), ("at", "f8"), ("weight", "f8")])

# `described` is how many events a row had when its space last saw it; `changed` counts from there.
DUE = "changed > 0 AND described <= changed"

NAMES = f"""
CREATE TABLE event_{{side}}s (
    number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL,
    described INTEGER NOT NULL DEFAULT 0, changed INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX event_{{side}}s_due ON event_{{side}}s (changed, described) WHERE {DUE}
"""

# No index on the log: it would make each event of a batch dirty a page of its own.
LOG = """
CREATE TABLE event_log (
    seq INTEGER PRIMARY KEY, user INTEGER NOT NULL, item INTEGER NOT NULL,
    at REAL NOT NULL, weight REAL NOT NULL
) STRICT;
CREATE TABLE event_state (
    epoch INTEGER NOT NULL, hidings INTEGER NOT NULL, segmented INTEGER NOT NULL
) STRICT;
INSERT INTO event_state VALUES (0, 0, 0);
CREATE TABLE removed_items (id TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;
CREATE VIEW events AS
    SELECT u.id AS user, i.id AS item, e.weight, datetime(e.at, 'unixepoch') AS at
    FROM event_log e JOIN event_users u ON u.number = e.user JOIN event_items i ON i.number = e.item
"""


def create_event_tables(db: Any) -> None:
    script = ";".join([NAMES.format(side="user"), NAMES.format(side="item"), LOG])
    for statement in script.split(";"):  # executescript would commit
        db.execute(statement)


class Head(NamedTuple):
    """Where the events stand. Within an epoch, events and names are only ever appended."""

    epoch: int
    hidings: int  # how often the set of removed ids has changed
    segmented: int  # whether users are clustered
    seq: int


class NameTable:
    """The users, or the items, that events name."""

    def __init__(self, db: "Database", side: str) -> None:
        self.db, self.side, self.table = db, side, f"event_{side}s"

    def after(self, number: int) -> list[tuple[int, str]]:
        return self.db.execute(f"SELECT number, id FROM {self.table} WHERE number > ?", number)

    def append(self, ids: Sequence[str]) -> None:
        self.db.insert(f"INSERT INTO {self.table} (id)", [ids])

    def count_changes(self, counts: Mapping[int, int]) -> None:
        self.db.connection.executemany(
            f"UPDATE {self.table} SET changed = changed + ?2 WHERE number = ?1",
            sorted(counts.items()),
        )

    def due(self) -> list[tuple[int, int, int]]:
        """Number, `described` and `changed` of the rows that have doubled."""
        return self.db.execute(f"SELECT number, described, changed FROM {self.table} WHERE {DUE}")

    def settle(self, numbers: Array, counts: Array) -> None:
        self.db.connection.executemany(
            f"UPDATE {self.table} SET described = ?, changed = 0 WHERE number = ?",
            zip(counts.tolist(), numbers.tolist(), strict=True),
        )

    def drop_unused(self) -> None:
        self.db.execute(
            f"DELETE FROM {self.table} WHERE number NOT IN (SELECT {self.side} FROM event_log)"
        )


class EventTables:
    def __init__(self, db: "Database") -> None:
        self.db, self.users, self.items = db, NameTable(db, "user"), NameTable(db, "item")

    def head(self) -> Head:
        sql = "SELECT *, (SELECT coalesce(max(seq), 0) FROM event_log) FROM event_state"
        return Head._make(self.db.execute(sql)[0])

    def append(self, events: Array) -> None:
        columns = [events[field].tolist() for field in ("user", "item", "at", "weight")]
        self.db.insert("INSERT INTO event_log (user, item, at, weight)", columns)

    def after(self, seq: int) -> Array:
        return self._select("seq > ?", seq)

    def _select(self, condition: str, value: Any) -> Array:
        sql = f"SELECT user, item, at, weight FROM event_log WHERE {condition} ORDER BY seq"
        return np.fromiter(self.db.connection.execute(sql, (value,)), EVENT)

    def _delete(self, condition: str, value: Any) -> Array:
        gone = self._select(condition, value)
        if len(gone):
            self.db.execute(f"DELETE FROM event_log WHERE {condition}", value)
            self.db.execute("UPDATE event_state SET epoch = epoch + 1")
            self.users.drop_unused()
            self.items.drop_unused()
        return gone

    def delete_before(self, at: float) -> Array:
        """Delete the older events, and return them."""
        return self._delete("at < ?", at)

    def delete_of(self, users: Array) -> Array:
        """Delete these users' events, and return them."""
        return self._delete("user IN (SELECT value FROM json_each(?))", json.dumps(users.tolist()))

    def latest(self) -> float | None:
        return self.db.execute("SELECT max(at) FROM event_log")[0][0]

    def orphans(self) -> int:
        """How many events name a user or an item that is not listed."""
        return self.db.execute(
            "SELECT count(*) FROM event_log WHERE user NOT IN (SELECT number FROM event_users) "
            "OR item NOT IN (SELECT number FROM event_items)"
        )[0][0]

    def counts(self) -> dict[str, int]:
        tables = {"events": "event_log", "users": "event_users"}
        return {
            name: self.db.execute(f"SELECT count(*) FROM {t}")[0][0] for name, t in tables.items()
        }

    def start_segments(self) -> None:
        self.db.execute("UPDATE event_state SET segmented = 1")

    def blank_in_changes(self, users: Sequence[str]) -> None:
        """Replace these ids by "" in the segments' change log. Its cursors stay valid."""
        gone = set(users)
        runs = self.db.execute(
            "SELECT last, ids FROM user_change_runs WHERE EXISTS "
            "(SELECT 1 FROM json_each(ids) WHERE value IN (SELECT value FROM json_each(?)))",
            json.dumps(list(gone)),
        )
        for last, ids in runs:
            kept = json.dumps(["" if id_ in gone else id_ for id_ in json.loads(ids)])
            self.db.execute("UPDATE user_change_runs SET ids = ? WHERE last = ?", kept, last)

    def hide(self, ids: Sequence[str]) -> None:
        self.db.insert("INSERT OR IGNORE INTO removed_items", [ids])
        self.db.execute("UPDATE event_state SET hidings = hidings + 1")

    def reveal(self, ids: Sequence[str]) -> list[str]:
        """Take these ids off the removed list. Returns those that were on it."""
        if not self.db.execute("SELECT 1 FROM removed_items LIMIT 1"):
            return []
        found = self.db.execute(
            "DELETE FROM removed_items WHERE id IN (SELECT value FROM json_each(?)) RETURNING id",
            json.dumps(list(ids)),
        )
        if found:
            self.db.execute("UPDATE event_state SET hidings = hidings + 1")
        return [id_ for (id_,) in found]

    def removed(self, ids: Sequence[str]) -> set[str]:
        sql = "SELECT value FROM json_each(?) WHERE value IN removed_items"
        return {id_ for (id_,) in self.db.execute(sql, json.dumps(list(ids)))}

    def hidden_after(self, number: int) -> list[int]:
        """The removed items among those numbered above `number`."""
        found = self.db.execute(
            "SELECT number FROM event_items WHERE number > ? AND id IN removed_items "
            "AND EXISTS (SELECT 1 FROM removed_items)",
            number,
        )
        return [number for (number,) in found]
