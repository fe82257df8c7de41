"""The calls that change a model's items, clusters and settings."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from recocluster import engine
from recocluster.arguments import (
    as_batch,
    as_count,
    as_ids,
    as_meta,
    as_times,
    distinct,
    naming,
)
from recocluster.clustering import Clustering
from recocluster.commit import NO_ROWS, commit, restate
from recocluster.components import Roles
from recocluster.distributed import working
from recocluster.errors import InputError, SettingsError
from recocluster.items import Shape, admit
from recocluster.ledger import Outcome
from recocluster.queries import Queries, require_live
from recocluster.results import Placed, Reclustering
from recocluster.settings import Settings
from recocluster.sources import Vectors
from recocluster.space import Space
from recocluster.store.tables import save_note


class Updates(Queries):
    def add(
        self,
        ids: Iterable[str | int],
        items: Any,
        meta: Any = None,
        at: Any = None,
        *,
        client: Any = None,
    ) -> Placed:
        """Add items, or update those whose id is there, and say where each went.

        `meta` is a dict for each item; without one, an item keeps the metadata it had. `at` is
        epoch seconds or a datetime, for all or for each, and defaults to now. With a Dask
        `client`, its workers encode and search a large batch.
        """
        ids = distinct(as_ids(ids))
        items, count = as_batch(items)
        if count != len(ids):
            raise InputError(f"there are {len(ids)} ids but {count} items")
        if not ids:
            return Placed(ids, NO_ROWS, np.empty(0, bool), np.empty(0))
        with naming(ids):
            meta, at = as_meta(meta, count), as_times(at, count)
            with self._writing():
                content = self._space("content")
                with working(content, client):
                    placed = engine.upsert(content, ids, _admit(content, items), at, meta)
                self._added(ids)
                return placed

    def _added(self, ids: list[str]) -> None:
        """Inside the transaction that adds content."""

    def remove(self, ids: Iterable[str | int]) -> None:
        """Remove items. An unknown id is an error, and then none is removed."""
        ids = distinct(as_ids(ids))
        with self._writing():
            self._remove(ids)

    def _remove(self, ids: list[str]) -> None:
        engine.remove(self._space("content"), ids)

    def recluster(
        self,
        method: Any = None,
        *,
        count: int | None = None,
        dry_run: bool = False,
        space: str | None = None,
    ) -> Reclustering:
        """Regroup all items, into `count` clusters if given. Both become the model's own.

        The method works on a copy, so that others read and write meanwhile.
        """
        given = {"count": count} | ({} if method is None else {"reclusterer": method})
        with self._reading():
            found = self._space(space)
            settings, roles = _under(found, given)
            if count is not None and count > len(found.roster):
                raise SettingsError(f"{len(found.roster)} items cannot form {count} clusters")
            if dry_run:
                return _preview(found, roles, count)
            work, head, epoch = None, found.head, found.record.epoch
            if len(found.roster) and roles.reclusterer is not None:
                work = found.clustering(True, roles)
                rows, region = work.region()
        if work is None:
            with self._writing():
                found = self._space(space)
                return _summary(found, engine.rebuild(found, _under(found, given)[0], False), {})
        proposal = work.propose(region, count)

        with self._writing():
            found = self._space(space)
            changed = found.tables.since(head.revision) if found.record.epoch == epoch else None
            if changed is None or _under(found, given)[0] != settings or not len(found.roster):
                return self.recluster(method, count=count, space=space)  # now inside the write
            restate(found, settings=settings)
            work, written = engine.begin(found), changed[0]
            kept, late = ~np.isin(rows, written), written[found.roster.holds(written)]
            work.adopt(rows[kept], proposal.labels[kept], True, late if len(late) else None)
            return _summary(found, commit(found, work, NO_ROWS), proposal.report)

    def configure(self, *, space: str | None = None, **settings: Any) -> None:
        """Change settings, and cluster the items anew under them. Cluster ids last."""
        if {"granularity", "membership", "reclusterer"} & settings.keys():
            settings = {"count": None} | settings
        with self._writing():
            found = self._space(space)
            old = found.record.settings
            if settings.get("distance", True) is None and found.record.shape:
                settings["distance"] = found.record.shape.default_distance()
            fields = self._cast.read(settings)
            new = old.changed(**fields)
            # A function may have changed under its old name.
            handed = fields.get("distance") is not None and fields["distance"].package is None
            if handed or new.changed(auto_recluster=old.auto_recluster) != old:
                engine.rebuild(found, new, handed)
            else:
                restate(found, settings=new)

    def rebuild(self, *, space: str | None = None) -> None:
        """Fit, encode and cluster every item anew, with the plugins as they are now."""
        with self._writing():
            found = self._space(space)
            engine.rebuild(found, found.record.settings, True)

    def rename(self, cluster: int, name: str | None, *, space: str | None = None) -> None:
        """Give a cluster a name that follows its id; None goes back to the computed label."""
        cluster = as_count(cluster, "a cluster's id")
        if not isinstance(name, str | None) or (name and not name.isprintable()):
            raise InputError(f"a cluster's name must be printable text, not {name!r}")
        with self._writing():
            found = self._space(space)
            require_live(found, cluster)
            found.tables.rename(cluster, name or None)

    def trim_changes(self, upto: int | None = None, *, space: str | None = None) -> None:
        """Delete the change log up to and including a cursor, or all of it."""
        with self._writing():
            found = self._space(space)
            found.log.trim(found.head.cursor if upto is None else as_count(upto, "upto"))

    def note(self, key: str, value: Any) -> None:
        """Keep a small JSON value beside the model, in `notes`."""
        with self._writing():
            save_note(self._db, key, value)


def _admit(content: Space, items: Any) -> Any:
    """Bring items to the model's shape. The first batch decides it, and with it the distance."""
    record = content.record
    takes_vectors = content.distance.takes_vectors if record.settings.distance else None
    items, shape = admit(items, record.shape, takes_vectors)
    if record.shape is None:
        settings = record.settings
        if settings.distance is None:
            settings = settings.changed(**content.cast.read({"distance": shape.default_distance()}))
        restate(content, settings=settings, shape=shape)
    elif shape != record.shape:
        _widen(content, shape)
    return items


def _widen(content: Space, shape: Shape) -> None:
    """float64 has come to a model of float32: every stored vector becomes float64."""
    assert isinstance(content.source, Vectors)
    content.source.widen(content.roster.top)
    restate(content, shape=shape, epoch=content.record.epoch + 1)
    content.drop_saved_graph()


def _under(space: Space, given: dict[str, Any]) -> tuple[Settings, Roles]:
    """The space's settings and fitted components, with another reclusterer."""
    settings = space.record.settings.changed(**space.cast.read(given))
    roles = space.cast.roles(settings)
    return settings, roles._replace(
        distance=space.distance, threshold=space.fitted(roles.threshold)
    )


def _preview(space: Space, roles: Roles, count: int | None) -> Reclustering:
    if not len(space.roster):
        return Reclustering(0, 0, {})
    work, report = space.clustering(True, roles), {}
    if roles.reclusterer is None:
        work.place_anew()
    else:
        report = work.recluster(count)
    sizes, moved = tried(work)
    return Reclustering(len(sizes), moved, report)


def tried(work: Clustering) -> tuple[list[int], int]:
    """The cluster sizes that a dry run gives, and how many items it would move."""
    outcome = work.draft.settle(NO_ROWS)
    sizes = np.bincount(work.draft.labels[work.draft.labels >= 0])
    return sizes[sizes > 0].tolist(), len(outcome.rows)


def _summary(space: Space, outcome: Outcome | None, report: dict[str, Any]) -> Reclustering:
    return Reclustering(space.roster.cluster_count(), len(outcome.rows) if outcome else 0, report)
