"""Readable labels: a cluster's given name, what its distance says of it, or a member's title."""

from typing import Any

import numpy as np

from recocluster import values
from recocluster.clustering import answerable
from recocluster.components import Distance
from recocluster.errors import PluginError
from recocluster.space import Space

SAMPLE = 50
TITLE_KEYS = ("title", "name", "label", "headline", "subject")


def title(meta: dict[str, Any]) -> str | None:
    """The entry that is named like a title."""
    named = {key.strip().lower(): cell for key, cell in meta.items() if cell not in (None, "")}
    return next((str(named[key]) for key in TITLE_KEYS if key in named), None)


def labels_of(space: Space, content: Space, live: list[Any]) -> list[str | None]:
    """A label for each row of `Tables.live`."""
    if space is content:
        described = _descriptions(space, [id_ for id_, _, name, *_ in live if not name])
        metas = values.load([meta or "{}" for *_, meta in live])
    else:
        ids = [representative for *_, representative, _ in live]
        described, metas = {}, content.meta(ids) if space.name == "behaviour" else [{}] * len(ids)
    titles = map(title, metas)
    return [
        name or described.get(id_) or found_title
        for (id_, _, name, *_), found_title in zip(live, titles, strict=True)
    ]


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
