"""The kernels of a walk: choose the next rows to measure, and take in their distances."""

import numpy as np

from recocluster.kernels import inlined, kernel
from recocluster.points import Array
from recocluster.search.lists import offer
from recocluster.search.pivots import SIZE

FANS = 16  # rows remembered for listing a row, which make its links two-way
RANK = 3.0  # the voter at this rank counts half
FAN = 0.7  # a fan's share of a vote; neighbours get from 1.5 down to 0.5
# A query counts the rows measured: in all, since it last improved, and at an infinite distance.
SEEN, IDLE, BLIND = range(3)


@inlined
def _add_fan(fans: Array, row: int, fan: int) -> None:
    """Put `fan` first, and let the oldest go."""
    carried, new = np.int32(fan), np.int32(fan)
    for column in range(FANS):
        carried, fans[np.uint64(row), column] = fans[np.uint64(row), column], carried
        if carried == new:
            break


@kernel
def admire(fans: Array, neighbours: Array, rows: Array) -> None:
    for row in rows:
        for column in range(neighbours.shape[1]):
            if neighbours[row, column] >= 0:
                _add_fan(fans, np.int64(neighbours[row, column]), row)  # type: ignore[arg-type]


@kernel
def introduce(
    neighbours: Array, distances: Array, fans: Array, rows: Array, others: Array, found: Array
) -> None:
    """Offer the two sides of each measured pair to each other."""
    for at in range(len(rows)):
        row, other = rows[at], others[at]
        offer(neighbours, distances, row, np.int32(other), found[at])  # type: ignore[arg-type]
        if offer(neighbours, distances, other, np.int32(row), found[at]):  # type: ignore[arg-type]
            _add_fan(fans, row, other)


@kernel
def unlisted(guesses: Array, neighbours: Array, rows: Array, pairs: Array) -> int:
    """Write the pairs of a query and a guess whose distance is not known yet."""
    count = 0
    for i in range(len(rows)):
        for guess in guesses[i]:
            known = 0
            for column in range(neighbours.shape[1]):
                known += neighbours[rows[i], column] == guess
            pairs[0, count], pairs[1, count] = i, guess
            count += guess >= 0 and not known
    return count


@inlined
def _enrol(voters: Array, distances: Array, marks: Array, i: int, row: int, far: float) -> None:
    """Identical points get one vote between them, or they would crowd out every other lead."""
    for rank in range(voters.shape[1]):
        if distances[i, rank] == far and marks[voters[i, rank]] == marks[row]:
            return
    offer(voters, distances, i, row, far)


@kernel
def absorb(
    rows: Array,
    voters: Array,
    voter_distances: Array,
    seen: Array,
    counts: Array,
    asked: Array,
    others: Array,
    found: Array,
    neighbours: Array,
    distances: Array,
    fans: Array,
    marks: Array,
    allowed: Array,
    linking: bool,
) -> None:
    """Offer each measured pair to every list that can use it."""
    for at in range(len(asked)):
        i, other, distance = asked[at], others[at], found[at]
        row = rows[i]
        if linking and other == row:
            continue
        counts[i, BLIND] += distance == np.inf
        if counts[i, SEEN] < seen.shape[1]:
            seen[i, counts[i, SEEN]] = other
            counts[i, SEEN] += 1
        if distance < voter_distances[i, -1]:
            _enrol(voters, voter_distances, marks, i, np.int32(other), distance)  # type: ignore[arg-type]
        if distance < distances[row, -1] and allowed[other]:
            offer(neighbours, distances, row, np.int32(other), distance)  # type: ignore[arg-type]
            counts[i, IDLE] = 0
        if linking and distance < distances[other, -1]:
            offer(neighbours, distances, other, np.int32(row), distance)  # type: ignore[arg-type]
            _add_fan(fans, row, other)
            counts[i, IDLE] = 0


@kernel
def propose(
    neighbours: Array,
    distances: Array,
    fans: Array,
    marks: Array,
    nodes: Array,
    rows: Array,
    voters: Array,
    voter_distances: Array,
    seen: Array,
    counts: Array,
    linking: bool,
    step: int,
    patience: int,
    lane: int,
    lanes: int,
    tally: Array,
) -> Array:
    """The next pairs of a query and a row, for one share of the queries."""
    first, last = len(rows) * lane // lanes, len(rows) * (lane + 1) // lanes
    pairs, count = np.empty((2, (last - first) * 2 * step), np.int64), 0
    width, levels = neighbours.shape[1], np.zeros(256, np.int64)
    named = np.empty((voters.shape[1] + 1) * (width + FANS) + 1, np.int32)
    for i in range(first, last):
        limit = 16 * max(patience, step) if voters[i, -1] < 0 else patience - step // 4  # lost?
        limit = max(limit, 4 * step) if counts[i, BLIND] else limit
        if counts[i, IDLE] >= limit or counts[i, SEEN] + 2 * step + width > seen.shape[1]:
            continue
        counts[i, IDLE] += step
        tally[-1] = -np.inf
        for at in range(counts[i, SEEN]):
            tally[seen[i, at]] = -np.inf
        for column in range(width if linking else 0):  # what others have entered comes free
            other, distance = neighbours[rows[i], column], distances[rows[i], column]
            if tally[other] == 0:
                _enrol(voters, voter_distances, marks, i, other, distance)
                tally[other], seen[i, counts[i, SEEN]] = -np.inf, other
                counts[i, SEEN] += 1
        own = rows[i] if linking else -1
        tally[own], total = -np.inf, 0
        for rank in range(voters.shape[1]):
            voter, weight = voters[i, rank], np.float32(RANK / (RANK + rank))
            for column in range(width + FANS if voter >= 0 else 0):
                if column < width:
                    other, vote = (
                        neighbours[voter, column],
                        weight * np.float32(1.5 - column / width),
                    )
                else:
                    other, vote = fans[voter, column - width], weight * np.float32(FAN)
                named[total] = other
                total += tally[other] == 0
                tally[other] += vote
        # A histogram of the votes finds the favourites without a sort.
        for at in range(total):
            levels[min(int(tally[named[at]] * 48), 255)] += 1
        cut, wanted, start = 255, step, count
        while cut and levels[cut] < wanted:
            cut, wanted = cut - 1, wanted - levels[cut]
        for at in range(total):
            other = named[at]
            level = min(int(tally[other] * 48), 255)
            tally[other] = 0
            if level > cut or (level == cut and wanted > 0):
                wanted -= level == cut
                if nodes[other + 1, SIZE]:  # a fan may have left since
                    pairs[0, count], pairs[1, count] = i, other
                    count += 1
        # Infinite distances show no way, and votes can run out: then try rows at random.
        for at in range(step if count == start or counts[i, BLIND] else 0):
            other = (rows[i] * 7919 + (counts[i, SEEN] + at) * 2654435761) % min(
                len(fans), len(nodes) - 1
            )
            if tally[other] == 0 and nodes[other + 1, SIZE]:
                pairs[0, count], pairs[1, count] = i, other
                count += 1
        for level in range(256):
            levels[level] = 0
        for at in range(counts[i, SEEN]):
            tally[seen[i, at]] = 0
        tally[own] = 0
    return pairs[:, :count]
