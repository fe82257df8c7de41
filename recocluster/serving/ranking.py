"""From a taste to a ranked list: behaviour and content first, then what is popular."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from recocluster.clustering import answerable
from recocluster.kernels import kernel
from recocluster.points import Array
from recocluster.serving.catalogue import Catalogue
from recocluster.serving.taste import Taste
from recocluster.serving.walk import SEEDS

SPREAD = 2.0  # a popular item loses this many halvings for each better one in its cluster
SEARCHED = 4  # seeds whose surroundings are searched when their neighbour lists run out


class Ranked(NamedTuple):
    keys: Array
    scores: Array
    reasons: Array  # the key of the history item that each comes from, or 0

    def at(self, positions: Array | slice) -> "Ranked":
        return Ranked(self.keys[positions], self.scores[positions], self.reasons[positions])

    def best_first(self, count: int | None = None) -> "Ranked":
        top = _top(self.scores, count or len(self.scores))
        return self.at(top[np.lexsort((self.keys[top], -self.scores[top]))[:count]])


NOTHING = Ranked(np.zeros(0, np.int64), np.zeros(0), np.zeros(0, np.int64))


def places(clusters: Array) -> Array:
    """For each entry, how many earlier ones share its cluster. An outlier shares none."""
    order = np.argsort(clusters, kind="stable")
    ordered, found = clusters[order], np.empty(len(clusters), np.int64)
    found[order] = np.arange(len(order)) - np.searchsorted(ordered, ordered)
    return np.where(clusters < 0, 0, found)


def _top(values: Array, count: int) -> Array:
    """The positions, ascending, of all values from some height up: at least `count`, or all."""
    if count >= len(values):
        return np.arange(len(values))
    return _from_least_peak(values, count)


@kernel
def _from_least_peak(values: Array, count: int) -> Array:
    """Deal the values into `count` piles. Each holds one that reaches the least of their peaks."""
    peaks = values[:count].copy()
    for first in range(count, len(values) - count + 1, count):
        for pile in range(count):
            peaks[pile] = max(peaks[pile], values[np.uint64(first + pile)])
    positions, found, least = np.empty(len(values), np.int64), np.uint64(0), peaks.min()
    for position in range(len(values)):
        positions[found] = position
        found += np.uint64(values[position] >= least)
    return positions[:found]


def _joined(*parts: Ranked) -> Ranked:
    return Ranked(*map(np.concatenate, zip(*parts, strict=True)))


def _summed(parts: Ranked) -> Ranked:
    """Each key once, with the sum of its scores and the reason for the highest."""
    parts = parts.at(np.lexsort((-parts.scores, parts.keys)))
    keys, first = np.unique(parts.keys, return_index=True)
    return Ranked(keys, np.add.reduceat(parts.scores, first), parts.reasons[first])


def _scaled(ranked: Ranked) -> Ranked:
    return ranked._replace(scores=ranked.scores / (np.abs(ranked.scores).max(initial=0) or 1))


class Ranking:
    """One list. `allowed` is a mask by key, which it uses up."""

    def __init__(
        self, catalogue: Catalogue, taste: Taste, allowed: Array, k: int, cap: int | None
    ) -> None:
        self.catalogue, self.taste, self.allowed, self.cap = catalogue, taste, allowed, cap
        self.k = min(k, len(allowed))
        self.chosen = NOTHING
        allowed[taste.seen] = False
        weights = taste.strengths / (1 + taste.ages / 2)
        seeds = np.argsort(-np.abs(weights), kind="stable")[:SEEDS]
        self.seeds, self.weights = taste.keys[seeds], weights[seeds]

    def result(self) -> Ranked:
        """Best first, with scores that fall from 1."""
        for tier in self._tiers() if self.k else ():
            self._take(tier)
            if len(self.chosen.keys) == self.k:
                break
            self.allowed[tier.keys[tier.scores > 0]] = False
        return self.chosen

    def _tiers(self) -> Iterator[Ranked]:
        yield (scored := self._scored())
        shunned = scored.keys[scored.scores < 0]
        self.allowed[shunned] = False
        yield self._searched()
        yield self._popular()
        yield self._unliked(np.flatnonzero(self.allowed))
        yield self._unliked(shunned)

    def _take(self, tier: Ranked) -> None:
        """Fill the list from the items that score above 0."""
        chosen, room = self.chosen, self.k - len(self.chosen.keys)
        tier = tier.best_first(None if self.cap else room)
        if self.cap:
            clusters = self.catalogue.clusters(np.concatenate([chosen.keys, tier.keys]))
            tier = tier.at(places(clusters)[len(chosen.keys) :] < self.cap)
        keys, scores, reasons = tier.at(slice(min(room, int(np.count_nonzero(tier.scores > 0)))))
        if len(keys) and len(chosen.keys):
            scores = scores / scores[0] * chosen.scores[-1] / 2
            self.chosen = _joined(chosen, Ranked(keys, scores, reasons))
        elif len(keys):
            self.chosen = Ranked(keys, scores / scores[0], reasons)

    def _open(self, ranked: Ranked) -> Ranked:
        return ranked.at(np.flatnonzero(self.allowed[ranked.keys]))

    def _scored(self) -> Ranked:
        walked = self._walked()
        if not len(self.catalogue.roster):
            return walked
        alike = _scaled(self._alike())
        if not walked.scores.any():
            return alike
        # Content stands in for the likes that an item has not had the time to collect.
        alike = alike._replace(scores=alike.scores / (1 + self.catalogue.likes(alike.keys)))
        walked, shared = _scaled(walked), np.zeros(len(self.allowed), bool)
        shared[alike.keys] = True
        both = shared[walked.keys]
        return _joined(walked.at(~both), _summed(_joined(walked.at(both), alike)))

    def _walked(self) -> Ranked:
        liked = self.catalogue.likes(self.seeds) > 0
        if not liked.any():
            return NOTHING
        seeds, weights, taste = self.seeds[liked], self.weights[liked], self.taste
        return Ranked(*self.catalogue.log.walk(seeds, weights, taste.now, taste.user, self.allowed))

    def _alike(self) -> Ranked:
        """The seeds' neighbours by content."""
        rows = self.catalogue.rows(self.seeds)
        seeds = np.flatnonzero(rows >= 0)
        if not len(seeds):
            return NOTHING
        return self._around(seeds, self.catalogue.content.graph.neighbours[rows[seeds]])

    def _searched(self) -> Ranked:
        """The allowed items nearest by content, however far."""
        catalogue = self.catalogue
        rows = catalogue.rows(self.seeds)
        seeds = np.flatnonzero((rows >= 0) & (self.weights > 0))[:SEARCHED]
        if not len(seeds):
            return NOTHING
        graph = catalogue.content.graph
        mask, live = np.zeros(len(graph.alive), bool), graph.rows()
        mask[live] = self.allowed[catalogue.keys_of_rows(live)]
        with answerable(graph.distance):
            found = graph.nearest(graph.points[rows[seeds]], min(self.k, graph.size), mask)
        return self._around(seeds, found.rows)

    def _around(self, seeds: Array, neighbours: Array) -> Ranked:
        """Scores from each seed's list of content rows. Ranks count: distances have no unit."""
        catalogue = self.catalogue
        owners, ranks = np.nonzero(neighbours >= 0)
        rows, seeds, labels = neighbours[owners, ranks], seeds[owners], catalogue.roster.labels
        apart = labels[rows] != labels[catalogue.rows(self.seeds)[seeds]]
        scores = self.weights[seeds] / (1 + ranks / 3) / (1 + 3 * apart)
        return _summed(self._open(Ranked(catalogue.keys_of_rows(rows), scores, self.seeds[seeds])))

    def _popular(self) -> Ranked:
        """Recently liked items, spread over clusters."""
        fame = self.catalogue.log.fame()
        keys = np.flatnonzero(self.allowed[: len(fame)] & (fame > -np.inf))
        if not len(keys):
            return NOTHING
        fame, size = fame[keys], len(keys) if self.cap else 32 * self.k
        while True:
            pool = _top(fame, size)
            pool = pool[np.argsort(-fame[pool], kind="stable")]
            worth = fame[pool] - SPREAD * places(self.catalogue.clusters(keys[pool]))
            # No item outside the pool can be worth more than the least famous one inside.
            if len(pool) == len(keys) or np.count_nonzero(worth >= fame[pool[-1]]) >= self.k:
                break
            size *= 8
        halvings = worth.max() - worth
        return Ranked(keys[pool], 1 / (1 + halvings), np.zeros(len(pool), np.int64))

    def _unliked(self, keys: Array) -> Ranked:
        """One from each cluster in turn, the larger clusters first."""
        clusters = self.catalogue.clusters(keys)
        _, groups, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
        turns = places(groups) + np.where(clusters < 0, 0.9, 1 / (1 + sizes[groups]))
        return Ranked(keys, 1 / (1 + turns), np.zeros(len(keys), np.int64))
