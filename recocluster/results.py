"""What the model's calls return."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from recocluster.points import Array

Row = TypeVar("Row")
SHOWN = 30


class Match(NamedTuple):
    id: str
    distance: float
    cluster: int


class Cluster(NamedTuple):
    id: int
    size: int
    representative: str  # the id of the member in the densest spot
    label: str | None


class Member(NamedTuple):
    id: str
    cluster: int
    at: float
    meta: dict[str, Any]


class Change(NamedTuple):
    """An item added, updated, moved or removed; or a cluster founded, split, merged or retired."""

    cursor: int
    kind: str
    id: str | None  # the item; None for a cluster's change
    cluster: int  # the item's new cluster (its last, if removed), or the cluster concerned
    other: int | None  # the item's previous cluster, a split's parent or a merger's heir
    at: float


class Reclustering(NamedTuple):
    clusters: int
    moved: int  # items whose cluster id changed
    report: dict[str, Any]


class Level(NamedTuple):
    """What a granularity would give."""

    granularity: float
    clusters: int
    largest: int
    median: float
    singletons: int
    moved: int


class Explanation(NamedTuple):
    id: str
    cluster: int
    reason: str
    neighbours: "Results[Match]"


class Tabular:
    """Turns into a data frame, and shows as a table in a notebook."""

    def columns(self) -> dict[str, Any]:
        raise NotImplementedError

    def to_pandas(self) -> Any:
        import pandas

        return pandas.DataFrame(self.columns())

    def to_polars(self) -> Any:
        import polars

        return polars.DataFrame(self.columns(), strict=False)

    def _repr_html_(self) -> str:
        from tabulate import tabulate

        columns = self.columns()
        hidden = len(next(iter(columns.values()), ())) - SHOWN
        shown = {name: cells[:SHOWN] for name, cells in columns.items()}
        table = tabulate(shown, "keys", "html", disable_numparse=True)
        return table + (f"<p>and {hidden:,} more</p>" if hidden > 0 else "")


class Results(list[Row], Tabular, Generic[Row]):
    """A list of named tuples."""

    def __init__(self, rows: Iterable[Row] = (), kind: Any = None) -> None:
        super().__init__(rows)
        self.kind: Any = kind or (type(self[0]) if self else None)

    def columns(self) -> dict[str, Any]:
        fields = self.kind._fields if self.kind else ()
        return {field: [getattr(row, field) for row in self] for field in fields}


@dataclass(frozen=True)
class Placed(Tabular):
    """Where a batch went, item by item."""

    ids: list[str] | None  # None from `assign`
    clusters: Array  # -1 for an outlier, or for an item that fits nowhere
    is_new: Array  # whether this call founded the item's cluster (or would have to)
    distances: Array  # to the cluster joined, or to the best one refused

    def __len__(self) -> int:
        return len(self.clusters)

    def columns(self) -> dict[str, Any]:
        named = {} if self.ids is None else {"id": self.ids}
        return named | {"cluster": self.clusters, "is_new": self.is_new, "distance": self.distances}
