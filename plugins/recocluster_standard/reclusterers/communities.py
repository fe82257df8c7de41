"""The default reclusterer: cut the neighbour graph into pieces, then undo the needless cuts."""

import numpy as np

from recocluster.plugin import Array, Proposal, Reclusterer, SettingsError, View
from recocluster_standard.reclusterers.communities_levels import between, delegates, near_duplicates
from recocluster_standard.reclusterers.communities_links import Links, weigh
from recocluster_standard.reclusterers.communities_merging import merged
from recocluster_standard.reclusterers.communities_pieces import Network, move, numbered, pieces

# Clusters that exist change only for a clear gain.
ACROSS = 0.3  # a link between two of them keeps this share of its weight
LOYALTY = 0.15  # their borders count this much more, and borders inside them this much less
STAY = 0.3  # an item's own cluster pulls this much harder
OFTEN = 2000  # models up to about this size are cheap enough to recluster often


class Communities(Reclusterer):
    """Finds groups divided by a gap, a valley of density or a narrow neck in the neighbour graph."""

    name = "communities"
    regional = True

    def propose(self, region: View, count: int | None = None) -> Proposal:
        size = region.graph.size
        if count is not None and not 1 <= count <= size:
            raise SettingsError(f"cannot make {count} clusters of {size} items")
        # Broad topics take shape only among all clusters.
        if not size or (region.granularity < 0 and size < region.total and count is None):
            return Proposal(region.labels[:size])
        links, labels = weigh(region), region.labels[:size]
        settled = np.where((labels >= 0) & (labels < region.next_cluster), labels, -1)
        if count is None and not region.granularity:
            return Proposal(_natural(region, links, settled, LOYALTY))
        clusters = _natural(region, links, settled, 0.0)
        links = links._replace(weights=_discounted(links, settled))
        if count is None:
            return Proposal(_at_granularity(region, links, clusters))
        if count > clusters.max():
            return Proposal(between(region, links, numbered(links.twins), clusters, count, False))
        return Proposal(between(region, links, clusters, np.zeros_like(clusters), count, True))

    def due(self, changed: int, size: int) -> bool:
        return changed >= min(size / 16, OFTEN / 16) + max(size - OFTEN, 0) / 4


def _natural(region: View, links: Links, settled: Array, loyalty: float) -> Array:
    """The clusters at granularity 0. `settled` holds the labels that last, -1 for none."""
    volume = links.volumes.mean() * max(region.total, len(settled))
    lists = Network.of_lists(links.targets, links.weights)
    parts = pieces(
        lists._replace(weights=_discounted(links, settled).ravel()), links.volumes, 1 / volume
    )
    clusters = merged(links, numbered(parts[links.twins]), volume, settled, loyalty)
    move(*lists, links.volumes, clusters, POLISH / volume, STAY if settled.max() >= 0 else 0.0, 2)
    return numbered(clusters[links.twins])


POLISH = 0.25


def _discounted(links: Links, settled: Array) -> Array:
    if settled.max() < 0:
        return links.weights
    others, own = settled.astype(np.int32)[links.targets], settled.astype(np.int32)[:, None]
    across = (others != own) & (others >= 0) & (own >= 0)
    return np.where(across, np.float32(ACROSS) * links.weights, links.weights)


def _at_granularity(region: View, links: Links, clusters: Array) -> Array:
    """Granularity moves evenly along a ladder of nested groupings, geometrically between rungs."""
    if region.granularity > 0:
        ladder = [near_duplicates(region, clusters), clusters]
        place = 1 - region.granularity
    else:
        ladder = _broader(region, links, clusters)
        place = -region.granularity * (len(ladder) - 1)
    rung = min(int(place), len(ladder) - 2)
    fine, coarse = ladder[rung : rung + 2]
    most = int(fine.max()) + 1
    fewest = max(int(coarse.max()) + 1, 2 if region.granularity < 0 else 1)
    count = round(most * (fewest / most) ** (place - rung))
    return between(region, links, fine, coarse, count, region.granularity < 0)


def _broader(region: View, links: Links, clusters: Array) -> list[Array]:
    """The clusters, then clusters of them, and so on. With none such, the end is a single group."""
    ladder = [clusters]
    while True:
        space = delegates(region, links, ladder[-1])
        groups = _natural(space, weigh(space), np.full(space.total, -1), 0.0)
        if not 0 < groups.max() < space.total - 1:
            return ladder if len(ladder) > 1 else [clusters, np.zeros_like(clusters)]
        ladder.append(groups[ladder[-1]])
