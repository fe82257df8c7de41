"""Parquet, through the optional pyarrow."""

import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from recocluster.errors import InputError
from recocluster.files import limits
from recocluster.files.source import Source
from recocluster.files.table import Batch

ROW_GROUP = 1 << 31  # decompressed bytes


def batches(source: Source) -> Iterator[Batch]:
    try:
        yield from _batches(source)
    except pa.ArrowException as error:
        raise InputError(f"cannot read {source.name} as Parquet: {error}") from None


def _batches(source: Source) -> Iterator[Batch]:
    path = source.unpacked()
    about = pq.read_metadata(path)
    limits.check_width(about.num_columns, source.name)
    if not about.num_rows:
        return
    groups = [about.row_group(n) for n in range(about.num_row_groups)]
    if max(group.total_byte_size for group in groups) > ROW_GROUP:
        raise InputError(f"{source.name}: a row group unpacks to over the limit of 2 GiB")
    values = sum(g.column(n).num_values for g in groups for n in range(about.num_columns))
    limits.check_width(values // about.num_rows, source.name)
    size = sum(group.total_byte_size for group in groups)
    step = min(
        limits.batch_rows(about.num_columns, limits.BATCH_CELLS),
        limits.batch_rows(values // about.num_rows, limits.BATCH_NUMBERS),
        limits.batch_rows(size // about.num_rows, 4 * limits.BATCH_TEXT),
    )
    # Text stays in its dictionary until its length is known: a long one may fill every row.
    schema = about.schema.to_arrow_schema()
    texts = [f.name for f in schema if f.type in (pa.string(), pa.large_string())]
    start = 0
    with pq.ParquetFile(path, read_dictionary=texts) as file:
        for rows in file.iter_batches(step):
            for part in _parts(rows, texts, source.name):
                places = range(start + 1, start + len(part) + 1)
                start += len(part)
                columns = {name: _cells(part[name]) for name in part.schema.names}
                yield Batch(columns, places, f"{source.name}, row", start / about.num_rows)


def _parts(rows: Any, texts: list[str], name: str) -> Iterator[Any]:
    characters = 0
    for text in texts:
        lengths = pc.utf8_length(rows[text].dictionary).take(rows[text].indices)
        if (pc.max(lengths).as_py() or 0) > limits.TEXT:
            raise limits.too_long(f"{name}, column {text!r}")
        characters += pc.sum(lengths).as_py() or 0
    step = limits.batch_rows(characters // max(len(rows), 1), limits.BATCH_TEXT)
    return (rows.slice(start, step) for start in range(0, len(rows), step))


def _cells(column: Any) -> Any:
    """Whole numbers and vectors as one array; anything else as JSON values."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    kind = column.type
    if _is_number(kind) and not column.null_count:
        return column.to_numpy()
    if _is_number(getattr(kind, "value_type", None)) and not column.null_count:
        flat, lengths = column.flatten(), pc.unique(pc.list_value_length(column))
        if len(lengths) == 1 and len(flat) and not flat.null_count:
            return flat.to_numpy().reshape(len(column), -1)
    if pa.types.is_decimal(kind):
        return column.cast(pa.float64()).to_pylist()
    if pa.types.is_temporal(kind) or pa.types.is_binary(kind):
        return column.cast(pa.string()).to_pylist()
    if pa.types.is_nested(kind):
        return json.loads(json.dumps(column.to_pylist(), default=str))
    return column.to_pylist()


def _is_number(kind: Any) -> bool:
    return kind is not None and (pa.types.is_integer(kind) or pa.types.is_floating(kind))
