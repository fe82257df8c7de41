"""Opens a path as a table, whichever format it has."""

import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from recocluster.errors import InputError
from recocluster.files import limits
from recocluster.files.delimited import Delimited
from recocluster.files.jsonrows import JsonRows
from recocluster.files.source import Options, Source, lines_of
from recocluster.files.table import VALUE, Batch, Table, readable

SUFFIXES = {".csv": "csv", ".tsv": "csv", ".json": "json", ".jsonl": "jsonl", ".ndjson": "jsonl"}
MAGIC = {b"\x93NUMPY": "npy", b"PAR1": "parquet"}
UNREAD = {
    b"PK\x03\x04": "a zip archive, an Excel workbook or an .npz file",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"SQLite format 3": "a database (the model comes first, then the file)",
}


@contextmanager
def open_table(path: str | Path, options: Options | None = None) -> Iterator[Table]:
    """A file, a folder of .txt files, or "-" for standard input."""
    options = options or Options()
    with ExitStack() as stack:
        with readable(str(path)):
            if Path(path).is_dir():
                table = Table(
                    str(path), options, partial(_folder, Path(path), options), kind="text"
                )
            else:
                table = _table(Source(path, options, stack))
        yield table


def _format(source: Source) -> str:
    for magic, name in MAGIC.items():
        if source.head.startswith(magic):
            return name
    for magic, name in UNREAD.items():
        if source.head.startswith(magic):
            raise InputError(f"{source.name} is {name}: give CSV, JSON, .npy or Parquet")
    if source.suffix in SUFFIXES:
        return SUFFIXES[source.suffix]
    return "jsonl" if re.match(r"\s*[\[{]", source.text().read(1000)) else "csv"


def _table(source: Source) -> Table:
    name, options = source.name, source.options
    match options.format or _format(source):
        case "npy":
            return Table(name, options, partial(_npy, source), kind="vector")
        case "parquet":
            return Table(name, options, partial(_parquet, source))
        case "json" | "jsonl":
            return JsonRows(source).table
        case "lines":
            return Table(name, options, partial(_lines, source), kind="text")
    return Delimited(source).table


def _texts(found: Iterable[tuple[Any, str]]) -> Iterator[tuple[list[Any], list[str]]]:
    places, texts, characters = [], [], 0
    for place, text in found:
        places.append(place)
        texts.append(text)
        characters += len(text)
        if characters >= limits.BATCH_TEXT or len(texts) >= limits.BATCH_ROWS:
            yield places, texts
            places, texts, characters = [], [], 0
    if texts:
        yield places, texts


def _lines(source: Source) -> Iterator[Batch]:
    lines = map(str.strip, lines_of(source.blocks()))
    for places, texts in _texts(found for found in enumerate(lines, 1) if found[1]):
        yield Batch({"text": texts}, places, f"{source.name}, line", source.done())


def _folder(folder: Path, options: Options) -> Iterator[Batch]:
    found = (path.relative_to(folder) for path in folder.rglob("*.[tT][xX][tT]") if path.is_file())
    names = sorted(p.as_posix() for p in found if not any(s.startswith(".") for s in p.parts))

    def read(name: str) -> tuple[str, str]:
        with ExitStack() as stack, readable(str(folder / name)):
            text = Source(folder / name, options, stack).text().read(limits.TEXT + 1)
        if len(text) > limits.TEXT:
            raise limits.too_long(str(folder / name))
        return name, text

    done = 0
    for files, texts in _texts(map(read, names)):
        done += len(files)
        columns = {"id": [name[: -len(".txt")] for name in files], "text": texts}
        if any("/" in name for name in names):
            columns["folder"] = [name.rpartition("/")[0] for name in files]
        yield Batch(columns, files, f"{folder}, file", done / len(names))


def _npy(source: Source) -> Iterator[Batch]:
    try:
        array = np.lib.format.open_memmap(source.unpacked(), mode="r")
    except (ValueError, SyntaxError, OverflowError) as error:
        raise InputError(f"{source.name} is not a whole .npy file of numbers: {error}") from None
    if array.ndim not in (1, 2) or array.dtype.kind not in "fiub":
        raise InputError(
            f"{source.name} holds {array.dtype} in the shape {array.shape}: give rows of numbers"
        )
    rows = array[:, None] if array.ndim == 1 else array
    limits.check_width(rows.shape[1], source.name)
    step = limits.batch_rows(rows.shape[1], limits.BATCH_NUMBERS)
    for start in range(0, len(rows), step):
        block = np.array(rows[start : start + step], order="C")
        places = range(start, start + len(block))
        yield Batch({VALUE: block}, places, f"{source.name}, row", places.stop / len(rows))


def _parquet(source: Source) -> Iterator[Batch]:
    try:
        from recocluster.files import parquet
    except ImportError:
        raise InputError("reading Parquet needs pyarrow: pip install pyarrow") from None
    return parquet.batches(source)
