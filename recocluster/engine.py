"""The writes to a space. Each changes memory, then hands the net effect to `commit`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from recocluster.arguments import naming
from recocluster.clustering import Clustering, answerable
from recocluster.commit import Batch, commit, restate
from recocluster.components import UNPLACED
from recocluster.ledger import Outcome
from recocluster.points import Array
from recocluster.results import Placed
from recocluster.settings import Choice, Settings, same_choice
from recocluster.sources import pick
from recocluster.space import Space
from recocluster.store import arrays

# A call reclusters by itself at most about this many items, so that no small call stalls.
REGION = 8192
REGION_PER_ITEM = 256


def begin(space: Space) -> Clustering:
    """From here on memory runs ahead of the file, and a failure must drop it."""
    space.cast.require_current(space.record.settings, space.roles)
    work = space.clustering()
    space.edits += 1
    return work


def upsert(
    space: Space,
    ids: list[str],
    items: Any,
    at: Sequence[float] | float,
    meta: Sequence[str | None] | None = None,
) -> Placed:
    """Add or update distinct ids. An item that is given again unchanged stays where it is."""
    roster = space.roster
    rows = roster.find(ids)
    is_known, fresh = rows >= 0, np.arange(len(ids))
    if known := is_known.any():
        positions = np.flatnonzero(is_known)
        same = space.source.holds(rows[positions], pick(items, positions))
        fresh = np.delete(fresh, positions[same])
    arriving = pick(items, fresh)
    with naming(pick(ids, fresh)):
        refit = len(fresh) > 0 and _outgrown(space, arriving)
        points = None if refit or not len(fresh) else space.encode(arriving)

    work = begin(space)
    updated = rows[fresh][is_known[fresh]] if known else rows[:0]
    rows[~is_known] = roster.enter(pick(ids, np.flatnonzero(~is_known)))
    work.draft.labels = roster.labels
    written, distances = pick(rows, fresh), np.empty(len(rows))
    space.source.write(written, arriving)
    if refit:
        work, distances[fresh] = _arrive_with_refit(space, work, written)
    elif points is not None:
        if len(updated):
            with space.searching():
                work.take_out(updated)
        space.insert(work.graph, written, points)
        work.draft.labels = roster.labels
        distances[fresh] = _arrive(space, work, written)
    if len(fresh) < len(rows):
        kept = np.delete(np.arange(len(rows)), fresh)
        distances[kept] = work.graph.distances[rows[kept], 0]

    first_new = space.head.next_cluster
    commit(space, work, written, Batch(rows, ids, is_known, at, meta))
    clusters = roster.labels[rows]
    return Placed(ids, clusters, clusters >= first_new, distances)


def _arrive(space: Space, work: Clustering, rows: Array) -> Array:
    """Cluster rows that have just entered the graph. Returns their distances."""
    alone = len(rows) == work.graph.size and work.leans_on_reclusterer(space.record.settings)
    if alone or _threshold_outgrown(space, len(rows)):
        return _cluster_anew(space, work, len(rows))[rows]
    distances = work.place(rows)
    _recluster_if_due(space, work, len(rows))
    return distances


def _arrive_with_refit(space: Space, work: Clustering, rows: Array) -> tuple[Clustering, Array]:
    work.draft.relabel(rows, UNPLACED)
    work = _encode_anew(space, work, np.union1d(space.roster.live(), rows), len(rows))
    if not work.leans_on_reclusterer(space.record.settings):
        return work, _cluster_anew(space, work, len(rows))[rows]
    distances = work.place(rows)
    work.recluster(space.record.settings.count)
    return work, distances


def remove(space: Space, ids: list[str]) -> None:
    """Remove distinct ids, all of which must be there."""
    rows = space.roster.locate(ids)
    if len(rows):
        work = begin(space)
        with space.searching():
            work.take_out(rows)
        space.source.erase(rows)
        _recluster_if_due(space, work, len(rows))
        commit(space, work, rows)


def rebuild(space: Space, settings: Settings, encode: bool) -> Outcome | None:
    """Cluster every item anew under these settings, encoding it anew too if asked."""
    roles = space.cast.roles(settings)
    current = {
        role: Choice.of(component)
        for role, component in roles._asdict().items()
        if getattr(settings, role)
    }
    record, settings = space.record, settings.changed(**current)
    same_distance = same_choice(settings.distance, record.settings.distance)
    encode |= settings.distance != record.settings.distance
    encode |= settings.neighbours != record.settings.neighbours
    fits = {role: fit for role, fit in record.fits.items() if role == "distance" and same_distance}
    restate(space, settings=settings, fits=fits, probes=[] if encode else record.probes)
    rows = space.roster.live()
    if not len(rows):
        restate(space, epoch=record.epoch + 1)
        return None
    if encode:
        space.empty_graph()  # the old one is of no use, and may need a distance that is gone
    work = begin(space)
    if encode:
        work = _encode_anew(space, work, rows, 0)
    _cluster_anew(space, work, 0)
    return commit(space, work, rows[:0])


def _outgrown(space: Space, arriving: Any) -> bool:
    distance = space.distance
    if not distance.fitted or "distance" not in space.record.fits:
        return distance.fitted
    fitted_on, writes = space.record.fits["distance"]
    with answerable(distance):
        return distance.outgrown(arriving, fitted_on, space.head.writes + len(arriving) - writes)


def _threshold_outgrown(space: Space, arriving: int) -> bool:
    fitted_on, writes = space.record.fits.get("threshold", (0, 0))
    return space.roles.threshold.fitted and 2 * (space.head.writes + arriving - writes) >= fitted_on


def _fit(space: Space, component: Any, data: Any, size: int, arriving: int) -> dict[str, Any]:
    """Fit and store a component. Returns the record's new fits."""
    with answerable(component):
        arrays.save(space.db, space.shelf(component.role), component.fit(data))
    return space.record.fits | {component.role: (size, space.head.writes + arriving)}


def _encode_anew(space: Space, work: Clustering, rows: Array, arriving: int) -> Clustering:
    """Fit the distance to these rows, and build their graph. Old and new encodings never mix."""
    fits, items = space.record.fits, space.items(rows)
    with naming(space.roster.ids[rows]):
        if space.distance.fitted:
            fits = _fit(space, space.distance, items, len(rows), arriving)
        restate(space, fits=fits, epoch=space.record.epoch + 1)
        points = space.encode(items)
    space.drop_saved_graph()
    graph = space.empty_graph()
    space.insert(graph, rows, points)
    work.draft.labels = space.roster.labels
    if space.roles.threshold.fitted:
        restate(space, fits={"distance": fits["distance"]} if "distance" in fits else {})
    work = Clustering(space.roles, graph, work.draft, work.granularity)
    _fit_threshold(space, work, arriving)
    return work


def _fit_threshold(space: Space, work: Clustering, arriving: int) -> None:
    if _threshold_outgrown(space, arriving):
        size = work.graph.size
        restate(space, fits=_fit(space, work.roles.threshold, work.view(), size, arriving))
        work.roles = space.roles


def _cluster_anew(space: Space, work: Clustering, arriving: int) -> Array:
    _fit_threshold(space, work, arriving)
    return work.cluster_anew(space.record.settings)


def _recluster_if_due(space: Space, work: Clustering, changed: int) -> None:
    reclusterer, settings = work.roles.reclusterer, space.record.settings
    if reclusterer is None or not settings.auto_recluster:
        return
    budget = max(REGION, REGION_PER_ITEM * changed)
    whole = work.graph.size <= budget or not reclusterer.regional or settings.count is not None
    with answerable(reclusterer):
        due = reclusterer.due(space.head.unsettled + changed, work.graph.size if whole else budget)
    if due:
        region = None if whole else work.around(space.tables.unsettled_clusters(), budget)
        work.recluster(settings.count, region)
