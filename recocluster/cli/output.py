"""Results on standard output, as a table, CSV or JSON; remarks and progress on standard error."""

import csv
import json
import math
import re
import shutil
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from types import SimpleNamespace
from typing import IO, Any

import click

from recocluster.files.spellings import guarded

# Control characters, and the marks that reorder the text around them.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
SHOWN = 2000
STYLES = {
    "table": "An aligned table (the default on a terminal).",
    "csv": "CSV that is safe to open in a spreadsheet.",
    "json": "JSON.",
    "nl": "JSON Lines.",
}


def visible(text: str) -> str:
    """Text that a terminal shows instead of obeying. The escapes are also JSON's."""
    named = {"\n": "\\n", "\t": "\\t", "\r": "\\r"}
    return _UNSAFE.sub(lambda found: named.get(found[0], f"\\u{ord(found[0]):04x}"), text)


def say(remark: str) -> None:
    """A line for the person, not for the pipe."""
    if "tqdm" in sys.modules:
        sys.modules["tqdm"].tqdm.write(visible(remark), sys.stderr)
    else:
        click.echo(visible(remark), err=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def style_options(command: Any) -> Any:
    """Adds --table, --csv, --json and --nl, as the argument `style`."""
    for style, help in reversed(STYLES.items()):
        command = click.option(f"--{style}", "style", flag_value=style, help=help)(command)
    return command


@contextmanager
def progress(doing: str) -> Iterator[Callable[[float], None]]:
    """A bar on a terminal. Call what it yields with the share that is done."""
    if not sys.stderr.isatty():
        yield lambda share: None
        return
    from tqdm import tqdm

    shape = "{desc}... {elapsed}"  # until there is a share to show
    with tqdm(desc=doing, total=1.0, bar_format=shape, leave=False, delay=0.5, miniters=0) as bar:
        over = threading.Event()

        def tick() -> None:  # one batch may take long: the clock shows that work goes on
            while not over.wait(0.5):
                bar.update(0)

        def advance(share: float) -> None:
            bar.bar_format = "{desc} {percentage:3.0f}%|{bar}| {elapsed}"
            bar.update(min(share, 1.0) - bar.n)

        clock = threading.Thread(target=tick, daemon=True)
        clock.start()
        try:
            yield advance
        finally:
            over.set()
            clock.join()


def _plain(value: Any) -> Any:
    """A value that strict JSON can hold."""
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    if isinstance(value, Mapping) or hasattr(value, "_asdict"):
        return {str(key): _plain(part) for key, part in _fields(value).items()}
    if isinstance(value, (set, frozenset)):
        return sorted(map(_plain, value), key=str)
    return [_plain(part) for part in value] if isinstance(value, (list, tuple)) else str(value)


def _fields(row: Any) -> Mapping[str, Any]:
    if isinstance(row, Mapping):
        return row
    return row._asdict() if hasattr(row, "_asdict") else vars(row)


def _json(value: Any, indent: int | None = None) -> str:
    lines = json.dumps(_plain(value), ensure_ascii=False, indent=indent).split("\n")
    return "\n".join(map(visible, lines))


def _cell(value: Any) -> Any:
    if value is None or isinstance(value, (str, float)) or type(value) is int:
        return value
    return value if isinstance(value := _plain(value), (str, float)) else _json(value)


def show(
    rows: Iterable[Any],
    style: str | None,
    columns: Sequence[str] | None = None,
    out: IO[str] | None = None,
) -> None:
    """Print named tuples, dataclasses or dicts. With no style, a pipe gets tab-separated text."""
    out = out or sys.stdout
    # The first row is fetched before anything is printed, since most failures come with it.
    rows = iter(rows)
    first = list(map(_fields, islice(rows, 1)))
    records = chain(first, map(_fields, rows))
    if style in ("json", "nl"):
        opening, between, closing = ("[", ",\n ", "]\n") if style == "json" else ("", "\n", "\n")
        out.write(opening)
        count = 0
        for count, record in enumerate(records, 1):
            chosen = record if columns is None else {name: record.get(name) for name in columns}
            out.write((between if count > 1 else "") + _json(chosen))
        out.write(closing if count or opening else "")
        return
    if columns is None:
        if not first:
            return
        columns = list(first[0])
    cells = ([_cell(record.get(name)) for name in columns] for record in records)
    if style == "table" or (not style and out.isatty()):
        shown = list(islice(cells, None if style else SHOWN))
        out.write(_table(columns, shown, out.isatty()) + "\n")
        if next(cells, None):
            say(f"These are the first {SHOWN:,} rows. For all, pipe them or give --csv or --table.")
        return
    safe = (lambda text: visible(guarded(text))) if out.isatty() else guarded
    # The writer quotes a cell's \r only if its own lines end in \r\n; ours end in \n.
    lines = SimpleNamespace(write=lambda line: out.write(line[:-2] + "\n"))
    writer = csv.writer(lines, delimiter="," if style else "\t")
    writer.writerows(
        [safe(cell) if isinstance(cell, str) else cell for cell in row]
        for row in chain([columns], cells)
    )


def _table(columns: Sequence[str], rows: list[list[Any]], fit: bool) -> str:
    from tabulate import tabulate

    widest = max(shutil.get_terminal_size().columns // 2, 40) if fit else sys.maxsize

    def text(name: str, cell: Any) -> str:
        if isinstance(cell, float):
            return f"{cell:.7g}" if abs(cell) < 1e7 else f"{cell:.0f}"
        shown = visible("" if cell is None else str(cell))
        return shown if len(shown) <= widest or name == "id" else shown[: widest - 1] + "…"

    words = [any(isinstance(row[n], str) for row in rows) for n in range(len(columns))]
    return tabulate(
        [list(map(text, columns, row)) for row in rows],
        list(map(visible, columns)),
        disable_numparse=True,
        colalign=["left" if word else "right" for word in words] if rows else None,
    )


def show_facts(facts: Any, style: str | None) -> None:
    """Print one nested record: as JSON, or as a row for each fact."""
    if style in ("json", "nl"):
        sys.stdout.write(_json(facts, indent=2 if style == "json" else None) + "\n")
    else:
        rows = ({"name": name, "value": value} for name, value in _flat(_plain(facts), ""))
        show(rows, style, ["name", "value"])


def _flat(facts: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in facts.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
