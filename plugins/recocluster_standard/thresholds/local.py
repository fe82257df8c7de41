"""A threshold for each item, from the distances to its own neighbours."""

import numpy as np
from pydantic import Field

from recocluster.plugin import Array, ThresholdStrategy, View, kernel, parallel, spans

# A gap in a list is a step this many times the usual one, which evenly spread items seldom make,
GAP = 8.0
JUMP = 1.3  # and at least this ratio of distances.


class Local(ThresholdStrategy):
    """Join within `factor` times an item's mean distance to its nearest neighbours.

    `deviations` standard deviations are added to the mean first, since distances scatter far more
    in few dimensions than in many. Copies of the item and neighbours beyond a gap do not count.
    """

    name = "local"

    factor: float = Field(default=1.4, gt=0, allow_inf_nan=False)
    deviations: float = Field(default=4.0, ge=0, allow_inf_nan=False)

    def radii(self, view: View, rows: Array) -> Array:
        rows, granularity = np.asarray(rows, np.int64), view.granularity
        near, whole, lists = np.zeros(len(rows)), np.zeros(len(rows)), view.graph.distances
        parallel(
            lambda part: _extents(lists, rows[part], self.deviations, near[part], whole[part]),
            spans(len(rows), 4096),
        )
        if granularity > 0:
            near = np.minimum(near, whole * 5.0 ** -(granularity**2))
        elif granularity < 0:
            near = near - granularity * (2 * whole - near)
        return self.factor * near


@kernel
def _extents(distances: Array, rows: Array, deviations: float, near: Array, whole: Array) -> None:
    """Mean plus deviations of each list: up to its widest gap, and the greater of that and all."""
    for i in range(len(rows)):
        row, start, end = rows[i], 0, distances.shape[1]
        while end and distances[row, end - 1] == np.inf:
            end -= 1
        while start < end and distances[row, start] == 0:
            start += 1
        # With even spread in any dimension, rank x relative step has one mean at every rank.
        steps, widest, gap = 0.0, 0.0, end
        jumps = 0
        for rank in range(start + 1, end):
            jumps += distances[row, rank] > JUMP * distances[row, rank - 1]
        for rank in range(end - 1, start if jumps else end, -1):
            before, after = distances[row, rank - 1], distances[row, rank]
            step = (rank - start) * (after / before - 1)
            if (
                after > JUMP * before
                and step > widest
                and step * (end - rank) > GAP * (steps + 0.15)
            ):
                widest, gap = step, rank
            steps += step
        total, squares = 0.0, 0.0
        for rank in range(start, end):
            share = distances[row, rank] / distances[row, end - 1]  # squares could overflow
            total, squares = total + share, squares + share * share
            if rank + 1 == gap or rank + 1 == end:
                mean = total / (rank + 1 - start)
                deviation = np.sqrt(max(squares / (rank + 1 - start) - mean * mean, 0.0))
                whole[i] = max(near[i], (mean + deviations * deviation) * distances[row, end - 1])
                if rank + 1 == gap:
                    near[i] = whole[i]
