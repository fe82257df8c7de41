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
JOURNAL_SECONDS = 1e-6  # to read a slot back: only saving the graph lets the journal be trimmed
NO_ROWS = np.empty(0, np.int64)


class Batch(NamedTuple):
    """The items of an upsert."""

    rows: Array
    ids: list[str]
    is_known: Array
    at: Sequence[float] | float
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
        next_cluster=outcome.founded.stop,
        writes=head.writes + len(written) - len(removed),
        unsettled=head.unsettled + len(written) if work.regrouped is None else 0,
    )
    if batch and len(batch.rows) > len(written):
        moved = np.union1d(moved, np.setdiff1d(batch.rows, written))
    tables.advance(head, written, moved)
    space.unsaved += JOURNAL_SECONDS * (100 + len(moved))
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
    runs = _cluster_runs(outcome.founded, outcome.parents, "founded", "split")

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
    merged = {cluster: heir for cluster, heir in outcome.heirs.items() if heir}
    return runs + _cluster_runs(outcome.heirs, merged, "retired", "merged")


def _cluster_runs(clusters: Any, kin: dict[int, int], alone: str, related: str) -> list[Run]:
    runs = [
        Run(alone, [cluster for cluster in clusters if cluster not in kin]),
        Run(related, list(kin), None, list(kin.values())),
    ]
    return [run for run in runs if run.clusters]


def _write_clusters(space: Space, work: Clustering, outcome: Outcome) -> None:
    roster, clusters, gains = space.roster, outcome.clusters, outcome.gains
    roster.resize(clusters, gains)
    sizes = roster.sizes[clusters]
    old = sizes - gains
    # A representative is chosen anew when it leaves or changes, and as its cluster doubles.
    vacant = clusters[(old == 0) | ((sizes >= 16) & ((sizes ^ old) > old))]
    unsettled = np.maximum(np.abs(gains), 1)
    if work.regrouped is not None:
        seen = _clusters_in(roster.labels[work.regrouped])
        vacant, clusters = np.union1d(vacant, seen), np.union1d(clusters, seen)
        unsettled = np.isin(clusters, seen, invert=True).astype(int)
        space.tables.settle_clusters(seen.tolist())
    if (left := outcome.before >= 0).any():
        held = np.array(space.tables.representatives(_clusters_in(outcome.before).tolist()))
        vacant = np.union1d(vacant, held[np.isin(held[:, 1], outcome.rows[left]), 0])
    ids, elected = clusters.tolist(), _elect(space, work, outcome, vacant)
    heirs, representatives = (list(map(kin.get, ids)) for kin in (outcome.heirs, elected))
    space.tables.write_clusters(
        [ids, roster.sizes[clusters].tolist(), unsettled.tolist(), representatives, heirs]
    )


def _clusters_in(labels: Array) -> Array:
    return np.unique(labels[labels >= 0])


def _elect(space: Space, work: Clustering, outcome: Outcome, clusters: Array) -> dict[int, int]:
    """For each of these clusters, in ascending order, the member whose neighbours are nearest."""
    if not len(clusters):
        return {}
    labels = space.roster.labels
    wanted = np.zeros(outcome.founded.stop - UNPLACED, bool)
    wanted[clusters] = True
    if clusters[0] >= outcome.founded.start:
        rows = outcome.rows[wanted[outcome.after]]
    else:
        rows = np.flatnonzero(wanted[labels])
    width = min(work.graph.neighbours.shape[1] // 2, max(work.graph.size - 1, 1))
    spread, groups = work.graph.distances[rows, width - 1], labels[rows]
    least = np.empty(len(wanted))
    least[clusters] = np.inf
    np.minimum.at(least, groups, spread)
    best = rows[spread == least[groups]][::-1]
    return dict(zip(labels[best].tolist(), best.tolist(), strict=True))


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
