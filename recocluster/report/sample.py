"""The items that a page shows: all of a small space, or a sample of a large one."""

from functools import cached_property

import numpy as np

from recocluster.clustering import Clustering, answerable
from recocluster.components import OUTLIER
from recocluster.ledger import Draft
from recocluster.points import Array
from recocluster.search import NeighbourGraph
from recocluster.space import Space

SHOWN = 20_000


class Sample:
    """Rows of a space with a graph of their own. It stands in for the space in a dry run."""

    def __init__(self, space: Space, representatives: Array) -> None:
        self.space, self.record = space, space.record
        self.rows = space.roster.live()
        self.whole = len(self.rows) <= SHOWN
        if not self.whole:
            shuffled = np.random.default_rng(0).permutation(self.rows)
            outliers = shuffled[space.roster.labels[shuffled] == OUTLIER]
            # Small clusters and outliers would slip through an even sample.
            sure = np.concatenate([representatives[: SHOWN // 10], outliers[: SHOWN // 40]])
            others = shuffled[~np.isin(shuffled, sure)][: SHOWN - len(sure)]
            self.rows = np.union1d(sure, others)

    @cached_property
    def graph(self) -> NeighbourGraph:
        space = self.space
        if self.whole:
            return space.graph.subgraph(self.rows)
        points = space.points(self.rows)
        with answerable(space.distance):
            return NeighbourGraph.of(space.distance, points, self.record.settings.neighbours)

    def clustering(self, dry_run: bool = True) -> Clustering:
        labels = self.space.roster.labels[self.rows]
        draft = Draft(labels, np.bincount(labels[labels >= 0]), self.space.head.next_cluster)
        return Clustering(self.space.roles, self.graph, draft, self.record.settings.granularity)

    def densest_first(self) -> Array:
        """Positions in the sample, by how near their neighbours are."""
        distances = self.graph.distances[: len(self.rows)]
        rank = min(distances.shape[1] // 2, max(len(self.rows) - 1, 1)) - 1
        return np.argsort(distances[:, rank], kind="stable")
