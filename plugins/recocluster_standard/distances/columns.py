"""One column of `mixed`: its settings, what is learned about it, and how it is encoded."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from recocluster import PluginError
from recocluster.plugin import Array, Distance, ItemError, Points, Ragged, State, component
from recocluster_standard.distances import cells as reading
from recocluster_standard.distances.cells import Cells, Kind
from recocluster_standard.distances.sparse import hashed, spelling

SAMPLE = 4000  # records from which kinds, scales and weights are inferred
COMMON = 32  # the categories or keys of a column that get a coordinate
DISTANCES = {"set": "jaccard", "vector": "manhattan", "text": "text", "record": "mixed"}


class Column(BaseModel):
    """Settings for one column. What is left out is inferred. A bare string is the kind."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    kind: Kind | None = None
    weight: float | None = Field(default=None, ge=0)
    scale: float | None = Field(default=None, gt=0)  # the difference that counts as 1
    log: bool | None = None
    separator: str = Field(default="|", min_length=1)
    distance: dict[str, Any] | None = None

    @model_validator(mode="before")
    @classmethod
    def _bare_kind(cls, given: Any) -> Any:
        return {"kind": given} if isinstance(given, str) else given

    @field_validator("distance", mode="before")
    @classmethod
    def _registered(cls, given: Any) -> Any:
        if isinstance(given, Distance):
            given = {"name": given.name, **given.model_dump(mode="json")}
        given = {"name": given} if isinstance(given, str) else given
        if isinstance(given, dict):
            if not isinstance(given.get("name"), str):
                raise ValueError("it needs the name of a registered distance")
            _create(given)
        return given


def _create(settings: dict[str, Any]) -> Distance:
    rest = {key: value for key, value in settings.items() if key != "name"}
    return component("distance", settings["name"], **rest)


class Fitted:
    """A column as fitted. `facts` are JSON values; `state` is that of the column's own distance."""

    def __init__(self, facts: dict[str, Any], state: State) -> None:
        self.facts, self.state = facts, state
        self.name: str = facts["name"]
        self.kind: Kind = facts["kind"]

    def encode(self, cells: Cells) -> Any:
        """Here, a float for each cell, and NaN for a missing one."""
        raise NotImplementedError

    def differences(self, points: Any, rows_a: Array, rows_b: Array) -> Array:
        """Before scaling. NaN where either cell is missing."""
        return np.abs(points[rows_a] - points[rows_b])

    def typical(self, differences: Array) -> float:
        """The scale: the mean difference, in which a few wild ones count as merely large."""
        positive = differences[(differences > 0) & np.isfinite(differences)]
        if not len(positive):
            return 1.0
        capped = np.minimum(positive, 5 * np.median(positive))
        return float(capped.mean() * max(0.5, len(positive) / np.isfinite(differences).sum()))

    def coordinates(self, points: Any) -> Array | None:
        """Before scaling."""
        raise NotImplementedError

    def trait(self, cells: Cells) -> tuple[float, str]:
        """What sets these cells apart from the whole column, and how clearly, from 0 to 1."""
        raise NotImplementedError

    def _commonest(self, keys: list[list[str]]) -> dict[str, float]:
        tally = Counter(key for cell in keys for key in cell)
        ranked = sorted(tally, key=lambda key: (-tally[key], key))[:COMMON]
        return {key: tally[key] / len(keys) for key in ranked}

    def _telling_keys(self, keys: list[list[str]], most: int) -> tuple[float, str]:
        gains = {
            key: share - self.facts["common"].get(key, 0.0)
            for key, share in self._commonest(keys).items()
            if share >= 0.6
        }
        ranked = sorted(gains, key=lambda key: -gains[key])[:most]
        named = "|".join(key for key in ranked if 2 * gains[key] >= gains[ranked[0]])
        return max(gains.values(), default=0.0), f"{self.name}={named}"


class Numeric(Fitted):
    """Numbers, or dates as days."""

    def learn(self, cells: Cells, settings: Column) -> None:
        values = self._values(cells)
        values = np.sort(values[~np.isnan(values)])
        middle, low, high = np.quantile(values, [0.5, 0.05, 0.95])
        skewed = len(values) >= 20 and values[0] >= 0 and high - middle > 4 * (middle - low)
        log = settings.log
        if log is None:
            log = bool(skewed) and self.kind == "number" and settings.scale is None
        sizes = np.abs(values[values != 0])
        knee = max(float(np.median(sizes)), 1e-100) if log and len(sizes) else None
        self.facts |= {"knee": knee, "quantiles": np.quantile(values, np.arange(21) / 20).tolist()}

    def _values(self, cells: Cells) -> Array:
        if self.kind == "date":
            return np.array(reading.read(self.name, cells, reading.as_days, "an ISO date"), float)
        return reading.numbers(self.name, cells)

    def encode(self, cells: Cells) -> Array:
        values, knee = self._values(cells), self.facts["knee"]
        if knee is None:
            return values - self.facts["quantiles"][10]
        return np.sign(values) * np.log1p(np.abs(values) / knee)

    def coordinates(self, points: Array) -> Array:
        return points[:, None]

    def trait(self, cells: Cells) -> tuple[float, str]:
        signs = np.sign(self._values(cells)[:, None] - self.facts["quantiles"])
        words = ("early", "late") if self.kind == "date" else ("low", "high")
        lean = float(signs.mean())
        return abs(lean) - 0.15, f"{self.name} {words[lean > 0]}"


class Categorical(Fitted):
    """Equal or not. A label is encoded as its hash, so one never seen before needs no refit."""

    def learn(self, cells: Cells, settings: Column) -> None:
        self.facts["common"] = self._commonest(self._keys(cells))

    def _labels(self, cells: Cells) -> list[Any]:
        labels = reading.read(self.name, cells, reading.as_label, "a category")
        return [label and label.lower() for label in labels] if self.kind == "boolean" else labels

    def _keys(self, cells: Cells) -> list[list[str]]:
        return [[label] for label in self._labels(cells) if label is not None]

    def _codes(self, labels: list[Any]) -> Array:
        distinct = list(set(labels) - {None})
        codes = dict(zip(distinct, (hashed(distinct) >> 12).tolist(), strict=True))  # 52 bits
        return np.array([codes.get(label) for label in labels], float)

    def encode(self, cells: Cells) -> Array:
        return self._codes(self._labels(cells))

    def differences(self, points: Array, rows_a: Array, rows_b: Array) -> Array:
        return np.minimum(super().differences(points, rows_a, rows_b), 1)

    def typical(self, differences: Array) -> float:
        return 1.0

    def coordinates(self, points: Array) -> Array:
        return (points[:, None] == self._codes(list(self.facts["common"]))) / np.sqrt(2)

    def trait(self, cells: Cells) -> tuple[float, str]:
        return self._telling_keys(self._keys(cells), 1)


class Delegated(Fitted):
    """Measured by a registered distance. Encoded as a mask of the cells present, and its points."""

    def learn(self, cells: Cells, settings: Column) -> None:
        rows = [row for row, cell in enumerate(cells) if cell is not None]
        self.facts["separator"] = settings.separator
        if self.kind == "vector":
            widths = Counter(len(cell) for cell in cells if isinstance(cell, list | tuple))
            self.facts["width"] = max(widths, key=widths.__getitem__, default=1)
        values = self._values(cells)
        # A missing cell's row still needs a point, and only a real cell is sure to be accepted.
        filler = min((values[row] for row in rows[:100]), key=lambda value: len(repr(value)))
        self.facts["filler"] = json.loads(json.dumps(filler, default=list))
        self.facts["filler_is_set"] = isinstance(filler, set | frozenset)
        fresh = _create(self.facts["distance"])
        self.facts["revision"] = fresh.revision
        with self._blamed(rows):
            self.state = fresh.fit(self._items([values[row] for row in rows]))
        if self.kind == "set":
            self.facts["common"] = self._commonest(self._keys(cells))

    @cached_property
    def distance(self) -> Distance:
        return _create(self.facts["distance"]).with_state(self.state)

    def _values(self, cells: Cells) -> Cells:
        if self.kind == "vector":
            width = self.facts["width"]
            expected = f"a list of {width} numbers"
            return reading.read(self.name, cells, lambda c: reading.as_vector(c, width), expected)
        if self.kind == "set":
            separator = self.facts["separator"]
            return reading.read(self.name, cells, lambda c: reading.as_keys(c, separator), "a set")
        if self.kind == "text":
            return reading.read(self.name, cells, reading.as_label, "text")
        return cells

    def _items(self, values: Cells) -> Any:
        if self.kind == "vector":
            return np.array(values, float).reshape(len(values), self.facts["width"])
        return values

    def _keys(self, cells: Cells) -> list[list[str]]:
        sets = reading.read(self.name, self._values(cells), lambda c: {*map(spelling, c)}, "a set")
        return [list(keys) for keys in sets if keys is not None]

    @contextmanager
    def _blamed(self, positions: Any) -> Iterator[None]:
        try:
            yield
        except ItemError as error:
            cause = f"column {self.name!r}: {error.cause}"
            raise ItemError(positions[error.position], cause) from None

    def encode(self, cells: Cells) -> tuple[Array, Points]:
        filler = self.facts["filler"]
        filler = frozenset(filler) if self.facts["filler_is_set"] else filler
        values = [filler if value is None else value for value in self._values(cells)]
        with self._blamed(range(len(cells))):
            points = self.distance.encode(self._items(values))
        return np.array([cell is not None for cell in cells], bool), points

    def differences(self, points: Any, rows_a: Array, rows_b: Array) -> Array:
        present, inner = points
        found = self.distance.pairs(inner, rows_a, inner, rows_b)
        return np.where(present[rows_a] & present[rows_b], found, np.nan)

    def coordinates(self, points: Any) -> Array | None:
        present, inner = points
        found = self.distance.coordinates(inner)
        if found is None and self.kind == "set" and isinstance(inner, Ragged):
            offsets, keys, values = inner.csr()
            owners = np.repeat(np.arange(len(inner)), np.diff(offsets))
            lengths = np.sqrt(2 * np.bincount(owners, values.astype(float) ** 2, len(inner)))
            found = np.zeros((len(inner), len(self.facts["common"])))
            for axis, key in enumerate(hashed(self.facts["common"])):
                at = keys == key
                found[owners[at], axis] = values[at] / lengths[owners[at]]
        return None if found is None else np.where(present[:, None], found, np.nan)

    def trait(self, cells: Cells) -> tuple[float, str]:
        if self.kind == "set":
            return self._telling_keys(self._keys(cells), 3)
        label = self.distance.describe(self._items(self._values(cells)))
        return (0.4, f"{self.name}: {label}") if label else (0.0, "")


def sample_of(count: int) -> Array:
    return np.sort(np.random.default_rng(0).permutation(count)[:SAMPLE])


def restore(facts: dict[str, Any], state: State) -> Numeric | Categorical | Delegated:
    if facts["distance"]:
        return Delegated(facts, state)
    return (Numeric if facts["kind"] in ("number", "date") else Categorical)(facts, state)


def learn(name: str, cells: Cells, settings: Column) -> Fitted:
    """Fit all but the scale and the weight. At least one cell is there."""
    present = [row for row, cell in enumerate(cells) if cell is not None]
    some = {row: cells[row] for row in np.array(present)[sample_of(len(present))].tolist()}
    kind = settings.kind or reading.infer_kind(name, list(some.values()), settings.separator)
    distance = settings.distance or ({"name": DISTANCES[kind]} if kind in DISTANCES else None)
    if kind == "text" and not settings.kind and not settings.distance:
        try:
            component("distance", "text")
        except PluginError:
            kind, distance = "id", None
    column = restore({"name": name, "kind": kind, "distance": distance}, {})
    if not (distance and _create(distance).fitted):
        cells = list(map(some.get, range(len(cells))))  # gaps keep the positions that errors name
    column.learn(cells, settings)
    return column
