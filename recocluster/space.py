"""A space as a handle sees it: what the file holds, loaded when needed and kept up to date."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import ValidationError

from recocluster import values
from recocluster.arguments import naming
from recocluster.clustering import Clustering, answerable
from recocluster.components import Distance, Placer, Roles
from recocluster.errors import PluginError, SettingsError, StoreError
from recocluster.filters import Filters
from recocluster.points import Array, Points, flatten, put, unflatten
from recocluster.roster import Roster
from recocluster.search import NeighbourGraph
from recocluster.settings import Cast, Record, is_bare_function
from recocluster.sources import Source, Vectors, content_source
from recocluster.store import arrays
from recocluster.store.changelog import ChangeLog
from recocluster.store.database import Database
from recocluster.store.tables import Head, Tables

if TYPE_CHECKING:
    from recocluster.distributed.workers import Workers

logger = logging.getLogger("recocluster")

LAYOUT = 1  # of a saved graph; raise it when the arrays change, and older ones are rebuilt
SAVE_BYTES_PER_SECOND = 200e6
WORTH_SAVING = 0.25  # seconds of search that the next opening would have to repeat


class Space:
    """A distance, its neighbour graph and its assignments. Use it inside a read or a write."""

    def __init__(
        self,
        db: Database,
        name: str,
        cast: Cast,
        defaults: Mapping[str, Any] | None = None,
        source: Source | None = None,
    ) -> None:
        self.db, self.name, self.cast = db, name, cast
        self.tables, self.log = Tables(db, name), ChangeLog(db, name)
        self.filters = Filters(self.tables)
        self.head = Head()
        self.edits = 0  # rises before memory runs ahead of the file
        self.placer: Placer | None = None
        self.unsaved = 0.0  # seconds of search since the graph was saved
        self.damaged = False
        self.workers: Workers | None = None  # during a call that was given a Dask client
        self._defaults, self._source = defaults or {}, source
        self._roster: Roster | None = None
        self._graph: NeighbourGraph | None = None
        self._roster_at = self._graph_at = self._saved_at = 0

    def sync(self) -> None:
        """Notice what others have committed."""
        head = self.tables.head()
        if head == self.head:
            return
        if head.revision < self.head.revision:
            self._roster = self._graph = None
        if head.version != self.head.version and "record" in vars(self):
            self.use(self._stored_record())
        self.head, self.placer = head, None

    def advance(self, head: Head) -> None:
        """Memory already holds what this commit of our own wrote."""
        if self._roster_at == self.head.revision:
            self._roster_at = head.revision
        if self._graph_at == self.head.revision:
            self._graph_at = head.revision
        self.head = head

    @cached_property
    def record(self) -> Record:
        return self._stored_record()

    def _stored_record(self) -> Record:
        text = self.tables.record()
        if text is None:
            return Record(settings=self.cast.defaults(self._defaults))
        try:
            return Record.model_validate_json(text)
        except ValidationError as error:
            raise StoreError(f"{self.db.path}: the settings are damaged") from error

    def use(self, record: Record) -> None:
        """Go by another record, dropping what it outdates."""
        old, stale = self.record, ["source"]
        if (record.epoch, record.settings.distance) != (old.epoch, old.settings.distance):
            self._graph = None
            stale += ["distance", "roles"]
        if (record.settings, record.fits) != (old.settings, old.fits):
            stale += ["roles"]
        if "roles" in stale:
            self.placer = None
        for name in stale:
            vars(self).pop(name, None)
        self.record = record

    @cached_property
    def source(self) -> Source:
        return self._source or content_source(self.db, self.record.shape)

    def shelf(self, what: str) -> str:
        return f"{self.name}/{what}"

    def fitted(self, component: Any) -> Any:
        if component is None or component.role not in self.record.fits:
            return component
        return component.with_state(arrays.load(self.db, self.shelf(component.role)))

    @cached_property
    def distance(self) -> Distance:
        choice = self.record.settings.distance
        distance = self.fitted(self.cast.component("distance", choice))
        if self.record.probes and is_bare_function(choice, distance):
            a, b, stored = map(np.array, zip(*self.record.probes, strict=True))
            if not np.allclose(self.measure(distance, a, b), stored, rtol=1e-5, atol=0):
                raise SettingsError(
                    f"the function {distance.name!r} gives other distances than the one that built "
                    "the model: open it with no distance, and use configure to change it"
                )
        return distance

    @cached_property
    def roles(self) -> Roles:
        roles = self.cast.roles(self.record.settings)
        return roles._replace(distance=self.distance, threshold=self.fitted(roles.threshold))

    def items(self, rows: Array) -> Any:
        return self.source.read(rows, self.roster.ids[rows].tolist())

    def meta(self, ids: list[str]) -> list[dict[str, Any]]:
        rows = self.roster.find(ids)
        found = (meta for *_, meta in self.tables.details(rows[rows >= 0]))
        return values.load([(row >= 0 and next(found)) or "{}" for row in rows.tolist()])

    def encode(self, items: Any, distance: Distance | None = None) -> Points:
        distance = distance or self.distance
        with answerable(distance):
            workers = self.workers
            points = workers.encode(distance, items) if workers else distance.encode(items)
            if len(points) != len(items):
                raise PluginError(f"the distance {distance.name!r} did not encode each item once")
        return points

    def points(self, rows: Array, distance: Distance | None = None) -> Points:
        """Stored items, encoded afresh."""
        with naming(self.roster.ids[rows]):
            return self.encode(self.items(rows), distance)

    def measure(self, distance: Distance, a: Array, b: Array) -> Array:
        """The distances between stored items, without the graph."""
        left, right, pairs = self.points(a, distance), self.points(b, distance), np.arange(len(a))
        with answerable(distance):
            return distance.pairs(left, pairs, right, pairs)

    @property
    def roster(self) -> Roster:
        roster = self._roster
        if roster is None or self._roster_at != self.head.revision:
            self._roster = None  # an interrupted update must not be used
            changed = None if roster is None else self.tables.since(self._roster_at)
            if roster is None or changed is None:
                roster, stale = Roster(), None
            else:
                stale = np.union1d(*changed)
            roster.refresh(np.empty(0, int) if stale is None else stale, *self.tables.roster(stale))
            self._roster, self._roster_at = roster, self.head.revision
        return roster

    @property
    def graph(self) -> NeighbourGraph:
        graph = self._graph
        if graph is None or self._graph_at != self.head.revision:
            self._graph = None
            changed = None if graph is None else self.tables.since(self._graph_at)
            with answerable(self.distance):
                graph, written = (graph, changed[0]) if graph and changed else self._load_graph()
            gone = written[written < len(graph.alive)]
            came = written[self.roster.holds(written)]
            with self.searching():
                graph.remove(gone[graph.alive[gone]])
            if len(came):
                self.insert(graph, came, self.points(came))
            self._graph, self._graph_at = graph, self.head.revision
        return graph

    def empty_graph(self) -> NeighbourGraph:
        """Start the graph anew, for the caller to fill."""
        self._graph = NeighbourGraph(self.distance, self.record.settings.neighbours)
        self._graph_at, self.unsaved = self.head.revision, 0.0
        return self._graph

    def insert(self, graph: NeighbourGraph, rows: Array, points: Points) -> None:
        if self.workers:
            self.workers.take_over(graph, len(rows))
        with self.searching():
            graph.insert(rows, points)
        self.roster.reserve(len(graph.alive))

    @contextmanager
    def searching(self) -> Iterator[None]:
        start = time.perf_counter()
        with answerable(self.distance):
            yield
        self.unsaved += time.perf_counter() - start

    def _load_graph(self) -> tuple[NeighbourGraph, Array]:
        """The saved graph, or else an empty one, with the rows written since."""
        self.unsaved = 0.0
        try:
            saved = self._saved_graph()
        except (arrays.DamagedError, LookupError) as error:  # or saved by an index that has changed
            logger.warning("the saved graph is unusable (%s); it is rebuilt from the items", error)
            saved, self.damaged = None, True
        width = self.record.settings.neighbours
        return saved or (NeighbourGraph(self.distance, width), self.roster.live())

    def _saved_graph(self) -> tuple[NeighbourGraph, Array] | None:
        state = arrays.load(self.db, self.shelf("graph"))
        usable = state and state["stamp"][0] == self.record.epoch and state["stamp"][2] == LAYOUT
        changed = self.tables.since(int(state["stamp"][1])) if usable else None
        kept = np.flatnonzero(state["alive"]) if changed else np.empty(0, int)
        kept = kept[self.roster.holds(kept)]
        if not changed or not len(kept):
            return None
        self._saved_at = int(state["stamp"][1])
        if any(name.startswith("points") for name in state):
            points = unflatten(state)
        else:
            rows = _with_stand_ins(kept, len(state["alive"]))
            points = self.points(rows)
            if not isinstance(points, np.ndarray):
                points = put(None, np.arange(len(rows)), points)
        return NeighbourGraph.restore(self.distance, points, state), changed[0]

    def worth_saving(self, patience: float) -> bool:
        """Whether the search that saving would spare is `patience` times the cost of saving."""
        graph = self._graph
        if graph is None or not graph.size or self._graph_at != self.head.revision:
            return False
        cost = 12 * graph.neighbours.shape[1] * graph.size / SAVE_BYTES_PER_SECOND
        return self.damaged or self.unsaved > max(WORTH_SAVING, patience * cost)

    def save_graph(self) -> None:
        graph = self.graph
        state = graph.state()
        if not isinstance(self.source, Vectors):  # which are quicker to encode than to store twice
            points = flatten(graph.points[_with_stand_ins(graph.rows(), len(state["alive"]))])
            if not any(array.dtype.hasobject for array in points.values()):
                state |= points
        state["stamp"] = np.array([self.record.epoch, self.head.revision, LAYOUT])
        arrays.save(self.db, self.shelf("graph"), state)
        self.tables.trim_journal(self._saved_at)  # handles that lag a little still catch up
        self._saved_at, self.unsaved, self.damaged = self.head.revision, 0.0, False

    def drop_saved_graph(self) -> None:
        arrays.clear(self.db, self.shelf("graph"))
        self.tables.trim_journal(self.head.revision)

    def clustering(self, dry_run: bool = False, roles: Roles | None = None) -> Clustering:
        """The components at work on the labels, or on a copy of them."""
        graph, granularity = self.graph, self.record.settings.granularity
        self.roster.reserve(len(graph.alive))
        draft = self.roster.draft(self.head.next_cluster, dry_run)
        placer = None if dry_run or roles else self.placer
        return Clustering(roles or self.roles, graph, draft, granularity, placer)


def _with_stand_ins(live: Array, count: int) -> Array:
    """Rows 0 to `count`, with a live one in place of each whose item has left."""
    rows = np.full(count, live[0])
    rows[live] = live
    return rows
