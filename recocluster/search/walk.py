"""An index for any distance: walk the neighbour graph, many queries in lock step.

In each round a query's nearest rows so far vote for their own neighbours, and the favourites are
measured, all in one call of `distance.pairs`. A query stops once rounds no longer improve it.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from recocluster.components import Distance
from recocluster.kernels import CORES, kernel, parallel, spans
from recocluster.points import Array, Points, State, grown
from recocluster.search.guide import Guide
from recocluster.search.index import Links, Nearest, ScanIndex, measured, nested, unnested
from recocluster.search.lists import empty_lists, offer
from recocluster.search.pivots import SIZE, PivotTree

if TYPE_CHECKING:
    from recocluster.search.graph import NeighbourGraph

FANS = 16  # rows remembered for listing a row, which make its links two-way
WAVE = 1024  # the most queries in lock step
RANK = 3.0  # the voter at this rank counts half
FAN = 0.7  # a fan's share of a vote; neighbours get from 1.5 down to 0.5
SEEN, IDLE = range(2)  # a query's counts: rows measured in all, and since it last improved


class Effort(NamedTuple):
    exact: int  # up to this many rows are scanned
    recall: float  # the aim for fresh lists, which later arrivals improve
    guesses: int  # taken from a guide
    voters: int
    step: int  # rows measured in a round
    patience: int  # rows measured in vain before a query stops

    def times(self, factor: float) -> "Effort":
        step = int(self.step * max(factor, 1) ** 0.7)
        voters = int(self.voters * max(factor, 1) ** 0.7)
        return self._replace(voters=voters, step=step, patience=int(self.patience * factor))


FRUGAL = Effort(exact=256, recall=0.87, guesses=40, voters=16, step=8, patience=8)
THOROUGH = Effort(exact=2000, recall=0.97, guesses=16, voters=16, step=32, patience=32)


class WalkIndex(ScanIndex):
    """See `general_index` for the settings."""

    def __init__(self, distance: Distance, costly: bool = False, guided: bool = False) -> None:
        super().__init__(distance)
        self.costly, self.base = costly, FRUGAL if costly else THOROUGH
        self.guided = guided
        self.guide: Guide | None = None
        self.tree = PivotTree()  # empty while the graph is small
        self.fans = np.zeros((0, FANS), np.int32)
        self.boost, self.removed, self.unmeasured = 1.0, 0, 0

    def add(self, graph: "NeighbourGraph", rows: Array) -> None:
        self.tree.reserve(len(graph.alive))
        self.fans = grown(self.fans, len(graph.alive), -1)
        if not len(self.tree):
            if graph.size <= self.base.exact:
                return
            self._take_in(graph, np.setdiff1d(graph.rows(), rows))
        elif self.guide:
            self.guide.add(graph.points, rows)
        if len(twins := rows[graph.distances[rows, -1] == 0]):  # they may never come to `link`
            self.tree.plant(graph, twins)
            self.tree.balance(graph, twins)

    def adopt(self, graph: "NeighbourGraph") -> None:
        self.add(graph, graph.rows()[:0])

    def remove(self, graph: "NeighbourGraph", rows: Array) -> None:
        self.fans[rows] = -1
        if graph.size <= self.base.exact // 2:
            self.tree, self.guide, self.removed = PivotTree(), None, 0
            self.fans[:] = -1
        elif len(self.tree):
            self.tree.remove(rows)
            if self.guide:
                self.guide.remove(rows)
            self.removed += len(rows)
            if self.removed > graph.size:  # stand-ins blur the paths and widen the radii
                self.tree.regrow(graph, 0)
                self.removed = 0

    def link(self, graph: "NeighbourGraph", rows: Array) -> None:
        if not len(self.tree) and graph.size <= self.base.exact:
            return super().link(graph, rows)
        rows = np.random.default_rng(graph.size).permutation(rows) if len(rows) > 1 else rows
        while len(rows):
            count = min(WAVE, max(32, len(self.tree) // 4))
            wave, rows = rows[:count], rows[count:]
            seeds = self.tree.descend(graph, graph.points, wave, True)
            self._walk(graph, graph.points, wave, seeds, self.base.times(self.boost))
            self.tree.balance(graph, wave)
            self.unmeasured += len(wave)
            if len(self.tree) > 500 and 2 * self.unmeasured > len(self.tree):
                self._calibrate(graph, wave)

    def mend(self, graph: "NeighbourGraph", rows: Array) -> None:
        if not len(self.tree):
            return super().link(graph, rows)
        for part in spans(len(rows), WAVE):
            wave = rows[part]
            lost = np.flatnonzero(graph.neighbours[wave, graph.neighbours.shape[1] // 2] < 0)
            asked, *met = self.tree.descend(graph, graph.points, wave[lost], False)
            seeds = Links(lost[asked], *met)
            self._walk(graph, graph.points, wave, seeds, self.base.times(self.boost / 2))

    def nearest(
        self, graph: "NeighbourGraph", queries: Points, k: int, allowed: Array | None
    ) -> Nearest:
        count = graph.size if allowed is None else int(np.count_nonzero(allowed))
        # No later arrival will correct the answer, as it would a list: look for longer.
        effort = self.base.times(3 * self.boost * max(k / 10, 1) * graph.size / max(count, 1))
        if not len(self.tree) or count <= 8 * effort.patience:
            return super().nearest(graph, queries, k, allowed)
        found = self._search(graph, queries, k, graph.alive if allowed is None else allowed, effort)
        if len(short := np.flatnonzero(found.rows[:, -1] < 0)):
            scanned = super().nearest(graph, queries[short], k, allowed)
            found.rows[short], found.distances[short] = scanned
        return found

    def within(self, graph: "NeighbourGraph", queries: Points, radius: float) -> Iterator[Links]:
        if self.distance.metric and len(self.tree):
            return self.tree.within(graph, queries, radius)
        return super().within(graph, queries, radius)

    def state(self) -> State:
        numbers = np.array([self.boost, self.removed, self.unmeasured])
        guide = nested("guide", self.guide.state()) if self.guide else {}
        return {"fans": self.fans, "numbers": numbers} | self.tree.state() | guide

    def restore(self, graph: "NeighbourGraph", state: State) -> None:
        self.tree, self.fans = PivotTree(state), state["fans"]
        self.boost, removed, unmeasured = state["numbers"].tolist()
        self.removed, self.unmeasured = int(removed), int(unmeasured)
        if saved := unnested("guide", state):
            self.guide = Guide(self.base.guesses)
            self.guide.restore(graph.points, saved)

    def _search(
        self, graph: "NeighbourGraph", queries: Points, k: int, allowed: Array, effort: Effort
    ) -> Nearest:
        found = Nearest(*empty_lists(len(queries), k))
        for part in spans(len(queries), WAVE * 100 // max(effort.patience, 100)):
            wave = np.arange(part.start, part.stop)
            seeds = self.tree.descend(graph, queries, wave, False)
            self._walk(graph, queries, wave, seeds, effort, (found, allowed))
        return found

    def _take_in(self, graph: "NeighbourGraph", rows: Array) -> None:
        """Start the tree and the fans on rows whose lists are complete."""
        self.tree.plant(graph, rows)
        _admire(self.fans, graph.neighbours, rows)
        if self.guided:
            self.guide = Guide(self.base.guesses)
            self.guide.add(graph.points, graph.rows())

    def _calibrate(self, graph: "NeighbourGraph", recent: Array) -> None:
        """Check some fresh lists against a scan, or a far longer walk, and adjust the effort."""
        linked = self.tree.nodes[1 : len(graph.alive) + 1, SIZE] > 0
        sample, k = recent[:32], min(10, graph.neighbours.shape[1])
        if len(sample) < 32:
            sample = np.random.default_rng(graph.size).choice(np.flatnonzero(linked), 32)
        if self.costly:
            thorough = self.base.times(12 + 4 * self.boost)
            truth = self._search(graph, graph.points[sample], k + 1, linked, thorough)
        else:
            truth = super().nearest(graph, graph.points[sample], k + 1, linked)
        recall = np.mean(graph.distances[sample, :k] <= truth.distances[:, -1:] * (1 + 1e-9))
        factor = np.clip((1 - recall) / (1 - self.base.recall), 0.7, 4)
        self.boost, self.unmeasured = float(np.clip(self.boost * factor, 1, 32)), 0

    def _walk(
        self,
        graph: "NeighbourGraph",
        queries: Points,
        rows: Array,
        seeds: Links,
        effort: Effort,
        into: tuple[Nearest, Array] | None = None,
    ) -> None:
        """Fill the lists `rows` of `into` under its mask, or else link these stored rows."""
        linking = into is None
        lists, allowed = into or (Nearest(graph.neighbours, graph.distances), graph.alive)
        voters = empty_lists(len(rows), max(effort.voters, lists.rows.shape[1]))
        seen = np.empty((len(rows), 200 + 16 * max(effort.patience, effort.step)), np.int32)
        counts = np.zeros((len(rows), 2), np.int64)
        walkers = rows, *voters, seen, counts
        graphs = graph.neighbours, graph.distances, self.fans, graph.twins.marks, self.tree.nodes
        lanes = min(CORES, 1 + len(rows) // 128)
        # Zero between queries; the last cell takes the votes for -1.
        tallies = [np.zeros(len(self.fans) + 1, np.float32) for _ in range(lanes)]

        targets = *lists, self.fans, graph.twins.marks, allowed, linking

        def propose(lane: int) -> Array:
            return _propose(*graphs, *walkers, linking, *effort[-2:], lane, lanes, tallies[lane])

        def measure(asked: Array, others: Array) -> None:
            found = measured(self.distance, queries, rows[asked], graph.points, others)
            _absorb(*walkers, asked, others, found, *targets)

        _absorb(*walkers, *seeds, *targets)
        if self.guide:
            guesses = self.guide.guesses(queries, rows, linking)  # type: ignore[arg-type]
            pairs = np.empty((2, guesses.size), np.int64)
            measure(*pairs[:, : _unseen(guesses, lists.rows, rows, seen, counts, pairs)])
        counts[:, IDLE] = 0
        while (pairs := np.concatenate(parallel(propose, range(lanes)), axis=1)).size:
            measure(*pairs)
        if linking:
            _admire(self.fans, graph.neighbours, rows)


@kernel
def _add_fan(fans: Array, row: int, fan: int) -> None:
    """Put `fan` first, and let the oldest go."""
    last = FANS - 1
    for column in range(FANS):
        if fans[row, column] == fan:
            last = column
    for column in range(last, 0, -1):
        fans[row, column] = fans[row, column - 1]
    fans[row, 0] = fan


@kernel
def _admire(fans: Array, neighbours: Array, rows: Array) -> None:
    for row in rows:
        for column in range(neighbours.shape[1]):
            if neighbours[row, column] >= 0:
                _add_fan(fans, np.int64(neighbours[row, column]), row)  # type: ignore[arg-type]


@kernel
def _unseen(
    guesses: Array, neighbours: Array, rows: Array, seen: Array, counts: Array, pairs: Array
) -> int:
    """Write the pairs of a query and a guess whose distance is not known yet."""
    count = 0
    for i in range(len(rows)):
        for guess in guesses[i]:
            known = 0
            for at in range(counts[i, SEEN]):
                known += seen[i, at] == guess
            for column in range(neighbours.shape[1]):
                known += neighbours[rows[i], column] == guess
            pairs[0, count], pairs[1, count] = i, guess
            count += guess >= 0 and not known
    return count


@kernel
def _enrol(voters: Array, distances: Array, marks: Array, i: int, row: int, far: float) -> None:
    """Identical points get one vote between them, or they would crowd out every other lead."""
    for rank in range(voters.shape[1]):
        if distances[i, rank] == far and marks[voters[i, rank]] == marks[row]:
            return
    offer(voters, distances, i, row, far)


@kernel
def _absorb(
    rows: Array,
    voters: Array,
    voter_distances: Array,
    seen: Array,
    counts: Array,
    asked: Array,
    others: Array,
    found: Array,
    neighbours: Array,
    distances: Array,
    fans: Array,
    marks: Array,
    allowed: Array,
    linking: bool,
) -> None:
    """Offer each measured pair to every list that can use it."""
    for at in range(len(asked)):
        i, other, distance = asked[at], others[at], found[at]
        row = rows[i]
        if linking and other == row:
            continue
        if counts[i, SEEN] < seen.shape[1]:
            seen[i, counts[i, SEEN]] = other
            counts[i, SEEN] += 1
        if distance < voter_distances[i, -1]:
            _enrol(voters, voter_distances, marks, i, np.int32(other), distance)  # type: ignore[arg-type]
        if distance < distances[row, -1] and allowed[other]:
            offer(neighbours, distances, row, np.int32(other), distance)  # type: ignore[arg-type]
            counts[i, IDLE] = 0
        if linking and distance < distances[other, -1]:
            offer(neighbours, distances, other, np.int32(row), distance)  # type: ignore[arg-type]
            _add_fan(fans, row, other)
            counts[i, IDLE] = 0


@kernel
def _propose(
    neighbours: Array,
    distances: Array,
    fans: Array,
    marks: Array,
    nodes: Array,
    rows: Array,
    voters: Array,
    voter_distances: Array,
    seen: Array,
    counts: Array,
    linking: bool,
    step: int,
    patience: int,
    lane: int,
    lanes: int,
    tally: Array,
) -> Array:
    """The next pairs of a query and a row, for one share of the queries."""
    first, last = len(rows) * lane // lanes, len(rows) * (lane + 1) // lanes
    pairs, count = np.empty((2, (last - first) * step), np.int64), 0
    width, levels = neighbours.shape[1], np.zeros(256, np.int64)
    named = np.empty((voters.shape[1] + 1) * (width + FANS) + 1, np.int32)
    for i in range(first, last):
        lost = voters[i, -1] < 0
        if (
            counts[i, IDLE] >= patience * (8 if lost else 1)
            or counts[i, SEEN] + step + width > seen.shape[1]
        ):
            continue
        counts[i, IDLE] += step
        tally[-1] = -np.inf
        for at in range(counts[i, SEEN]):
            tally[seen[i, at]] = -np.inf
        for column in range(width if linking else 0):  # what others have entered comes free
            other, distance = neighbours[rows[i], column], distances[rows[i], column]
            if tally[other] == 0:
                _enrol(voters, voter_distances, marks, i, other, distance)
                tally[other], seen[i, counts[i, SEEN]] = -np.inf, other
                counts[i, SEEN] += 1
        own = rows[i] if linking else -1
        tally[own], total = -np.inf, 0
        for rank in range(voters.shape[1]):
            voter, weight = voters[i, rank], np.float32(RANK / (RANK + rank))
            for column in range(width + FANS if voter >= 0 else 0):
                if column < width:
                    other, vote = (
                        neighbours[voter, column],
                        weight * np.float32(1.5 - column / width),
                    )
                else:
                    other, vote = fans[voter, column - width], weight * np.float32(FAN)
                named[total] = other
                total += tally[other] == 0
                tally[other] += vote
        # A histogram of the votes finds the favourites without a sort.
        for at in range(total):
            levels[min(int(tally[named[at]] * 48), 255)] += 1
        cut, wanted, start = 255, step, count
        while cut and levels[cut] < wanted:
            cut, wanted = cut - 1, wanted - levels[cut]
        for at in range(total):
            other = named[at]
            level = min(int(tally[other] * 48), 255)
            tally[other] = 0
            if level > cut or (level == cut and wanted > 0):
                wanted -= level == cut
                if nodes[other + 1, SIZE]:  # a fan may have left since
                    pairs[0, count], pairs[1, count] = i, other
                    count += 1
        # With no one to vote, as among infinite distances, try rows at random.
        for at in range(step if count == start else 0):
            other = (rows[i] * 7919 + (counts[i, SEEN] + at) * 2654435761) % min(
                len(fans), len(nodes) - 1
            )
            if tally[other] == 0 and nodes[other + 1, SIZE]:
                pairs[0, count], pairs[1, count] = i, other
                count += 1
        for level in range(256):
            levels[level] = 0
        for at in range(counts[i, SEEN]):
            tally[seen[i, at]] = 0
        tally[own] = 0
    return pairs[:, :count]
