"""An inverted index over sparse rows.

A query adds up what it shares with other rows along its keys' posting lists. When those are longer
than its budget, it reads the most telling ones, measures the best candidates in full, and walks the
neighbour graph from there.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from recocluster.components import Distance
from recocluster.kernels import CORES, kernel, parallel, spans
from recocluster.points import Array, Ragged, grown
from recocluster.search.index import Index, Links, Nearest
from recocluster.search.lists import empty_lists, offer
from recocluster.search.overlap import (
    Measure,
    Rows,
    distance_of,
    share,
    shared_with,
    sparse_matrix,
    sparse_pairs,
)
from recocluster.search.postings import Postings, hash_table, lists_of, purge

if TYPE_CHECKING:
    from recocluster.search.graph import NeighbourGraph

PART = 64  # queries in one kernel call
ROUND = 8 * PART  # queries between two updates of the graph's lists
WORK = 10**9  # postings that linking all of a small graph may read
LEAST_WORK = 8000  # postings that one query may read, however large the graph
WORK_PER_KEY = 100  # and a long query, for each of its keys
LONG_LIST = 256  # `within` tries to leave longer lists unread


class Scratch(NamedTuple):
    """One thread's working arrays. `sums` and `seen` are all zero between queries."""

    sums: Array
    seen: Array
    touched: Array


class InvertedIndex(Index):
    """For `Ragged` points whose distance is their cosine or weighted Jaccard distance.

    Rows that share nothing are at distance 1. `nearest` returns them; the graph's lists do not.
    """

    pairs = staticmethod(sparse_pairs)
    matrix = staticmethod(sparse_matrix)

    def __init__(
        self, distance: Distance, measure: Measure = "cosine", budget: int | None = None
    ) -> None:
        """`budget` is how many postings a query may read. By default it follows the size."""
        super().__init__(distance)
        self.jaccard, self.budget = measure == "jaccard", budget
        self.postings = Postings.empty()
        self.sizes = np.zeros(0)
        self.linking = np.zeros(0, bool)
        self.spare: list[Scratch] = []

    def add(self, graph: "NeighbourGraph", rows: Array) -> None:
        self.sizes = grown(self.sizes, len(graph.alive))
        self.linking = grown(self.linking, len(graph.alive))
        if len(rows):
            points = graph.points[rows]
            self.sizes[rows] = Rows.of(points, self.jaccard).sizes
            self.postings = self.postings.entered(rows.astype(np.int64), points)

    def remove(self, graph: "NeighbourGraph", rows: Array) -> None:
        purge(self.postings, np.unique(graph.points[rows].csr()[1]), graph.alive)

    def link(self, graph: "NeighbourGraph", rows: Array) -> None:
        rows = rows.astype(np.int64)
        width, budget = graph.neighbours.shape[1], self._budget(graph)
        self.linking[rows] = True
        try:
            for span in spans(len(rows), ROUND):
                owners = rows[span]
                found, offers = self._search(
                    graph, graph.points[owners], owners, width, graph.alive, budget
                )
                for links in offers:
                    _enter(graph.neighbours, graph.distances, links.rows, *links[::2])
                lists = (found.rows.ravel().astype(np.int64), found.distances.ravel())
                _enter(graph.neighbours, graph.distances, owners.repeat(width), *lists)
        finally:
            self.linking[rows] = False

    def nearest(
        self, graph: "NeighbourGraph", queries: Any, k: int, allowed: Array | None
    ) -> Nearest:
        mask, budget = graph.alive, self._budget(graph) * (8 if len(queries) <= PART else 1)
        if allowed is not None:
            mask = np.zeros_like(graph.alive)
            mask[: len(allowed)] = allowed[: len(mask)] & graph.alive[: len(allowed)]
            budget = budget * graph.size // max(1, int(np.count_nonzero(mask)))
        if not k:
            return Nearest(*empty_lists(len(queries), k))
        return self._search(graph, queries, np.full(len(queries), -1), k, mask, budget)[0]

    def within(self, graph: "NeighbourGraph", queries: Any, radius: float) -> Iterator[Links]:
        if radius >= 1:
            yield from super().within(graph, queries, radius)
            return

        def job(part: slice) -> Links:
            with self._scratch() as scratch:
                asked = Rows.of(queries[part], self.jaccard)
                at, rows, distances = _within(
                    self.postings, self._stored(graph), asked, self.jaccard, float(radius), scratch
                )
            return Links(at + part.start, rows, distances)

        parts = spans(len(queries), min(4 * PART, 2**22 // max(1, graph.size)))
        for span in spans(len(parts), 2 * CORES):
            yield from parallel(job, parts[span])

    def _search(
        self, graph: "NeighbourGraph", queries: Ragged, own: Array, k: int, mask: Array, budget: int
    ) -> tuple[Nearest, list[Links]]:
        """The lists of queries, whose own rows are `own` or -1, and their offers to other lists."""
        found = Nearest(*empty_lists(len(queries), k))
        index = (self.postings, self._stored(graph), self.jaccard, mask, self.linking)
        lists = Nearest(graph.neighbours, graph.distances)
        per_key = WORK_PER_KEY if self.budget is None else 0

        def job(part: slice) -> Links:
            asked = Rows.of(queries[part], self.jaccard)
            into = Nearest(found.rows[part], found.distances[part])
            with self._scratch() as scratch:
                return Links(
                    *_nearest(*index, lists, asked, own[part], budget, per_key, scratch, into)
                )

        return found, parallel(job, spans(len(queries), PART))

    def _budget(self, graph: "NeighbourGraph") -> int:
        return self.budget or max(LEAST_WORK, WORK // max(1, graph.size))

    def _stored(self, graph: "NeighbourGraph") -> Rows:
        points = graph.points
        return Rows(points.starts, points.stops, points.keys, points.values, self.sizes)

    @contextmanager
    def _scratch(self) -> Iterator[Scratch]:
        count = len(self.sizes) + 1
        try:
            scratch = self.spare.pop()
        except IndexError:
            scratch = None
        if scratch is None or len(scratch.sums) < count:
            scratch = Scratch(np.zeros(count), np.zeros(count, bool), np.zeros(count, np.int32))
        yield scratch
        self.spare.append(scratch)


@kernel
def _gather(
    postings: Postings, starts: Array, lengths: Array, values: Array, jaccard: bool, into: Scratch
) -> int:
    """Add up along these lists. Returns how many rows were touched."""
    sums, seen, touched = into
    count = 0
    for at in range(len(starts)):
        rows = postings.rows[starts[at] : starts[at] + lengths[at]]
        others, value = postings.values[starts[at] :], values[at]
        for cell in range(len(rows)):
            row = np.uint32(rows[cell])
            sums[row] += share(value, others[cell], jaccard)
            touched[count] = row
            count += not seen[row]
            seen[row] = True
    return count


@kernel
def _by_worth(lengths: Array, values: Array) -> Array:
    """The query's keys, from the most weight for each posting read to the least."""
    costs = np.empty(len(lengths))
    for at in range(len(lengths)):
        costs[at] = lengths[at] / (abs(values[at]) + 1e-30)
    return np.argsort(costs)


@kernel
def _shorten(starts: Array, lengths: Array, values: Array, budget: int) -> bool:
    """Cut the lists down to the budget, keeping their newest rows. True if they fitted whole."""
    if lengths.sum() <= budget:
        return True
    for at in _by_worth(lengths, values):
        kept = min(lengths[at], budget)
        starts[at] += lengths[at] - kept
        lengths[at] = kept
        budget -= kept
    return False


@kernel
def _nearest(
    postings: Postings,
    stored: Rows,
    jaccard: bool,
    mask: Array,
    linking: Array,
    graph: Nearest,
    asked: Rows,
    own: Array,
    budget: int,
    per_key: int,
    scratch: Scratch,
    found: Nearest,
) -> tuple[Array, Array, Array]:
    sums, seen, touched = scratch
    k = found.rows.shape[1]
    offers = [(np.int64(0), np.int64(0), 0.0) for _ in range(0)]
    for i in range(len(own)):
        cells = slice(asked.starts[i], asked.stops[i])
        keys, values, size = asked.keys[cells], asked.values[cells], asked.sizes[i]
        starts, lengths = lists_of(postings, keys)
        exact = _shorten(starts, lengths, values, max(budget, per_key * len(keys)))
        count = _gather(postings, starts, lengths, values, jaccard, scratch)
        if not exact:
            count = _explore(stored, jaccard, mask, graph.rows, asked, i, k, scratch, count)
        for row in touched[:count]:
            distance = distance_of(sums[row], size, stored.sizes[row], jaccard)
            sums[row], seen[row] = 0.0, False
            if row == own[i] or not mask[row] or (own[i] >= 0 and distance >= 1):
                continue
            if distance < found.distances[i, k - 1]:
                offer(found.rows, found.distances, i, row, distance)
            # A row that is being linked will find an exact query by itself.
            if own[i] >= 0 and not (exact and linking[row]) and distance < graph.distances[row, -1]:
                offers.append((own[i], np.int64(row), distance))
        if own[i] < 0 and found.distances[i, k - 1] > 1:
            table = hash_table(keys, 8 * len(keys))
            for other in range(len(mask)):
                if mask[other]:
                    shared = shared_with(table, keys, values, stored, other, jaccard)
                    distance = distance_of(shared, size, stored.sizes[other], jaccard)
                    offer(found.rows, found.distances, i, np.int32(other), distance)  # type: ignore[arg-type]
                    if found.distances[i, k - 1] <= 1:
                        break
    return _columns(offers)


@kernel
def _explore(
    stored: Rows,
    jaccard: bool,
    mask: Array,
    neighbours: Array,
    asked: Rows,
    i: int,
    k: int,
    scratch: Scratch,
    count: int,
) -> int:
    """Replace partial sums by the full sums of the best rows, and of their neighbours in turn."""
    sums, seen, touched = scratch
    cells = slice(asked.starts[i], asked.stops[i])
    keys, values, size = asked.keys[cells], asked.values[cells], asked.sizes[i]
    # Rank by a histogram of the partial similarities, which is cheaper than a heap.
    top = 1e-300
    for row in touched[:count]:
        sums[row] = max(sums[row], 0.0) / (stored.sizes[row] + size * jaccard + 1e-300) * mask[row]
        top = max(top, sums[row])
    tally = np.zeros(257, np.int64)
    for row in touched[:count]:
        tally[int(sums[row] / top * 256)] += 1
    cut, wanted = 256, 64 + 4 * k
    while cut > 0 and tally[cut] < wanted:
        wanted -= tally[cut]
        cut -= 1
    kept = 0
    for row in touched[:count]:
        level = int(sums[row] / top * 256)
        keep = mask[row] and (level > cut or (level == cut and wanted > 0))
        wanted -= keep and level == cut
        sums[row], seen[row], touched[kept] = 0.0, keep, row
        kept += keep

    table = hash_table(keys, 8 * len(keys))
    best, distances = np.full((1, k + 8), -1, np.int32), np.full((1, k + 8), np.inf)
    walked = np.full(2 * k + 16, -1, np.int32)
    measured = 0
    for step in range(len(walked) + 1):
        for row in touched[measured:kept]:
            sums[row] = shared_with(table, keys, values, stored, row, jaccard)
            offer(best, distances, 0, row, distance_of(sums[row], size, stored.sizes[row], jaccard))
        measured = kept
        origin = _first_absent(best[0], walked[:step])
        if origin < 0 or step == len(walked):
            break
        walked[step] = origin
        for row in neighbours[origin]:
            if row >= 0 and mask[row] and not seen[row]:
                seen[row], touched[kept] = True, row
                kept += 1
    return kept


@kernel
def _first_absent(rows: Array, others: Array) -> int:
    for row in rows:
        present = False
        for other in others:
            present |= row == other
        if not present:
            return row
    return -1


@kernel
def _within(
    postings: Postings, stored: Rows, asked: Rows, jaccard: bool, radius: float, scratch: Scratch
) -> tuple[Array, Array, Array]:
    sums, seen, touched = scratch
    links = [(np.int64(0), np.int64(0), 0.0) for _ in range(0)]
    for i in range(len(asked.sizes)):
        cells = slice(asked.starts[i], asked.stops[i])
        keys, values, size = asked.keys[cells], asked.values[cells], asked.sizes[i]
        starts, lengths = lists_of(postings, keys)
        # No row comes within the radius by keys that weigh this little, so their lists stay unread.
        allowance, unread = 0.7 * (1 - radius) * size, 0.0
        for at in _by_worth(lengths, values)[::-1]:
            more = unread + abs(values[at]) if jaccard else np.hypot(unread, np.float64(values[at]))
            if lengths[at] > LONG_LIST and more < allowance:
                lengths[at], unread = 0, more
        count = _gather(postings, starts, lengths, values, jaccard, scratch)
        table = hash_table(keys, 8 * len(keys))
        for row in touched[:count]:
            shared, other = sums[row], stored.sizes[row]
            sums[row], seen[row] = 0.0, False
            if unread > 0:
                most = min(shared + unread, other) if jaccard else shared + unread * other
                if distance_of(most, size, other, jaccard) > radius + 1e-9:
                    continue
                shared = shared_with(table, keys, values, stored, row, jaccard)
            distance = distance_of(shared, size, other, jaccard)
            if distance <= radius:
                links.append((np.int64(i), np.int64(row), distance))
    return _columns(links)


@kernel
def _columns(links: list[Any]) -> tuple[Array, Array, Array]:
    count = len(links)
    left, right, distances = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count)
    for at in range(count):
        left[at], right[at], distances[at] = links[at]
    return left, right, distances


@kernel
def _enter(neighbours: Array, distances: Array, owners: Array, rows: Array, far: Array) -> None:
    for at in range(len(owners)):
        offer(neighbours, distances, owners[at], np.int32(rows[at]), far[at])  # type: ignore[arg-type]
