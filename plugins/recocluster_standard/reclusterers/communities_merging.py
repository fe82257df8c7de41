"""Merges pieces across borders that are no real divide, and keeps the groups that last longest."""

from typing import NamedTuple

import numpy as np

from recocluster.plugin import Array
from recocluster_standard.reclusterers.communities_borders import Borders
from recocluster_standard.reclusterers.communities_pieces import numbered

WHOLE = 0.15  # the height that divides the whole space from nothing
PEER = 0.28  # the share of a union from which a side has its full say


class _Round(NamedTuple):
    """Merges that share no group. Each array but `heights` has a row for either side."""

    ends: Array  # the first side lends its number to the union
    heights: Array
    sizes: Array
    shares: Array  # of the whole space


def merged(borders: Borders, loyalty: float, caution: float) -> Array:
    """Each piece's cluster.

    A border through a lasting cluster is lower by `loyalty`, and any other higher by `caution`.
    """
    rounds = []
    while borders.ends.size:
        heights = borders.separation() + caution - (caution + loyalty) * borders.inner_share()
        chosen = _lowest_at_both_ends(borders.ends, heights)
        if not len(chosen):
            break
        ends = borders.ends[:, chosen]
        rounds.append(
            _Round(ends, heights[chosen].clip(-1), borders.sizes[ends], borders.shares()[ends])
        )
        borders.dissolve(chosen)
    count = len(borders.sizes)
    last = _Round(np.arange(count), np.ones(count), borders.sizes, borders.shares())
    return numbered(_most_lasting(rounds, last))


def _lowest_at_both_ends(ends: Array, heights: Array) -> Array:
    """The borders below height 1 that are the lowest of both their groups."""
    order = np.argsort(heights, kind="stable")[: np.count_nonzero(heights < 1)]
    lowest, ranks = np.full(ends.max() + 1, len(order)), np.arange(len(order))
    for side in ends[:, order]:
        np.minimum.at(lowest, side, ranks)
    return order[(lowest[ends[:, order]] == ranks).all(axis=0)]


def _most_lasting(rounds: list[_Round], last: _Round) -> Array:
    """The groups with the greatest sum of size x (height outside - height inside)."""
    inside, best = np.full(len(last.ends), -1.0), np.zeros(len(last.ends))

    def beats_its_parts(step: _Round) -> Array:
        # A group that is nearly all there is has little to stand apart from.
        span = np.minimum(step.heights, 1 - (1 - WHOLE) * step.shares**4) - inside[step.ends]
        own, parts = step.sizes * span.clip(0), best[step.ends]
        best[step.ends] = np.maximum(own, parts)
        return np.asarray(own >= parts)

    verdicts = []
    for step in rounds:
        keep, gone = step.ends
        verdicts.append(beats_its_parts(step))
        best[keep] += best[gone]
        # A small group that joins says little about how well the large one holds together.
        larger = inside[np.where(step.sizes[0] > step.sizes[1], keep, gone)]
        say = (step.sizes.min(axis=0) / step.sizes.sum(axis=0) / PEER).clip(max=1)
        inside[keep] = larger + say * (np.maximum(step.heights, inside[step.ends].max(0)) - larger)
    parents, whole = last.ends.copy(), beats_its_parts(last)
    for step, verdict in zip(rounds[::-1], verdicts[::-1], strict=True):
        keep, gone = step.ends
        united = whole[keep]
        parents[gone[united]] = parents[keep[united]]
        whole[step.ends] = united | verdict
    return parents
