"""What the page says of a space, as JSON values."""

import time
from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from recocluster import values
from recocluster.clustering import answerable
from recocluster.kernels import spans
from recocluster.labelling import labels_of, title
from recocluster.points import Array
from recocluster.report import WIDEST
from recocluster.report.history import history
from recocluster.report.layout import layout
from recocluster.report.levels import levels, preview_names
from recocluster.report.sample import Sample
from recocluster.space import Space

LABELLED = 1000  # the largest clusters


def contents(space: Space, content: Space) -> dict[str, Any]:
    """Call it inside a read. Titles and texts are those of `content`."""
    roster, live = space.roster, space.tables.live()
    representatives = roster.locate([row[3] for row in live])
    sample = Sample(space, representatives)
    order, places, axes = np.empty(0, int), np.empty((0, 2)), None
    if len(roster):
        # The page takes a cluster's first items for its representatives.
        order = sample.densest_first()
        order = order[np.argsort(~np.isin(sample.rows[order], representatives), kind="stable")]
        places, axes = _map(sample)
    rows, stops = sample.rows[order], levels(sample, order)

    largest = live[:LABELLED]
    labels = dict(zip([row[0] for row in largest], labels_of(space, content, largest), strict=True))
    given = {cluster: name for cluster, _, name, *_ in live if name}
    known: dict[bytes, str | None] = {}
    names = []
    for stop in stops:
        found = (labels if "now" in stop else preview_names(space, rows, stop, known)) | given
        names.append({id_: found[id_] for id_, _ in stop["sizes"] if found.get(id_)})

    ids, settings = roster.ids[rows].tolist(), space.record.settings
    described = np.full(len(ids), -1) if space.name == "users" else content.roster.find(ids)
    return {
        "file": space.db.path.name,
        "space": space.name,
        "made": time.time(),
        "distance": settings.distance and settings.distance.name,
        "kind": content.record.shape and content.record.shape.kind,
        "total": len(roster),
        "axes": axes,
        "x": places[order, 0].tolist(),
        "y": places[order, 1].tolist(),
        "items": {"ids": ids} | _captions(content, described),
        "levels": stops,
        "names": names,
        "history": history(space),
    }


def _map(sample: Sample) -> tuple[Array, list[str] | None]:
    """Where each item is drawn, and the axes' names if they mean something."""
    space, shape = sample.space, sample.record.shape
    if shape and shape.kind == "vector" and shape.width == 2:
        vectors = space.items(sample.rows)
        if space.distance.name == "haversine":
            return vectors[:, ::-1], ["longitude", "latitude"]
        return vectors, list(shape.columns or "xy")
    graph = sample.graph
    with answerable(space.distance):
        return layout(graph).round(3), None


def _captions(content: Space, rows: Array) -> dict[str, list[str]]:
    """A title and an excerpt for each row; blanks for -1."""
    titles, texts = [""] * len(rows), [""] * len(rows)
    held, shape = np.flatnonzero(rows >= 0), content.record.shape
    for span in spans(len(held), 500):
        part = rows[held[span]]
        metas = values.load([meta or "{}" for *_, meta in content.tables.details(part)])
        for at, meta, item in zip(held[span], metas, content.items(part), strict=True):
            is_record = shape is not None and shape.kind == "record" and isinstance(item, Mapping)
            titles[at] = title(meta) or (title(item) if is_record else None) or ""
            texts[at] = " ".join(_excerpt(item)[: 2 * WIDEST].split())
    return {"titles": titles, "texts": texts}


def _excerpt(item: Any) -> str:
    if isinstance(item, np.ndarray):  # more numbers than a few tell a reader nothing
        return ", ".join(f"{number:.7g}" for number in item.tolist()) if len(item) <= 4 else ""
    if isinstance(item, Mapping):
        cells = [pair for pair in item.items() if pair[1] is not None][:WIDEST]
        return " · ".join(f"{key}: {_excerpt(cell)}" for key, cell in cells)
    if isinstance(item, Set):
        item = sorted(item, key=str)
    return ", ".join(map(_excerpt, item[:WIDEST])) if isinstance(item, list) else str(item)
