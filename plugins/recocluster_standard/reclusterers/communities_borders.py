"""The borders between groups of items, and how clearly each divides its two sides."""

import numpy as np

from recocluster.plugin import Array, roots, unite
from recocluster_standard.reclusterers.communities_links import Links
from recocluster_standard.reclusterers.communities_pieces import numbered

# What each sign adds to a border's separation. The weights are fitted to labelled sets.
VALLEY = 0.53  # its core is sparser than the core of its sparser side
CONTRAST = 0.16  # the cores of its sides differ in density
SPARSE = 0.24  # it is sparser than the region as a whole
NECK = 0.25  # it is lighter than a cut through evenly spread items of that dimension
ONE_WAY = 0.36  # its links are not returned
SHARE = 0.65  # even its smaller side is a large part of the space
DIMENSION = 0.51  # in many dimensions, groups touch with no valley between them
CROWDED = 1.0  # against, in many dimensions: it is busy, and denser than its surroundings
LEAK = 3.0  # against: neither side holds on to its own links
OFFSET = -1.96

CORE = 0.8  # a core is this many standard deviations denser than the mean
LEAKY = 0.34  # the share of a community's weight that may leave it, as against chance
HUBS = 1.0  # true groups touch through their central items, so this much crowding is excused
RELIABLE = 4.9  # the weight of a border whose density is half trusted
BUSY = 0.2  # a border is busy from this share of the weight that chance would give it
NOTHING = 0.01  # a border lighter than this is a gap
FAINT = 0.73  # added to a border's weight, which can be low by chance,
ROOMY = 30  # in full from sides of this many items


class Borders:
    """Sums over each group's items and each border's links, which add up as groups merge."""

    def __init__(self, links: Links, groups: Array, settled: Array, volume: float) -> None:
        """`volume` is that of the whole space. `settled` holds lasting labels, -1 for none."""
        by_item = [None, links.volumes, links.lost, links.flatness]
        by_item += [links.sparseness, links.sparseness**2]
        self._groups = np.array([np.bincount(groups, values) for values in by_item], np.float64)
        self.sizes, self._volumes, self._leaks = self._groups[:3]
        self._volume = volume

        cells = np.flatnonzero(groups[links.targets] != groups[:, None])
        cells = cells[links.weights.ravel()[cells] > 0]
        rows, others = cells // links.targets.shape[1], links.targets.ravel()[cells]
        weights = links.weights.ravel()[cells].astype(np.float64)
        sparseness = (links.sparseness[rows] + links.sparseness[others]) / 2
        by_link = [
            weights,
            weights * (settled[rows] == settled[others]) * (settled[rows] >= 0),
            weights * sparseness,
            weights * sparseness**2,
            links.lengths.ravel()[cells] > links.farthest[others],
            np.ones(len(cells)),
        ]
        self._pool(np.array([groups[rows], groups[others]], np.int64), by_link)
        self._leaks += np.bincount(self.ends.ravel(), np.tile(self._sums[0], 2), len(self.sizes))
        parents = np.arange(len(self.sizes))
        unite(parents, *self.ends[:, self._sums[0] > 1].copy())
        islands = numbered(roots(parents))
        # The mean sparseness of all that each group is connected to.
        self._surroundings = (
            np.bincount(islands, self._groups[4]) / np.bincount(islands, self.sizes)
        )[islands]

    def _pool(self, ends: Array, sums: Array | list[Array]) -> None:
        """Keep one border for each pair of different groups."""
        count = len(self.sizes)
        keys = np.minimum(*ends) * count + np.maximum(*ends)
        if count * count <= 4 * len(keys):  # few groups, so no need to sort
            pairs, slots = np.flatnonzero(np.bincount(keys)), numbered(keys)
        else:
            pairs, slots = np.unique(keys, return_inverse=True)
        ends = np.array(np.divmod(pairs, count))
        apart = ends[0] != ends[1]
        self.ends: Array = ends[:, apart]
        self._sums: Array = np.array([np.bincount(slots, values) for values in sums])[:, apart]

    def dissolve(self, borders: Array) -> None:
        """Merge the second group of each of these borders into the first. They share no group."""
        keep, gone = self.ends[:, borders]
        self._groups[:, keep] += self._groups[:, gone]
        self._groups[:, gone] = 0
        self._leaks[keep] -= 2 * self._sums[0, borders]
        names = np.arange(len(self.sizes))
        names[gone] = keep
        self._pool(names[self.ends], self._sums)

    def shares(self) -> Array:
        """Each group's share of the whole space."""
        return np.asarray(self._volumes / self._volume)

    def inner_share(self) -> Array:
        """How much of each border runs through a lasting cluster."""
        return np.asarray(self._sums[1] / self._sums[0])

    def separation(self) -> Array:
        """For each border: -1 or less where it is surely no divide, 1 or more where it is."""
        weight, _, sparseness, sparseness_squares, one_way, links = self._sums
        sizes, volumes, leaks, flatness, sums, squares = self._groups[:, self.ends]
        flatness = flatness.sum(axis=0) / sizes.sum(axis=0) + 0.02
        # Logs of density ratios: density goes as distance to the power of minus the dimension.
        thinness = sparseness / weight / flatness
        cores = _core(sizes, sums, squares) / flatness
        drop = _damped(_core(weight, sparseness, sparseness_squares) / flatness - cores.max(axis=0))
        drop *= np.sqrt(weight / (weight + RELIABLE))
        # Room for a faint place to come about by chance: 4 times as much on a line as in a plane.
        chance = (2 * flatness).clip(1) ** 2 * (sizes.min(axis=0) / ROOMY).clip(max=1) ** 2
        # A cut around n evenly spread items takes a share of their links that falls as n^(-1/d).
        even_cut = volumes.min(axis=0) * (sizes.min(axis=0) / 4) ** -flatness
        leak = (leaks / volumes / (1.001 - volumes / self._volume)).min(axis=0)
        crowding = self._surroundings[self.ends[0]] / flatness - thinness
        crowding = (crowding - HUBS * (1 - (leak / LEAKY) ** 2).clip(0)).clip(0, 3)
        crowding *= (weight * self._volume / volumes.prod(axis=0) / BUSY).clip(max=1)
        heights = (
            VALLEY * drop
            + CONTRAST * _damped(np.abs(cores[0] - cores[1]))
            + SPARSE * _damped(thinness)
            + NECK * np.log(even_cut / (weight + FAINT * chance))
            + ONE_WAY * one_way / links
            + SHARE * np.sqrt(volumes.min(axis=0) / self._volume)
            - DIMENSION * np.log(flatness)
            - CROWDED * crowding * (1 - 2.5 * flatness).clip(0)
            - LEAK * (leak - LEAKY).clip(0)
            + OFFSET
        )
        return np.where(weight < NOTHING ** chance.clip(1), np.inf, heights)


def _core(counts: Array, sums: Array, squares: Array) -> Array:
    means = sums / counts
    return np.asarray(means - CORE * np.sqrt((squares / counts - means**2).clip(0)))


def _damped(values: Array) -> Array:
    return np.asarray(2 * np.tanh(values / 2))
