"""The cells of one column of records: what kind they are, and reading them as that kind."""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from statistics import median
from typing import Any, Literal, TypeAlias

import numpy as np

from recocluster.plugin import Array, ItemError
from recocluster_standard.distances.sparse import spelling

Kind: TypeAlias = Literal[
    "number", "date", "category", "boolean", "set", "vector", "text", "record", "id", "ignore"
]
Cells: TypeAlias = Sequence[Any]  # None is a missing cell

NUMBER = re.compile(r"[-+]?(?!0\d)(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")  # 007 is a code
DATE = re.compile(r"\d{4}-\d\d-\d\d($|[T ]\d)")
ID_NAME = re.compile(r"(^|[ _.-])(id|Id|ID)$|[a-z](Id|ID)$")
LARGEST = 1e150  # differences and squares of anything less stay finite


def cells_of(records: Sequence[Mapping[str, Any]], column: str) -> Cells:
    cells = [record.get(column) for record in records]
    return [None if is_missing(cell) else cell for cell in cells]


def is_missing(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or (isinstance(cell, float) and math.isnan(cell))


def is_number(cell: Any) -> bool:
    return isinstance(cell, int | float | np.number) and not isinstance(cell, bool)


def as_number(cell: Any) -> float:
    if is_number(cell) or (isinstance(cell, str) and NUMBER.fullmatch(cell.strip())):
        number = cell if isinstance(cell, int) else float(cell)
        if abs(number) < LARGEST:
            return float(number)
    raise ValueError


def as_days(cell: Any) -> float:
    """Days since 1970. A time with no zone is in UTC."""
    if not (isinstance(cell, str) and DATE.match(cell.strip())):
        raise ValueError
    moment = datetime.fromisoformat(cell.strip())
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp() / 86400


def as_label(cell: Any) -> str:
    if isinstance(cell, str | int | float | np.generic):
        return spelling(cell).strip()
    return json.dumps(cell, sort_keys=True, default=lambda keys: sorted(map(str, keys)))


def as_keys(cell: Any, separator: str) -> Any:
    if isinstance(cell, str):
        return [key for part in cell.split(separator) if (key := part.strip())]
    return cell if isinstance(cell, set | frozenset | list | tuple | Mapping) else [cell]


def as_vector(cell: Any, width: int) -> Any:
    if not isinstance(cell, list | tuple) or len(cell) != width:
        raise ValueError
    return [as_number(value) for value in cell]


def read(column: str, cells: Cells, reader: Callable[[Any], Any], expected: str) -> list[Any]:
    """`reader` of each cell that is there. A cell that it refuses is an `ItemError`."""
    values: list[Any] = []
    try:
        for cell in cells:
            values.append(None if cell is None else reader(cell))
    except ValueError:
        cause = f"column {column!r} holds {cells[len(values)]!r:.60}, which is not {expected}"
        raise ItemError(len(values), f"{cause}; correct it, or set the column's kind") from None
    return values


def numbers(column: str, cells: Cells) -> Array:
    """NaN where a cell is missing."""
    if set(map(type, cells)) <= {float, type(None)}:
        values = np.array(cells, float)
        if not (np.abs(values) >= LARGEST).any():
            return values
    return np.array(read(column, cells, as_number, "a finite number"), float)


def infer_kind(column: str, cells: Cells, separator: str) -> Kind:
    """The kind that suits these cells, of which none is missing."""
    types = Counter(map(type, cells))
    collections = [
        cell for cell in cells if isinstance(cell, set | frozenset | list | tuple | dict)
    ]
    if collections and 10 * len(collections) >= len(cells):
        return _collection_kind(collections)
    if 2 * types[bool] > len(cells):
        return "boolean"
    if ID_NAME.search(column) and not any(isinstance(c, float) and c % 1 for c in cells):
        return _label_kind(cells)
    if types[float] + types[int] == len(cells) or _mostly(cells, as_number):
        return "number"
    if _mostly(cells, as_days):
        return "date"
    texts = list(map(as_label, cells))
    if joined := sum(separator in text for text in texts):
        keys = [key for text in texts for key in as_keys(text, separator)]
        terse = median(len(key.split()) for key in keys or [""]) <= 3
        if terse and (3 * joined >= len(texts) or 2 * len(set(keys)) <= len(keys)):
            return "set"
    if median(len(text.split()) for text in texts) >= 6 and 10 * len(set(texts)) > len(texts):
        return "text"
    return _label_kind(cells)


def _label_kind(cells: Cells) -> Kind:
    distinct = len(set(map(as_label, cells)))
    return "id" if len(cells) >= 8 and distinct >= 0.9 * len(cells) else "category"


def _mostly(cells: Cells, reader: Callable[[Any], float]) -> bool:
    """Whether the cells that `reader` refuses look like slips, and not like categories."""
    strays: Counter[str] = Counter()
    for cell in cells:
        try:
            reader(cell)
        except ValueError:
            strays[repr(cell)] += 1
    return strays.total() <= len(cells) * (0.5 if len(strays) <= 2 else 0.1)


def _collection_kind(cells: Cells) -> Kind:
    if all(isinstance(cell, dict) for cell in cells):
        grades = [grade for cell in cells for grade in cell.values()]
        if not all(is_number(grade) and grade >= 0 for grade in grades):
            return "record"
        same_keys = all(cell.keys() == cells[0].keys() for cell in cells)
        return "record" if same_keys and max(grades, default=0) > 1 else "set"
    if not all(isinstance(cell, list | tuple) for cell in cells):
        return "set"
    values = [value for cell in cells for value in cell]
    if not values or 2 * sum(map(is_number, values)) <= len(values):
        return "set"
    measured = any(isinstance(value, float) for value in values)
    return "vector" if measured or len(set(map(len, cells))) == 1 else "set"
