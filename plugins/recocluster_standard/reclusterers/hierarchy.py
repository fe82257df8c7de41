"""hk-means: split at the mean until there are too many cells, then merge them back."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from recocluster.plugin import Array
from recocluster_standard.reclusterers.lloyd import Partition, lloyd, squared_distances

SPLIT_SAMPLE = 512  # items that decide where a cell is cut
SILHOUETTE_SAMPLE = 2000
SETTLING = 4  # Lloyd iterations that mend the cuts before merging
PEAK = 1.1  # how far Calinski-Harabasz at k must stand above its value at 2k
NEGLIGIBLE = 1e-24  # a mean squared error that is only rounding, on standardised rows


class Level(NamedTuple):
    """The cells after some merges. Arrays are by cell, and change as the merging goes on."""

    k: int
    error: float
    owners: Array  # the cell that each has been merged into
    centroids: Array
    variances: Array
    merged: tuple[int, int] | None  # the cell that just grew, and the one it took


def cells(x: Array, count: int) -> Partition:
    """Steps 2 to 4, on the cell with the largest error, until there are `count`."""
    heap: list[tuple[float, int, Array, Array]] = []
    norms = np.einsum("ij,ij->i", x, x, dtype=np.float64)

    def push(rows: Array, mean: Array) -> None:
        heapq.heappush(heap, (len(rows) * (mean @ mean) - norms[rows].sum(), rows[0], rows, mean))

    # Shuffled alike each time, so that a cell's first rows are a fair sample of it.
    push(np.random.default_rng(0).permutation(len(x)), x.mean(axis=0, dtype=np.float64))
    whole: list[Array] = []  # cells of identical items
    while heap and len(heap) + len(whole) < count:
        _, _, rows, mean = heapq.heappop(heap)
        members = x[rows]
        side = _cut(members, mean)
        if side.all() or not side.any():
            whole.append(mean)
            continue
        for part in (side, ~side):
            push(rows[part], (part.astype(x.dtype) @ members).astype(np.float64) / part.sum())
    return lloyd(x, np.array(whole + [cell[3] for cell in heap]), SETTLING, 0.0)


def _cut(members: Array, mean: Array) -> Array:
    """Each member's side: of the mean along the principal axis, then as 2-means leaves it."""
    sample = members[:SPLIT_SAMPLE] - mean
    if (sample == sample[0]).all():
        return (members != members[0]).any(axis=1)
    axis = sample[np.einsum("ij,ij->i", sample, sample).argmax()]
    for _ in range(8):  # power iteration
        axis = (sample @ (axis / np.abs(axis).max())) @ sample
    heights = sample @ axis
    side, level = heights > heights.mean(), heights.mean()
    for _ in range(8):
        if side.all() or not side.any():
            break
        upper, lower = side @ sample / side.sum(), ~side @ sample / (~side).sum()
        axis, level = upper - lower, (upper @ upper - lower @ lower) / 2
        side, before = sample @ axis > level, side
        if (side == before).all():
            break
    return members @ axis.astype(members.dtype) > level + mean @ axis


def merging(start: Partition) -> Iterator[Level]:
    """Step 5: merge the two cells that add the least error, down to one."""
    centroids, sizes, errors = start.centroids.copy(), start.sizes.copy(), start.errors.copy()
    owners, live = np.arange(len(sizes)), np.ones(len(sizes), bool)

    def costs(cell: int) -> Array:
        gaps = centroids - centroids[cell]
        added = np.einsum("ij,ij->i", gaps, gaps) * sizes * sizes[cell] / (sizes + sizes[cell])
        added[~live], added[cell] = np.inf, np.inf
        return added

    # Ward's cost to a third cell never falls in a merge, so other cells keep their partners.
    partners, cheapest = np.zeros(len(sizes), np.int64), np.zeros(len(sizes))
    stale, merged = owners.copy(), None
    for k in range(len(sizes), 0, -1):
        yield Level(k, errors[live].sum(), owners, centroids, errors / sizes, merged)
        for cell in stale.tolist():
            added = costs(cell)
            partners[cell], cheapest[cell] = added.argmin(), added.min()
        a = int(cheapest.argmin())
        b = int(partners[a])
        centroids[a] += (centroids[b] - centroids[a]) * sizes[b] / (sizes[a] + sizes[b])
        errors[a] += errors[b] + cheapest[a]
        sizes[a] += sizes[b]
        owners[owners == b], live[b], cheapest[b], merged = a, False, np.inf, (a, b)
        stale = np.flatnonzero(live & ((partners == a) | (partners == b)))


def centroids_at(start: Partition, k: int) -> Array:
    """The initial centroids for k clusters."""
    level = next(level for level in merging(start) if level.k <= k)
    return level.centroids[np.unique(level.owners)]


def natural(x: Array, most: int, iterations: int, tolerance: float) -> Partition:
    """The stop rule: the larger of the counts that Calinski-Harabasz and the silhouette favour.

    Each errs low by itself: the first in many dimensions, the second on groups of groups.
    """
    start = cells(x, min(len(x), most * 3 // 2 + 1))
    most = min(most, len(start.sizes))
    if most < 2:
        return lloyd(x, centroids_at(start, 1), iterations, tolerance)
    rows = np.random.default_rng(0).permutation(len(x))[:SILHOUETTE_SAMPLE]
    errors, widths = np.zeros((2, len(start.sizes) + 1))
    for level, width in _silhouettes(x[rows].astype(np.float64), start.labels[rows], start):
        errors[level.k], widths[level.k] = level.error, width

    def calinski_harabasz(error: Array, k: Array) -> Array:
        return (errors[1] - error) / (k - 1) * (len(x) - k) / np.maximum(error, NEGLIGIBLE * len(x))

    counts = np.arange(2, most + 1)
    doubled = np.minimum(2 * counts, len(start.sizes))
    index, later = (calinski_harabasz(errors[ks], ks) for ks in (counts, doubled))
    # On evenly spread items the index never comes down again, and its maximum means nothing.
    by_error = counts[np.where(index > PEAK * later, index, 0).argmax()]
    by_width = counts[widths[counts].argmax()]
    # Merged cells only approximate k-means, so the counts next to the best get a full trial.
    near = counts[abs(counts - by_error) <= 2] if by_width <= by_error + 2 else np.array([by_width])
    trials = [lloyd(x, centroids_at(start, k), iterations, tolerance) for k in near]
    scores = calinski_harabasz(np.array([trial.errors.sum() for trial in trials]), near)
    return trials[scores.argmax()]


def _silhouettes(sample: Array, homes: Array, start: Partition) -> Iterator[tuple[Level, float]]:
    """The sample's mean silhouette at each level, on root-mean-square distances to clusters."""
    everyone = np.arange(len(sample))
    squares = squared_distances(sample, start.centroids) + start.errors / start.sizes
    rivals, stale = np.zeros(len(sample), np.int64), everyone
    for level in merging(start):
        if level.k == 1:
            yield level, 0.0
            return
        own = level.owners[homes]
        if level.merged:
            grown, taken = level.merged
            squares[:, taken] = np.inf
            squares[:, grown] = squared_distances(level.centroids[[grown]], sample)[0]
            squares[:, grown] += level.variances[grown]
            stale = np.flatnonzero((rivals == grown) | (rivals == taken))
        others = squares[stale]
        others[np.arange(len(stale)), own[stale]] = np.inf
        rivals[stale] = others.argmin(axis=1)
        sizes = np.bincount(level.owners, start.sizes)[own]
        inside = np.sqrt(squares[everyone, own] * sizes / np.maximum(sizes - 1, 1))
        outside = np.sqrt(squares[everyone, rivals])
        widths = (outside - inside) / np.maximum(np.maximum(inside, outside), NEGLIGIBLE)
        yield level, float(np.mean(np.where(sizes > 1, widths, 0)))
