"""Groupings finer or coarser than the natural one, with any wanted number of clusters."""

from dataclasses import replace

import numpy as np

from recocluster.plugin import UNPLACED, Array, View, find, kernel, roots, unite
from recocluster_standard.reclusterers.communities_links import Links, joined
from recocluster_standard.reclusterers.communities_pieces import Network, numbered

NEAR = 0.25  # near-duplicates lie within this share of the usual distance to the last neighbour


def near_duplicates(region: View, clusters: Array) -> Array:
    """The groups of nearly identical items inside each cluster."""
    size = len(clusters)
    neighbours, distances = region.graph.neighbours[:size], region.graph.distances[:size]
    farthest = np.where(distances < np.inf, distances, 0).max(axis=1)
    limit = NEAR * np.median(farthest[farthest > 0]) if farthest.any() else 0
    chosen = (distances <= limit) & (clusters[neighbours] == clusters[:, None])
    return numbered(joined(size, np.arange(size), neighbours, chosen))


def delegates(region: View, links: Links, groups: Array) -> View:
    """A space with one item for each group: the one with the most weight."""
    from recocluster.search import NeighbourGraph

    order = np.lexsort((-links.volumes, groups))
    rows = order[np.searchsorted(groups[order], np.arange(groups.max() + 1))]
    graph = NeighbourGraph.of(region.graph.distance, region.graph.points[rows])
    return replace(region, graph=graph, labels=np.full(len(rows), UNPLACED), total=len(rows))


def between(
    region: View, links: Links, fine: Array, coarse: Array, count: int, bridged: bool
) -> Array:
    """Merge groups of `fine` until `count` are left, never across those of `coarse`.

    Whole clusters often have no links between them. `bridged` adds some from the start.
    """
    inside = coarse[links.targets] == coarse[:, None]
    network = Network.of_lists(links.targets, links.weights * inside)
    while (left := int(fine.max()) + 1) > count:
        sizes, parts = np.bincount(fine).astype(float), [network.contracted(fine)]
        owners = np.zeros(left, np.int64)
        owners[fine] = coarse
        if bridged:
            parts.append(_bridges(delegates(region, links, fine), sizes, owners))
        pairs, couplings = _agglomerate(*Network.sum(parts).both_ways(), sizes.copy())
        pairs = pairs[np.argsort(-couplings, kind="stable")]
        if bridged and not len(pairs):  # nothing lies at a finite distance: the smallest merge
            order = np.lexsort((sizes, owners))
            pairs = np.column_stack([order[:-1], order[1:]])[np.diff(owners[order]) == 0]
        parents, pairs = np.arange(left), pairs[: left - count]
        unite(parents, pairs[:, 0].copy(), pairs[:, 1].copy())
        fine, bridged = numbered(roots(parents))[fine], True
    return fine


def _bridges(space: View, sizes: Array, owners: Array) -> Network:
    """Weak links between nearby groups, such that small and near ones merge first."""
    others, distances = space.graph.neighbours[: len(sizes)], space.graph.distances[: len(sizes)]
    usable = (others >= 0) & (owners[others] == owners[:, None])
    unit = np.median(distances[usable]) if usable.any() else 0.0
    nearness = 1 / (1 + np.minimum(distances / (unit / 2 or 1.0), 1e4) ** 4)
    weights = usable * nearness * np.maximum(sizes[others], sizes[:, None]) / sizes.max()
    return Network.of_lists(others.clip(0), weights.astype(np.float32))


@kernel
def _agglomerate(
    starts: Array, targets: Array, weights: Array, volumes: Array
) -> tuple[Array, Array]:
    """Merge the pair with the highest weight / (volume x volume) until no links remain.

    Follows chains of nearest neighbours, and overwrites the network and the volumes. Returns a
    node of each side of each merge, and its coupling, which is never above that of an earlier
    merge of either side.
    """
    count = len(volumes)
    # A cluster's links fill a chain of its members' slices, and are repacked at each visit.
    stops, following, last = starts[1:].copy(), np.full(count, -1, np.int64), np.arange(count)
    parents, weakest = np.arange(count), np.full(count, np.inf)
    sums, seen, chain = np.zeros(count), np.empty(count, np.int64), np.empty(count + 1, np.int64)
    pairs, couplings = np.empty((count, 2), np.int64), np.empty(count)
    merges = 0
    for seed in range(count):
        chain[0], depth = seed, 1 if parents[seed] == seed else 0
        while depth:
            top = piece = chain[depth - 1]
            found = 0
            while piece >= 0:
                for link in range(starts[piece], stops[piece]):
                    other = find(parents, np.int64(targets[link]))  # type: ignore[arg-type]
                    if other != top and weights[link] > 0:
                        if sums[other] == 0:
                            seen[found] = other
                            found += 1
                        sums[other] += weights[link]
                piece = following[piece]
            previous = chain[depth - 2] if depth > 1 else -1
            # Favouring the chain's last step keeps rounding from making a cycle.
            best, weight = previous, sums[previous] if depth > 1 else 0.0
            strongest = 1.001 * weight / volumes[previous]
            piece, link = top, starts[top]
            for at in range(found):
                other = seen[at]
                if sums[other] > strongest * volumes[other]:
                    best, weight, strongest = other, sums[other], sums[other] / volumes[other]
                while link == starts[piece + 1]:
                    stops[piece] = link
                    piece = following[piece]
                    link = starts[piece]
                targets[link], weights[link], sums[other] = other, sums[other], 0.0
                link += 1
            stops[piece], following[piece], last[top] = link, -1, piece
            if best < 0:
                break
            if best != previous:
                chain[depth] = best
                depth += 1
                continue
            weakest[best] = min(weight / volumes[best] / volumes[top], weakest[best], weakest[top])
            pairs[merges, 0], pairs[merges, 1], couplings[merges] = best, top, weakest[best]
            parents[top] = best
            volumes[best] += volumes[top]
            following[last[best]], last[best] = top, last[top]
            merges += 1
            depth = max(depth - 2, 1)
    return pairs[:merges], couplings[:merges]
