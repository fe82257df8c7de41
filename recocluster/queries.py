"""The calls that read a model."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from recocluster import values
from recocluster.arguments import as_batch, as_count, as_id, as_ids
from recocluster.clustering import answerable
from recocluster.components import OUTLIER
from recocluster.distributed import working
from recocluster.errors import InputError, NotFoundError
from recocluster.handle import Handle
from recocluster.items import admit
from recocluster.kernels import spans
from recocluster.labelling import labels_of, titles
from recocluster.points import Array, Points
from recocluster.results import Change, Cluster, Match, Member, Placed, Results
from recocluster.space import Space
from recocluster.store.tables import notes

Where = Mapping[str, Any] | None


class Queries(Handle):
    def __len__(self) -> int:
        with self._reading():
            return len(self._space().roster)

    def __bool__(self) -> bool:
        return True

    def __contains__(self, id_: object) -> bool:
        with self._reading(), suppress(InputError):
            return as_id(id_) in self._space().roster.rows
        return False

    def labels(self, ids: Iterable[str | int], *, space: str | None = None) -> Array:
        """Each item's cluster, or -1 for an outlier."""
        ids = as_ids(ids)
        with self._reading():
            roster = self._space(space).roster
            return roster.labels[roster.locate(ids)]

    def items(self, ids: Iterable[str | int]) -> Any:
        """The items as they were given: an array of vectors, or a list."""
        ids = as_ids(ids)
        with self._reading():
            content = self._space("content")
            return content.items(content.roster.locate(ids))

    def meta(self, ids: Iterable[str | int]) -> list[dict[str, Any]]:
        """Each item's metadata; empty for an id that `add` has not stored."""
        ids = as_ids(ids)
        with self._reading():
            return self._space("content").meta(ids)

    def titles(self, ids: Iterable[str | int]) -> list[str | None]:
        """A readable name for each item, from its metadata, record or text, if it has one."""
        ids = as_ids(ids)
        with self._reading():
            return titles(self._space("content"), ids)

    def assign(self, items: Any, *, client: Any = None) -> Placed:
        """Where each item would go if it were added alone, or -1. Writes nothing.

        With a Dask `client`, its workers encode and search a large batch.
        """
        items, count = as_batch(items)
        with self._reading():
            content = self._space("content")
            if not count or not len(content.roster):
                clusters, distances = np.full(count, OUTLIER), np.full(count, np.inf)
            else:
                with working(content, client):
                    work = content.clustering()
                    if content.workers:
                        content.workers.take_over(work.graph, count)
                    clusters, distances, _ = work.assign(_encode(content, items))
                content.placer = work.placer
            return Placed(None, clusters, clusters == OUTLIER, distances)

    def similar(
        self,
        id: str | int,
        k: int = 10,
        *,
        exclude: Iterable[str | int] = (),
        where: Where = None,
        space: str | None = None,
    ) -> Results[Match]:
        """The k items nearest to a stored one, itself left out."""
        id_, k = as_id(id), as_count(k, "k")
        with self._reading():
            found = self._space(space)
            row = found.roster.row(id_)
            if row is None:
                raise NotFoundError(f"item {id_!r} is not in the model")
            graph, allowed = found.graph, self._allowed(found, exclude, where)
            rows, distances = graph.neighbours[row], graph.distances[row]
            if allowed is not None:
                kept = (rows >= 0) & allowed[rows]
                rows, distances = rows[kept], distances[kept]
            if k and (k > len(rows) or rows[k - 1] < 0):
                rows, distances = _nearest(found, graph.points[row : row + 1], k + 1, allowed)
                rows, distances = rows[rows != row], distances[rows != row]
            return _matches(found, rows[:k], distances[:k])

    def search(
        self, item: Any, k: int = 10, *, exclude: Iterable[str | int] = (), where: Where = None
    ) -> Results[Match]:
        """The k items nearest to one that is not stored, such as a free-text query."""
        k = as_count(k, "k")
        with self._reading():
            content = self._space("content")
            if not k or not len(content.roster):
                return Results((), Match)
            query = _encode(content, item if hasattr(item, "tocsr") else [item])
            allowed = self._allowed(content, exclude, where)
            return _matches(content, *_nearest(content, query, k, allowed))

    def _allowed(self, space: Space, exclude: Any, where: Where) -> Array | None:
        """A mask of the rows that an answer may hold, or None for all. Metadata is content's."""
        excluded = as_ids(exclude, "exclude") if type(exclude) is not tuple or exclude else []
        if not excluded and not where:
            return None
        roster, allowed = space.roster, space.graph.alive.copy()
        if where:
            content = self._space("content")
            mask = content.filters.mask(where, content.roster, content.head.revision)
            if space is not content:
                rows = roster.find(content.roster.ids[np.flatnonzero(mask)].tolist())
                mask = np.zeros(len(allowed), bool)
                mask[rows[rows >= 0]] = True
            allowed &= mask[: len(allowed)]
        rows = roster.find(excluded)
        allowed[rows[rows >= 0]] = False
        return allowed

    def clusters(self, *, space: str | None = None) -> Results[Cluster]:
        """Every cluster, the largest first."""
        with self._reading():
            found = self._space(space)
            live = found.tables.live()
            labels = labels_of(found, self._space("content"), live)
        rows = zip(live, labels, strict=True)
        return Results((Cluster(c[0], c[1], c[3], label) for c, label in rows), Cluster)

    def members(self, cluster: int, *, space: str | None = None) -> Results[Member]:
        """A cluster's items; for -1, the outliers."""
        cluster = as_count(cluster, "a cluster's id", OUTLIER)
        with self._reading():
            found = self._space(space)
            if cluster != OUTLIER:
                require_live(found, cluster)
            return _members(found, np.flatnonzero(found.roster.labels == cluster))

    def export(self, *, space: str | None = None) -> Results[Member]:
        """Every item with its cluster, time and metadata, as of one commit. Needs no plugin."""
        with self._reading():
            found = self._space(space)
            return _members(found, found.roster.live())

    def resolve(self, cluster: int, *, space: str | None = None) -> int | None:
        """The live cluster that an id stands for now, or None if there is none."""
        cluster = as_count(cluster, "a cluster's id", OUTLIER)
        with self._reading():
            return heir_of(self._space(space), cluster)

    def changes(
        self, since: int | None = 0, limit: int | None = None, *, space: str | None = None
    ) -> Results[Change]:
        """What happened after the change whose cursor is `since`, oldest first."""
        since = as_count(since or 0, "since")
        limit = None if limit is None else as_count(limit, "limit")
        with self._reading():
            found = self._space(space)
            latest = found.head.cursor
            if since > latest:
                raise NotFoundError(f"the cursor {since} lies after the latest change, {latest}")
            if since < (trimmed := found.log.trimmed(latest)):
                raise NotFoundError(
                    f"the change log is trimmed up to {trimmed}, past the cursor {since}: "
                    "start again from an export, and the cursor that info gives with it"
                )
            return Results(islice(found.log.read(since), limit), Change)

    @property
    def notes(self) -> dict[str, Any]:
        """Small JSON values that an application keeps beside the model."""
        with self._reading():
            return notes(self._db)


def heir_of(space: Space, cluster: int | None) -> int | None:
    while cluster is not None and (found := space.tables.cluster(cluster)):
        size, heir = found
        if size:
            return cluster
        cluster = heir
    return None


def require_live(space: Space, cluster: int) -> None:
    if (heir := heir_of(space, cluster)) != cluster:
        fate = "is not in the model" if heir is None else f"has merged into {heir}"
        raise NotFoundError(f"cluster {cluster} {fate}")


def _encode(content: Space, items: Any) -> Points:
    return content.encode(admit(items, content.record.shape, True, widen=False)[0])


def _nearest(space: Space, query: Points, k: int, allowed: Array | None) -> tuple[Array, Array]:
    graph = space.graph
    with answerable(space.distance):
        rows, distances = graph.nearest(query, min(k, graph.size), allowed)
    return rows[0][rows[0] >= 0], distances[0][rows[0] >= 0]


def _matches(space: Space, rows: Array, distances: Array) -> Results[Match]:
    roster = space.roster
    columns = roster.ids[rows].tolist(), distances.tolist(), roster.labels[rows].tolist()
    return Results(map(Match, *columns), Match)


def _members(space: Space, rows: Array) -> Results[Member]:
    members: Results[Member] = Results((), Member)
    for span in spans(len(rows), 50_000):
        ids, clusters, times, metas = zip(*space.tables.details(rows[span]), strict=True)
        members += map(Member, ids, clusters, times, values.load([m or "{}" for m in metas]))
    return members
