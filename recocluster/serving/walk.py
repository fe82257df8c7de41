"""Scores from behaviour: from a history to users who liked the same, and on to what they did next.

The constants below bound the work, whatever the number of users, items or events.
"""

from typing import NamedTuple

import numpy as np

from recocluster.kernels import kernel
from recocluster.points import Array, grown
from recocluster.serving.timelines import START, STOP, Timelines, first_from

SEEDS = 32  # history items that a walk starts from
VISITS = 64  # likes read for each of them: those nearest in time
TRAILS = 400  # the strongest visits, which are followed into their user's timeline
REACH = 40  # events read on each side of a followed visit
BACKWARDS = 0.25  # what came before counts this much, beside what came next
DAY = 86_400.0

_STEPS = np.arange(-REACH, REACH + 1)
_FADING = (np.where(_STEPS > 0, 1, BACKWARDS) / (1 + np.abs(_STEPS) / 10)).astype(np.float32)


class Scored(NamedTuple):
    items: Array
    scores: Array
    seeds: Array  # for each item, the position of the seed that gave it most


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
    ) -> Scored:
        """The items reached, in no order. A negative weight counts against where it leads."""
        self.users = grown(self.users, len(by_user.bounds))
        self.items = grown(self.items, len(by_item.bounds))
        cells, origins, pulls = _visit(
            by_item, by_user.bounds, seeds, weights, now, asker, self.users
        )
        followed = np.arange(len(cells))
        if len(cells) > TRAILS:
            followed = np.sort(np.argpartition(np.abs(pulls), -TRAILS)[-TRAILS:])
        trails = cells[followed], origins[followed], pulls[followed]
        return Scored(*_follow(by_user, by_item, seeds, *trails, _FADING, self.items))


@kernel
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
    """Other users' likes of the seeds: their cells, their seeds' positions and their pulls."""
    bounds, users, at, strength, _ = by_item
    room = len(seeds) * VISITS
    cells, origins, pulls = np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room)
    count = 0
    for origin in range(len(seeds)):
        start, stop = bounds[seeds[origin], START], bounds[seeds[origin], STOP]
        weight = weights[origin] * _damped(stop - start + 0.0)
        first = max(start, min(first_from(at, start, stop, now) - VISITS // 2, stop - VISITS))
        for cell in range(min(first + VISITS, stop) - 1, first - 1, -1):
            user = users[cell]
            # Column 0 is how far the user agrees with the history; 1 marks the last seed met.
            if user != asker and tally[user, 1] != origin + 1:
                tally[user, 0] += weight
                tally[user, 1] = origin + 1
                cells[count], origins[count] = cell, origin
                pulls[count] = weight * strength[cell] * _damped(1 + abs(at[cell] - now) / DAY)
                count += 1
    for visit in range(count):
        user = users[cells[visit]]
        length = user_bounds[user, STOP] - user_bounds[user, START]
        # A user who liked both the liked and the disliked says little either way.
        agreement = max(tally[user, 0] if pulls[visit] > 0 else -tally[user, 0], 0.0)
        agreement = max(agreement, abs(weights[origins[visit]]) / 100)
        pulls[visit] *= agreement * _damped(length + 5.0)
    for visit in range(count):
        tally[users[cells[visit]], 0] = tally[users[cells[visit]], 1] = 0
    return cells[:count], origins[:count], pulls[:count]


@kernel
def _follow(
    by_user: Timelines,
    by_item: Timelines,
    seeds: Array,
    cells: Array,
    origins: Array,
    pulls: Array,
    fading: Array,
    tally: Array,
) -> tuple[Array, Array, Array]:
    """Add up the likes around each visit. Visits come grouped by seed."""
    bounds, items, at, strength, _ = by_user
    room = len(cells) * len(fading) + 1
    reached, sources = np.empty(room, np.int64), np.empty(room, np.int64)
    best = np.empty(room, np.float32)
    count = 0
    for trail in range(len(cells)):
        user, origin, pull = by_item.other[cells[trail]], origins[trail], np.float32(pulls[trail])
        start, stop = bounds[user, START], bounds[user, STOP]
        here = first_from(at, start, stop, by_item.at[cells[trail]])
        while here < stop - 1 and items[here] != seeds[origin]:
            here += 1
        for cell in range(max(start, here - REACH), min(stop, here + REACH + 1)):
            item = items[cell]
            gain = pull * fading[cell - here + REACH] * max(strength[cell], np.float32(0))
            # Column 0 is the score; 1 is the item's place in `reached`, counted from 1.
            if tally[item, 1] == 0:
                reached[count], sources[count], best[count] = item, origin, gain
                count += 1
                tally[item, 1] = count
            place = int(tally[item, 1]) - 1
            if gain > best[place]:
                sources[place], best[place] = origin, gain
            tally[item, 0] += gain
    scores = np.empty(count)
    for place in range(count):
        scores[place] = tally[reached[place], 0]
        tally[reached[place], 0] = tally[reached[place], 1] = 0
    return reached[:count], scores, sources[:count]
