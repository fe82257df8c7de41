"""Scores from behaviour: from a history to users who liked the same, and on to what they did next.

The constants below bound the work, whatever the number of users, items or events.
"""

from typing import NamedTuple

import numpy as np

from recocluster.kernels import inlined, kernel
from recocluster.points import Array, grown
from recocluster.serving.timelines import START, STOP, Timelines, first_from

SEEDS = 32  # history items that a walk starts from
VISITS = 64  # likes read for each of them: those nearest in time
TRAILS = 200  # the strongest visits, which are followed into their user's timeline
BEFORE, AFTER = 15, 40  # events read around a followed visit
BACKWARDS = 0.25  # what came before counts this much, beside what came next
DAY = 86_400.0

_STEPS = np.arange(-BEFORE, AFTER + 1)
_FADING = (np.where(_STEPS > 0, 1, BACKWARDS) / (1 + np.abs(_STEPS) / 10)).astype(np.float32)


class Scored(NamedTuple):
    items: Array
    scores: Array
    seeds: Array  # for each item, the seed that gave it most


class Walker:
    """Holds the tallies that walks reuse. They are all zero between walks."""

    def __init__(self) -> None:
        self.users = np.zeros((0, 2), np.float32)
        self.items = np.zeros((0, 2), np.float32)

    def walk(
        self,
        by_user: Timelines,
        by_item: Timelines,
        seeds: Array,
        weights: Array,
        now: float,
        asker: int,
        allowed: Array,
    ) -> Scored:
        """The allowed items reached, in no order. A negative weight counts against its trails."""
        self.users = grown(self.users, len(by_user.bounds))
        self.items = grown(self.items, len(by_item.bounds))
        cells, origins, pulls = _visit(
            by_item, by_user.bounds, seeds, weights, now, asker, self.users
        )
        followed = np.arange(len(pulls))
        if len(pulls) > TRAILS:
            followed = np.abs(pulls).argpartition(-TRAILS)[-TRAILS:]
        trails = cells[followed], origins[followed], pulls[followed]
        return Scored(*_follow(by_user, by_item, seeds, *trails, _FADING, allowed, self.items))


@inlined
def _damped(value: float) -> float:
    """The power -1/4, which every size and gap is given."""
    return 1 / np.sqrt(np.sqrt(value))


@kernel
def _visit(
    by_item: Timelines,
    user_bounds: Array,
    seeds: Array,
    weights: Array,
    now: float,
    asker: int,
    tally: Array,
) -> tuple[Array, Array, Array]:
    """Other users' likes of the seeds: their cells, their seeds' places, and pulls up to 1."""
    bounds, users, at, strength, _ = by_item
    room = len(seeds) * VISITS
    cells, origins, pulls = np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room)
    spreads, count, strongest = np.empty(room, np.float32), 0, 1e-300
    for origin in range(len(seeds)):
        start, stop = bounds[seeds[origin], START], bounds[seeds[origin], STOP]
        weight = weights[origin] * _damped(stop - start + 0.0)
        first = max(start, stop - VISITS)
        if first > start and at[first + VISITS // 2 - 1] >= now:
            first = max(start, first_from(at, start, stop, now) - VISITS // 2)
        for cell in range(min(first + VISITS, stop) - 1, first - 1, -1):
            user = users[cell]
            # Column 0 is how far the user agrees with the history; 1 marks the last seed met.
            if user != asker and tally[user, 1] != origin + 1:
                tally[user, 0] += weight
                tally[user, 1] = origin + 1
                cells[count], origins[count] = cell, origin
                pulls[count] = weight * strength[cell]
                spreads[count] = min(1 + abs(at[cell] - now) / DAY, 1e20)
                count += 1
    for visit in range(count):
        user = users[cells[visit]]
        spreads[visit] *= user_bounds[user, STOP] - user_bounds[user, START] + 5
        # A user who liked both the liked and the disliked says little either way.
        agreement = max(tally[user, 0] if pulls[visit] > 0 else -tally[user, 0], 0.0)
        pulls[visit] *= max(agreement, abs(weights[origins[visit]]) * 0.01)
    for visit in range(count):  # by itself, this loop takes several roots at a stroke
        pulls[visit] *= _damped(spreads[visit])
    for visit in range(count):
        strongest = max(strongest, abs(pulls[visit]))
        tally[users[cells[visit]], 0] = tally[users[cells[visit]], 1] = 0
    for visit in range(count):
        pulls[visit] /= strongest
    return cells[:count], origins[:count], pulls[:count]


@kernel
def _locate(by_user: Timelines, by_item: Timelines, cells: Array) -> tuple[Array, Array, Array]:
    """For each visit, its user's timeline, and the first place there that has the visit's time.

    The binary searches advance side by side, so that their waits for memory overlap.
    """
    count = len(cells)
    starts, stops, moments = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count)
    for trail in range(count):
        user, moments[trail] = by_item.other[cells[trail]], by_item.at[cells[trail]]
        starts[trail], stops[trail] = by_user.bounds[user, START], by_user.bounds[user, STOP]
    lows, highs, searching = starts.copy(), stops.copy(), count
    while searching:
        searching = 0
        for trail in range(count):
            low, high = lows[trail], highs[trail]
            middle = (low + high) >> 1  # at the end this is the visit's own time, so nothing moves
            early = by_user.at[middle] < moments[trail]
            lows[trail] = low + early * (middle + 1 - low)
            highs[trail] = middle + early * (high - middle)
            searching += lows[trail] < highs[trail]
    return starts, stops, lows


@kernel
def _follow(
    by_user: Timelines,
    by_item: Timelines,
    seeds: Array,
    cells: Array,
    origins: Array,
    pulls: Array,
    fading: Array,
    allowed: Array,
    tally: Array,
) -> tuple[Array, Array, Array]:
    """Add up the likes around each visit. The loops over events have no branch to mispredict."""
    items, strength = by_user.other, by_user.strength
    starts, stops, heres = _locate(by_user, by_item, cells)
    reached = np.empty(len(cells) * len(fading) + 1, np.int64)
    count, zero = 0, np.float32(0)
    for trail in range(len(cells)):
        here, origin, pull = heres[trail], origins[trail], np.float32(pulls[trail])
        while here < stops[trail] - 1 and items[here] != seeds[origin]:  # among equal times
            here += 1
        first, last = max(starts[trail], here - BEFORE), min(stops[trail], here + AFTER + 1)
        near, likes = items[first:last], strength[first:last]
        fades = fading[first - here + BEFORE :]
        for step in range(len(near)):
            item, gain = np.uint32(near[step]), pull * fades[step] * max(likes[step], zero)
            # Column 0 is the score. Column 1 packs the greatest gain and its seed, and is not 0.
            packed = np.float32((int(min(max(gain, zero), 3) * 2**16) + 1) * SEEDS + origin)
            reached[count] = item
            count += tally[item, 1] == 0
            tally[item, 0] += gain
            tally[item, 1] = max(tally[item, 1], packed)
    scores, sources, kept = np.empty(count), np.empty(count, np.int64), 0
    for place in range(count):
        item = np.uint32(reached[place])
        reached[kept], scores[kept] = item, tally[item, 0]
        sources[kept] = seeds[np.uint32(tally[item, 1]) % np.uint32(SEEDS)]
        kept += allowed[item]
        tally[item, 0] = tally[item, 1] = 0
    return reached[:kept], scores[:kept], sources[:kept]
