"""Reads a table as items, with their ids, metadata and times."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from recocluster.errors import InputError
from recocluster.files import limits
from recocluster.files.cells import Column
from recocluster.files.layout import Layout, choose
from recocluster.files.table import VALUE, Batch, Table
from recocluster.kernels import spans
from recocluster.points import Array

CACHED = 512  # records that stay in the processor's cache while their columns are filled
MOST_JOINED = 8  # batches; it bounds the text that their metadata holds
FORCED = {"text": "text", "set": "set"}


class Items(NamedTuple):
    ids: list[str] | None
    items: Any  # a matrix of vectors, or a list
    meta: list[dict[str, Any]] | None
    at: Array | None
    rows: Batch  # for saying where an item stands; it has no cells left


class ItemReader:
    """Iterates over batches of items. `layout` says how they are made, once one has been read."""

    def __init__(
        self,
        table: Table,
        wish: Layout,
        stored: Layout | None = None,
        metadata: bool = True,
        least: float = 0,
    ) -> None:
        """Batches are joined until they have `least` rows."""
        self.least = least
        self.table, self.stored, self.metadata = table, stored, metadata
        self.layout = wish
        self.columns: dict[str, Column] = {}
        self.others: dict[str, Column] = {}
        self.keys: list[str] = []  # a record's, as the model spells them

    def __iter__(self) -> Iterator[Items]:
        held: list[Items] = []
        for batch in self.table.batches():
            if not self.columns:
                self._start(batch)
            with _no_collection():
                held.append(self._read(batch))
            # Wide rows are parsed in small batches, but the engine does best with large ones.
            if self._is_full(held):
                yield _joined(held)
                held = []
        if held:
            yield _joined(held)

    def remembered(self) -> dict[str, Any]:
        """The fields of the layout that later files should follow."""
        now, stored = self.layout, self.stored or Layout()
        types = {
            key: column.type for key, column in zip(self.keys, self.columns.values(), strict=True)
        }
        return {
            "id": stored.id or now.id,
            "kind": now.kind,
            "columns": stored.columns if stored.columns not in ([], [VALUE]) else now.columns,
            "types": {key: kind for key, kind in types.items() if kind and now.kind == "record"},
            "at": stored.at or now.at,
        }

    def _is_full(self, held: list[Items]) -> bool:
        items = held[0].items
        if isinstance(items, np.ndarray) and held[-1].items.shape[1:] != items.shape[1:]:
            return True
        if self.least or not isinstance(items, np.ndarray):
            return sum(len(part.rows) for part in held) >= self.least
        most = min(
            limits.batch_rows(items.shape[1], limits.BATCH_NUMBERS),
            limits.batch_rows(len(self.others), limits.BATCH_CELLS),
        )
        rows = sum(len(part.rows) for part in held) + len(held[-1].rows)
        return rows > most or len(held) == MOST_JOINED

    def _start(self, batch: Batch) -> None:
        self.layout = layout = choose(self.table, batch, self.layout, self.stored)
        forced = "number" if layout.kind == "vector" and layout.columns[1:] else None
        forced = FORCED.get(str(layout.kind), forced)
        self.columns = {
            name: Column(self.table, name, forced or layout.types.get(name))
            for name in layout.columns
        }
        follows = self.stored and self.stored.columns and layout.kind == "record"
        self.keys = self.stored.columns if self.stored and follows else layout.columns
        self.time = layout.at and Column(self.table, layout.at)

    def _read(self, batch: Batch) -> Items:
        layout = self.layout
        ids = Column(self.table, layout.id).ids(batch) if layout.id else None
        if ids and self.metadata and len(set(ids)) < len(ids):
            raise _repeated(ids, batch, str(layout.id))
        items = self._items(batch)
        types = {name: column.type for name, column in self.columns.items() if column.type}
        self.layout = replace(layout, types=types)
        for name in batch.columns if self.metadata else ():
            if name not in self.columns and name not in (layout.id, layout.at):
                self.others.setdefault(name, Column(self.table, name, lenient=True))
        meta = _records(list(self.others), self.others, batch) if self.others else None
        at = self.time.times(batch) if self.time else None
        batch.columns = {}
        return Items(ids, items, meta, at, batch)

    def _items(self, batch: Batch) -> Any:
        columns = list(self.columns.values())
        match self.layout.kind:
            case "record":
                return _records(self.keys, self.columns, batch)
            case "text":
                parts = [column.values(batch) for column in columns]
                return ["\n\n".join(filter(None, row)) for row in zip(*parts, strict=True)]
            case "set":
                return [value or frozenset() for value in columns[0].values(batch)]
            case "value":
                return columns[0].values(batch)
        if len(columns) > 1:
            return np.column_stack([column.complete(batch) for column in columns])
        values = columns[0].convert(batch)
        if columns[0].type == "json":
            return _vectors(values, columns[0])
        return columns[0].complete(batch)[:, None]


@contextmanager
def _no_collection() -> Iterator[None]:
    """Records hold no cycles, yet making them has the collector walk every cell of the batch."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _records(keys: list[str], columns: dict[str, Column], batch: Batch) -> list[dict[str, Any]]:
    values, blank = [column.values(batch) for column in columns.values()], dict.fromkeys(keys)
    records: list[dict[str, Any]] = []
    for span in spans(len(batch), CACHED):
        part = [blank.copy() for _ in range(span.stop - span.start)]
        for key, cells in zip(keys, values, strict=True):
            for record, cell in zip(part, cells[span], strict=True):
                record[key] = cell
        records += part
    return records


def _vectors(values: Any, column: Column) -> Array:
    """A column of arrays as a matrix."""
    if not isinstance(values, np.ndarray):
        width = len(values[0]) if type(values[0]) is list else 0
        limits.check_width(width, column.batch.where(0, column.name))
        for row, value in enumerate(values):
            if type(value) is not list or not set(map(type, value)) <= {int, float} or not value:
                raise column.refuse(row, "a vector is an array of numbers, with no gaps")
            if len(value) != width:
                raise column.refuse(row, f"{len(value)} numbers, where the first has {width}")
        try:
            values = np.array(values, float)
        except OverflowError:
            raise column.refuse(0, "a number here or below is too large") from None
    return (
        values
        if values.dtype in (np.float32, np.float64)
        else values.astype(np.float32 if values.dtype.itemsize <= 2 else np.float64)
    )


def _repeated(ids: list[str], batch: Batch, column: str) -> InputError:
    seen: dict[str, int] = {}
    row = next(row for row, id_ in enumerate(ids) if seen.setdefault(id_, row) != row)
    return InputError(
        f"{batch.where(row, column)}: the id {ids[row]!r} is also at "
        f"{batch.prefix.rpartition(' ')[2]} {batch.places[seen[ids[row]]]}"
    )


def _joined(parts: list[Items]) -> Items:
    first, last = parts[0], parts[-1]
    if first is last:
        return first
    vectors = isinstance(first.items, np.ndarray)
    if vectors and last.items.shape[1] != first.items.shape[1]:
        raise InputError(
            f"{last.rows.where(0)}: {last.items.shape[1]} numbers, "
            f"where the first has {first.items.shape[1]}"
        )
    places = list(chain.from_iterable(part.rows.places for part in parts))
    items = [part.items for part in parts]
    return Items(
        first.ids and [id_ for part in parts for id_ in part.ids or ()],
        np.concatenate(items) if vectors else list(chain.from_iterable(items)),
        last.meta and [meta for part in parts for meta in part.meta or [{}] * len(part.rows)],
        None if first.at is None else np.concatenate([np.asarray(part.at) for part in parts]),
        replace(last.rows, places=places),
    )
