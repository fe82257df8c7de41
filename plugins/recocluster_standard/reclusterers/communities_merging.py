"""Merges pieces across borders that are no real divide, and keeps the groups that last longest."""

from typing import NamedTuple

import numpy as np

from recocluster.plugin import Array
from recocluster_standard.reclusterers.communities_links import Links
from recocluster_standard.reclusterers.communities_pieces import numbered


class Evidence(NamedTuple):
    """What each sign adds to a border's separation. At -1 it is surely no divide, at 1 surely one."""

    valley: float = 0.63  # it is sparser than the core of the sparser side
    slope: float = 0.24  # it is sparser than the core of the denser side
    sparse: float = 0.16  # it is sparser than the whole space
    neck: float = 0.33  # it is lighter than a cut through evenly spread items of that dimension
    chance: float = 0.03  # it is lighter than chance
    one_way: float = 0.0  # its links are not returned
    dimension: float = 0.47  # in many dimensions, groups touch with no valley between them
    leak: float = 4.0  # against: neither side holds on to its own links
    offset: float = -2.16
    whole: float = 0.1  # the separation of the whole space from nothing
    sure: float = 5.7  # the weight of a border whose density is half reliable
    core: float = 0.57


EVIDENCE = Evidence()
LEAKY = 0.3  # the share of a community's weight that may leave it


def merged(links: Links, pieces: Array, volume: float, bias: Array, loyalty: float) -> Array:
    """Each item's cluster. `volume` is that of the whole space.

    `bias` holds the lasting labels, -1 for none. They shift separations by up to `loyalty`.
    """
    ends, borders, groups = _borders(links, pieces, bias)
    count = groups.shape[1]
    merges = []
    while ends.size:
        heights = _separation(borders, groups[:, ends[0]], groups[:, ends[1]], volume)
        heights += loyalty * borders[4] / borders[0]
        chosen = _lowest_at_both_ends(ends, heights, count)
        if not len(chosen):
            break
        keep, gone = ends[:, chosen]
        merges.append((keep, gone, heights[chosen].clip(-1), groups[0, keep], groups[0, gone]))
        groups[:, keep] += groups[:, gone]
        groups[4, keep] -= 2 * borders[0, chosen]
        groups[:, gone] = 0
        names = np.arange(count)
        names[gone] = keep
        ends, borders = _pooled(names[ends], borders, count)
    return numbered(_most_lasting(merges, groups[0], groups[1] / volume))[pieces]


def _borders(links: Links, pieces: Array, bias: Array) -> tuple[Array, Array, Array]:
    """The pairs of pieces that touch, sums over each border's links, and sums over each piece."""
    count, width = int(pieces.max()) + 1, links.targets.shape[1]
    cells = np.flatnonzero(pieces[links.targets] != pieces[:, None])
    rows, others = cells // width, links.targets.ravel()[cells]
    weights = links.weights.ravel()[cells].astype(np.float64)
    settled = (bias[rows] >= 0) & (bias[others] >= 0)
    sums = [
        weights,
        np.ones(len(cells)),
        ~links.mutual.ravel()[cells],
        weights * (links.sparseness[rows] + links.sparseness[others]) / 2,
        weights * settled * np.where(bias[rows] == bias[others], -1, 1),
    ]
    ends, borders = _pooled(np.array([pieces[rows], pieces[others]], np.int64), sums, count)
    by_item = [
        None,
        links.volumes,
        links.sparseness,
        links.flatness,
        links.lost,
        links.sparseness**2,
    ]
    groups = np.array([np.bincount(pieces, values) for values in by_item], np.float64)
    groups[4] += np.bincount(ends.ravel(), np.tile(borders[0], 2), count)
    return ends, borders, groups


def _pooled(ends: Array, sums: Array | list[Array], count: int) -> tuple[Array, Array]:
    """One border for each pair of different groups."""
    keys = np.minimum(*ends) * count + np.maximum(*ends)
    if count * count <= 4 * len(keys):  # few groups, so no need to sort
        pairs, slots = np.flatnonzero(np.bincount(keys)), numbered(keys)
    else:
        pairs, slots = np.unique(keys, return_inverse=True)
    ends = np.array(np.divmod(pairs, count))
    apart = ends[0] != ends[1]
    return ends[:, apart], np.array([np.bincount(slots, values) for values in sums])[:, apart]


def _separation(borders: Array, a: Array, b: Array, volume: float) -> Array:
    """How clearly each border divides its two groups."""
    weight, links, one_way, sparseness, _ = borders
    sizes, volumes, interiors, flatness, leaks, squares = np.stack([a, b], axis=1)
    flatness = flatness.sum(0) / sizes.sum(0) + 0.02
    # Density goes as distance to the power of minus the dimension.
    edge = sparseness / weight
    means = interiors / sizes
    cores = means - EVIDENCE.core * np.sqrt((squares / sizes - means**2).clip(0))
    drops = np.tanh((edge - cores) / flatness / 2)
    drops *= 2 * np.sqrt(weight / (weight + EVIDENCE.sure))
    share = (weight + 1e-3) / volumes.min(0)
    return (
        EVIDENCE.valley * drops.min(0)
        + EVIDENCE.slope * drops.max(0)
        + EVIDENCE.sparse * 2 * np.tanh(edge / flatness / 2)
        - EVIDENCE.neck * (np.log(share) + flatness * np.log(sizes.min(0) / 4))
        - EVIDENCE.chance * np.log(share * volume / volumes.max(0))
        + EVIDENCE.one_way * one_way / links
        - EVIDENCE.dimension * np.log(flatness)
        - EVIDENCE.leak * ((leaks / volumes).min(0) - LEAKY).clip(0)
        + EVIDENCE.offset
    )


def _lowest_at_both_ends(ends: Array, heights: Array, count: int) -> Array:
    order = np.argsort(heights, kind="stable")[: np.count_nonzero(heights < 1)]
    lowest, ranks = np.full(count, len(order)), np.arange(len(order))
    for side in ends[:, order]:
        np.minimum.at(lowest, side, ranks)
    return order[(lowest[ends[:, order]] == ranks).all(axis=0)]


def _most_lasting(merges: list[tuple[Array, ...]], sizes: Array, shares: Array) -> Array:
    """The groups with the greatest sum of size x (separation outside - separation inside)."""
    inside, best = np.full(len(sizes), -1.0), np.zeros(len(sizes))

    def wins(groups: Array, sizes: Array, outside: Array) -> Array:
        own = sizes * (outside - inside[groups]).clip(0)
        whole = (own >= best[groups]) & (outside >= inside[groups])
        best[groups] = np.maximum(own, best[groups])
        return whole

    verdicts = []
    for keep, gone, heights, kept_sizes, gone_sizes in merges:
        verdicts.append((wins(keep, kept_sizes, heights), wins(gone, gone_sizes, heights)))
        best[keep] += best[gone]
        inside[keep] = np.maximum(heights, np.maximum(inside[keep], inside[gone]))
    # Nothing lies outside the whole space to show that it stands apart.
    parents = np.arange(len(sizes))
    whole = wins(parents, sizes, 1 - (1 - EVIDENCE.whole) * shares**4)
    for (keep, gone, *_), (keep_wins, gone_wins) in zip(merges[::-1], verdicts[::-1], strict=True):
        united = whole[keep]
        parents[gone[united]] = parents[keep[united]]
        whole[keep], whole[gone] = united | keep_wins, united | gone_wins
    return parents
