"""The default reclusterer: groups that hold together better than they hold to the rest."""

import numpy as np

from recocluster.plugin import Proposal, Reclusterer, View
from recocluster_standard.reclusterers.communities_graph import agglomerate


class Communities(Reclusterer):
    """Finds the communities of the neighbour graph."""

    name = "communities"
    regional = True

    def propose(self, region: View, count: int | None = None) -> Proposal:
        from scipy.sparse import csr_array

        size = region.graph.size
        neighbours, distances = region.graph.neighbours[:size], region.graph.distances[:size]
        finite = np.isfinite(distances)
        scales = np.where(finite, distances, 0).sum(1) / np.maximum(finite.sum(1), 1) + 1e-100
        a, rank = np.nonzero(neighbours >= 0)
        b, lengths = neighbours[a, rank], distances[a, rank]
        weights = np.exp(-np.minimum(lengths / scales[a] * lengths / scales[b], 20))
        weights[lengths > distances[b, -1]] *= 0.1
        links = csr_array((weights, (a, b)), (size, size))
        links = links + links.T
        volumes = np.zeros(2 * size)
        volumes[:size] = links.sum(1) + 1e-12
        network = links.indptr.astype("i8"), links.indices.astype("i4"), links.data.astype("f4")
        children, between = agglomerate(*network, volumes[:size])
        end = size + len(children)
        sizes, inner, outer = np.ones(end), np.zeros(end), np.zeros(end)
        for node, (pair, weight) in enumerate(zip(children, between, strict=True), size):
            volumes[node], sizes[node] = volumes[pair].sum(), sizes[pair].sum()
            inner[node] = outer[pair] = weight / volumes[pair].prod()
        outer = np.maximum(outer, 4.0 ** (3 * region.granularity - 3) / volumes[:size].sum())
        scores = sizes * np.log1p(inner / outer)
        whole = np.ones(end, bool)
        for node, pair in enumerate(children, size):
            whole[node] = scores[node] >= scores[pair].sum()
            scores[node] = max(scores[node], scores[pair].sum())
        if count is not None:
            whole[size:] = False
            whole[size + np.argsort(-inner[size:], kind="stable")[: max(size - count, 0)]] = True
        labels = np.arange(end)
        for node in range(end - 1, size - 1, -1):
            if whole[node]:
                pair = children[node - size]
                labels[pair], whole[pair] = labels[node], True
        return Proposal(labels[:size])

    def due(self, changed: int, size: int) -> bool:
        return changed * (20 if size < 5000 else 4) >= size
