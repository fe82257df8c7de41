"""The options that say how to read a file, and which items an answer may hold."""

import codecs
import functools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

from recocluster.cli.output import say
from recocluster.errors import InputError
from recocluster.files import Options, Table, open_table
from recocluster.files.cells import Column
from recocluster.files.formats import SUFFIXES
from recocluster.files.layout import id_column
from recocluster.files.table import VALUE

Reader = Callable[..., Table]
FORMATS = ["csv", "json", "jsonl", "npy", "parquet", "lines"]


def pairs(
    ctx: click.Context, param: click.Parameter, given: Iterable[str]
) -> list[tuple[str, str]]:
    """A callback for options of the form KEY=VALUE."""
    for pair in given:
        if "=" not in pair[1:]:
            raise click.BadParameter(f"{pair!r} is not of the form {param.metavar}")
    return [(key, value) for key, _, value in (pair.partition("=") for pair in given)]


def _encoding(ctx: click.Context, param: click.Parameter, name: str | None) -> str | None:
    try:
        "".encode(name or "utf-8")
        return "utf-8-sig" if name and codecs.lookup(name).name == "utf-8" else name
    except LookupError:
        raise click.BadParameter(f"no text encoding is called {name!r}") from None


def _delimiter(ctx: click.Context, param: click.Parameter, mark: str | None) -> str | None:
    if mark and set(mark) & set('"\r\n'):
        raise click.BadParameter("a quote or a line end cannot separate cells")
    return "\t" if mark in ("tab", "\\t") else mark


def stacked(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Several option decorators as one."""
    return lambda command: functools.reduce(lambda c, option: option(c), options[::-1], command)


_OPTIONS = {
    "format": click.option("--format", type=click.Choice(FORMATS), help="The file's format."),
    "encoding": click.option(
        "--encoding", callback=_encoding, help="If not UTF-8, UTF-16 or Windows-1252."
    ),
    "delimiter": click.option("--delimiter", callback=_delimiter, help="What separates cells."),
    "quotes": click.option(
        "--quotes/--no-quotes", default=True, help="Whether quotes enclose cells."
    ),
    "decimal": click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    "day_first": click.option(
        "--day-first/--month-first", default=None, help="How to read 01/02/2024."
    ),
    "header": click.option(
        "--header/--no-header", default=None, help="With no header, columns are 1, 2, 3..."
    ),
    "skip": click.option("--skip", type=click.IntRange(0, 10_000), help="Lines above the header."),
    "missing": click.option(
        "--missing", multiple=True, metavar="WORD", help="A word that stands for an empty cell."
    ),
    "types": click.option(
        "--type",
        "types",
        multiple=True,
        metavar="COLUMN=TYPE",
        callback=pairs,
        help="Read a column as number, text, date, boolean, set or json.",
    ),
}


def file_options(command: Callable[..., None]) -> Any:
    """Adds the options for reading files, as the argument `read`: `read(path)` opens a table."""

    @functools.wraps(command)
    def with_reader(**arguments: Any) -> None:
        told = {name: arguments.pop(name) for name in _OPTIONS}
        told["types"] = dict(told["types"])

        def read(path: str, **changes: Any) -> Table:
            options = Options(**told | changes, tell=say)
            return click.get_current_context().with_resource(open_table(path, options))

        command(read=read, **arguments)

    return stacked(*_OPTIONS.values())(with_reader)


def read_ids(read: Reader, path: str, column: str | None, stored: str | None = None) -> list[str]:
    """The ids in a table's column, or in any other file one to a line."""
    suffix = Path(path.lower().removesuffix(".gz")).suffix
    if not column and suffix not in (*SUFFIXES, ".parquet", ".npy"):
        lines = read(path, format="lines").batches()
        return [id_ for batch in lines for id_ in batch.columns["text"]]
    table, ids = read(path), []
    for batch in table.batches():
        column = id_column(table, batch, column, stored) or (VALUE if table.typed else None)
        if column not in batch.columns:
            raise InputError(f"name the column of {table.name} that holds the ids, with --id")
        ids += Column(table, str(column)).ids(batch)
    return ids


def _where(ctx: click.Context, param: click.Parameter, given: Iterable[str]) -> Any:
    where: dict[str, list[str | None]] = {}
    for key, value in pairs(ctx, param, given):
        where.setdefault(key, []).append(value or None)
    return where or None


filter_options = stacked(
    click.option("--exclude", multiple=True, metavar="ID", help="Leave this item out."),
    click.option(
        "--where",
        multiple=True,
        metavar="KEY=VALUE",
        callback=_where,
        help="Only items with this metadata. Repeat a key to allow several values.",
    ),
)
