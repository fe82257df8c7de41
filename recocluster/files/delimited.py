"""CSV and its kin: find the separator and the header, then read every cell as text."""

import csv
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice, product
from typing import Any

from recocluster.errors import InputError
from recocluster.files import limits
from recocluster.files.source import BLOCK, Source, lines_of
from recocluster.files.spellings import number, unguarded
from recocluster.files.table import Batch, Table

DELIMITERS = ("\t", ";", ",", "::", "|")  # on a tie, the one less likely to stand in a cell
SAMPLE = 50
NUMBER = re.compile(r"\s*[-+]?[\d.,]*\d([eE][-+]?\d+)?\s*")
TOTAL = re.compile(r"(grand )?totals?:?|sum(me)?:?|gesamt:?", re.IGNORECASE)


def _reader(blocks: Iterable[str], delimiter: str, quotes: bool = True) -> Any:
    if len(delimiter) > 1:
        long, delimiter = delimiter, "\x1f"
        blocks = (block.replace(long, "\x1f") for block in blocks)
    csv.field_size_limit(limits.TEXT)
    style: Any = {"quoting": csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE, "strict": True}
    return csv.reader(lines_of(blocks), delimiter=delimiter, skipinitialspace=True, **style)


def _sample(block: str, delimiter: str) -> list[list[str]]:
    rows: list[list[str]] = []
    with suppress(csv.Error):  # the block may end inside a quoted cell
        rows.extend(islice(_reader([block], delimiter), SAMPLE))
    return rows


def _filled(row: list[str]) -> list[str]:
    return list(filter(None, map(str.strip, row)))


def _delimiter(block: str) -> str:
    """The separator under which most rows have the same number of cells, above one."""

    def fit(delimiter: str) -> int:
        rows = [row for row in _sample(block, delimiter) if _filled(row)]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if not widths:
            return 0
        width, count = widths.most_common(1)[0]
        opening = next(row for row in rows if len(row) == width)
        # Under a one-column header, "1,5" and "a|b" are cells, not a table below a title.
        if len(rows[0]) == 1 and (2 * count < len(rows) - 5 or any(map(NUMBER.fullmatch, opening))):
            return 0
        return count

    fits = {delimiter: fit(delimiter) for delimiter in DELIMITERS}
    return max(fits, key=fits.__getitem__) if any(fits.values()) else "\t"


def _preamble(rows: list[list[str]]) -> int:
    """How many rows of titles and notes stand above the header."""
    filled = [len(_filled(row)) for row in rows]
    first = next((n for n, count in enumerate(filled) if count), 0)
    for n in range(first + 1, min(len(rows), 20)):
        above, row = max(filled[:n]), rows[n]
        if filled[n] <= above:
            continue
        set_apart = not filled[n - 1] or 2 * above <= filled[n]
        below = [len(other) == len(row) for other in rows[n + 1 :] if _filled(other)]
        unnamed_index = n == first + 1 and filled[first] == len(row) - 1 and not rows[first][0]
        heads = 2 * sum(below) > len(below) and not any(map(NUMBER.fullmatch, row))
        if set_apart and heads and not unnamed_index:
            first = n
    return first


def _is_header(row: list[str]) -> bool:
    counts_up = row == [str(n) for n in range(len(row))]  # as pandas names columns
    return counts_up or not all(map(NUMBER.fullmatch, _filled(row)))


def _ends_in_total(cells: list[str], width: int) -> bool:
    """Whether the last row is called a total, and holds the sum of a column."""
    last = [cell.strip() for cell in cells[-width:]]
    if len(cells) < 3 * width or not any(map(TOTAL.fullmatch, last)):
        return False
    for n, mark in product(range(width), ".,"):
        if total := number(last[n], mark):
            above = sum(number(cell.strip(), mark) or 0 for cell in cells[n:-width:width])
            if math.isclose(total, above, rel_tol=1e-3):
                return True
    return False


class Delimited:
    def __init__(self, source: Source) -> None:
        self.source, self.options = source, source.options
        self.table = Table(source.name, source.options, self.batches, typed=False)
        self.prefix = f"{source.name}, line"
        self.characters = 0

    def blocks(self) -> Iterator[str]:
        for block in self.source.blocks():
            self.characters += len(block)
            yield block

    def batches(self) -> Iterator[Batch]:
        blocks = self.blocks()
        opening = next(blocks, "")
        skip, delimiter = self.options.skip, self.options.delimiter
        if hint := re.match(r'"?sep=(.)"?(?=[\r\n])', opening):  # Excel's own first line
            opening, delimiter = opening[hint.end() :], delimiter or hint[1]
        if skip:
            opening = "\n" * skip + "".join(islice(lines_of([opening]), skip, None))
        delimiter = delimiter or _delimiter(opening.lstrip("\n")[:BLOCK])
        reader = _reader(chain([opening], blocks), delimiter, self.options.quotes)
        try:
            above = 0 if skip is not None else _preamble(_sample(opening[:BLOCK], delimiter))
            if any([_filled(row) for row in islice(reader, above)]):  # noqa: C419 (reads them all)
                self.table.tell(f"Skipped what stands above line {reader.line_num + 1}.")
            if first := next(filter(_filled, reader), None):
                yield from self.body(reader, first)
        except csv.Error as error:
            where = f"{self.prefix} {reader.line_num}"
            if "field limit" in str(error):
                raise limits.too_long(f"{where}, a cell or an unclosed quote") from None
            raise InputError(
                f"{where}: a quote is misplaced or never closed; "
                "if quotes are plain text in this file, give --no-quotes"
            ) from None

    def body(self, reader: Any, first: list[str]) -> Iterator[Batch]:
        width = len(first)
        limits.check_width(width, f"{self.prefix} {reader.line_num}")
        cells: list[str] = []  # one flat list: a list a row would keep the collector busy
        lines: list[int] = []
        if _is_header(first) if self.options.header is None else self.options.header:
            names = list(map(unguarded, first))
            if self.options.header is None and any(map(NUMBER.fullmatch, names)):
                self.table.tell(
                    f"Took line {reader.line_num} as names. If it is data, give --no-header."
                )
        else:
            names, cells, lines = [str(n + 1) for n in range(width)], first, [reader.line_num]
            self.table.tell(f"{self.source.name} has no header: its columns are 1 to {width}.")
        if twice := [name for name, count in Counter(names).items() if name and count > 1]:
            raise InputError(f"{self.prefix} {reader.line_num}: two columns are named {twice[0]!r}")
        most, full = limits.batch_rows(width, limits.BATCH_CELLS), limits.BATCH_TEXT
        for row in reader:
            if len(row) != width or not row[0].strip():
                if not row or not _filled(row):
                    continue
                row = self.fitted(row, names, reader.line_num)
            if lines and (len(lines) >= most or self.characters > full):
                yield self.batch(names, cells, lines)
                cells, lines, full = [], [], self.characters + limits.BATCH_TEXT
            cells += row
            lines.append(reader.line_num)
        if _ends_in_total(cells, width):
            self.table.tell(f"Skipped line {lines.pop()}, a row of totals.")
            del cells[-width:]
        if lines:
            yield self.batch(names, cells, lines)

    def fitted(self, row: list[str], names: list[str], line: int) -> list[str]:
        """A row that differs from the header only by empty cells at its end."""
        if _filled(row[len(names) :]) or any(names[len(row) :]):
            raise InputError(
                f"{self.prefix} {line}: {len(row)} cells where the header has {len(names)}; "
                "quote any cell that holds the separator, or see --delimiter and --skip"
            )
        return (row + [""] * len(names))[: len(names)]

    def batch(self, names: list[str], cells: list[str], lines: list[int]) -> Batch:
        columns = {}
        for n, name in enumerate(names):
            column = cells[n :: len(names)]
            if name or any(column):
                columns[name or f"column {n + 1}"] = column
        cells.clear()
        return Batch(columns, lines, self.prefix, self.source.done())
