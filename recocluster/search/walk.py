"""An index for any distance: walk the neighbour graph, many queries in lock step.

In each round a query's nearest rows so far vote for their own neighbours, and the favourites are
measured, all in one call of `distance.pairs`. A query stops once rounds no longer improve it.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from recocluster.components import Distance
from recocluster.kernels import CORES, parallel, spans
from recocluster.points import Array, Points, State, grown, nested, unnested
from recocluster.search import votes
from recocluster.search.guide import Guide
from recocluster.search.index import Links, Nearest, ScanIndex, measured
from recocluster.search.lists import empty_lists
from recocluster.search.pivots import SIZE, PivotTree
from recocluster.search.votes import BLIND, FANS, IDLE

if TYPE_CHECKING:
    from recocluster.search.graph import NeighbourGraph

WAVE = 1024  # the most queries in lock step
TRUSTED = 0.125  # the least boost, at which a guide's guesses have proved to need no walk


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
THOROUGH = Effort(exact=2000, recall=0.97, guesses=18, voters=16, step=32, patience=48)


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
        done = checked = 0
        while done < len(rows):
            count = max(32, len(self.tree) // 4)
            trusted = self.boost == TRUSTED and self.guide and len(rows) - done >= 32
            wave = rows[done : done + (2 * count if trusted else min(WAVE, count))]
            self._walk_in(graph, self._take_guesses(graph, wave) if trusted else wave)
            self.tree.balance(graph, wave)
            done, self.unmeasured = done + len(wave), self.unmeasured + len(wave)
            if len(self.tree) > 500 and 2 * self.unmeasured > len(self.tree):
                before = self.boost
                self._calibrate(graph, wave)
                if self.boost >= 4 * before:  # the lists since the last check fell far short
                    self._walk_in(graph, rows[checked:done])
                checked = done

    def mend(self, graph: "NeighbourGraph", rows: Array) -> None:
        if not len(self.tree):
            return super().link(graph, rows)
        for part in spans(len(rows), WAVE):
            wave = rows[part]
            lost = np.flatnonzero(graph.neighbours[wave, graph.neighbours.shape[1] // 2] < 0)
            asked, *met = self.tree.descend(graph, graph.points, wave[lost], False)
            seeds = Links(lost[asked], *met)
            self._walk(graph, graph.points, wave, seeds, self.base.times(max(self.boost / 2, 1)))

    def nearest(
        self, graph: "NeighbourGraph", queries: Points, k: int, allowed: Array | None
    ) -> Nearest:
        count = graph.size if allowed is None else int(np.count_nonzero(allowed))
        # No later arrival will correct the answer, as it would a list: look for longer.
        effort = self.base.times(
            3 * max(self.boost, 1) * max(k / 10, 1) * graph.size / max(count, 1)
        )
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
        votes.admire(self.fans, graph.neighbours, rows)
        if self.guided:
            self.guide = Guide(self.base.guesses)
            self.guide.add(graph.points, graph.rows())

    def _take_guesses(self, graph: "NeighbourGraph", rows: Array) -> Array:
        """Link rows by the guide's guesses alone. Returns those whose lists stay short."""
        assert self.guide
        self.tree.plant(graph, rows)
        rows, lists = self.guide.graph.index.in_company(rows), (graph.neighbours, graph.distances)
        for part in spans(len(rows), 2 * WAVE):
            guesses = self.guide.guesses(graph.points, rows[part], True)
            pairs = np.empty((2, guesses.size), np.int64)
            asked, others = pairs[:, : votes.unlisted(guesses, graph.neighbours, rows[part], pairs)]
            asked = rows[part][asked]
            found = measured(self.distance, graph.points, asked, graph.points, others)
            votes.introduce(*lists, self.fans, asked, others, found)
        votes.admire(self.fans, graph.neighbours, rows)
        return rows[graph.neighbours[rows, -1] < 0]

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
        # A list may hold nearer rows that are not linked yet, so only these count.
        due = (truth.distances <= graph.distances[sample, k - 1, None]) & (truth.rows >= 0)
        due &= truth.rows != sample[:, None]
        nearer = due & (truth.distances < graph.distances[sample, k - 1, None])

        def shortfall(lists: Array) -> float:
            """The share that these lists miss, over the share that they may."""
            missed = nearer & ~(truth.rows[:, :, None] == lists[:, None]).any(axis=2)
            return float(missed.sum() / max(due.sum(), 1) / (1 - self.base.recall))

        least = 1.0
        if self.guide and not self.costly:
            guesses = self.guide.guesses(graph.points, sample, True)
            # Links that come back make up for over half of what the guesses miss.
            least = TRUSTED if shortfall(guesses) <= 3 else 2 * TRUSTED
        factor = np.clip(shortfall(graph.neighbours[sample]), 0.5, 4)
        self.boost, self.unmeasured = float(np.clip(self.boost * factor, least, 32)), 0

    def _walk_in(self, graph: "NeighbourGraph", rows: Array) -> None:
        for part in spans(len(rows), WAVE):
            seeds = self.tree.descend(graph, graph.points, rows[part], True)
            self._walk(graph, graph.points, rows[part], seeds, self.base.times(self.boost))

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
        counts = np.zeros((len(rows), BLIND + 1), np.int64)
        walkers = rows, voters[0], voters[1], seen, counts
        graphs = graph.neighbours, graph.distances, self.fans, graph.twins.marks, self.tree.nodes
        lanes = min(CORES, 1 + len(rows) // 128)
        # Zero between queries; the last cell takes the votes for -1.
        tallies = [np.zeros(len(self.fans) + 1, np.float32) for _ in range(lanes)]

        targets = lists.rows, lists.distances, self.fans, graph.twins.marks, allowed

        def propose(lane: int) -> Array:
            return votes.propose(
                *graphs, *walkers, linking, effort.step, effort.patience, lane, lanes, tallies[lane]
            )

        def measure(asked: Array, others: Array) -> None:
            found = measured(self.distance, queries, rows[asked], graph.points, others)
            votes.absorb(*walkers, asked, others, found, *targets, linking)

        if self.guide:
            guesses = self.guide.guesses(queries, rows, linking)  # type: ignore[arg-type]
            pairs = np.empty((2, guesses.size), np.int64)
            measure(*pairs[:, : votes.unlisted(guesses, lists.rows, rows, pairs)])
        votes.absorb(*walkers, seeds.queries, seeds.rows, seeds.distances, *targets, linking)
        counts[:, IDLE] = 0
        while (pairs := np.concatenate(parallel(propose, range(lanes)), axis=1)).size:
            measure(*pairs)
        if linking:
            votes.admire(self.fans, graph.neighbours, rows)
