"""The change log. A row holds a run of changes of one kind, as parallel JSON arrays."""

import json
from collections.abc import Iterator, Sequence
from itertools import count, repeat
from typing import NamedTuple

from recocluster.kernels import spans
from recocluster.results import Change
from recocluster.store.database import Database
from recocluster.store.schema import PREFIXES

RUN = 500  # the `changes` view reads a run's arrays once for each change
_pack = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode


class Run(NamedTuple):
    kind: str
    clusters: Sequence[int]
    ids: Sequence[str] | None = None
    others: Sequence[int] | None = None


class ChangeLog:
    def __init__(self, db: Database, space: str) -> None:
        self.db, self.table = db, f"{PREFIXES[space]}change_runs"

    def append(self, cursor: int, at: float, runs: list[Run]) -> int:
        """Number the changes from after `cursor`, and return the last number."""
        rows = []
        for kind, *columns in runs:
            for span in spans(len(columns[0] or ()), RUN):
                cursor += span.stop - span.start
                rows.append((cursor, kind, at, *(c and _pack(c[span]) for c in columns)))
        self.db.connection.executemany(f"INSERT INTO {self.table} VALUES (?,?,?,?,?,?)", rows)
        return cursor

    def trimmed(self, cursor: int) -> int:
        """The latest cursor that is gone, given the latest of all."""
        first = self.db.execute(
            f"SELECT last - json_array_length(clusters) FROM {self.table} ORDER BY last LIMIT 1"
        )
        return int(first[0][0]) if first else cursor

    def read(self, since: int) -> Iterator[Change]:
        sql = f"SELECT * FROM {self.table} WHERE last > ? ORDER BY last LIMIT 16"
        while runs := self.db.execute(sql, since):
            for last, kind, at, *texts in runs:
                clusters, ids, others = (text and json.loads(text) for text in texts)
                numbered = zip(
                    count(last - len(clusters) + 1),
                    repeat(kind),
                    ids or repeat(None),
                    clusters,
                    others or repeat(None),
                    repeat(at),
                )
                yield from (Change._make(change) for change in numbered if change[0] > since)
            since = runs[-1][0]

    def of_clusters(self) -> list[tuple[float, str, list[int], list[int] | None]]:
        """Time, kind, clusters and others of the runs that name no items, oldest first."""
        runs = self.db.execute(
            f"SELECT at, kind, clusters, others FROM {self.table} "
            "WHERE kind IN ('founded', 'split', 'merged', 'retired') ORDER BY last"
        )
        return [(at, kind, json.loads(c), o and json.loads(o)) for at, kind, c, o in runs]

    def trim(self, upto: int) -> None:
        """Delete the changes up to and including a cursor."""
        self.db.execute(f"DELETE FROM {self.table} WHERE last <= ?", upto)
        sql = f"SELECT last, clusters, ids, others FROM {self.table} ORDER BY last LIMIT 1"
        for last, *texts in self.db.execute(sql):
            kept = (text and _pack(json.loads(text)[upto - last :]) for text in texts)
            self.db.execute(
                f"UPDATE {self.table} SET clusters = ?, ids = ?, others = ? WHERE last = ?",
                *kept,
                last,
            )
