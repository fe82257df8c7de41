"""A graph's points in equal shards of nearby points, each kept and searched by one worker."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from recocluster.distributed import jobs
from recocluster.distributed.crew import Crew, Job, Kept
from recocluster.kernels import spans
from recocluster.points import Array, Points
from recocluster.search import InvertedIndex, Links, Minkowski, Nearest, NeighbourGraph, WalkIndex
from recocluster.search.cells import EXACT, CellIndex
from recocluster.search.gaps import LINE, SUM, merge
from recocluster.search.lists import empty_lists
from recocluster.search.partition import SAMPLE, Partition

LARGEST = 1 << 19  # rows in a shard
PIVOTS = 12  # for each shard
CENTRES = 4096  # the most that are trained as pivots, unless the shards ask for more
PART = 1 << 15  # queries in a job
CELLS = 1 << 22  # distances to pivots in a job
PAIRS = 1 << 22  # in one answer to `within`
RECALL = 0.998  # what the choice of shards aims for, where the index is approximate anyway
PROBES = 256  # queries that ask every shard, to measure that
AS_IS = (SUM, LINE, 1.0)  # makes `merge` take distances for gaps


class Shards:
    """With `linking` each shard finds its own lists; without, it takes those of the graph."""

    def __init__(self, crew: Crew, distance: Kept, graph: NeighbourGraph, linking: bool) -> None:
        self.crew, self.distance, self.graph = crew, distance, graph
        index = graph.distance.index(graph.points)
        self.approximate = isinstance(index, CellIndex | WalkIndex) and graph.size > EXACT
        self.unlinked = 1.0 if isinstance(index, InvertedIndex) else np.inf  # and farther
        metric = graph.distance.metric or isinstance(graph.distance, Minkowski)
        self.sure_reach = 1.0 if metric else np.inf  # see `jobs.efforts`
        rows = graph.rows()
        count = min(len(crew) * -(-len(rows) // (len(crew) * LARGEST)), len(rows))
        pivots = self._pivots(rows, min(count * PIVOTS, len(rows)))
        cells = self._cells(graph.points, rows, pivots)
        # A cell may span shards, so that they are equal however many points are identical.
        cuts = np.array_split(np.argsort(cells, kind="stable"), count)
        self.atlas = jobs.Atlas(pivots, *np.array([cells[cut[[0, -1]]] for cut in cuts]).T)
        self.members = [np.sort(rows[cut]) for cut in cuts]
        self.homes = np.zeros(len(graph.alive), np.int32)
        for shard, members in enumerate(self.members):
            self.homes[members] = shard
        self.kept = [
            Kept(jobs.make_shard, partial(self._contents, members, linking), (distance,))
            for members in self.members
        ]

    def link(self) -> None:
        """Fill the list of every row."""
        graph = self.graph
        lists = Nearest(graph.neighbours, graph.distances)
        own = (Job(shard, jobs.own_lists, kept, tuple) for shard, kept in enumerate(self.kept))
        for members, found in zip(self.members, self.crew.run(own), strict=True):
            merge(AS_IS, *lists, members, _renumbered(found.rows, members), found.distances)
        self._look_abroad(graph.points, graph.rows(), self.homes, None, lists)

    def nearest(self, queries: Points, k: int, allowed: Array | None) -> Nearest:
        found, rows = Nearest(*empty_lists(len(queries), k)), np.arange(len(queries))
        cells = self._cells(queries, rows, self.atlas.pivots)
        homes = np.searchsorted(self.atlas.lasts, cells).clip(max=len(self.kept) - 1)
        self._ask(queries, rows, homes, allowed, found)
        self._look_abroad(queries, rows, homes, allowed, found)
        return found

    def within(self, queries: Points, radius: float) -> Iterator[Links]:
        def arguments(part: Array) -> tuple[Any, ...]:
            return jobs.packed(queries[part]), radius, PAIRS

        rows, radii = np.arange(len(queries)), np.full(len(queries), radius)
        for route in self._routes(queries, rows, radii, self.sure_reach):
            todo = self._parts(*route)
            while todo:  # a round at a time, so that answers do not pile up
                parts, todo = todo[: len(self.crew)], todo[len(self.crew) :]
                answers = self.crew.run(
                    Job(s, jobs.within, self.kept[s], partial(arguments, part)) for s, part in parts
                )
                for (shard, part), blocks in zip(parts, answers, strict=True):
                    if blocks is None:
                        todo += [(shard, half) for half in np.array_split(part, 2)]
                    for asked, found, distances in blocks or ():
                        yield Links(part[asked], self.members[shard][found], distances)

    def _look_abroad(
        self, queries: Points, rows: Array, homes: Array, allowed: Array | None, lists: Nearest
    ) -> None:
        """Ask the other shards that may hold something nearer than the end of a list."""
        rows, radii = rows[lists.distances[rows, -1] > 0], lists.distances[:, -1].copy()
        if len(self.kept) == 1 or not len(rows):
            return
        reach = self.sure_reach
        if self.approximate:
            reach = min(reach, self._measured_reach(queries, rows, homes, allowed, lists))
        for asking, shards in self._routes(queries, rows, radii, reach):
            abroad = shards != homes[asking]
            self._ask(queries, asking[abroad], shards[abroad], allowed, lists)

    def _routes(
        self, queries: Points, rows: Array, radii: Array, reach: float
    ) -> Iterator[tuple[Array, Array]]:
        """Blocks of queries, each beside a shard that it must ask."""

        def arguments(part: Array) -> tuple[Any, ...]:
            return jobs.packed(queries[part]), radii[part], self.atlas, reach

        for span in spans(len(rows), 8 * PART * len(self.kept)):
            routes = self._spread(jobs.route, rows[span], len(self.atlas.pivots), arguments)
            pairs = [(part[found[:, 0]], found[:, 1]) for part, found in routes]
            asking, shards = map(np.concatenate, zip(*pairs, strict=True))
            yield asking, shards

    def _parts(self, rows: Array, shards: Array) -> list[tuple[int, Array]]:
        """Queries, each beside a shard, as a shard and its queries for each job."""
        ends = np.cumsum(np.bincount(shards, minlength=len(self.kept)))
        groups = np.split(rows[np.argsort(shards, kind="stable")], ends[:-1])
        parts = [
            (at.start, shard, group[at])
            for shard, group in enumerate(groups)
            for at in spans(len(group), PART)
        ]
        return [part[1:] for part in sorted(parts, key=lambda part: part[:2])]

    def _measured_reach(
        self, queries: Points, rows: Array, homes: Array, allowed: Array | None, lists: Nearest
    ) -> float:
        """Let a sample ask every shard, and see what reach would have found nearly as much."""
        sample = np.unique(np.random.default_rng(0).choice(rows, PROBES))
        radii = lists.distances[sample, -1]
        efforts = jobs.efforts(self.graph.distance, queries[sample], radii, self.atlas)
        efforts[np.arange(len(sample)), homes[sample]] = 0
        at, shards = np.nonzero(np.arange(len(self.kept)) != homes[sample, None])
        self._ask(queries, sample[at], shards, allowed, lists)
        found = lists.rows[sample]
        needed = np.take_along_axis(efforts, self.homes[found], axis=1)[found >= 0]
        return float(np.quantile(needed, RECALL, method="higher")) if len(needed) else np.inf

    def _ask(
        self, queries: Points, rows: Array, shards: Array, allowed: Array | None, lists: Nearest
    ) -> None:
        """Put each of these queries to the shard beside it, and merge the answers into `lists`."""
        k, linking = lists.rows.shape[1], lists.rows is self.graph.neighbours

        def arguments(shard: int, part: Array) -> tuple[Any, ...]:
            mask = None if allowed is None else allowed[self.members[shard]]
            return jobs.packed(queries[part]), k, mask

        parts = self._parts(rows, shards)
        answers = self.crew.run(
            Job(s, jobs.nearest, self.kept[s], partial(arguments, s, part)) for s, part in parts
        )
        for (shard, part), (found, distances) in zip(parts, answers, strict=True):
            found = _renumbered(found, self.members[shard])
            if linking:
                apart = distances >= self.unlinked
                found[apart], distances[apart] = -1, np.inf
            merge(AS_IS, *lists, part, found, distances)
            if linking and self.approximate:  # the other side's own search may miss the pair
                at, rank = np.nonzero(found >= 0)
                offers = part[at, None].astype(np.int32), distances[at, rank][:, None].copy()
                merge(AS_IS, *lists, found[at, rank].astype(np.int64), *offers)

    def _pivots(self, rows: Array, count: int) -> Points:
        """Random points or trained centres, in an order that keeps near ones together."""
        from scipy.cluster.hierarchy import leaves_list, linkage

        distance, points, rng = self.graph.distance, self.graph.points, np.random.default_rng(0)
        if self.approximate and isinstance(distance, Minkowski):
            # In many dimensions, a group with no pivot of its own would scatter over all shards.
            count = max(count, min(CENTRES, int(len(rows) ** 0.5)))
            sample = points[rng.choice(rows, min(len(rows), SAMPLE * count), replace=False)]
            trained = Partition.train(distance.geometry[0], sample, np.arange(len(sample)), count)
            pivots = trained.cells.centres.astype(points.dtype)
        else:
            pivots = points[rng.choice(rows, count, replace=False)]
        if len(pivots) > 2:
            apart = jobs.to_pivots(distance, pivots, pivots)[np.triu_indices(len(pivots), 1)]
            pivots = pivots[leaves_list(linkage(apart.clip(max=1e200), "average"))]
        return jobs.packed(pivots)

    def _cells(self, points: Points, rows: Array, pivots: Points) -> Array:
        found = self._spread(
            jobs.nearest_pivots, rows, len(pivots), lambda part: (jobs.packed(points[part]), pivots)
        )
        return np.concatenate([cells for _, cells in found])

    def _spread(
        self,
        function: Callable[..., Array],
        rows: Array,
        pivots: int,
        arguments: Callable[[Array], tuple[Any, ...]],
    ) -> Iterator[tuple[Array, Array]]:
        """Parts of `rows`, each with the result of a job that any worker can do."""
        size = min(PART, CELLS // pivots, -(-len(rows) // len(self.crew)))
        parts = [rows[span] for span in spans(len(rows), size)]
        results = self.crew.run(
            Job(seat, function, self.distance, partial(arguments, part))
            for seat, part in enumerate(parts)
        )
        return zip(parts, results, strict=True)

    def _contents(self, members: Array, linking: bool) -> tuple[Points, Nearest | int]:
        if linking:
            return jobs.packed(self.graph.points[members]), self.graph.neighbours.shape[1]
        copy = self.graph.subgraph(members)
        return jobs.packed(copy.points), Nearest(copy.neighbours, copy.distances)


def _renumbered(rows: Array, members: Array) -> Array:
    """A shard's rows as the graph numbers them."""
    return np.where(rows < 0, -1, members[rows]).astype(np.int32)
