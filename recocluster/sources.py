"""Where a space keeps its items. Content is stored as given; other spaces derive theirs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from recocluster import values
from recocluster.items import Shape
from recocluster.points import Array
from recocluster.store.content import JsonValues, VectorPages
from recocluster.store.database import Database


class Source(ABC):
    @abstractmethod
    def read(self, rows: Array, ids: Sequence[str]) -> Any:
        """The items in these rows, as the distance takes them."""

    def write(self, rows: Array, items: Any) -> None:  # noqa: B027
        """Keep the items, unless they are derived."""

    def erase(self, rows: Array) -> None:  # noqa: B027
        """Drop the items, unless they are derived."""

    def holds(self, rows: Array, items: Any) -> Array:
        """Whether each row has this very item already."""
        return np.zeros(len(rows), bool)


class Vectors(VectorPages, Source):
    def read(self, rows: Array, ids: Sequence[str] = ()) -> Array:
        return super().read(rows)

    def holds(self, rows: Array, items: Array) -> Array:
        return np.asarray((self.read(rows) == items).all(axis=1))


class Values(JsonValues, Source):
    def read(self, rows: Array, ids: Sequence[str] = ()) -> list[Any]:
        return values.load(super().read(rows))

    def write(self, rows: Array, items: list[Any]) -> None:
        super().write(rows, list(map(values.dump, items)))

    def holds(self, rows: Array, items: list[Any]) -> Array:
        stored = super().read(rows)
        return np.array([a == values.dump(b) for a, b in zip(stored, items, strict=True)], bool)


def content_source(db: Database, shape: Shape | None) -> Source:
    return Vectors(db, shape.width, shape.dtype) if shape and shape.kind == "vector" else Values(db)


def pick(items: Any, positions: Array) -> Any:
    """Some of a batch, whether it is a list, an array or ragged rows."""
    if len(positions) == len(items):
        return items
    return [items[at] for at in positions.tolist()] if isinstance(items, list) else items[positions]
