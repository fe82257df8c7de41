"""One space's tables: its record, items, clusters and journal."""

import json
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from recocluster.kernels import spans
from recocluster.points import Array
from recocluster.store.database import Database
from recocluster.store.schema import PREFIXES

LISTED = "(SELECT value FROM json_each(?))"
GATHERED = 100_000  # rows in one aggregate, which is far quicker to fetch, and holds at most 1 GB


class Head(NamedTuple):
    """Where a space stands after a commit."""

    revision: int = 0
    version: int = 0  # of the space's record
    cursor: int = 0  # of the latest change
    next_cluster: int = 1
    writes: int = 0  # items ever added or updated
    unsettled: int = 0  # items that came, changed or left since the last reclustering


class Tables:
    def __init__(self, db: Database, space: str) -> None:
        self.db, self.space = db, space
        self.items, self.clusters, self.journal, self.live_clusters = (
            PREFIXES[space] + name for name in ("items", "clusters", "journal", "live_clusters")
        )
        self._head = f"SELECT {', '.join(Head._fields)} FROM {self.journal} ORDER BY 1 DESC LIMIT 1"

    def record(self) -> str | None:
        found = self.db.execute("SELECT record FROM spaces WHERE name = ?", self.space)
        return found[0][0] if found else None

    def save_record(self, record: str) -> None:
        self.db.execute("INSERT OR REPLACE INTO spaces VALUES (?, ?)", self.space, record)

    def head(self) -> Head:
        found = self.db.execute(self._head)
        return Head._make(found[0]) if found else Head()

    def advance(self, head: Head, written: Array, moved: Array) -> None:
        """Journal the slots whose items came, changed or left, and those that kept theirs.

        Those `moved` have another cluster, time or metadata.
        """
        slots = (rows.astype("<i4").tobytes() for rows in (written, moved))
        self.db.execute(f"INSERT INTO {self.journal} VALUES (?,?,?,?,?,?,?,?)", *head, *slots)

    def since(self, revision: int) -> tuple[Array, Array] | None:
        """The slots written and moved after a revision, unless the journal has forgotten."""
        entries = self.db.execute(
            f"SELECT revision, written, moved FROM {self.journal} WHERE revision > ?", revision
        )
        if entries and entries[0][0] != revision + 1:
            return None
        written, moved = (
            np.unique(np.frombuffer(b"".join(entry[at] for entry in entries), "<i4")).astype(int)
            for at in (1, 2)
        )
        return written, moved

    def trim_journal(self, before: int) -> None:
        self.db.execute(f"DELETE FROM {self.journal} WHERE revision < ?", before)

    def roster(self, slots: Array | None = None) -> tuple[Array, list[str], Array]:
        """Slots, ids and clusters: of all items, or of those in these slots."""
        parts: list[tuple[Any, ...]]
        if slots is None:
            ((top,),) = self.db.execute(f"SELECT coalesce(max(slot), 0) + 1 FROM {self.items}")
            parts = [
                ("BETWEEN ? AND ?", span.start, span.stop - 1) for span in spans(top, GATHERED)
            ]
        else:
            chunks = np.array_split(slots, len(slots) // GATHERED + 1)
            parts = [(f"IN {LISTED}", json.dumps(chunk.tolist())) for chunk in chunks]
        columns = "group_concat(slot), json_group_array(id), group_concat(cluster)"
        sql = f"SELECT {columns} FROM {self.items}"
        texts = [self.db.execute(f"{sql} WHERE slot {test}", *given)[0] for test, *given in parts]
        found, clusters = (
            np.concatenate([np.fromstring(row[at] or "", np.int64, sep=",") for row in texts])
            for at in (0, 2)
        )
        return found, list(chain.from_iterable(json.loads(row[1]) for row in texts)), clusters

    def details(self, slots: Array) -> list[tuple[str, int, float, str | None]]:
        """Id, cluster, time and metadata of the items in these slots, in this order."""
        return self.db.execute(
            "SELECT i.id, i.cluster, i.at, i.meta "
            f"FROM json_each(?) e CROSS JOIN {self.items} i ON i.slot = e.value",
            json.dumps(slots.tolist()),
        )

    def older_than(self, at: float) -> list[str]:
        return [id_ for (id_,) in self.db.execute(f"SELECT id FROM {self.items} WHERE at < ?", at)]

    def latest(self) -> float | None:
        return self.db.execute(f"SELECT max(at) FROM {self.items}")[0][0]

    def write_items(
        self,
        slots: Array,
        ids: Sequence[str],
        clusters: Array,
        at: Sequence[float] | float,
        meta: Sequence[str | None] | None,
    ) -> None:
        in_a_run = len(slots) > 1 and bool((np.diff(slots) == 1).all())
        numbers = range(slots[0], slots[-1] + 1) if in_a_run else slots.tolist()
        columns = [numbers, ids, clusters.tolist(), at, *([meta] if meta else [])]
        self.db.insert(
            f"INSERT INTO {self.items} (slot, id, cluster, at{', meta' if meta else ''})",
            columns,
            "ON CONFLICT (slot) DO UPDATE SET cluster = excluded.cluster, at = excluded.at, "
            "meta = coalesce(excluded.meta, meta)",
        )

    def move_items(self, slots: Array, clusters: Array) -> None:
        self.db.connection.executemany(
            f"UPDATE {self.items} SET cluster = ? WHERE slot = ?",
            zip(clusters.tolist(), slots.tolist(), strict=True),
        )

    def delete_items(self, slots: Array) -> None:
        self.db.execute(
            f"DELETE FROM {self.items} WHERE slot IN {LISTED}", json.dumps(slots.tolist())
        )

    def write_clusters(self, columns: Sequence[Sequence[Any]]) -> None:
        """Ids, sizes, further unsettled items, new representatives (or None) and heirs."""
        self.db.insert(
            f"INSERT INTO {self.clusters} (id, size, unsettled, representative, heir)",
            columns,
            "ON CONFLICT (id) DO UPDATE SET size = excluded.size, heir = excluded.heir, "
            "unsettled = unsettled + excluded.unsettled, "
            "representative = coalesce(excluded.representative, representative)",
        )

    def settle_clusters(self, ids: list[int]) -> None:
        self.db.execute(
            f"UPDATE {self.clusters} SET unsettled = 0 WHERE id IN {LISTED}", json.dumps(ids)
        )

    def unsettled_clusters(self) -> list[tuple[int, int]]:
        """Live clusters with their unsettled items, the greatest share first."""
        return self.db.execute(
            f"SELECT id, unsettled FROM {self.clusters} WHERE size > 0 AND unsettled > 0 "
            "ORDER BY 1.0 * unsettled / size DESC, id"
        )

    def representatives(self, ids: list[int]) -> list[tuple[int, int]]:
        return self.db.execute(
            f"SELECT id, representative FROM {self.clusters} WHERE id IN {LISTED}", json.dumps(ids)
        )

    def live(self) -> list[tuple[int, int, str | None, str, str | None]]:
        """Id, size, name, representative and its metadata, the largest cluster first."""
        return self.db.execute(f"SELECT * FROM {self.live_clusters} ORDER BY size DESC, id")

    def cluster(self, id_: int) -> tuple[int, int | None] | None:
        """Size and heir."""
        found = self.db.execute(f"SELECT size, heir FROM {self.clusters} WHERE id = ?", id_)
        return found[0] if found else None

    def rename(self, id_: int, name: str | None) -> None:
        self.db.execute(f"UPDATE {self.clusters} SET name = ? WHERE id = ?", name, id_)

    def counts(self) -> tuple[int, int, int]:
        """Items, live clusters and clustered items."""
        return self.db.execute(
            f"SELECT (SELECT count(*) FROM {self.items}), count(*), coalesce(sum(size), 0) "
            f"FROM {self.clusters} WHERE size > 0"
        )[0]


def notes(db: Database) -> dict[str, Any]:
    return {key: json.loads(value) for key, value in db.execute("SELECT * FROM notes")}


def save_note(db: Database, key: str, value: Any) -> None:
    db.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", key, json.dumps(value))
