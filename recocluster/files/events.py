"""Reads a table as user-item events."""

from collections.abc import Iterator
from typing import NamedTuple

from recocluster.errors import InputError
from recocluster.files.cells import Column
from recocluster.files.table import Batch, Table, match, plain
from recocluster.points import Array

RATINGS = ("rating", "stars", "score", "overall", "book rating")
USERS = ("user", "customer", "visitor", "reviewer", "member", "session")
ITEMS = ("item", "movie", "product", "article", "book", "track", "song", "artist", "video")
USUAL = {
    "user": [name + end for name in USERS for end in ("id", "")] + ["uid"],
    "item": [name + end for name in ITEMS for end in ("id", "")] + ["sku", "asin", "isbn", "iid"],
    "weight": [*RATINGS, "weight", "count", "plays", "quantity"],
    "at": ["timestamp", "at", "time", "datetime", "date", "ts", "created at", "event time"],
}


class Events(NamedTuple):
    users: list[str]
    items: list[str]
    weights: Array | None
    at: Array | None  # epoch seconds
    rated: bool  # whether the weights' column is named as ratings are
    rows: Batch


def read_events(
    table: Table,
    user: str | None = None,
    item: str | None = None,
    weight: str | None = None,
    at: str | None = None,
) -> Iterator[Events]:
    """Batches of events. A column that is not named is found by its usual names."""
    columns: dict[str, Column] = {}
    rated = False
    for batch in table.batches():
        if not columns:
            names = _find(table, batch, {"user": user, "item": item, "weight": weight, "at": at})
            columns = {
                role: Column(table, name, "number" if role == "weight" else None)
                for role, name in names.items()
            }
            rated = plain(names.get("weight", "")) in {*map(plain, RATINGS), "3"}
            table.tell("Columns: " + ", ".join(f"{r} = {n}" for r, n in names.items()) + ".")
        yield Events(
            columns["user"].ids(batch),
            columns["item"].ids(batch),
            columns["weight"].complete(batch) if "weight" in columns else None,
            columns["at"].times(batch) if "at" in columns else None,
            rated,
            batch,
        )


def _find(table: Table, batch: Batch, named: dict[str, str | None]) -> dict[str, str]:
    # With no header, the order is that of MovieLens's u.data and ratings.dat.
    numbered = list(batch.columns) == ["1", "2", "3", "4"][: len(batch.columns)]
    taken = {role: table.column(name, batch) for role, name in named.items() if name}
    free = {name: None for name in batch.columns if name not in taken.values()}
    found = {}
    for position, (role, usual) in enumerate(USUAL.items(), 1):
        if name := taken.get(role) or match([str(position)] if numbered else usual, free):
            found[role] = name
        elif role in ("user", "item"):
            known = ", ".join(map(repr, list(batch.columns)[:20]))
            raise InputError(f"{table.name}: name the {role} column with --{role}; it has {known}")
    return found
