"""Who is where, in memory: each item's id, row and cluster. A row is its slot in the file."""

from collections.abc import Sequence
from itertools import repeat

import numpy as np

from recocluster.components import UNPLACED
from recocluster.errors import NotFoundError
from recocluster.ledger import Draft
from recocluster.points import Array, grown, objects

SCANS = 3  # single look-ups that go without the dict


class Roster:
    def __init__(self) -> None:
        self.ids = np.zeros(0, object)  # a free row holds 0 or None
        self.labels = np.empty(0, np.int64)
        self.sizes = np.zeros(1, np.int64)  # by cluster id
        self.top = 0  # above every row ever used
        self._count = self._scans = 0
        self._rows: dict[str, int] | None = None

    def __len__(self) -> int:
        return self._count

    @property
    def rows(self) -> dict[str, int]:
        """By id. Made on first use, since it is a third of the time to open a large model."""
        if self._rows is None:
            taken = np.flatnonzero(self.ids)
            self._rows = dict(zip(self.ids[taken].tolist(), taken.tolist(), strict=True))
        return self._rows

    def row(self, id_: str) -> int | None:
        if self._rows is None and self._scans < SCANS:
            self._scans += 1
            return next(iter(np.flatnonzero(self.ids == id_).tolist()), None)
        return self.rows.get(id_)

    def live(self) -> Array:
        return np.flatnonzero(self.labels != UNPLACED)

    def holds(self, rows: Array) -> Array:
        """Whether each row has an item."""
        held = rows < self.top
        held[held] = self.labels[rows[held]] != UNPLACED
        return held

    def find(self, ids: Sequence[str]) -> Array:
        """Each id's row, or -1."""
        if not self._count:  # spares a first, large batch the dict
            return np.full(len(ids), -1)
        return np.fromiter(map(self.rows.get, ids, repeat(-1)), np.int64, len(ids))

    def locate(self, ids: Sequence[str]) -> Array:
        rows = self.find(ids)
        if len(rows) and rows.min() < 0:
            raise NotFoundError(f"item {ids[int(rows.argmin())]!r} is not in the model")
        return rows

    def enter(self, ids: Sequence[str]) -> Array:
        """Give new ids free rows, the lowest first."""
        holes = self.top - len(self)
        rows = np.arange(self.top - holes, self.top - holes + len(ids))
        if holes:
            free = np.flatnonzero(self.labels[: self.top] == UNPLACED)[: len(ids)]
            rows[: len(free)] = free
        self._seat(rows, ids)
        return rows

    def _seat(self, rows: Array, ids: Sequence[str]) -> None:
        self.top = max(self.top, int(rows.max(initial=-1)) + 1)
        self.reserve(self.top)
        self.ids[rows] = objects(ids)
        self._count += len(ids)
        if self._rows is not None:
            self._rows.update(zip(ids, rows.tolist(), strict=True))

    def reserve(self, count: int) -> None:
        self.ids, self.labels = grown(self.ids, count), grown(self.labels, count, UNPLACED)

    def drop(self, rows: Array) -> None:
        if self._rows is not None:
            for id_ in self.ids[rows].tolist():
                del self._rows[id_]
        self._count -= len(rows)
        self.ids[rows] = None

    def cluster_count(self) -> int:
        return int(np.count_nonzero(self.sizes))

    def resize(self, clusters: Array, gains: Array | int) -> None:
        self.sizes = grown(self.sizes, int(clusters.max(initial=0)) + 1)
        np.add.at(self.sizes, clusters, gains)

    def refresh(self, stale: Array, rows: Array, ids: list[str], labels: Array) -> None:
        """Replace what the `stale` rows held by what the file says of them."""
        stale = stale[self.holds(stale)]
        self.resize(self.labels[stale[self.labels[stale] >= 0]], -1)
        self.drop(stale)
        self.labels[stale] = UNPLACED
        self._seat(rows, ids)
        self.labels[rows] = labels
        self.resize(labels[labels >= 0], 1)

    def draft(self, next_cluster: int, dry_run: bool = False) -> Draft:
        self.sizes = grown(self.sizes, next_cluster + 1)
        return Draft(self.labels.copy() if dry_run else self.labels, self.sizes, next_cluster)
