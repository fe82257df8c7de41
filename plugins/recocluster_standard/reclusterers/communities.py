"""The default reclusterer: cut the neighbour graph into pieces, then undo the needless cuts."""

import numpy as np
from pydantic import Field

from recocluster.plugin import Array, Proposal, Reclusterer, SettingsError, View
from recocluster_standard.reclusterers.communities_borders import Borders
from recocluster_standard.reclusterers.communities_levels import between, delegates, near_duplicates
from recocluster_standard.reclusterers.communities_links import Links, discounted, weigh
from recocluster_standard.reclusterers.communities_merging import merged
from recocluster_standard.reclusterers.communities_pieces import Network, move, numbered, pieces

RESOLUTIONS = (0.77, 0.63, 0.91, 0.7, 0.84)  # of modularity: the first, and second opinions
GRAIN = 4000  # from this many items it grows with their root, or pieces would outgrow small groups
POLISH = 0.17  # the resolution at which single items finally choose their side

# Clusters that exist change only for a clear gain.
ACROSS = 0.68  # a link between two of them keeps up to this share of its weight,
ACROSS_LEVELS = 0.4  # or this one, at another granularity or count
STAY = 0.58  # an item's own cluster pulls this much harder
LOYALTY = 0.18  # a border through one of them is this much lower
YOUNG = 600  # the size of a model whose clusters get half the loyalty
PARTIAL = 0.3  # a region sees less than the whole, so it needs this margin to split or merge
CALM = 0.015  # a proposal that moves a larger share of the items gets second opinions,
CHEAP = 20_000  # in regions up to this size

OFTEN = 2000  # models up to about this size are reclustered often


class Communities(Reclusterer):
    """Finds groups divided by a gap, a valley of density or a neck in the neighbour graph."""

    name = "communities"
    regional = True

    divide_above: int | None = Field(default=None, ge=1)

    def propose(self, region: View, count: int | None = None) -> Proposal:
        size = region.graph.size
        if count is not None and not 1 <= count <= size:
            raise SettingsError(f"cannot make {count} clusters of {size} items")
        labels = region.labels[:size]
        # Broad topics take shape only among all clusters.
        if not size or (region.granularity < 0 and size < region.total and count is None):
            return Proposal(labels)
        links = weigh(region)
        settled = np.where((labels >= 0) & (labels < region.next_cluster), labels, -1)
        plain = count is None and not region.granularity
        if self.divide_above:
            clusters = _divided(links, settled, _natural(region, links, settled), self.divide_above)
        else:
            clusters = (_steadiest if plain else _natural)(region, links, settled)
        if plain:
            return Proposal(clusters)
        links = links._replace(weights=discounted(links, settled, ACROSS_LEVELS))
        if count is None:
            return Proposal(_at_granularity(region, links, clusters))
        if count > clusters.max():
            return Proposal(between(region, links, numbered(links.twins), clusters, count, False))
        return Proposal(between(region, links, clusters, np.zeros_like(clusters), count, True))

    def due(self, changed: int, size: int) -> bool:
        return changed >= min(size, OFTEN) / 16 + max(size - OFTEN, 0) / 4


def _natural(
    region: View, links: Links, settled: Array, loyalty: float = 0, attempt: int = 0
) -> Array:
    """The clusters at granularity 0. `settled` holds the labels that last, -1 for none."""
    volume = links.volumes.mean() * max(region.total, len(settled))
    # In few dimensions one cut is as good as another, so keeping to the old ones costs little.
    across = ACROSS * (1 - float(links.flatness.mean()))
    lists = Network.of_lists(links.targets, discounted(links, settled, across))
    resolution = RESOLUTIONS[attempt] * max(region.total / GRAIN, 1) ** 0.5 / volume
    parts = numbered(pieces(lists, links.volumes, resolution)[links.twins])
    caution = PARTIAL if len(settled) < region.total and settled.max() >= 0 else 0.0
    clusters = merged(Borders(links, parts, settled, volume), loyalty, caution)[parts]
    lists = Network.of_lists(links.targets, links.weights)
    move(*lists, links.volumes, clusters, POLISH / volume, STAY * (settled.max() >= 0), 2)
    return numbered(clusters[links.twins])


def _divided(links: Links, settled: Array, clusters: Array, limit: int) -> Array:
    """Cut each cluster of over `limit` items into its own communities, and those in turn."""
    weights = discounted(links, settled, ACROSS_LEVELS)
    while (large := np.bincount(clusters)[clusters] > limit).any():
        inside = large[:, None] & (clusters[links.targets] == clusters[:, None])
        # Scaled so, the weight that chance gives a link is that within its cluster alone.
        volumes = links.volumes / np.sqrt(np.bincount(clusters, links.volumes))[clusters]
        parts = pieces(Network.of_lists(links.targets, weights * inside), volumes, RESOLUTIONS[0])
        parts = numbered(np.where(large, parts[links.twins] + len(parts), clusters))
        if parts.max() <= clusters.max():
            break
        clusters = parts
    return clusters


def _steadiest(region: View, links: Links, settled: Array) -> Array:
    """The attempt that moves the fewest items: a change by chance seldom comes every time."""
    size = len(settled)
    loyalty = LOYALTY * size / (size + YOUNG) if size >= region.total else PARTIAL
    best = _natural(region, links, settled, loyalty)
    for attempt in range(1, len(RESOLUTIONS)):
        if size > CHEAP or _moved(settled, best) <= CALM:
            break
        other = _natural(region, links, settled, loyalty, attempt)
        best = min(best, other, key=lambda clusters: _moved(settled, clusters))
    return best


def _moved(settled: Array, clusters: Array) -> float:
    """The share of settled items outside a pair of old and new that are each other's best match."""
    count, kept = int(clusters.max()) + 1, settled >= 0
    if not kept.any():
        return 0.0
    pairs, shared = np.unique(settled[kept] * count + clusters[kept], return_counts=True)
    order = np.argsort(-shared, kind="stable")
    best = [np.unique(side, return_index=True)[1] for side in np.divmod(pairs[order], count)]
    return float(1 - shared[order][np.intersect1d(best[0], best[1])].sum() / kept.sum())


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
        groups = _natural(space, weigh(space), np.full(space.total, -1))
        if not 0 < groups.max() < space.total - 1:
            return ladder if len(ladder) > 1 else [clusters, np.zeros_like(clusters)]
        ladder.append(groups[ladder[-1]])
