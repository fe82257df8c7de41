"""The verbs of a recommender: observe, recommend, interests, diversify, expire and forget."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import click
import numpy as np

from recocluster.cli.base import existing, verb, write
from recocluster.cli.inputs import Reader, file_options, filter_options, read_ids, stacked
from recocluster.cli.items import given_ids, id_sources
from recocluster.cli.output import counted, progress, show, style_options
from recocluster.cli.queries import show_titled
from recocluster.errors import InputError
from recocluster.files import Table, read_events
from recocluster.files.events import Events
from recocluster.model import Model
from recocluster.serving import Interest, Recommendation

SCALE = "rating_scale"  # the key in a model's notes
USUAL_SCALES = (1, 5, 10, 100)
LOT = 500_000  # events to a call: an item is described once for each lot, not for each batch
UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400, "y": 365.25 * 86_400}

clusters_option = click.option(
    "--space",
    type=click.Choice(["content", "behaviour"]),
    help="Whose clusters to use. [default: content if there is any, else behaviour]",
)
taste_options = stacked(
    click.option("-u", "--user", metavar="ID", help="A user whose events are stored."),
    click.option("--like", multiple=True, metavar="ID", help="A liked item; the oldest first."),
    click.option("--dislike", multiple=True, metavar="ID", help="A disliked item."),
)


@verb(
    "observe films.db ratings.csv",
    "observe shop.db clicks.jsonl --user visitor --item sku --at time",
)
@click.argument("file")
@click.option("--user", metavar="COLUMN", help="The column of users.")
@click.option("--item", metavar="COLUMN", help="The column of items.")
@click.option("--weight", metavar="COLUMN", help="The column of weights or ratings.")
@click.option("--at", metavar="COLUMN", help="The column of times. [default: now]")
@click.option(
    "--scale",
    type=click.FloatRange(0, 1e9),
    help="The highest possible rating; 0 takes the numbers as weights. [default: worked out]",
)
@file_options
def observe(db: Path, file: str, scale: float | None, read: Reader, **columns: Any) -> None:
    """Store the user-item events of a file, all of them or none.

    Columns are found by their usual names, so a MovieLens file needs no options. A rating in the
    upper half of its scale is a like, and one in the lower half a dislike. An event that is stored
    already is skipped. The model is created if it is new.
    """
    table = read(file)

    def job(model: Model) -> str:
        top, rows, new = _scale(model, table, columns, scale), 0, 0
        with progress("Observing") as advance:
            for lot in _lots(_within(read_events(table, **columns), top)):
                users = [user for events in lot for user in events.users]
                items = [item for events in lot for item in events.items]
                weights, at = _joined([e.weights for e in lot]), _joined([e.at for e in lot])
                new += model.observe(users, items, weights, at, scale=top)
                rows += len(users)
                advance(lot[-1].rows.done)
        info = model.info(space="behaviour")
        if "events" not in info:
            raise InputError(f"{table.name} has no rows")
        return (
            f"Stored {counted(new, 'event')}"
            + (f" and skipped {counted(rows - new, 'repeat')}" if rows > new else "")
            + f". The model has {counted(info['users'], 'user')}, and "
            + f"{counted(info['items'], 'liked item')} in {counted(info['clusters'], 'cluster')}."
        )

    click.echo(write(db, job))


def _scale(model: Model, table: Table, columns: Any, given: float | None) -> float | None:
    """The highest possible rating, or None if the numbers are weights."""
    top = given
    if top is None:
        highest = None
        for events in read_events(table, **columns):
            if events.weights is None or not events.rated:
                return None
            if events.weights.min() < 0:
                table.tell("Some ratings are negative, so those above 0 are likes.")
                return None
            highest = max(highest or 0.0, float(events.weights.max()))
        if highest is None:
            return None
        # A file of low ratings says nothing of the scale, but earlier files did.
        highest = max(highest, model.notes.get(SCALE, 0))
        top = next((usual for usual in USUAL_SCALES if highest <= usual), highest)
        top = highest if highest == model.notes.get(SCALE) else top
        table.tell(f"Ratings out of {top:g}: above {top / 2:g} is a like. If not, give --scale.")
    if top:
        model.note(SCALE, top)
    return top or None


def _within(batches: Iterable[Events], top: float | None) -> Iterator[Events]:
    for events in batches:
        if top and events.weights is None:
            raise InputError("--scale needs ratings: name their column with --weight")
        if top and events.weights is not None:
            for row in np.flatnonzero((events.weights < 0) | (events.weights > top))[:1].tolist():
                rating = f"the rating {events.weights[row]:g}"
                raise InputError(f"{events.rows.where(row)}: {rating} is not from 0 to {top:g}")
        yield events


def _lots(batches: Iterable[Events]) -> Iterator[list[Events]]:
    lot: list[Events] = []
    for events in batches:
        lot.append(events)
        if sum(len(part.users) for part in lot) >= LOT:
            yield lot
            lot = []
    if lot:
        yield lot


def _joined(parts: list[Any]) -> list[float] | None:
    return None if parts[0] is None else np.concatenate(parts).tolist()


def _users(ids: Any, source: str | None, id_: str | None, read: Reader) -> list[str]:
    if not ids and not source:
        raise click.UsageError("give some users, or --from FILE")
    return list(dict.fromkeys([*ids, *(read_ids(read, source, id_, "userId") if source else ())]))


def _history(like: tuple[str, ...], dislike: tuple[str, ...]) -> Any:
    return dict.fromkeys(like, 1) | dict.fromkeys(dislike, -1) if dislike else like or None


@verb(
    "recommend films.db --user 42",
    "recommend films.db --like 1 --like 260 --dislike 296 --per-cluster 2",
    "recommend films.db --users subscribers.txt --csv",
)
@taste_options
@click.option("--users", metavar="FILE", help="A list for each user in a table, or one to a line.")
@click.option("--id", "id_", metavar="COLUMN", help="The column of --users that holds the ids.")
@click.option("-k", "-n", "--limit", "k", type=click.IntRange(0), default=10, help="How many.")
@click.option("--per-cluster", type=click.IntRange(1), help="At most this many from one cluster.")
@filter_options
@clusters_option
@file_options
@style_options
def recommend(
    db: Path,
    user: str | None,
    like: Any,
    dislike: Any,
    users: str | None,
    id_: str | None,
    read: Reader,
    style: str | None,
    **options: Any,
) -> None:
    """List the best unseen items for a user or a history, and the item that each comes from.

    With nothing to go by, it lists popular items, spread over the clusters.
    """
    model = existing(db)
    if users is None:
        found = model.recommend(user, history=_history(like, dislike), **options)
        return show_titled(model, found, Recommendation._fields, style)
    if user is not None or like or dislike:
        raise click.UsageError("give --users alone, without --user, --like or --dislike")
    ids = _users((), users, id_, read)

    def rows() -> Iterator[dict[str, Any]]:
        for start in range(0, len(ids), 1000):
            part = ids[start : start + 1000]
            for asker, found in zip(part, model.recommend_many(part, **options), strict=True):
                yield from ({"user": asker} | row._asdict() for row in found)

    show(rows(), style, ["user", *Recommendation._fields])


@verb("interests films.db --user 42")
@taste_options
@click.option("-k", "-n", "--limit", "k", type=click.IntRange(0), default=5, help="How many.")
@clusters_option
@style_options
def interests(
    db: Path, user: str | None, like: Any, dislike: Any, style: str | None, **options: Any
) -> None:
    """Show a user's or a history's tastes as a few weighted clusters."""
    if user is None and not like:
        raise click.UsageError("give --user, or some items with --like")
    found = existing(db).interests(user, history=_history(like, dislike), **options)
    show(found, style, Interest._fields)


@verb("diversify films.db 1 3114 78499 260", "diversify shop.db --from ranked.txt --per-cluster 2")
@id_sources
@click.option("--per-cluster", type=click.IntRange(1), default=1, help="The cap. [default: 1]")
@click.option("-k", "-n", "--limit", "k", type=click.IntRange(0), help="At most this many in all.")
@click.option("--fill", is_flag=True, help="Put those over the cap last instead of dropping them.")
@clusters_option
@style_options
def diversify(
    db: Path,
    per_cluster: int,
    k: int | None,
    fill: bool,
    space: str | None,
    style: str | None,
    **sources: Any,
) -> None:
    """Re-rank candidates, given best first, with a cap on each cluster."""
    model = existing(db)
    kept = model.diversify(given_ids(model, **sources), per_cluster, k=k, fill=fill, space=space)
    show(({"id": id_} for id_ in kept), style, ["id"])


def _age(ctx: click.Context, param: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    if not (found := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdwy])", text)):
        raise click.BadParameter("write a number and one of s, m, h, d, w, y, such as 90d")
    return float(found[1]) * UNITS[found[2]]


@verb("expire news.db --older-than 30d", "expire shop.db --before 2024-01-01 --only events")
@click.option(
    "--older-than",
    "age",
    metavar="AGE",
    callback=_age,
    help="Such as 12h or 90d, counted back from the latest item, and from the latest event.",
)
@click.option("--before", type=click.DateTime(), metavar="DATE", help="A date or a time, in UTC.")
@click.option("--only", type=click.Choice(["items", "events"]), help="Leave the others alone.")
def expire(db: Path, age: float | None, before: datetime | None, only: Any) -> None:
    """Remove old items and delete old events."""
    if (age is None) == (before is None):
        raise click.UsageError("give either --older-than or --before")
    with progress("Expiring"):
        gone = existing(db).expire(age, before=before, only=only)
    click.echo(f"Expired {counted(gone.items, 'item')} and {counted(gone.events, 'event')}.")


@verb("forget films.db 42", "forget shop.db --from requests.txt")
@id_sources
def forget(db: Path, **sources: Any) -> None:
    """Erase these users, their events and their influence, from the file's bytes too.

    A file of users is a .txt with one to a line, or a table whose column --id names.
    """
    model, source = existing(db), sources["source"] or "-"
    if not sources["id_"] and source != "-" and Path(source).suffix not in ("", ".txt"):
        raise click.UsageError(f"name the column of {source} that holds the users, with --id")
    users = _users(**sources)
    with progress("Erasing"):
        count = model.forget(users)
    click.echo(f"Erased {counted(count, 'event')}.")


@verb("restore films.db 260")
@id_sources
def restore(db: Path, **sources: Any) -> None:
    """Let removed items that have no content be recommended again. For the others, use add."""
    model = existing(db)
    click.echo(f"Restored {counted(model.restore(given_ids(model, **sources)), 'item')}.")
