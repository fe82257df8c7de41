"""JSON Lines, and a JSON array of any length, read one value at a time."""

import json
import re
from collections.abc import Iterator
from typing import Any

from recocluster.errors import InputError
from recocluster.files import limits
from recocluster.files.source import BLOCK, Source
from recocluster.files.table import VALUE, Batch, Table
from recocluster.values import check_depth

SPACE = re.compile(r"\s*")
SEPARATOR = re.compile(r"\s*,?\s*")
MARGIN = 4096  # characters kept ahead, so that no number or separator is cut in two


class JsonRows:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.table = Table(source.name, source.options, self.batches, sparse=True)
        self.prefix = f"{source.name}, line"

    def is_array(self, opening: str) -> bool:
        """Whether the file is one array of rows. A line of JSON Lines may be an array too."""
        if self.source.suffix == ".json" or self.source.options.format == "json":
            return opening.startswith("[")
        return re.match(r"\[\s*[\[{\]]", opening) is not None

    def values(self) -> Iterator[tuple[Any, int, int]]:
        """Each row, its place in the file and its length."""
        text, decode = self.source.text(), json.JSONDecoder().raw_decode
        buffer, ended = text.read(BLOCK), False
        at = len(buffer) - len(buffer.lstrip())
        inside = array = self.is_array(buffer[at:])
        if array:
            self.prefix, at = f"{self.source.name}, record", at + 1
        line, counted, record, starved = 1, 0, 1, False
        while True:
            at = (SEPARATOR if record > 1 else SPACE).match(buffer, at).end()  # type: ignore[union-attr]
            line, counted = line + buffer.count("\n", counted, at), at
            place = record if array else line
            if not ended and (starved or len(buffer) - at < MARGIN):
                held = len(buffer) - at
                more = text.read(max(BLOCK, min(7 * held, limits.TEXT - held + 1)))
                buffer, ended, at, counted, starved = buffer[at:] + more, not more, 0, 0, False
                continue
            if at == len(buffer):
                if inside:
                    raise InputError(f"{self.prefix} {place}: the file ends inside its array")
                return
            if inside and buffer[at] == "]":
                inside, at = False, at + 1
                continue
            try:
                value, end = decode(buffer, at)
                if buffer.count("[", at, end) + buffer.count("{", at, end) > limits.NESTING:
                    check_depth(value)
            except (RecursionError, InputError):
                raise limits.too_deep(f"{self.prefix} {place}") from None
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated") or len(buffer) - error.pos < MARGIN
                if cut and len(buffer) - at > limits.TEXT:
                    raise limits.too_long(f"{self.prefix} {place}") from None
                if starved := cut and not ended:
                    continue
                line += buffer.count("\n", at, error.pos)
                raise InputError(
                    f"{self.source.name}, line {line}: not JSON "
                    f"at {buffer[error.pos : error.pos + 20]!r} ({error.msg})"
                ) from None
            except ValueError as error:
                raise InputError(f"{self.prefix} {place}: {error}") from None
            if end - at > limits.TEXT:
                raise limits.too_long(f"{self.prefix} {place}")
            yield value, place, end - at
            at, record = end, record + 1

    def batches(self) -> Iterator[Batch]:
        rows: list[dict[str, Any]] = []
        places: list[int] = []
        names: dict[str, Any] = {}
        characters = 0
        for value, place, length in self.values():
            row = value if type(value) is dict else {VALUE: value}
            names.update(row)
            if len(names) > limits.WIDTH:
                limits.check_width(len(names), f"{self.prefix} {place}")
            rows.append(row)
            places.append(place)
            characters += length
            if (
                len(rows) >= limits.BATCH_ROWS
                or len(rows) * len(names) >= limits.BATCH_CELLS
                or characters >= limits.BATCH_TEXT
            ):
                yield self.batch(names, rows, places)
                rows, places, characters = [], [], 0
        if rows:
            yield self.batch(names, rows, places)

    def batch(self, names: dict[str, Any], rows: list[dict[str, Any]], places: list[int]) -> Batch:
        columns = {name: [row.get(name) for row in rows] for name in names}
        rows.clear()
        return Batch(columns, places, self.prefix, self.source.done())
