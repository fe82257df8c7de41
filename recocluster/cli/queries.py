"""The verbs that ask a model about its clusters and items."""

import re
import sys
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from recocluster.arguments import as_target
from recocluster.cli.base import existing, space_option, verb
from recocluster.cli.inputs import filter_options
from recocluster.cli.output import say, show, show_facts, style_options, visible
from recocluster.cli.settings import json_or_text
from recocluster.components import OUTLIER
from recocluster.errors import InputError, ItemError, NotFoundError
from recocluster.files.cells import as_set
from recocluster.model import Model
from recocluster.results import Change, Cluster, Match, Member

limit_option = click.option("-n", "--limit", type=click.IntRange(0), help="At most this many rows.")


def _when(at: float, style: str | None) -> Any:
    """Epoch seconds for a program, and a date for a person."""
    if style in ("json", "nl") or not 0 <= at < 1e11:
        return at
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def show_titled(
    model: Model, rows: Sequence[Any], columns: Sequence[str], style: str | None
) -> None:
    """Print results that have an `id`, with each item's title if any has one."""
    titles = model.titles([row.id for row in rows])
    titled = (row._asdict() | {"title": name} for row, name in zip(rows, titles, strict=True))
    show(titled, style, [*columns, "title"] if any(titles) else columns)


def _show_members(
    members: Sequence[Member], columns: list[str], style: str | None, out: Any = None
) -> None:
    """In JSON the metadata is one object; elsewhere each of its keys is a column."""
    if style in ("json", "nl"):
        return show(members, style, [*columns, "meta"], out)
    keys = dict.fromkeys(key for member in members for key in member.meta)
    names = {key: f"meta.{key}" if key in Member._fields else key for key in keys}

    def rows() -> Iterator[dict[str, Any]]:
        for id_, cluster, at, meta in members:
            own = {"id": id_, "cluster": cluster, "at": _when(at, style)}
            yield own | {names[key]: value for key, value in meta.items()}

    show(rows(), style, [*columns, *names.values()], out)


@verb("clusters places.db --limit 10")
@limit_option
@space_option
@style_options
def clusters(db: Path, limit: int | None, space: str | None, style: str | None) -> None:
    """List the clusters, the largest first."""
    show(existing(db).clusters(space=space)[:limit], style, Cluster._fields)


@verb("members places.db 3", "members places.db --outliers")
@click.argument("cluster", type=int, required=False)
@click.option("--outliers", is_flag=True, help="The items that are in no cluster.")
@limit_option
@space_option
@style_options
def members(
    db: Path,
    cluster: int | None,
    outliers: bool,
    limit: int | None,
    space: str | None,
    style: str | None,
) -> None:
    """List a cluster's items, with their metadata."""
    if outliers == (cluster is not None):
        raise click.UsageError("give a cluster's id, or --outliers")
    found = existing(db).members(OUTLIER if cluster is None else cluster, space=space)
    _show_members(found[:limit], ["id", "at"], style)


@verb(
    "similar places.db 2950159 --where country=PL",
    "similar places.db --query 48.1,11.6",
    "similar news.db --query 'interest rates'",
)
@click.argument("id_", metavar="[ID]", required=False)
@click.option("-q", "--query", help="An item that is not stored: text, numbers, or JSON.")
@click.option("-k", "-n", "--limit", "k", type=click.IntRange(0), default=10, help="How many.")
@filter_options
@space_option
@style_options
def similar(
    db: Path,
    id_: str | None,
    query: str | None,
    k: int,
    space: str | None,
    style: str | None,
    **filters: Any,
) -> None:
    """List the items nearest to a stored item, or to a query."""
    if (id_ is None) == (query is None) or (query is not None and space not in (None, "content")):
        raise click.UsageError("give an item's id, or a --query to look for in the content")
    model = existing(db)
    if id_ is not None:
        found = model.similar(id_, k, space=space, **filters)
    else:
        try:
            found = model.search(_item(str(query), model.info(space="content")), k, **filters)
        except ItemError as error:
            raise InputError(f"the query: {error.cause}") from None
    show_titled(model, found, Match._fields, style)


def _item(query: str, info: dict[str, Any]) -> Any:
    match info["kind"]:
        case "text":
            return query
        case "set" | "weights":
            return as_set(query)
        case "vector":
            try:
                return [float(part) for part in re.split(r"[\s,;]+", query.strip("[] "))]
            except ValueError:
                raise InputError(f"the query must be {info['width']} numbers: 1.5,2,...") from None
        case "record" if not isinstance(json_or_text(query), dict):
            raise InputError('the query must be a JSON record, such as {"price": 10}')
    return json_or_text(query)


@verb("changes places.db --since 2500", "changes places.db --trim 2500")
@click.option("--since", type=int, default=0, metavar="CURSOR", help="Start after this change.")
@click.option("--trim", metavar="CURSOR|all", help="Delete the log up to this change instead.")
@limit_option
@space_option
@style_options
def changes(
    db: Path, since: int, trim: str | None, limit: int | None, space: str | None, style: str | None
) -> None:
    """List what happened to items and clusters, oldest first."""
    if trim is not None:
        upto = None if trim == "all" else click.INT(trim)
        existing(db).trim_changes(upto, space=space)
        return click.echo("Trimmed the change log.")
    model = existing(db)

    def rows(cursor: int, left: int) -> Iterator[dict[str, Any]]:
        while page := model.changes(cursor, min(left, 100_000), space=space):
            yield from (change._asdict() | {"at": _when(change.at, style)} for change in page)
            cursor, left = page[-1].cursor, left - len(page)

    show(rows(since, sys.maxsize if limit is None else limit), style, Change._fields)


@verb("resolve places.db 3")
@click.argument("cluster", type=int)
@space_option
@style_options
def resolve(db: Path, cluster: int, space: str | None, style: str | None) -> None:
    """Print the live cluster that an old id stands for now."""
    heir = existing(db).resolve(cluster, space=space)
    if style:
        show([{"cluster": cluster, "now": heir}], style)
    elif heir is None:
        raise NotFoundError(f"no live cluster stands for {cluster}")
    else:
        click.echo(heir)


@verb("explain places.db 2950159")
@click.argument("id_", metavar="ID")
@space_option
@style_options
def explain(db: Path, id_: str, space: str | None, style: str | None) -> None:
    """Say why an item is where it is, and list its neighbours."""
    model = existing(db)
    found = model.explain(id_, space=space)
    if style in ("json", "nl"):
        return show_facts(found, style)
    if style == "csv":
        say(found.reason)
    else:
        click.echo(visible(found.reason) + "\n")
    show_titled(model, found.neighbours, Match._fields, style)


@verb("export places.db -o clusters.csv", "export places.db --meta --nl")
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="A file.")
@click.option("--meta", is_flag=True, help="Include each item's time and metadata.")
@space_option
@style_options
def export(db: Path, output: Path | None, meta: bool, space: str | None, style: str | None) -> None:
    """Write every item's id and cluster, as CSV unless told otherwise."""
    found = existing(db).export(space=space)
    suffix = output.suffix.lower() if output else ""
    style = style or {".json": "json", ".jsonl": "nl", ".tsv": None}.get(suffix, "csv")
    out = None
    if output and str(output) != "-":
        file = as_target(output, db.resolve()).open("w", encoding="utf-8", newline="")
        out = click.get_current_context().with_resource(file)
    if meta:
        _show_members(found, ["id", "cluster", "at"], style, out)
    else:
        show(found, style, ["id", "cluster"], out)
