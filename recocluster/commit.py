"""Writes a call's net effect to the file: items, clusters, the change log and the journal."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from recocluster.clustering import Clustering
from recocluster.components import UNPLACED
from recocluster.ledger import Outcome
from recocluster.points import Array
from recocluster.settings import is_bare_function
from recocluster.space import Space
from recocluster.store.changelog import Run
from recocluster.store.tables import Head

PROBES = 8
NO_ROWS = np.empty(0, np.int64)


class Batch(NamedTuple):
    """The items of an upsert."""

    rows: Array
    ids: list[str]
    is_known: Array
    at: Sequence[float]
    meta: Sequence[str | None] | None


def restate(space: Space, **fields: Any) -> None:
    """Change the space's record."""
    space.edits += 1
    space.use(space.record.changed(**fields))
    space.tables.save_record(space.record.model_dump_json())
    head = space.head._replace(revision=space.head.revision + 1, version=space.head.version + 1)
    space.tables.advance(head, NO_ROWS, NO_ROWS)
    space.advance(head)


def commit(space: Space, work: Clustering, written: Array, batch: Batch | None = None) -> Outcome:
    """`written` rows got the items of `batch`, or were removed if there is none."""
    roster, tables, head = space.roster, space.tables, space.head
    outcome = work.draft.settle(written)
    moved, removed = outcome.rows[~outcome.written], NO_ROWS if batch else written
    cursor = space.log.append(head.cursor, time.time(), _runs(space, outcome, batch))
    if batch:
        tables.write_items(batch.rows, batch.ids, roster.labels[batch.rows], batch.at, batch.meta)
    elif len(removed):
        tables.delete_items(removed)
        roster.drop(removed)
    if len(moved):
        tables.move_items(moved, roster.labels[moved])
    _write_clusters(space, work, outcome)

    head = Head(
        revision=head.revision + 1,
        version=head.version,
        cursor=cursor,
        next_cluster=head.next_cluster + len(outcome.parents),
        writes=head.writes + len(written) - len(removed),
        unsettled=head.unsettled + len(written) if work.regrouped is None else 0,
    )
    tables.advance(head, batch.rows if batch else written, moved)
    space.advance(head)
    space.placer = None if outcome.renamed else work.placer
    _renew_probes(space, written)
    # Saving stalls a call, which matters most where the call is small.
    if space.worth_saving(8 if 256 * len(written) >= len(roster) else 100):
        space.save_graph()
    return outcome


def _runs(space: Space, outcome: Outcome, batch: Batch | None) -> list[Run]:
    """Clusters appear before items enter them, and retire once they are empty."""
    ids, labels = space.roster.ids, space.roster.labels
    rows, before, written = outcome.rows, outcome.before, outcome.written
    runs = _cluster_runs(outcome.parents, "founded", "split")

    def run(kind: str, rows: Array, clusters: Array, others: Array | None = None) -> None:
        if len(rows):
            previous = None if others is None else others.tolist()
            runs.append(Run(kind, clusters.tolist(), ids[rows].tolist(), previous))

    if not written.all():
        run("moved", rows[~written], outcome.after[~written], before[~written])
    if batch is None:
        run("removed", rows[written], before[written])
    else:
        added, updated = batch.rows[~batch.is_known], batch.rows[batch.is_known]
        run("added", added, labels[added])
        if len(updated):
            previous = dict(zip(rows[written].tolist(), before[written].tolist(), strict=True))
            others = map(previous.get, updated.tolist(), labels[updated].tolist())
            run("updated", updated, labels[updated], np.array(list(others)))
    return runs + _cluster_runs(outcome.heirs, "retired", "merged")


def _cluster_runs(kin: dict[int, int | None], alone: str, related: str) -> list[Run]:
    pairs = {cluster: other for cluster, other in kin.items() if other is not None}
    runs = [
        Run(alone, [cluster for cluster in kin if cluster not in pairs]),
        Run(related, list(pairs), None, list(pairs.values())),
    ]
    return [run for run in runs if run.clusters]


def _write_clusters(space: Space, work: Clustering, outcome: Outcome) -> None:
    roster, sizes = space.roster, dict(outcome.sizes)
    seen = [] if work.regrouped is None else _clusters_in(roster.labels[work.regrouped])
    sizes |= {cluster: roster.sizes[cluster] for cluster in seen if cluster not in sizes}
    growth = {cluster: size - roster.sizes.get(cluster, 0) for cluster, size in sizes.items()}
    # A representative is chosen anew when it leaves or changes, and as its cluster doubles.
    vacant = {c for c, size in sizes.items() if size.bit_length() > (size - growth[c]).bit_length()}
    if (outcome.before >= 0).any():
        touched = set(outcome.rows[outcome.before >= 0].tolist())
        held = space.tables.representatives(_clusters_in(outcome.before))
        vacant |= {cluster for cluster, row in held if row in touched and sizes[cluster]}
    roster.resize(sizes)
    elected = _elect(space, work, outcome, sorted(vacant | set(seen)))
    space.tables.write_clusters(
        [
            list(sizes),
            list(sizes.values()),
            [max(abs(gain), 1) for gain in growth.values()],
            list(map(elected.get, sizes)),
            list(map(outcome.heirs.get, sizes)),
        ]
    )
    if seen:
        space.tables.settle_clusters(seen)


def _clusters_in(labels: Array) -> list[int]:
    return np.unique(labels[labels >= 0]).tolist()


def _elect(space: Space, work: Clustering, outcome: Outcome, clusters: list[int]) -> dict[int, int]:
    """For each cluster, the member whose neighbours are nearest."""
    if not clusters:
        return {}
    labels = space.roster.labels
    places = np.full(work.draft.next_cluster + len(outcome.parents) - UNPLACED, -1)
    places[clusters] = np.arange(len(clusters))
    all_new = all(cluster in outcome.parents for cluster in clusters)
    rows = (
        outcome.rows[places[outcome.after] >= 0] if all_new else np.flatnonzero(places[labels] >= 0)
    )
    width = min(work.graph.neighbours.shape[1] // 2, max(work.graph.size - 1, 1))
    spread, groups = work.graph.distances[rows, width - 1], places[labels[rows]]
    least = np.full(len(clusters), np.inf)
    np.minimum.at(least, groups, spread)
    best = np.flatnonzero(spread == least[groups])[::-1]
    return dict(zip(labels[rows[best]].tolist(), rows[best].tolist(), strict=True))


def _renew_probes(space: Space, written: Array) -> None:
    """A bare function is known by its distances between a few stored items."""
    record, distance = space.record, space.distance
    if not is_bare_function(record.settings.distance, distance):
        return
    probed = [row for a, b, _ in record.probes for row in (a, b)]
    if len(record.probes) < PROBES or np.isin(probed, written).any():
        rows = space.roster.live()[: PROBES + 1]
        found = space.measure(distance, rows[:-1], rows[1:]).tolist() if len(rows) > 1 else []
        restate(space, probes=list(zip(rows[:-1].tolist(), rows[1:].tolist(), found, strict=True)))
