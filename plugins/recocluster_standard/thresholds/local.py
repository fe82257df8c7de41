"""A threshold for each item, from the distances to its own neighbours."""

import numpy as np
from pydantic import Field

from recocluster.plugin import Array, ThresholdStrategy, View, kernel

# Among evenly spread items of any dimension, a gap this many times the usual is rarer than 1 in 100.
GAP = 12.0


class Local(ThresholdStrategy):
    """Join within `factor` times an item's mean distance to its nearest neighbours."""

    name = "local"

    factor: float = Field(default=1.5, gt=0, allow_inf_nan=False)

    def radii(self, view: View, rows: Array) -> Array:
        factor = self.factor * 4.0**-view.granularity
        return mean_distances(view.graph.distances, np.asarray(rows, np.int64), factor)


@kernel
def horizon(distances: Array, row: int) -> int:
    """How many of an item's neighbours come before a clear gap; all, if there is none."""
    end = distances.shape[1]
    while end and distances[row, end - 1] == np.inf:
        end -= 1
    # With even spread, rank x relative step has one mean at every rank. The far end estimates it.
    steps, found, widest = 0.0, end, 0.0
    for rank in range(end - 1, 0, -1):
        near, far = distances[row, rank - 1], distances[row, rank]
        step = 2 * rank * (far - near) / (far + near) if far else 0.0
        beyond = end - 1 - rank
        clear = step * beyond > GAP * steps or (far > 4 * near and rank > 3)
        if clear and far > 1.3 * near and step > widest:
            found, widest = rank, step
        steps += step
    return found


@kernel
def mean_distances(distances: Array, rows: Array, factor: float) -> Array:
    """`factor` times each item's mean distance to the neighbours inside its horizon."""
    means = np.zeros(len(rows))
    for i in range(len(rows)):
        count = horizon(distances, rows[i])
        for rank in range(count):
            means[i] += factor * distances[rows[i], rank] / count
    return means
