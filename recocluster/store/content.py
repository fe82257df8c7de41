"""Items as they were given: vectors in pages of rows, and anything else as JSON."""

import json
from collections.abc import Iterator

import numpy as np

from recocluster.errors import StoreError
from recocluster.points import Array
from recocluster.store.database import Database

PAGE_BYTES = 32_000
FIRST = np.zeros(1, np.int64)


class VectorPages:
    """Slot s is row `s % per_page` of page `s // per_page`. Unused rows are zero."""

    def __init__(self, db: Database, width: int, dtype: str) -> None:
        self.db, self.width, self.dtype = db, width, np.dtype(dtype).newbyteorder("<")
        self.row_bytes = width * self.dtype.itemsize
        self.per_page = max(1, PAGE_BYTES // self.row_bytes)

    def _pages(self, slots: Array) -> Iterator[tuple[int, Array, Array]]:
        """Each page that is touched, with the positions in `slots` and the rows in the page."""
        if len(slots) == 1:
            page, row = divmod(int(slots[0]), self.per_page)
            yield page, FIRST, FIRST + row
            return
        order = slots.argsort(kind="stable")
        pages, rows = np.divmod(slots[order], self.per_page)
        start = 0
        while start < len(slots):
            stop = int(pages.searchsorted(pages[start], "right"))
            yield int(pages[start]), order[start:stop], rows[start:stop]
            start = stop

    def _rows(self, data: bytes) -> Array:
        return np.frombuffer(data, self.dtype).reshape(-1, self.width)

    def write(self, slots: Array, vectors: Array) -> None:
        ((last,),) = self.db.execute("SELECT coalesce(max(page), -1) FROM item_vectors")
        for page, positions, rows in self._pages(slots):
            if page > last:
                block = np.zeros((self.per_page, self.width), self.dtype)
                block[rows] = vectors[positions]
                self.db.execute("INSERT INTO item_vectors VALUES (?, ?)", page, block.data)
                continue
            span = slice(int(rows[0]) * self.row_bytes, (int(rows[-1]) + 1) * self.row_bytes)
            with self.db.connection.blobopen("item_vectors", "data", page) as blob:
                block = np.ascontiguousarray(vectors[positions], self.dtype)
                if block.nbytes < span.stop - span.start:  # other rows lie between these
                    blob.seek(span.start)
                    given, block = block, self._rows(blob.read(span.stop - span.start)).copy()
                    block[rows - rows[0]] = given
                blob.seek(span.start)
                blob.write(block.data)

    def erase(self, slots: Array) -> None:
        self.write(slots, np.broadcast_to(self.dtype.type(0), (len(slots), self.width)))

    def read(self, slots: Array) -> Array:
        vectors = np.empty((len(slots), self.width), self.dtype)
        for page, positions, rows in self._pages(slots):
            found = self.db.execute("SELECT data FROM item_vectors WHERE page = ?", page)
            if not found or len(found[0][0]) != self.per_page * self.row_bytes:
                raise StoreError(f"{self.db.path}: page {page} of the vectors is damaged")
            vectors[positions] = self._rows(found[0][0]).take(rows, axis=0)
        return vectors

    def widen(self, count: int) -> None:
        """Rewrite the first `count` slots as float64."""
        slots = np.arange(count)
        vectors, wider = self.read(slots), VectorPages(self.db, self.width, "float64")
        self.db.execute("DELETE FROM item_vectors")
        wider.write(slots, vectors)


class JsonValues:
    def __init__(self, db: Database) -> None:
        self.db = db

    def write(self, slots: Array, texts: list[str]) -> None:
        self.db.insert("INSERT OR REPLACE INTO item_values", [slots.tolist(), texts])

    def erase(self, slots: Array) -> None:
        self.db.execute(
            "DELETE FROM item_values WHERE slot IN (SELECT value FROM json_each(?))",
            json.dumps(slots.tolist()),
        )

    def read(self, slots: Array) -> list[str]:
        found = self.db.execute(
            "SELECT v.value FROM json_each(?) e CROSS JOIN item_values v ON v.slot = e.value",
            json.dumps(slots.tolist()),
        )
        if len(found) != len(slots):
            raise StoreError(
                f"{self.db.path}: {len(slots) - len(found)} items have lost their value"
            )
        return [text for (text,) in found]
