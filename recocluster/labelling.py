"""Readable labels: a cluster's given name, what its distance says of it, or a member's title."""

from typing import Any

import numpy as np

from recocluster import values
from recocluster.clustering import answerable
from recocluster.components import Distance
from recocluster.errors import PluginError
from recocluster.space import Space

SAMPLE = 50
START = 60  # characters of a text that stand for a missing title
TITLE_KEYS = ("title", "name", "headline", "subject")


def title(meta: dict[str, Any]) -> str | None:
    """The entry that is named like a title."""
    named = {key.strip().lower(): cell for key, cell in meta.items() if cell not in (None, "")}
    return next((str(named[key]) for key in TITLE_KEYS if key in named), None)


def titles(content: Space, ids: list[str]) -> list[str | None]:
    """From each item's metadata, or else its record or the start of its text."""
    found, shape = list(map(title, content.meta(ids))), content.record.shape
    if shape and shape.kind in ("record", "text"):
        rows = content.roster.find(ids)
        wanting = [at for at, row in enumerate(rows.tolist()) if row >= 0 and not found[at]]
        for at, item in zip(wanting, content.items(rows[wanting]), strict=True):
            if isinstance(item, dict):
                found[at] = title(item)
            else:
                found[at] = " ".join(str(item)[: 2 * START].split())[:START]
    return found


def labels_of(space: Space, content: Space, live: list[Any]) -> list[str | None]:
    """A label for each row of `Tables.live`."""
    labels = [name for _, _, name, *_ in live]
    if space is content:
        described = _descriptions(space, [id_ for id_, _, name, *_ in live if not name])
        metas = values.load([meta or "{}" for *_, meta in live])
        rows = zip(labels, live, metas, strict=True)
        return [name or described.get(row[0]) or title(meta) for name, row, meta in rows]
    if space.name == "behaviour":
        named = titles(content, [representative for *_, representative, _ in live])
        return [name or found for name, found in zip(labels, named, strict=True)]
    return labels


def _descriptions(space: Space, clusters: list[int]) -> dict[int, str | None]:
    try:
        unfitted = space.cast.component("distance", space.record.settings.distance)
    except PluginError:  # clusters can be listed without their plugin
        return {}
    if not clusters or type(unfitted).describe is Distance.describe:
        return {}
    labels, distance = space.roster.labels, space.distance
    order = np.argsort(labels, kind="stable")
    starts, stops = (labels[order].searchsorted(clusters, side) for side in ("left", "right"))
    described = {}
    for cluster, start, stop in zip(clusters, starts, stops, strict=True):
        members = space.items(order[start : stop : -((start - stop) // SAMPLE)])
        with answerable(distance):
            described[cluster] = distance.describe(members)
    return described
