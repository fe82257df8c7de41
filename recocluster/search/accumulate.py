"""The kernels of the inverted index.

A query adds up what it shares with other rows along its keys' posting lists. When those are longer
than its budget, it reads the most telling ones, measures the best candidates in full, and walks the
neighbour graph from there.
"""

from typing import Any, NamedTuple

import numpy as np

from recocluster.kernels import kernel
from recocluster.points import Array
from recocluster.search.index import Nearest
from recocluster.search.lists import offer
from recocluster.search.overlap import Rows, distance_of, share, shared_with
from recocluster.search.postings import Postings, hash_table, lists_of

LONG_LIST = 256  # `within` tries to leave longer lists unread
LEVELS = 1024


class Scratch(NamedTuple):
    """One thread's working arrays. `sums` and `seen` are all zero between queries."""

    sums: Array
    seen: Array
    touched: Array


@kernel
def _gather(
    postings: Postings, starts: Array, lengths: Array, values: Array, jaccard: bool, into: Scratch
) -> int:
    """Add up along these lists. Returns how many rows were touched."""
    sums, seen, touched = into
    count = 0
    for at in range(len(starts)):
        rows = postings.rows[starts[at] : starts[at] + lengths[at]]
        others, value = postings.values[starts[at] :], values[at]
        for cell in range(len(rows)):
            row = np.uint32(rows[cell])
            sums[row] += share(value, others[cell], jaccard)
            touched[count] = row
            count += not seen[row]
            seen[row] = True
    return count


@kernel
def _by_worth(lengths: Array, values: Array) -> Array:
    """The query's keys, from the most weight for each posting read to the least."""
    costs = np.empty(len(lengths))
    for at in range(len(lengths)):
        costs[at] = lengths[at] / (abs(values[at]) + 1e-30)
    return np.argsort(costs)


@kernel
def _shorten(starts: Array, lengths: Array, values: Array, budget: int) -> bool:
    """Cut the lists down to the budget, keeping their newest rows. True if they fitted whole."""
    if lengths.sum() <= budget:
        return True
    for at in _by_worth(lengths, values):
        kept = min(lengths[at], budget)
        starts[at] += lengths[at] - kept
        lengths[at] = kept
        budget -= kept
    return False


@kernel
def find_nearest(
    postings: Postings,
    stored: Rows,
    jaccard: bool,
    mask: Array,
    linking: Array,
    graph: Nearest,
    asked: Rows,
    own: Array,
    budget: int,
    per_key: int,
    scratch: Scratch,
    found: Nearest,
) -> tuple[Array, Array, Array]:
    sums, seen, touched = scratch
    k = found.rows.shape[1]
    offers = [(np.int64(0), np.int64(0), 0.0) for _ in range(0)]
    for i in range(len(own)):
        cells = slice(asked.starts[i], asked.stops[i])
        keys, values, size = asked.keys[cells], asked.values[cells], asked.sizes[i]
        starts, lengths = lists_of(postings, keys)
        exact = _shorten(starts, lengths, values, max(budget, per_key * len(keys)))
        count = _gather(postings, starts, lengths, values, jaccard, scratch)
        if not exact:
            count = _explore(stored, jaccard, mask, graph.rows, asked, i, k, scratch, count)
        for row in touched[:count]:
            distance = distance_of(sums[row], size, stored.sizes[row], jaccard)
            sums[row], seen[row] = 0.0, False
            if row == own[i] or not mask[row] or (own[i] >= 0 and distance >= 1):
                continue
            if distance < found.distances[i, k - 1]:
                offer(found.rows, found.distances, i, row, distance)
            # A row that is being linked will find an exact query by itself.
            if own[i] >= 0 and not (exact and linking[row]) and distance < graph.distances[row, -1]:
                offers.append((own[i], np.int64(row), distance))
        if own[i] < 0 and found.distances[i, k - 1] > 1:
            table = hash_table(keys, 8 * len(keys))
            for other in range(len(mask)):
                if mask[other]:
                    shared = shared_with(table, keys, values, stored, other, jaccard)
                    distance = distance_of(shared, size, stored.sizes[other], jaccard)
                    offer(found.rows, found.distances, i, np.int32(other), distance)  # type: ignore[arg-type]
                    if found.distances[i, k - 1] <= 1:
                        break
    return _columns(offers)


@kernel
def _explore(
    stored: Rows,
    jaccard: bool,
    mask: Array,
    neighbours: Array,
    asked: Rows,
    i: int,
    k: int,
    scratch: Scratch,
    count: int,
) -> int:
    """Replace partial sums by the full sums of the best rows, and of their neighbours in turn."""
    sums, seen, touched = scratch
    cells = slice(asked.starts[i], asked.stops[i])
    keys, values, size = asked.keys[cells], asked.values[cells], asked.sizes[i]
    # Rank by a histogram of the partial similarities, which is cheaper than a heap.
    levels, tally = np.empty(count, np.int32), np.zeros(LEVELS + 1, np.int32)
    for at in range(count):
        row = np.uint32(touched[at])
        whole = stored.sizes[row] + size if jaccard else stored.sizes[row] * size
        similarity = min(max(sums[row], 0.0) / (whole + 1e-300), 1.0)
        levels[at] = (1 + int(np.sqrt(similarity) * (LEVELS - 1))) * mask[row]
        tally[levels[at]] += 1
        sums[row], seen[row] = 0.0, False
    cut, wanted = LEVELS, 32 + 2 * k
    while cut > 1 and tally[cut] < wanted:
        wanted -= tally[cut]
        cut -= 1
    kept = 0
    for at in range(count):
        if levels[at] > cut or (levels[at] == cut and wanted > 0):
            wanted -= levels[at] == cut
            seen[touched[at]], touched[kept] = True, touched[at]
            kept += 1

    table = hash_table(keys, 16 * len(keys))
    beam = 6 + k // 2
    best, distances = np.full((1, beam), -1, np.int32), np.full((1, beam), np.inf)
    walked = np.full(2 * beam, -1, np.int32)
    measured = 0
    for step in range(len(walked) + 1):
        # Reading ahead lets the rows' cache misses overlap, which halves the time to measure them.
        for row in touched[measured:kept]:
            for cell in range(stored.starts[row], stored.stops[row], 8):
                sums[row] += stored.keys[cell] + stored.values[cell]
        for row in touched[measured:kept]:
            sums[row] = shared_with(table, keys, values, stored, row, jaccard)
            offer(best, distances, 0, row, distance_of(sums[row], size, stored.sizes[row], jaccard))
        measured = kept
        origin = _first_absent(best[0], walked[:step])
        if origin < 0 or step == len(walked):
            break
        walked[step] = origin
        for row in neighbours[origin]:
            if row >= 0 and mask[row] and not seen[row]:
                seen[row], touched[kept] = True, row
                kept += 1
    return kept


@kernel
def _first_absent(rows: Array, others: Array) -> int:
    for row in rows:
        present = False
        for other in others:
            present |= row == other
        if not present:
            return row
    return -1


@kernel
def find_within(
    postings: Postings, stored: Rows, asked: Rows, jaccard: bool, radius: float, scratch: Scratch
) -> tuple[Array, Array, Array]:
    sums, seen, touched = scratch
    links = [(np.int64(0), np.int64(0), 0.0) for _ in range(0)]
    for i in range(len(asked.sizes)):
        cells = slice(asked.starts[i], asked.stops[i])
        keys, values, size = asked.keys[cells], asked.values[cells], asked.sizes[i]
        starts, lengths = lists_of(postings, keys)
        # No row comes within the radius by keys that weigh this little, so their lists stay unread.
        allowance, unread = 0.7 * (1 - radius) * size, 0.0
        for at in _by_worth(lengths, values)[::-1]:
            more = unread + abs(values[at]) if jaccard else np.hypot(unread, np.float64(values[at]))
            if lengths[at] > LONG_LIST and more < allowance:
                lengths[at], unread = 0, more
        count = _gather(postings, starts, lengths, values, jaccard, scratch)
        table = hash_table(keys, 8 * len(keys))
        for row in touched[:count]:
            shared, other = sums[row], stored.sizes[row]
            sums[row], seen[row] = 0.0, False
            if unread > 0:
                most = min(shared + unread, other) if jaccard else shared + unread * other
                if distance_of(most, size, other, jaccard) > radius + 1e-9:
                    continue
                shared = shared_with(table, keys, values, stored, row, jaccard)
            distance = distance_of(shared, size, other, jaccard)
            if distance <= radius:
                links.append((np.int64(i), np.int64(row), distance))
    return _columns(links)


@kernel
def _columns(links: list[Any]) -> tuple[Array, Array, Array]:
    count = len(links)
    left, right, distances = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count)
    for at in range(count):
        left[at], right[at], distances[at] = links[at]
    return left, right, distances


@kernel
def enter(neighbours: Array, distances: Array, owners: Array, rows: Array, far: Array) -> None:
    for at in range(len(owners)):
        offer(neighbours, distances, owners[at], np.int32(rows[at]), far[at])  # type: ignore[arg-type]
