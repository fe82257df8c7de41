"""Shortest paths from many terms at once (equation 4)."""

from typing import Any

import numpy as np

from recocluster.plugin import Array, kernel, parallel, spans

LANES = 64


def path_lengths(
    offsets: Array, targets: Array, lengths: Array, sources: Array, dtype: Any = np.float64
) -> Array:
    """The length of the shortest path from each source (a row) to every node; inf for none.

    Edge lengths are float32, so their float64 sums are exact, and equal in both directions.
    """
    found = np.empty((len(sources), len(offsets) - 1), dtype)

    def solve(part: slice) -> None:
        starts = sources[part]
        table = np.full((found.shape[1], len(starts)), np.inf, dtype)
        table[starts, np.arange(len(starts))] = 0
        _relax(offsets, targets, lengths, starts.astype(np.int64), table)
        found[part] = table.T

    parallel(solve, spans(len(sources), LANES))
    return found


@kernel
def _relax(offsets: Array, targets: Array, lengths: Array, sources: Array, table: Array) -> None:
    """Bellman-Ford with a vector lane for each source. Hubs come first, so few sweeps do."""
    count, lanes = table.shape
    changed_at, visited_at = np.zeros(count, np.int64), np.zeros(count, np.int64)
    for source in sources:
        changed_at[source] = 1
    best, news = np.empty(lanes, table.dtype), np.empty(count + 4, np.int64)
    clock = latest = 1
    while clock - latest < count:
        for node in range(count):
            clock += 1
            # Only neighbours that changed since the last visit can shorten a path.
            fresh, since = 0, visited_at[node]
            for edge in range(offsets[node], offsets[node + 1]):
                news[fresh] = edge
                fresh += changed_at[np.uint32(targets[edge])] > since
            visited_at[node] = clock
            if not fresh:
                continue
            for spare in range(3):
                news[fresh + spare] = news[0]
            for lane in range(lanes):
                best[lane] = table[node, lane]
            for at in range(0, fresh, 4):  # four edges share each load and store of `best`
                e, f, g, h = news[at], news[at + 1], news[at + 2], news[at + 3]
                a, b, c, d = targets[e], targets[f], targets[g], targets[h]
                to_a, to_b, to_c, to_d = lengths[e], lengths[f], lengths[g], lengths[h]
                for lane in range(lanes):
                    first = _less(table[a, lane] + to_a, table[b, lane] + to_b)
                    second = _less(table[c, lane] + to_c, table[d, lane] + to_d)
                    best[lane] = _less(best[lane], _less(first, second))
            shorter = False
            for lane in range(lanes):
                shorter |= best[lane] < table[node, lane]
                table[node, lane] = best[lane]
            if shorter:
                changed_at[node] = latest = clock


@kernel
def _less(a: float, b: float) -> float:
    return a if a < b else b


@kernel
def bypassed(offsets: Array, targets: Array, lengths: Array, to_hubs: Array) -> Array:
    """Which edges are longer than a detour through a hub, and so lie on no shortest path."""
    found = np.zeros(len(targets), np.bool_)
    for node in range(len(offsets) - 1):
        for edge in range(offsets[node], offsets[node + 1]):
            other, detours = targets[edge], 0
            for hub in range(to_hubs.shape[1]):
                detours += to_hubs[node, hub] + to_hubs[other, hub] < lengths[edge]
            found[edge] = detours > 0
    return found
