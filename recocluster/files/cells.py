"""Gives a column its type and converts its cells, a whole column at a time."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

import numpy as np

from recocluster.arguments import as_seconds
from recocluster.errors import InputError
from recocluster.files import limits, spellings
from recocluster.files.table import Batch, Table, match
from recocluster.points import Array
from recocluster.values import check_depth

TYPES = ("number", "text", "date", "boolean", "set", "json")
SAMPLE = 1000  # cells, spread over a batch, that decide a column's type
CODE = re.compile(r"0\d+|\d{16,}")  # a number would lose its zeros or its last digits
REFORMATTED = re.compile(r"\d+[.,]0+|\d{1,3}([,.\s]\d{3})+")
EXACT = 2.0**53
NAMES = {"number": "a number", "date": "a date", "boolean": "true or false", "json": "JSON"}


def _spelled(cell: Any) -> str:
    if cell is None or isinstance(cell, str):
        return cell or ""
    return json.dumps(cell, ensure_ascii=False)


def _json(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        if text[0] in "[{":
            value = json.loads(text)
            if text.count("[") + text.count("{") > limits.NESTING:
                check_depth(value)
            return value
    return None


def _sample(cells: list[Any]) -> list[Any]:
    return cells[:: len(cells) // SAMPLE + 1]


def _present(cells: list[str]) -> list[str]:
    return [cell for cell in map(str.strip, cells) if cell.lower() not in spellings.MISSING]


def decimal_mark(table: Table, batch: Batch) -> str | None:
    """The mark that the file's unambiguous numbers use, if they agree."""
    if table.options.decimal or table.typed:
        return table.options.decimal or "."
    rows = max(SAMPLE // len(batch.columns), 20)
    cells = [cell.strip() for column in batch.columns.values() for cell in column[:rows]]
    fits = {tuple(m for m, form in spellings.NUMBERS.items() if form.fullmatch(c)) for c in cells}
    marks = [fit[0] for fit in fits if len(fit) == 1]
    return marks[0] if len(marks) == 1 else None


class Column:
    """One column of a file. What its first values show about it holds for the rest.

    A `lenient` column is metadata: a cell that does not fit its type is kept as text.
    """

    batch: Batch  # the one being converted

    def __init__(
        self, table: Table, name: str, type: str | None = None, lenient: bool = False
    ) -> None:
        self.table, self.name, self.lenient = table, name, lenient
        told = match([name], table.options.types)
        self.type = table.options.types[told] if told else type
        self.decimal, self.day_first = table.options.decimal, table.options.day_first

    def refuse(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.batch.where(row, self.name)}: {cause}")

    def cells(self, batch: Batch) -> Any:
        self.batch = batch
        cells = batch.columns.get(self.name)
        if cells is None:
            return [None if self.table.typed else ""] * len(batch)
        if (missing := self.table.options.missing) and isinstance(cells, list):
            blank = None if self.table.typed else ""
            return [blank if cell in missing else cell for cell in cells]
        return cells

    def ids(self, batch: Batch) -> list[str]:
        """The cells as they were typed: 007, NA and 1e5 are ids like any other."""
        self.batch = batch
        cells = batch.columns[self.name]
        if self.table.typed:
            cells = cells.tolist() if isinstance(cells, np.ndarray) else cells
            ids = [self._id(cell, row) for row, cell in enumerate(cells)]
        else:
            ids = _trimmed(cells, guards=True)
        if "" in ids:
            raise self.refuse(ids.index(""), "the id is empty")
        if not self.table.typed and all(map(REFORMATTED.fullmatch, ids[-10:])):
            self.table.tell(
                f"{self.refuse(len(ids) - 1, repr(ids[-1]))} looks like a formatted number. "
                "Ids are text, and these are kept as typed."
            )
        return ids

    def _id(self, cell: Any, row: int) -> str:
        if type(cell) is str or cell is None:
            return cell or ""
        if type(cell) is int or (type(cell) is float and cell.is_integer() and abs(cell) < EXACT):
            return str(int(cell))
        raise self.refuse(row, f"an id is text or a whole number, not {_spelled(cell):.40}")

    def convert(self, batch: Batch) -> Any:
        """Numbers as an array with NaN for gaps; the rest as a list, or vectors as a matrix."""
        cells = self.cells(batch)
        if isinstance(cells, np.ndarray):
            if self.type in (None, "number" if cells.ndim == 1 else "json") and not self.lenient:
                self.type = "number" if cells.ndim == 1 else "json"
                return self._finite(cells.astype(float)) if cells.ndim == 1 else cells
            cells = cells.tolist()
        if self.table.typed:
            kinds = set(map(type, cells)) - {type(None)}
            if self.lenient and self.type is None:
                if float in kinds:
                    return [None if type(c) is float and not np.isfinite(c) else c for c in cells]
                return cells
            if kinds and kinds <= {int, float} and self.type in (None, "number"):
                with suppress(OverflowError):
                    self.type = "number"
                    return self._finite(np.array(cells, float))
            if kinds and kinds <= {list, dict} and self.type in (None, "json"):
                self.type = "json"
                return cells
            if kinds != {str} or None in cells:
                cells = list(map(_spelled, cells))
        self.type = self.type or self._infer(cells)
        return self._parse(cells)

    def values(self, batch: Batch) -> list[Any]:
        return listed(self.convert(batch))

    def complete(self, batch: Batch) -> Array:
        """The numbers of a column that may have no gaps."""
        numbers = self.convert(batch)
        if self.type != "number":
            raise self.refuse(0, f"{_spelled(self.cells(batch)[0])!r:.40} is not a number")
        if (gaps := np.isnan(numbers)).any():
            raise self.refuse(int(gaps.argmax()), "the number is missing")
        return numbers

    def times(self, batch: Batch) -> Array:
        """Epoch seconds, from dates or from seconds or milliseconds since 1970."""
        values = self.convert(batch)
        if self.type == "date":
            if None in values:
                raise self.refuse(values.index(None), "the time is missing")
            return np.array([as_seconds(datetime.fromisoformat(value)) for value in values])
        if self.type != "number":
            raise self.refuse(0, f"{_spelled(values[0])!r:.40} is no date, nor seconds since 1970")
        seconds = self.complete(batch) if np.isnan(values).any() else values
        if seconds.min() > 30_000 and seconds.max() < 60_000:
            raise self.refuse(
                0, f"{seconds[0]:g} looks like a spreadsheet's day number: save dates"
            )
        if seconds.min() > 19_000_000 and seconds.max() < 21_000_000:
            raise self.refuse(0, f"{seconds[0]:.0f} may be a date or seconds: write YYYY-MM-DD")
        for _ in range(3):  # as seconds, these would lie beyond the year 5000
            seconds = np.where(seconds > 1e11, seconds / 1000, seconds)
        return seconds

    def _finite(self, numbers: Array) -> Array:
        if (infinite := np.isinf(numbers)).any():
            raise self.refuse(int(infinite.argmax()), "the number is infinite")
        return numbers

    def _infer(self, cells: list[str]) -> str | None:
        """The type that most cells have, so that one stray word does not change it."""
        sample = _present(_sample(cells))
        if 2 * len(sample) < SAMPLE:  # the column is short, or mostly gaps
            sample = _sample(_present(cells))
        if not sample:
            return None
        votes = Counter(map(_looks_like, sample))
        if votes["code"] and not any("." in cell or "," in cell for cell in sample):
            return "text"
        votes["number"] += votes["code"]
        if votes["unit"] and votes["unit"] + votes["number"] == len(sample) and not self.lenient:
            cell = next(cell for cell in sample if _looks_like(cell) == "unit")
            row = [cell.strip() for cell in cells].index(cell)
            raise self.refuse(row, f"{cell!r} is a number with a unit: {self._fix('remove it')}")
        for kind in ("number", "date", "json"):
            if 2 * votes[kind] > len(sample):
                return kind
        if votes["boolean"] == len(sample):
            words = {cell.strip().lower() for cell in set(cells)} - spellings.MISSING
            return "boolean" if words <= spellings.TRUTH.keys() else "text"
        return "set" if 4 * votes["set"] >= len(sample) and not self.lenient else "text"

    def _fix(self, how: str) -> str:
        return f"{how}, or read the column as text with --type '{self.name}=text'"

    def _parse(self, cells: list[str]) -> Any:
        if self.type == "number":
            return self._numbers(cells)
        if self.type == "date":
            return self._dates(cells)
        if self.type == "boolean":
            return self._each(cells, lambda cell: spellings.TRUTH.get(cell.lower()))
        if self.type == "json":
            return self._each(cells, _json)
        texts = _texts(cells, guards=not self.table.typed)
        if self.type == "set":
            return [None if text is None else as_set(text) for text in texts]
        return texts

    def _each(self, cells: list[str], parse: Callable[[str], Any]) -> list[Any]:
        """Parse each distinct cell once."""
        values: dict[str, Any] = dict.fromkeys(cells)
        for cell in values:
            if len(text := cell.strip()) < 5 and text.lower() in spellings.MISSING:
                continue
            if (value := parse(text)) is None and not self.lenient:
                cause = f"{text!r:.60} is not {NAMES[str(self.type)]}: {self._fix('correct it')}"
                if self.type == "json" and text.count("[") + text.count("{") > limits.NESTING:
                    cause = f"not JSON, or nested deeper than the limit of {limits.NESTING} levels"
                raise self.refuse(cells.index(cell), cause)
            values[cell] = text if value is None else value
        return list(map(values.__getitem__, cells))

    def _settle(self, cells: list[str], ways: Mapping[Any, Callable[[str], Any]], fix: str) -> Any:
        """Which of two ways to read the cells fits more of them. None if it makes no difference."""
        differing = []
        score = 0
        for cell in dict.fromkeys(cells):
            one, other = (parse(cell.strip()) for parse in ways.values())
            if one is not None and other is not None and one != other:
                differing.append(cell)
            score += (one is not None) - (other is not None)
            if abs(score) > 20:
                break
        if score or not differing:
            return list(ways)[score < 0] if score else None
        raise self.refuse(cells.index(differing[0]), f"{differing[0]!r} is ambiguous: {fix}")

    def _numbers(self, cells: list[str]) -> Any:
        joined = "\n" + "\n".join(cells) + "\n"
        if self.lenient and re.search(rf"\n(?:{CODE.pattern})\n", joined):
            self.type = "text"
            return self._parse(cells)
        if self.decimal is None and ("," in joined or "." in joined):
            ways = {mark: partial(spellings.number, decimal=mark) for mark in ".,"}
            try:
                marked = cells if "," in joined else _sample(cells)
                self.decimal = self._settle(marked, ways, "say --decimal . or --decimal ,")
            except InputError:
                usual = None if "," in joined else "."
                self.decimal = decimal_mark(self.table, self.batch) or usual
                if self.decimal is None and self.lenient:
                    return _texts(cells, guards=False)
                if self.decimal is None:
                    raise
        comma = self.decimal == ","
        if "_" not in joined and not (comma and "." in joined):
            plain = [cell.replace(",", ".") for cell in cells] if comma else cells
            with suppress(ValueError):
                numbers = np.array(
                    [cell or "nan" for cell in plain] if "\n\n" in joined else plain, float
                )
                if not np.isinf(numbers).any():
                    return numbers
        values = self._each(cells, partial(spellings.number, decimal=self.decimal or "."))
        if self.lenient and str in set(map(type, values)):
            row = [type(value) for value in values].index(str)
            self.table.tell(f"{self.refuse(row, repr(values[row]))} is not a number: kept as text.")
            return [int(v) if type(v) is float and v.is_integer() else v for v in values]
        return np.array(values, float)

    def _dates(self, cells: list[str]) -> list[Any]:
        if self.day_first is None:
            ways = {first: partial(spellings.moment, day_first=first) for first in (True, False)}
            slashed = [cell if cell[4:5] != "-" or cell[2:3] == "-" else "" for cell in cells]
            try:
                self.day_first = self._settle(slashed, ways, "say --day-first or --month-first")
            except InputError:
                if not self.lenient:
                    raise
                return _texts(cells, guards=False)
        return self._each(cells, partial(spellings.moment, day_first=bool(self.day_first)))


def _looks_like(cell: str) -> str:
    if cell[0] in "[{":
        return (
            "json" if re.match(r'\[\s*[-\d"\[\]{]|\{\s*["}]', cell) and cell[-1] in "]}" else "text"
        )
    if len(cell) < 50:
        if CODE.fullmatch(cell):
            return "code"
        if any(spellings.number(cell, mark) is not None for mark in ".,"):
            return "number"
        if spellings.DATE.fullmatch(cell):
            return "date"
        if cell.lower() in spellings.TRUTH:
            return "boolean"
        if spellings.WITH_UNIT.fullmatch(cell):
            return "unit"
    return "set" if re.fullmatch(r"[^|]{0,39}[^|\s](\|[^|\s][^|]{0,39})+", cell) else "text"


def _trimmed(cells: list[str], guards: bool) -> list[str]:
    if not guards:
        return list(map(str.strip, cells))
    return [spellings.unguarded(cell) if "'" in cell else cell.strip() for cell in cells]


def _texts(cells: list[str], guards: bool) -> list[Any]:
    joined = "\n".join(cells)
    texts = _trimmed(cells, guards and "\n'" in "\n" + joined)
    if "\r\n" in joined:
        texts = [text.replace("\r\n", "\n") for text in texts]
    if not joined.isascii() and ("\xa0" in joined or not unicodedata.is_normalized("NFC", joined)):
        texts = [unicodedata.normalize("NFC", text).replace("\xa0", " ") for text in texts]
    return [text or None for text in texts] if not all(texts) else texts


def as_set(text: str) -> Any:
    members = _json(text)
    if isinstance(members, dict):  # members with weights
        return members
    if not isinstance(members, list):
        members = text.split(next((mark for mark in "|;" if mark in text), ","))
    return frozenset(filter(None, (_spelled(member).strip() for member in members)))


def listed(values: Any) -> list[Any]:
    """A converted column as JSON values: None for a gap, and whole numbers as integers."""
    if not isinstance(values, np.ndarray):
        return values
    if values.ndim > 1:
        return values.tolist()
    gaps = np.isnan(values)
    numbers = np.where(gaps, 0, values)
    if (numbers == np.rint(numbers)).all() and np.abs(numbers).max() < EXACT:
        numbers = numbers.astype(np.int64)
    if gaps.any():
        numbers = numbers.astype(object)
        numbers[gaps] = None
    return numbers.tolist()
