"""The verbs that change or judge how a model clusters."""

from pathlib import Path
from typing import Any

import click

from recocluster.cli.base import existing, space_option, verb, write
from recocluster.cli.inputs import Reader, file_options
from recocluster.cli.items import NOTE, id_option
from recocluster.cli.output import counted, progress, show, show_facts, style_options
from recocluster.cli.settings import combined, set_option, settings_options
from recocluster.errors import InputError
from recocluster.files import Table
from recocluster.files.cells import Column
from recocluster.files.layout import id_column
from recocluster.inspection import LEVELS
from recocluster.model import Model
from recocluster.results import Level


def _standing(model: Model, space: str | None) -> str:
    info = model.info(space=space)
    return (
        f"The model has {counted(info['items'], 'item')} in {counted(info['clusters'], 'cluster')}."
    )


@verb(
    "configure places.db --granularity -0.5",
    "configure places.db --membership single-linkage --threshold 100",
    "configure places.db -s threshold.factor=2",
)
@settings_options
@space_option
def configure(db: Path, settings: Any, space: str | None) -> None:
    """Change settings and cluster anew. Cluster ids last.

    The model is created if it is new. `recocluster info` shows the settings as they are.
    """

    def job(model: Model) -> str:
        if not (wanted := settings(model.info(space=space)["settings"])):
            raise click.UsageError("give a setting to change; `recocluster info` shows them")
        with progress("Clustering"):
            model.configure(space=space, **wanted)
        return _standing(model, space)

    click.echo(write(db, job))


@verb("recluster places.db --count 12", "recluster places.db hk-means --dry-run")
@click.argument("method", required=False)
@set_option
@click.option("--count", type=int, help="The number of clusters wanted.")
@click.option("--dry-run", is_flag=True, help="Say what would come of it, and write nothing.")
@space_option
@style_options
def recluster(
    db: Path,
    method: str | None,
    assignments: list[tuple[str, str]],
    space: str | None,
    style: str | None,
    **how: Any,
) -> None:
    """Regroup all items. A named METHOD becomes the model's own.

    Its settings are given as -s KEY=VALUE.
    """
    model = existing(db)
    own = [("reclusterer." + key.removeprefix("reclusterer."), text) for key, text in assignments]
    chosen = combined({"reclusterer": method}, own, model.info(space=space)["settings"])
    with progress("Reclustering"):
        result = model.recluster(chosen.get("reclusterer"), space=space, **how)
    show_facts(result, style)


@verb("rebuild places.db")
@space_option
def rebuild(db: Path, space: str | None) -> None:
    """Encode and cluster anew, as after a plugin has changed."""
    model = existing(db)
    with progress("Rebuilding"):
        model.rebuild(space=space)
    click.echo(_standing(model, space))


@verb("tune places.db", "tune places.db --granularity -0.3 --granularity 0.3")
@click.option("-g", "--granularity", "levels", type=float, multiple=True, help="A level to try.")
@space_option
@style_options
def tune(db: Path, levels: tuple[float, ...], space: str | None, style: str | None) -> None:
    """Preview each granularity. Writes nothing.

    Apply one with `recocluster configure DB --granularity LEVEL`.
    """
    model, levels = existing(db), levels or LEVELS
    rows: list[Level] = []
    with progress("Trying levels") as advance:
        for done, level in enumerate(levels, 1):
            rows += model.tune([level], space=space)
            advance(done / len(levels))
    show(rows, style, Level._fields)


@verb("evaluate places.db --label country", "evaluate shop.db truth.csv --label category")
@click.argument("file", required=False)
@click.option("--label", metavar="COLUMN", help="The true labels: in the metadata, or in FILE.")
@id_option
@file_options
@space_option
@style_options
def evaluate(
    db: Path,
    file: str | None,
    label: str | None,
    id_: str | None,
    read: Reader,
    space: str | None,
    style: str | None,
) -> None:
    """Score the clusters, against labels or without any.

    With labels: ARI, NMI and B-cubed. Without: silhouette and MSE.
    """
    model = existing(db)
    stored = model.notes.get(NOTE, {}).get("id")
    truth = _truth(read(file), label or "label", id_, stored) if file else label
    with progress("Evaluating"):
        scores = model.evaluate(truth, space=space)
    show_facts(scores, style)


def _truth(table: Table, label: str, id_: str | None, stored: str | None) -> dict[str, Any]:
    truth: dict[str, Any] = {}
    for batch in table.batches():
        label = table.column(label, batch)
        if not (id_ := id_column(table, batch, id_, stored, [label])):
            raise InputError(f"name the column of {table.name} that holds the ids, with --id")
        ids, labels = Column(table, id_).ids(batch), Column(table, label, "text").values(batch)
        truth.update(zip(ids, labels, strict=True))
    return truth


@verb("rename places.db 3 'Central Europe'")
@click.argument("cluster", type=int)
@click.argument("name")
@space_option
def rename(db: Path, cluster: int, name: str, space: str | None) -> None:
    """Give a cluster a name that follows its id.

    An empty NAME goes back to the computed label.
    """
    existing(db).rename(cluster, name, space=space)
