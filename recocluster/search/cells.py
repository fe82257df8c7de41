"""An index for wide vectors: read the nearest few cells, as many as a measured recall asks for."""

from collections.abc import Iterator
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from recocluster.kernels import CORES, parallel, spans
from recocluster.points import Array, State
from recocluster.search import products
from recocluster.search.gaps import LINE, measure_all, merge, to_gap
from recocluster.search.index import ENOUGH, Index, Links, Nearest
from recocluster.search.lists import empty_lists
from recocluster.search.partition import Partition, cell_size
from recocluster.search.products import FEW, STORED, serial_blas

if TYPE_CHECKING:
    from recocluster.search.graph import NeighbourGraph
    from recocluster.search.minkowski import Minkowski

EXACT = 4096  # up to this many points stay in one cell
RECALL = 0.98  # the aim on the sample, which leaves room for its error and for drift
LARGE, LARGE_RECALL = 300_000, 0.97  # from this size on, the last point costs a third of the search
PROBES = 192  # the size of that sample
PART = 2048  # queries in one kernel call
AROUND = 8  # centres shortlisted around a cell, for each that a query may read
TIDY = 128  # writes between two looks at the cells' sizes


class Effort(NamedTuple):
    """How far a query looks: see `products.route`."""

    slack: float
    most: int


class CellIndex(Index):
    """Distances are always exact. Only the choice of cells is approximate, and not for `within`."""

    def __init__(self, distance: "Minkowski") -> None:
        super().__init__(distance)
        self.geometry, self.norm = distance.geometry, distance.geometry[0]
        self.partition: Any = None
        self.asking = self.joining = Effort(0.0, 1)  # to find a row's list, or also those it joins
        self.written = self.train_at = self.measure_at = self.tidy_at = 0

    def add(self, graph: "NeighbourGraph", rows: Array) -> None:
        if not self._retrained(graph, len(rows)):
            self.partition.add(graph.points, rows)
            self._maintain(graph, rows)

    def remove(self, graph: "NeighbourGraph", rows: Array) -> None:
        if not self._retrained(graph, len(rows)):
            self.partition.remove(rows)
            self._maintain(graph, rows[:0])

    def link(self, graph: "NeighbourGraph", rows: Array) -> None:
        lists = Nearest(graph.neighbours, graph.distances)
        if 2 * len(rows) > graph.size:
            rows = self.in_company(np.flatnonzero(graph.alive & (graph.distances[:, -1] > 0)))
            self._ask(graph, graph.points, rows, graph.alive, self.asking, lists)
        else:
            for part in spans(len(rows), 4 * PART):
                self._join(graph, rows[part], lists)
        if lists.rows[rows, -1].min(initial=0) < 0 and graph.size > EXACT:
            self._ask(graph, graph.points, rows[lists.rows[rows, -1] < 0], graph.alive, None, lists)

    def nearest(
        self, graph: "NeighbourGraph", queries: Any, k: int, allowed: Array | None
    ) -> Nearest:
        found, rows = Nearest(*empty_lists(len(queries), k)), np.arange(len(queries))
        count = graph.size if allowed is None else np.count_nonzero(allowed & graph.alive)
        allowed, queries = (
            graph.alive if allowed is None else allowed,
            np.require(queries, None, "C"),
        )
        # Under a mask, or for a long list, the k-th row lies as far out as this many would.
        depth = max(k, 10) * graph.size / max(count, 1) / 10
        if count > EXACT and depth * self.asking.most < len(self.partition.cells.counts):
            slack = self.asking.slack * depth**0.25 + 0.1 * np.log(depth)
            effort = Effort(float(slack), int(self.asking.most * depth))
            self._ask(graph, queries, rows, allowed, effort, found)
        self._ask(graph, queries, rows[found.rows[:, -1] < 0], allowed, None, found)
        return found

    def within(self, graph: "NeighbourGraph", queries: Any, radius: float) -> Iterator[Links]:
        cells, limit = self.partition.cells, to_gap(self.geometry, radius)
        pieces = -(-cells.counts // STORED)
        owners = np.repeat(np.arange(len(pieces)), pieces)
        ranks = np.arange(len(owners)) - np.repeat(np.cumsum(pieces) - pieces, pieces)
        firsts, ends = cells.starts[owners] + STORED * ranks, cells.starts[:-1] + cells.counts
        tiles = np.stack([owners, firsts, np.minimum(firsts + STORED, ends[owners])], axis=1)

        def job(work: tuple[slice, Array]) -> tuple[Links, tuple[slice, Array]]:
            part, tiles = work
            asked = np.require(queries[part], None, "C")
            room = min(ENOUGH + len(asked) * STORED, len(asked) * graph.size) + 1
            pairs = np.empty((2, room), np.int64)
            count, done = products.within(
                cells, self.norm, graph.points, asked, limit, tiles, ENOUGH, pairs
            )
            links = self.confirm(
                graph, queries, pairs[0, :count] + part.start, pairs[1, :count], radius
            )
            return links, (part, tiles[done:])

        for part in spans(len(queries), PART // 2):
            lanes = CORES if len(queries) * graph.size > 50_000 else 1
            todo = [(part, tiles[lane::lanes].copy()) for lane in range(lanes)]
            while todo:
                with serial_blas():
                    results = parallel(job, todo)
                yield from (links for links, _ in results)
                todo = [rest for _, rest in results if len(rest[1])]

    def in_company(self, rows: Array) -> Array:
        return rows[np.argsort(self.partition.homes[rows], kind="stable")]

    def state(self) -> State:
        clocks = np.array([self.written, self.train_at, self.measure_at, self.tidy_at])
        efforts = np.array([self.asking, self.joining])
        return {"clocks": clocks, "efforts": efforts, **self.partition.state()}

    def restore(self, graph: "NeighbourGraph", state: State) -> None:
        self.partition = Partition(self.norm, state)
        self.written, self.train_at, self.measure_at, self.tidy_at = state["clocks"].tolist()
        self.asking, self.joining = (Effort(s, int(most)) for s, most in state["efforts"].tolist())

    def _retrained(self, graph: "NeighbourGraph", count: int) -> bool:
        """Note `count` writes, and draw all cells anew if it is time."""
        self.written += count
        if self.partition is not None:
            single = len(self.partition.cells.counts) == 1
            crossed = graph.size > EXACT >= graph.size - count if single else graph.size <= EXACT
            # A small write would stall on this, so for those it is put off much longer.
            patience = 0 if 256 * count >= graph.size or graph.size < 4 * EXACT else graph.size
            if not crossed and self.written < self.train_at + patience:
                return False
        rows = graph.rows()
        cells = len(rows) // cell_size(len(rows)) if len(rows) > EXACT else 1
        self.partition = Partition.train(self.norm, graph.points, rows, cells)
        self.train_at = self.written + len(rows)
        self.measure_at = self.tidy_at = 0
        self._maintain(graph, rows[:0])
        return True

    def _maintain(self, graph: "NeighbourGraph", recent: Array) -> None:
        if graph.size <= EXACT:
            self.asking = self.joining = Effort(0.0, 1)
            return
        if self.written >= self.tidy_at:
            self.partition.tidy(graph.points, cell_size(graph.size))
            self.tidy_at = self.written + TIDY
        if self.written >= self.measure_at:
            self._calibrate(graph, recent)
            self.measure_at = self.written + graph.size // 3

    def _calibrate(self, graph: "NeighbourGraph", recent: Array) -> None:
        """Find some rows' true neighbours, and the effort that would have reached them."""
        rng, homes = np.random.default_rng(self.written), self.partition.homes
        sample = np.unique([*rng.choice(graph.rows(), PROBES), *recent[:: len(recent) // 32 + 1]])
        truth = Nearest(*empty_lists(len(sample), 11))
        self._ask(graph, graph.points[sample], np.arange(len(sample)), graph.alive, None, truth)
        apart = (truth.distances > 0) & (truth.rows >= 0)  # twins find each other by their hash
        owners, others = sample[np.nonzero(apart)[0]], truth.rows[apart].astype(np.int64)
        self.asking = self._effort(graph.points, owners, homes[others])
        joining = self._effort(graph.points, others, homes[owners])
        self.joining = Effort(*map(max, self.asking, joining))  # type: ignore[arg-type]

    def _effort(self, points: Array, rows: Array, targets: Array) -> Effort:
        """What takes nearly all of these rows to their target cells."""
        centres = self.partition.cells.centres
        if len(centres) < 2 or not len(rows):
            return Effort(1.0, min(8, len(centres)))
        rows, at = np.unique(rows, return_inverse=True)
        gaps, asked = np.empty((len(rows), len(centres))), points[rows]
        parallel(
            lambda part: measure_all((self.norm, LINE, 1.0), asked[part], centres, gaps[part]),
            spans(len(rows), 128),
        )
        needed, ranked = gaps[at, targets], np.sort(gaps, axis=1)[at]
        slacks = (needed - ranked[:, 0]) / (ranked[:, 1] + 1e-300)
        ranks = (ranked <= needed[:, None]).sum(axis=1)
        missed = 1 - (RECALL if self.partition.cells.counts.sum() < LARGE else LARGE_RECALL)
        most = int(np.quantile(ranks, 1 - missed / 4)) + 2
        slack = max(float(np.quantile(slacks, 1 - missed * 0.9)), 0.02)
        return Effort(slack, min(most, len(centres)))

    def _routes(self, queries: Array, rows: Array, effort: Effort | None) -> Array:
        """The cells for each query. With no `effort`, all of them."""
        centres, unit = self.partition.cells.centres, self.partition.cells.unit
        if effort is None or len(centres) == 1:
            return np.tile(np.arange(len(centres), dtype=np.int32), (len(rows), 1))
        routes = np.empty((len(rows), effort.most), np.int32)
        products.route(self.norm, centres, unit, queries, rows, effort.slack, routes)
        return routes

    def _local_routes(self, points: Array, rows: Array, effort: Effort) -> Array:
        """For stored rows of a few cells: choose only among the centres around their own."""
        centres, unit = self.partition.cells.centres, self.partition.cells.unit
        homes, around = np.unique(self.partition.homes[rows]), AROUND * effort.most
        if len(homes) > 16 or 4 * around > len(centres):
            return self._routes(points, rows, effort)
        gaps = np.empty((len(homes), len(centres)))
        measure_all((self.norm, LINE, 1.0), centres[homes], centres, gaps)
        near = np.unique(np.argpartition(gaps, around, axis=1)[:, :around])
        routes = np.empty((len(rows), effort.most), np.int32)
        products.route(self.norm, centres[near], unit, points, rows, effort.slack, routes)
        return np.append(near, -1).astype(np.int32)[routes]

    def _ask(
        self,
        graph: "NeighbourGraph",
        queries: Array,
        rows: Array,
        allowed: Array,
        effort: Effort | None,
        into: Nearest,
    ) -> None:
        """Fill the lists `rows` of `into`. Threads share out the queries."""
        table = self.partition.cells, self.geometry, graph.points, allowed, queries
        lists, roles = (graph.neighbours, graph.distances), (into.rows is graph.neighbours, False)

        def job(part: slice) -> None:
            asked = rows[part]
            found = empty_lists(len(asked), into.rows.shape[1])
            if effort and roles[0]:
                routes = self._local_routes(queries, asked, effort)
            else:
                routes = self._routes(queries, asked, effort)
            products.sweep(*table, asked, routes, (0, 1), roles, lists, found)
            merge(self.geometry, *into, asked, *found)

        with serial_blas() if len(rows) >= FEW else nullcontext():
            parallel(job, spans(len(rows), min(PART, max(64, -(-len(rows) // CORES)))))

    def _join(self, graph: "NeighbourGraph", rows: Array, into: Nearest) -> None:
        """Link rows both ways. Threads share out the cells, so no two write to one list."""
        points, cells = graph.points, self.partition.cells
        table = cells, self.geometry, points, graph.alive, points, rows
        lanes = min(CORES, 1 + len(rows) // 64)

        def job(lane: int) -> tuple[Array, Array]:
            found = empty_lists(len(rows), into.rows.shape[1])
            products.sweep(*table, routes, (lane, lanes), (True, True), into[:], found)
            return found

        with serial_blas() if len(rows) >= FEW else nullcontext():
            parts = spans(len(rows), -(-len(rows) // lanes))
            routes = np.concatenate(
                parallel(lambda part: self._routes(points, rows[part], self.joining), parts)
            )
            for found in parallel(job, range(lanes)):
                merge(self.geometry, *into, rows, *found)
