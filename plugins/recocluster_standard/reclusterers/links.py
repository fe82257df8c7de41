"""Reclusterers that need only the links between items: `relink` and `chinese-whispers`."""

import numpy as np
from pydantic import Field

from recocluster.plugin import (
    OUTLIER,
    Proposal,
    Reclusterer,
    SettingsError,
    View,
    chinese_whispers,
)
from recocluster_standard.linkage import Forest, pieces
from recocluster_standard.outliers import FewNeighbours


def refuse_count(reclusterer: Reclusterer, count: int | None) -> None:
    if count is not None:
        raise SettingsError(
            f"{reclusterer.name} finds the number of clusters by itself; "
            f"for a given count use 'hk-means'"
        )


class Relink(Reclusterer):
    """Single linkage again without the outliers, which cuts chains."""

    name = "relink"

    def propose(self, region: View, count: int | None = None) -> Proposal:
        refuse_count(self, count)
        rows = region.graph.rows()
        labels = np.zeros(len(rows), np.int64)
        if region.outliers is None:
            minimum = min(FewNeighbours().minimum, region.graph.distances.shape[1])
            labels[FewNeighbours(minimum=minimum).flag(region, rows)] = OUTLIER
        if len(kept := rows[labels == 0]):
            groups = np.full(len(region.graph.alive), OUTLIER)
            groups[kept] = 0
            labels[labels == 0] = pieces(region, kept, groups, Forest())
        return Proposal(labels, {"outliers": len(rows) - len(kept)})


class ChineseWhispers(Reclusterer):
    """Each item takes the label that weighs most among its neighbours, until none changes."""

    name = "chinese-whispers"

    iterations: int = Field(default=50, ge=1)
    seed: int = Field(default=0, ge=0)

    def propose(self, region: View, count: int | None = None) -> Proposal:
        from scipy.sparse import csr_array

        refuse_count(self, count)
        size = region.graph.size
        lists, distances = region.graph.neighbours[:size], region.graph.distances[:size]
        owners, ranks = np.nonzero(lists >= 0)
        # Equation 3 read backwards, softened by the list's own scale so that 0 is no pole.
        scales = np.where(np.isfinite(distances), distances, 0).max(axis=1, initial=0)[owners]
        weights = 1 / (1 + distances[owners, ranks] / np.where(scales > 0, scales, 1))
        outward = csr_array((weights, (owners, lists[owners, ranks])), shape=(size, size))
        links = outward + outward.T
        return Proposal(
            chinese_whispers(links.indptr, links.indices, links.data, self.seed, self.iterations)
        )
