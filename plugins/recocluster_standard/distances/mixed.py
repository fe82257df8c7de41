"""The weighted, normalised, Manhattan-like distance over records (Komkhao et al., section 2)."""

import difflib
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from pydantic import PrivateAttr

from recocluster.plugin import (
    Array,
    Bundle,
    Distance,
    ItemError,
    Items,
    SettingsError,
    State,
    kernel,
    parallel,
    spans,
    unnested,
)
from recocluster_standard.distances.cells import cells_of, is_missing
from recocluster_standard.distances.columns import (
    Categorical,
    Column,
    Delegated,
    Fitted,
    learn,
    restore,
    sample_of,
)

MAX_COLUMNS = 4096
PAIRS = 20_000
GAP = 0.25  # a cell that only one record has differs by 1, at this share of the column's weight
LEAST_WEIGHT = 0.15


class Layout:
    """The fitted columns. Points hold the plain ones in one array, and then two parts for each
    column that has a distance of its own."""

    def __init__(self, state: State) -> None:
        stored = json.loads(state["columns"].tobytes())
        self.known = {facts["name"] for facts in stored}
        self.all = stored
        used = [
            restore(facts, unnested(str(at), state)) for at, facts in enumerate(stored)
            if facts["weight"]
        ]  # fmt: skip
        self.plain = [column for column in used if not isinstance(column, Delegated)]
        self.delegated = [column for column in used if isinstance(column, Delegated)]
        # For each plain column: its weight, one over its scale, and the most that two cells differ.
        self.factors = np.array(
            [
                [column.facts["weight"] for column in self.plain],
                [1 / column.facts["scale"] for column in self.plain],
                [1.0 if isinstance(column, Categorical) else np.inf for column in self.plain],
            ]
        )


class Mixed(Distance):
    """The weighted mean of the scaled differences of two records' cells."""

    name = "mixed"
    fitted = True
    takes_vectors = False

    columns: dict[str, Column] = {}  # noqa: RUF012
    weights: Literal["dependence", "equal"] = "dependence"

    _layout: Layout | None = PrivateAttr(default=None)

    @property
    def layout(self) -> Layout:
        if self._layout is None:
            if not self.state:
                raise SettingsError("distance 'mixed' must be fitted before it is used")
            self._layout = Layout(self.state)
        return self._layout

    def fit(self, items: Items) -> State:
        records = _records(items)
        names = sorted(_filled_columns(records))
        self._check_spelling({name for record in records for name in record})
        sample = sample_of(len(records))
        rows_a, rows_b = _some_pairs(len(sample), min(PAIRS, 10**7 // max(1, len(names))))
        learned: dict[str, Fitted] = {}
        differences = {}
        for name in names:
            settings = self.columns.get(name, Column())
            if settings.kind == "ignore" or settings.weight == 0:
                continue
            cells = cells_of(records, name)
            column = learned[name] = learn(name, cells, settings)
            try:
                points = column.encode([cells[row] for row in sample])
            except ItemError as error:
                raise ItemError(sample[error.position], error.cause) from None
            found = column.differences(points, rows_a, rows_b)
            column.facts["scale"] = settings.scale or max(column.typical(found), 1e-100)
            if column.kind != "id" or settings.weight or settings.distance:
                differences[name] = found / column.facts["scale"]

        weights = dict.fromkeys(differences or learned, 1.0)  # ids count if there is nothing else
        if self.weights == "dependence" and len(differences) > 2:
            table = np.array(list(differences.values()))
            weights = dict(zip(differences, _dependence(table, len(sample)).tolist(), strict=True))
        stored = []
        state: State = {}
        for at, name in enumerate(names):
            if name not in learned:
                stored.append({"name": name, "kind": "ignore", "weight": 0.0})
                continue
            given = self.columns.get(name, Column())
            weight = given.weight or (1.0 if given.distance else weights.get(name, 0.0))
            stored.append(learned[name].facts | {"weight": weight})
            state |= {f"{at}.{key}": array for key, array in learned[name].state.items()}
        return state | {"columns": np.frombuffer(json.dumps(stored).encode(), np.uint8)}

    def _check_spelling(self, names: set[str]) -> None:
        """A column in the settings may be yet to come, unless it looks like a slip for another."""
        others = {name.lower(): name for name in names - self.columns.keys()}
        for name in sorted(self.columns.keys() - names):
            if close := difflib.get_close_matches(name.lower(), others, 1, 0.8):
                hint = f"did you mean {others[close[0]]!r}?"
                raise SettingsError(f"distance 'mixed': no record has a column {name!r}: {hint}")

    def outgrown(self, arriving: Items, fitted_on: int, written_since: int) -> bool:
        return (
            super().outgrown(arriving, fitted_on, written_since)
            or not self.state
            or not _filled_columns(_records(arriving)) <= self.layout.known
            or any(c.distance.revision != c.facts["revision"] for c in self.layout.delegated)
        )

    def encode(self, items: Items) -> Bundle:
        records, layout = _records(items), self.layout
        plain = np.empty((len(records), len(layout.plain)))
        for at, column in enumerate(layout.plain):
            plain[:, at] = column.encode(cells_of(records, column.name))
        rest = [part for c in layout.delegated for part in c.encode(cells_of(records, c.name))]
        return Bundle((plain, *rest))

    def pairs(self, a: Any, rows_a: Array, b: Any, rows_b: Array) -> Array:
        rows_a, rows_b = (np.ascontiguousarray(rows, np.int64) for rows in (rows_a, rows_b))
        totals, weights = self._delegated(
            (len(rows_a),),
            lambda at: (a.parts[at][rows_a], b.parts[at][rows_b]),
            lambda distance, at: distance.pairs(a.parts[at], rows_a, b.parts[at], rows_b),
        )
        tables = (a.parts[0], b.parts[0], self.layout.factors)
        parallel(
            lambda part: _pairs(*tables, rows_a[part], rows_b[part], totals[part], weights[part]),
            spans(len(totals), 2**15),
        )
        return totals

    def matrix(self, a: Any, b: Any) -> Array:
        totals, weights = self._delegated(
            (len(a), len(b)),
            lambda at: (a.parts[at][:, None], b.parts[at]),
            lambda distance, at: distance.matrix(a.parts[at], b.parts[at]),
        )
        factors = self.layout.factors
        parallel(
            lambda part: _matrix(
                a.parts[0][part], b.parts[0], factors, totals[part], weights[part]
            ),
            spans(len(a), 2**17 // max(1, len(b))),
        )
        return totals

    def _delegated(
        self,
        shape: tuple[int, ...],
        masks: Callable[[int], tuple[Array, Array]],
        measure: Callable[[Distance, int], Array],
    ) -> tuple[Array, Array]:
        """The weighted differences and the weights of the columns with a distance of their own."""
        totals, weights = np.zeros(shape), np.zeros(shape)
        for at, column in enumerate(self.layout.delegated):
            left, right = masks(2 * at + 1)
            both, gap = left & right, GAP * (left ^ right)
            scaled = measure(column.distance, 2 * at + 2) / column.facts["scale"]
            totals += column.facts["weight"] * np.where(both, scaled, gap)
            weights += column.facts["weight"] * (both + gap)
        return totals, weights

    def coordinates(self, points: Any) -> Array | None:
        layout, parts = self.layout, points.parts
        encoded = [*parts[0].T, *zip(parts[1::2], parts[2::2], strict=True)]
        columns: list[Fitted] = [*layout.plain, *layout.delegated]
        total = sum(column.facts["weight"] for column in columns)
        blocks = []
        for column, part in zip(columns, encoded, strict=True):
            if (block := column.coordinates(part)) is not None:
                # So that a difference spread over all columns has the same length as in `pairs`.
                weight = column.facts["weight"] / total * np.sqrt(len(columns))
                blocks.append(block * (weight / column.facts["scale"]))
        return np.hstack(blocks) if blocks else None

    def describe(self, members: Items) -> str | None:
        records, traits = _records(members), []
        for column in (*self.layout.plain, *self.layout.delegated):
            cells = [cell for cell in cells_of(records, column.name) if cell is not None]
            if cells and 2 * len(cells) >= len(records):
                clarity, words = column.trait(cells)
                if clarity >= 0.05:
                    traits.append((clarity * column.facts["weight"] ** 0.5, words))
        traits.sort(key=lambda trait: -trait[0])
        return ", ".join(words for rank, words in traits[:3] if 2 * rank >= traits[0][0]) or None

    def summary(self) -> dict[str, Any]:
        shown = {}
        for facts in self.layout.all if self.state else ():
            entry = shown[facts["name"]] = {"kind": facts["kind"]}
            entry["weight"] = round(facts["weight"], 3)
            if facts["weight"]:
                entry["scale"] = float(f"{facts['scale']:.4g}")
                entry |= {"log": True} if facts.get("knee") else {}
                entry |= {"distance": facts["distance"]["name"]} if facts["distance"] else {}
        return {"columns": shown}


def _records(items: Items) -> Sequence[Mapping[str, Any]]:
    """Rows of an array, and lists, are records whose columns are called "0", "1" and so on."""
    records = items.tolist() if isinstance(items, np.ndarray) else list(items)
    for position, record in enumerate(records):
        if isinstance(record, list | tuple):
            records[position] = {str(at): cell for at, cell in enumerate(record)}
        elif not isinstance(record, dict):
            raise ItemError(position, f"expected a record (a dict), not {record!r:.60}")
    return records


def _filled_columns(records: Sequence[Mapping[str, Any]]) -> set[str]:
    names: set[str] = set()
    for position, record in enumerate(records):
        if not record.keys() <= names:
            names.update(name for name, cell in record.items() if not is_missing(cell))
            if len(names) > MAX_COLUMNS:
                hint = "keys that keep growing suit the distance 'sparse-cosine'"
                raise ItemError(position, f"records have over {MAX_COLUMNS} columns; {hint}")
    return names


def _some_pairs(count: int, most: int) -> tuple[Array, Array]:
    if count * (count - 1) <= 2 * most:
        rows_a, rows_b = np.triu_indices(count, 1)
        return rows_a, rows_b
    rows = np.arange(most) * count // most
    return rows, (rows + np.random.default_rng(0).integers(1, count, most)) % count


def _dependence(differences: Array, records: int) -> Array:
    """Weights from how closely each column's differences follow those of other columns.

    Groups show in several columns at once. One that follows no other is likely to be noise.
    """
    if not differences.size:
        return np.ones(len(differences))
    known = ~np.isnan(differences)
    table = np.where(known, np.minimum(differences, 3), 0)
    table -= table.sum(axis=1, keepdims=True) / np.maximum(known.sum(axis=1, keepdims=True), 1)
    table *= known
    table /= np.maximum(np.linalg.norm(table, axis=1, keepdims=True), 1e-9)
    correlations = table @ table.T
    np.fill_diagonal(correlations, 0)
    # The two closest count, so that a column and its copy do not silence the rest.
    closest = np.sort(correlations)[:, -2:].clip(0)
    strength = np.sqrt(closest).mean(axis=1) + 0.05 + 5 / records  # equal, lacking evidence
    return np.maximum(strength / strength.max(), LEAST_WEIGHT)


@kernel
def _between(x: Array, y: Array, factors: Array, total: float, weight: float) -> float:
    for at in range(len(x)):
        difference = abs(x[at] - y[at])
        if np.isnan(difference):
            share = GAP * factors[0, at] * (np.isnan(x[at]) != np.isnan(y[at]))
            total += share
        else:
            share = factors[0, at]
            total += share * factors[1, at] * min(difference, factors[2, at])
        weight += share
    return total / weight if weight > 0 else 0.0


@kernel
def _pairs(
    a: Array, b: Array, factors: Array, rows_a: Array, rows_b: Array, totals: Array, weights: Array
) -> None:
    for i in range(len(totals)):
        totals[i] = _between(a[rows_a[i]], b[rows_b[i]], factors, totals[i], weights[i])


@kernel
def _matrix(a: Array, b: Array, factors: Array, totals: Array, weights: Array) -> None:
    for i in range(len(a)):
        for j in range(len(b)):
            totals[i, j] = _between(a[i], b[j], factors, totals[i, j], weights[i, j])
