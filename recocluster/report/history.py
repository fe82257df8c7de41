"""How a space's clusters came and went, as far back as its change log goes."""

from itertools import zip_longest
from typing import Any

import numpy as np

from recocluster.space import Space

GAINS = {"founded": 1, "split": 1, "merged": -1, "retired": -1}
BARS = 80
EVENTS = 20_000


def history(space: Space) -> dict[str, Any]:
    """Counts by kind in a few steps of whole writes, and the latest events themselves."""
    runs = space.log.of_clusters()
    times = np.array([at for at, *_ in runs], float)
    writes = np.cumsum(np.diff(times, prepend=times[:1]) != 0)
    total = int(writes.max(initial=-1)) + 1
    steps = min(total, BARS)
    counts, ends = {kind: np.zeros(steps, int) for kind in GAINS}, np.zeros(steps)
    for step, (at, kind, clusters, _) in zip(writes * steps // max(total, 1), runs, strict=True):
        counts[kind][step] += len(clusters)
        ends[step] = at
    gains = np.sum([gain * counts[kind] for kind, gain in GAINS.items()], axis=0)

    events: list[Any] = []
    for at, kind, clusters, others in reversed(runs):
        if len(events) >= EVENTS:
            break
        events += [[at, kind, *pair] for pair in zip_longest(clusters, others or ())]
    return {
        "times": ends.tolist(),
        "counts": {kind: column.tolist() for kind, column in counts.items()},
        # Counted back from today, since the log may have lost its beginning.
        "live": (space.roster.cluster_count() - gains.sum() + gains.cumsum()).tolist(),
        "events": events[:EVENTS],
        "total": sum(len(run[2]) for run in runs),
        "trimmed": space.log.trimmed(space.head.cursor) > 0,
    }
