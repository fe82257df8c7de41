"""The slider's stops: the clusters as they are, and as each other granularity would leave them."""

import shlex
from typing import Any, cast

import numpy as np

from recocluster.clustering import answerable
from recocluster.commit import NO_ROWS
from recocluster.components import OUTLIER, UNPLACED, Distance
from recocluster.inspection import LEVELS, at_granularity
from recocluster.points import Array
from recocluster.report.sample import Sample
from recocluster.space import Space

EXACT = 200_000  # items up to which every level is worked out on the whole space
DESCRIBED, MEMBERS = 30, 20  # a preview's largest clusters get a label, from this many items each


def levels(sample: Sample, order: Array) -> list[dict[str, Any]]:
    """Each stop's clusters for the sample's rows in this order, and its counts."""
    space, rows = sample.space, sample.rows[order]
    own, exact = space.record.settings.granularity, len(space.roster) <= EXACT
    now = _stop(space, own, space.roster.labels, rows) | {"now": True}
    stops = []
    for level in sorted(set(LEVELS) - {own}) if len(rows) else ():
        work = at_granularity(space if exact else cast(Space, sample), level)
        moved = len(work.draft.settle(NO_ROWS).rows)
        stop = _stop(space, level, work.draft.labels, rows if exact else order)
        stops.append(stop | {"moved": moved, "estimate": not exact})
    if not exact and all(stop["clusters"] == stops[0]["clusters"] for stop in stops):
        return [now]  # granularity plays no part, so a preview would show only the thinning
    return sorted([now, *stops], key=lambda stop: stop["granularity"])


def _stop(space: Space, level: float, labels: Array, shown: Array) -> dict[str, Any]:
    ids, sizes = np.unique(labels[labels >= 0], return_counts=True)
    seen = np.isin(ids, labels[shown])
    return {
        "granularity": level,
        "command": _command(space, level),
        "clusters": labels[shown].tolist(),
        "sizes": np.stack([ids[seen], sizes[seen]], axis=1).tolist(),
        "count": len(ids),
        "items": int((labels != UNPLACED).sum()),
        "outliers": int((labels == OUTLIER).sum()),
        "octaves": np.bincount(np.log2(sizes).astype(int)).tolist(),
    }


def _command(space: Space, level: float) -> str:
    name = space.db.path.name
    words = ["recocluster", "configure", f"./{name}" if name.startswith("-") else name]
    words += ["--granularity", f"{level:.15g}"]
    return shlex.join(words + ([] if space.name == "content" else ["--space", space.name]))


def preview_names(
    space: Space, rows: Array, stop: dict[str, Any], known: dict[bytes, str | None]
) -> dict[int, str | None]:
    """What the distance says of a preview's largest clusters. `known` spares it repeats."""
    if space.name != "content" or type(space.distance).describe is Distance.describe:
        return {}
    labels, names = np.array(stop["clusters"]), {}
    for cluster, _ in sorted(stop["sizes"], key=lambda pair: -pair[1])[:DESCRIBED]:
        members = np.sort(rows[labels == cluster])
        members = members[:: -(-len(members) // MEMBERS)]
        if (key := members.tobytes()) not in known:
            with answerable(space.distance):
                known[key] = space.distance.describe(space.items(members))
        names[cluster] = known[key]
    return names
