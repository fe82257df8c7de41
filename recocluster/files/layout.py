"""Decides which columns are the id, the item and the metadata."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

import numpy as np

from recocluster.errors import InputError
from recocluster.files.cells import TYPES, Column
from recocluster.files.table import VALUE, Batch, Table, match
from recocluster.items import LATITUDES, LONGITUDES

IDS = ("id", "item id", "sku", "uuid", "key")
NAMED_AS_ID = re.compile(r"(?i:.*[ _-]id|(geoname|movie|product|article|doc|user)id)|.*[a-z]I[dD]")
# What the shipped distances compare. For any other, the columns decide, or --kind does.
KINDS = {
    **dict.fromkeys(("euclidean", "manhattan", "chebyshev", "cosine", "haversine"), "vector"),
    **dict.fromkeys(("text", "centroid-term"), "text"),
    **dict.fromkeys(("jaccard", "sparse-cosine"), "set"),
    "mixed": "record",
}


@dataclass(frozen=True)
class Layout:
    """How rows become items. As a wish, what is None or empty is left to be chosen."""

    id: str | None = None
    kind: str | None = None  # vector, record, text, set or value (one cell, as it is)
    columns: list[str] = field(default_factory=list)
    types: dict[str, str] = field(default_factory=dict)
    at: str | None = None
    meta: list[str] = field(default_factory=list)  # kept out of the item
    distance: str | None = None  # the one that is going to compare the items

    @property
    def is_place(self) -> bool:
        return self.kind == "vector" and _as_place(self.columns) == self.columns


def choose(table: Table, batch: Batch, wish: Layout, stored: Layout | None = None) -> Layout:
    """The layout of a file, in the file's own names. A model's `stored` layout is followed."""
    stored = stored or Layout()
    for name, told in table.options.types.items():
        table.column(name, batch)
        if told not in TYPES:
            raise InputError(f"no type is called {told!r}: choose from {', '.join(TYPES)}")
    named = _expand(table, batch, wish.columns)
    meta = _expand(table, batch, wish.meta)
    id_ = id_column(table, batch, wish.id, stored.id, named + stored.columns)
    at = (
        table.column(wish.at, batch) if wish.at else stored.at and match([stored.at], batch.columns)
    )
    rest = [name for name in batch.columns if name not in (id_, at, *meta)]
    kind = wish.kind or table.kind or stored.kind
    if stored.kind and kind != stored.kind and not (table.kind and stored.kind == "value"):
        raise InputError(f"the model holds {stored.kind} items, not {kind} items")
    if table.kind:
        return Layout(id_, kind, ["text" if table.kind == "text" else VALUE], {}, at)
    if stored.columns not in ([], [VALUE]) and rest != [VALUE]:
        return replace(_follow(table, batch, stored, named), id=id_, at=at)
    columns = named or rest
    if not columns:
        raise InputError(f"{table.name} has no column to cluster by, beside the id")
    if kind is None and (suited := KINDS.get(str(wish.distance))):
        kind = None if suited == "set" and columns[1:] else suited
    if kind in (None, "vector") and (place := _as_place(columns)):
        return Layout(id_, "vector", place, {}, at)
    kind = kind or _kind(table, batch, columns, bool(named))
    if kind == "text" and not named:
        columns = [match(["text"], batch.columns) or ""] if len(rest) > 1 else rest
    if "" in columns or (kind in ("set", "value") and len(columns) > 1):
        option = "--text" if kind == "text" else "--columns"
        raise InputError(f"name the {kind} column with {option}; there are {_listed(rest)}")
    return Layout(id_, kind, columns, {}, at)


def _expand(table: Table, batch: Batch, wanted: list[str]) -> list[str]:
    """The columns that names, comma-separated lists of names and patterns stand for."""
    found = []
    for given in wanted:
        for name in [given] if given in batch.columns else filter(None, given.split(",")):
            wild = "*" in name and [c for c in batch.columns if fnmatchcase(c, name.strip())]
            found += wild or [table.column(name, batch)]
    return list(dict.fromkeys(found))


def id_column(
    table: Table, batch: Batch, named: str | None, stored: str | None, taken: Collection[str] = ()
) -> str | None:
    """The column that was named, or the model's own, or else one that is named like an id."""
    if named:
        return table.column(named, batch)
    if stored and (found := match([stored], batch.columns)):
        return found
    free = dict.fromkeys(batch.columns)
    for name in taken:
        free.pop(name, None)
    candidates = list(filter(NAMED_AS_ID.fullmatch, free))
    if len(candidates) > 1:
        candidates = [name for name in candidates if name == next(iter(batch.columns))]
    return match(IDS[:1], free) or next(iter(candidates), None) or match(IDS, free)


def _follow(table: Table, batch: Batch, stored: Layout, named: list[str]) -> Layout:
    """The stored columns, in the stored order."""
    if len(named) == len(stored.columns) == 1 and stored.kind != "record":
        return replace(stored, columns=named, types={})
    if stored.is_place and (place := _as_place(named or list(batch.columns), alone=bool(named))):
        return replace(stored, columns=place, types={})
    found = [match([name], batch.columns) for name in stored.columns]
    if named and set(named) != set(found):
        raise InputError(f"the model was made from the columns {_listed(stored.columns)}")
    if not (table.sparse and stored.kind == "record" and any(found)):
        found = [table.column(name, batch) for name in stored.columns]
    columns = [here or name for here, name in zip(found, stored.columns, strict=True)]
    types = {
        here: stored.types[name]
        for here, name in zip(columns, stored.columns, strict=True)
        if name in stored.types
    }
    return replace(stored, columns=columns, types=types)


def _as_place(columns: list[str], alone: bool = True) -> list[str] | None:
    names = dict.fromkeys(columns)
    if alone and len(names) != 2:
        return None
    latitude, longitude = match(sorted(LATITUDES), names), match(sorted(LONGITUDES), names)
    return [latitude, longitude] if latitude and longitude else None


def _kind(table: Table, batch: Batch, names: list[str], named: bool) -> str:
    if len(names) == 1:
        column = Column(table, names[0])
        first = next((value for value in column.convert(batch) if value is not None), None)
        if isinstance(first, (list, np.ndarray)):
            numeric = isinstance(first, np.ndarray) or {type(v) for v in first} <= {int, float}
            if numeric and len(first):
                return "vector"
        if names == [VALUE]:
            return {"str": "text", "list": "set"}.get(type(first).__name__, "vector")
    if not named:
        return "record"
    for name in names:
        column = Column(table, name)
        numbers = column.convert(batch)
        if column.type != "number" or np.isnan(numbers).any():
            return "record"
    return "vector"


def _listed(names: list[str]) -> str:
    return ", ".join(names[:12]) + (f" and {len(names) - 12:,} more" if names[12:] else "")


def described(layout: Layout, meta: list[str]) -> str:
    """What was chosen, for a person to check."""
    typed = [
        f"{name} ({layout.types.get(name, 'empty')})" if layout.kind == "record" else name
        for name in layout.columns
    ]
    item = f"{layout.kind}" + ("" if layout.columns == [VALUE] else f" of {_listed(typed)}")
    parts = {"id": layout.id, "item": item, "time": layout.at, "metadata": _listed(meta)}
    return "; ".join(f"{role}: {names}" for role, names in parts.items() if names)
