"""Merges pieces across borders that are no real divide, and keeps the groups that last longest."""

from typing import NamedTuple

import numpy as np

from recocluster.plugin import Array
from recocluster_standard.reclusterers.communities_borders import Borders
from recocluster_standard.reclusterers.communities_pieces import numbered, overlaps


class _Round(NamedTuple):
    """Merges that share no group. Each array but `heights` has a row for either side."""

    ends: Array  # the first side lends its number to the union
    heights: Array
    sizes: Array
    worth: Array


class _Tenure:
    """For each group, the lasting cluster that it holds the most of, and how many items that is."""

    def __init__(self, pieces: Array, settled: Array) -> None:
        count = int(pieces.max()) + 1
        self.labels, self.shared = np.zeros(count, np.int64), np.zeros(count)
        self.sizes = np.bincount(settled[settled >= 0], minlength=1).clip(1)
        labels, groups, shared = overlaps(settled, pieces)
        groups, largest = np.unique(groups, return_index=True)
        self.labels[groups], self.shared[groups] = labels[largest], shared[largest]

    def kept(self, groups: Array) -> Array:
        """About how many items would keep their id if each of these groups were a cluster."""
        return self.shared[groups] ** 2 / self.sizes[self.labels[groups]]

    def merge(self, keep: Array, gone: Array) -> None:
        a, b, same = self.shared[keep], self.shared[gone], self.labels[keep] == self.labels[gone]
        self.shared[keep] = np.where(same, a + b, np.maximum(a, b))
        self.labels[keep] = self.labels[np.where(a >= b, keep, gone)]


X = [0.05, 0.3]


def merged(borders: Borders, pieces: Array, settled: Array, loyalty: float) -> Array:
    """Each item's cluster. `loyalty` favours the lasting clusters, which `settled` labels."""
    tenure, rounds = _Tenure(pieces, settled), []
    while borders.ends.size:
        heights = borders.separation() - X[0] * loyalty * borders.inner_share()
        chosen = _lowest_at_both_ends(borders.ends, heights)
        if not len(chosen):
            break
        ends = borders.ends[:, chosen]
        worth = X[1] * loyalty * tenure.kept(ends)
        rounds.append(_Round(ends, heights[chosen].clip(-1), borders.sizes[ends], worth))
        tenure.merge(*ends)
        borders.dissolve(chosen)
    groups = np.arange(len(borders.sizes))
    # What is left stands apart for sure, unless it is all there is.
    outside = 1 - borders.shares() ** 4
    last = _Round(groups, outside, borders.sizes, X[1] * loyalty * tenure.kept(groups))
    return numbered(_most_lasting(rounds, last))[pieces]


def _lowest_at_both_ends(ends: Array, heights: Array) -> Array:
    """The borders below height 1 that are the lowest of both their groups."""
    order = np.argsort(heights, kind="stable")[: np.count_nonzero(heights < 1)]
    lowest, ranks = np.full(ends.max() + 1, len(order)), np.arange(len(order))
    for side in ends[:, order]:
        np.minimum.at(lowest, side, ranks)
    return order[(lowest[ends[:, order]] == ranks).all(axis=0)]


def _most_lasting(rounds: list[_Round], last: _Round) -> Array:
    """The groups with the greatest sum of size x (height outside - height inside) + worth."""
    inside, best = np.full(len(last.ends), -1.0), np.zeros(len(last.ends))

    def beats_its_parts(step: _Round) -> Array:
        span = step.heights - inside[step.ends]
        own, parts = step.sizes * span.clip(0) + step.worth, best[step.ends]
        best[step.ends] = np.maximum(own, parts)
        return np.asarray(own >= parts)

    verdicts = []
    for step in rounds:
        keep, gone = step.ends
        verdicts.append(beats_its_parts(step))
        best[keep] += best[gone]
        inside[keep] = np.maximum(step.heights, inside[step.ends].max(axis=0))
    parents, whole = last.ends.copy(), beats_its_parts(last)
    for step, verdict in zip(rounds[::-1], verdicts[::-1], strict=True):
        keep, gone = step.ends
        united = whole[keep]
        parents[gone[united]] = parents[keep[united]]
        whole[step.ends] = united | verdict
    return parents
