"""The verbs that take items from a file: add, assign, remove and labels."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from recocluster.cli.base import existing, space_option, verb, write
from recocluster.cli.inputs import Reader, file_options, read_ids, stacked
from recocluster.cli.output import counted, progress, show, style_options
from recocluster.cli.settings import settings_options
from recocluster.distributed import connect
from recocluster.errors import InputError, ItemError
from recocluster.files import ItemReader, Layout, Table
from recocluster.files.layout import described
from recocluster.model import Model

NOTE = "file"  # the key in a model's notes for the layout of its first file
NUMBERED = "numbered_rows"
ASSIGNED_AT_ONCE = 4_000_000  # rows on a cluster, where each batch sends the model to the workers

id_option = click.option("--id", "id_", metavar="COLUMN", help="The column of ids.")
scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Encode and search on this Dask cluster."
)
layout_options = stacked(
    id_option,
    click.option(
        "-c",
        "--columns",
        multiple=True,
        metavar="A,B,...",
        help="The columns to cluster by; * is a wildcard. The others become metadata.",
    ),
    click.option("--text", multiple=True, metavar="A,B,...", help="Cluster by this text."),
    click.option(
        "--meta", multiple=True, metavar="A,B,...", help="Cluster by all but these columns."
    ),
    click.option(
        "--kind",
        type=click.Choice(["vector", "record", "text", "set", "value"]),
        help="What the columns form. [default: worked out]",
    ),
)
id_sources = stacked(
    click.argument("ids", nargs=-1),
    click.option(
        "--from", "source", metavar="FILE", help="Also the ids in a table, or one to a line."
    ),
    id_option,
    file_options,
)


def _wish(id_: str | None, columns: Any, text: Any, meta: Any, kind: str | None) -> Layout:
    if text and (columns or kind not in (None, "text")):
        raise click.UsageError("give --text or --columns; --columns alone can mix text and more")
    return Layout(id_, "text" if text else kind, [*columns, *text], meta=list(meta))


def _client(scheduler: str | None) -> Any:
    """A Dask client, closed when the command ends."""
    if scheduler is None:
        return None
    return click.get_current_context().with_resource(connect(scheduler))


def stored_layout(model: Model) -> Layout | None:
    """How the model's items were made from a file, or what is known of them otherwise."""
    info = model.info(space="content")
    if not info["kind"]:
        return None
    if noted := model.notes.get(NOTE):
        return Layout(**noted)
    kind = "set" if info["kind"] == "weights" else info["kind"]
    return Layout(kind=kind, columns=info["columns"])


@verb(
    "add places.db places.csv --id geonameid --columns latitude,longitude",
    "add news.db articles.jsonl --text title,body --at published",
    "add shop.db products.csv --meta name --distance mixed",
)
@click.argument("file")
@layout_options
@click.option(
    "--ids", "id_file", metavar="FILE", help="Ids for a file that has none, such as .npy."
)
@click.option("--at", metavar="COLUMN", help="The column of times. [default: now]")
@scheduler_option
@settings_options
@file_options
@style_options
def add(
    db: Path,
    file: str,
    id_file: str | None,
    at: str | None,
    scheduler: str | None,
    settings: Any,
    read: Reader,
    style: str | None,
    **layout: Any,
) -> None:
    """Add or update the items of a file, all of them or none.

    FILE is CSV, TSV, JSON or JSON Lines (gzipped or not), .npy, Parquet, a folder of .txt files,
    or - for standard input. The model is created if it is new; if not, its own columns are used.
    With --csv, --json, --nl or --table, each item's cluster is printed.
    """
    wish, table = replace(_wish(**layout), at=at), read(file)
    given = read_ids(read, id_file, None) if id_file else None
    client = _client(scheduler)

    def job(model: Model) -> tuple[list[str], Any, str]:
        before = model.info(space="content")
        ids, count = _load(model, table, wish, given, client, keep=bool(style))
        if not count and not before["kind"]:
            raise InputError(f"{table.name} has no rows")
        after = model.info(space="content")
        added = after["items"] - before["items"]
        summary = (
            f"Added {counted(added, 'item')}"
            + (f" and updated {count - added:,}" if count > added else "")
            + f". The model has {counted(after['items'], 'item')}"
            + f" in {counted(after['clusters'], 'cluster')}"
            + (f", and {counted(after['outliers'], 'outlier')}." if after["outliers"] else ".")
        )
        return ids, model.labels(ids, space="content").tolist(), summary

    ids, clusters, summary = write(db, job, **settings())
    click.echo(summary, err=bool(style))
    if style:
        _show_labels(ids, clusters, style)


def _load(
    model: Model, table: Table, wish: Layout, given: list[str] | None, client: Any, keep: bool
) -> tuple[list[str], int]:
    """Add a file's items. Returns their ids, if asked to keep them, and their number."""
    stored, kept, count = stored_layout(model), [], 0
    distance = model.info(space="content")["settings"]["distance"]
    wish = replace(wish, distance=distance and distance["name"])
    reader = ItemReader(table, wish, stored, least=0 if client is None else math.inf)
    with progress("Adding") as advance:
        for batch in reader:
            if not count:
                table.tell(f"Read as {described(reader.layout, list(reader.others))}.")
                if reader.layout.is_place and not distance:
                    model.configure(space="content", distance="haversine")
            ids = batch.ids if given is None else given[count : count + len(batch.rows)]
            if ids is None:
                ids = _add_numbered(model, table, batch, client)
            elif len(ids) == len(batch.rows):
                model.add(ids, batch.items, batch.meta, batch.at, client=client)
            count += len(batch.rows)
            kept += ids if keep else []
            advance(batch.rows.done)
            del batch, ids  # before the next one is read
    if given is not None and len(given) != count:
        raise InputError(f"there are {len(given):,} ids for the {count:,} rows of {table.name}")
    if count:
        model.note(NOTE, reader.remembered())
        if not stored:
            table.tell(f"Distance: {model.info(space='content')['settings']['distance']['name']}.")
    return kept, count


def _add_numbered(model: Model, table: Table, batch: Any, client: Any) -> list[str]:
    """Rows with no ids are numbered from 0, counting on from the last such file."""
    before, start = model.info(space="content")["items"], model.notes.get(NUMBERED)
    if start is None and before:
        raise InputError(f"{table.name} has no id column by a usual name: give --id or --ids")
    ids = list(map(str, range(start or 0, (start or 0) + len(batch.rows))))
    table.tell("There is no id column, so rows are numbered on from 0. To name one, give --id.")
    model.add(ids, batch.items, batch.meta, batch.at, client=client)
    if model.info(space="content")["items"] != before + len(ids):
        raise InputError(
            f"some of the row numbers from {ids[0]} are ids already: give --id or --ids"
        )
    model.note(NUMBERED, int(ids[-1]) + 1)
    return ids


@verb("assign places.db visitors.csv")
@click.argument("file")
@layout_options
@scheduler_option
@file_options
@style_options
def assign(
    db: Path, file: str, scheduler: str | None, read: Reader, style: str | None, **layout: Any
) -> None:
    """Say where a file's items would go, without adding them.

    Cluster -1 means that an item fits nowhere. Rows with no id are numbered from 0.
    """
    model, table = existing(db), read(file)
    stored, client = stored_layout(model), _client(scheduler)
    stored, least = stored and replace(stored, at=None), 0 if client is None else ASSIGNED_AT_ONCE
    reader = ItemReader(table, _wish(**layout), stored, metadata=False, least=least)

    def rows() -> Iterator[dict[str, Any]]:
        count = 0
        batches = iter(reader)
        while True:
            with progress("Assigning") as advance:  # the bar is gone while rows are printed
                if (batch := next(batches, None)) is None:
                    return
                if batch.rows.done < 1:
                    advance(batch.rows.done)
                try:
                    placed = model.assign(batch.items, client=client)
                except ItemError as error:
                    raise InputError(f"{batch.rows.where(error.position)}: {error.cause}") from None
            ids = batch.ids or map(str, range(count, count + len(placed)))
            found = zip(ids, placed.clusters.tolist(), placed.distances.tolist(), strict=True)
            yield from ({"id": i, "cluster": c, "distance": d} for i, c, d in found)
            count += len(placed)

    show(rows(), style, ["id", "cluster", "distance"])


def given_ids(
    model: Model, ids: Any, source: str | None, id_: str | None, read: Reader
) -> list[str]:
    if not ids and not source:
        raise click.UsageError("give some ids, or --from FILE")
    stored = model.notes.get(NOTE, {}).get("id")
    return [*ids, *(read_ids(read, source, id_, stored) if source else ())]


@verb("remove places.db 2950159", "remove shop.db --from discontinued.csv")
@id_sources
def remove(db: Path, **sources: Any) -> None:
    """Remove items. If one is unknown, none is removed."""
    model = existing(db)
    ids = list(dict.fromkeys(given_ids(model, **sources)))
    with progress("Removing"):
        model.remove(ids)
    click.echo(f"Removed {counted(len(ids), 'item')}.")


@verb("labels places.db 2950159 2988507")
@id_sources
@space_option
@style_options
def labels(db: Path, space: str | None, style: str | None, **sources: Any) -> None:
    """Show the cluster of each of these items; -1 is an outlier."""
    model = existing(db)
    ids = given_ids(model, **sources)
    _show_labels(ids, model.labels(ids, space=space).tolist(), style)


def _show_labels(ids: list[str], clusters: list[int], style: str | None) -> None:
    rows = ({"id": id_, "cluster": cluster} for id_, cluster in zip(ids, clusters, strict=True))
    show(rows, style, ["id", "cluster"])
