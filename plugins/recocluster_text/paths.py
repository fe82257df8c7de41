"""Shortest paths from many terms at once (equation 4)."""

from typing import Any

import numpy as np

from recocluster.plugin import Array, kernel, parallel, spans

LANES = 32


def path_lengths(
    offsets: Array, targets: Array, lengths: Array, sources: Array, dtype: Any = np.float64
) -> Array:
    """The length of the shortest path from each source (a row) to every node; inf for none.

    Edge lengths are float32, so their float64 sums are exact, and equal in both directions.
    """
    found = np.empty((len(sources), len(offsets) - 1), dtype)

    def solve(part: slice) -> None:
        table = np.full((found.shape[1], len(sources[part])), np.inf, dtype)
        _relax(offsets, targets, lengths, sources[part].astype(np.int64), table)
        found[part] = table.T

    parallel(solve, spans(len(sources), LANES))
    return found


@kernel
def _relax(offsets: Array, targets: Array, lengths: Array, sources: Array, table: Array) -> None:
    """Bellman-Ford with a vector lane for each source. Hubs come first, so few sweeps do."""
    count, lanes = table.shape
    stale = np.zeros(count, np.bool_)
    for lane in range(lanes):
        table[sources[lane], lane] = 0
        for edge in range(offsets[sources[lane]], offsets[sources[lane] + 1]):
            stale[targets[edge]] = True
    best = np.empty(lanes, table.dtype)
    sweep, changed = 0, True
    while changed:
        changed = False
        for step in range(count):
            node = step if sweep % 2 else count - 1 - step
            if not stale[node]:
                continue
            stale[node] = False
            for lane in range(lanes):
                best[lane] = table[node, lane]
            for edge in range(offsets[node], offsets[node + 1]):
                other, length = targets[edge], lengths[edge]
                for lane in range(lanes):
                    through = table[other, lane] + length
                    best[lane] = through if through < best[lane] else best[lane]
            shorter = 0
            for lane in range(lanes):
                shorter += best[lane] < table[node, lane]
                table[node, lane] = best[lane]
            if shorter:
                changed = True
                for edge in range(offsets[node], offsets[node + 1]):
                    stale[targets[edge]] = True
        sweep += 1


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
