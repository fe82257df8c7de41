"""Items as complete rows of numbers: the hk-means paper's preprocessing."""

from typing import Literal

import numpy as np
from pydantic import Field

from recocluster.plugin import Array, Distance, Reclusterer, View


def has_coordinates(distance: Distance) -> bool:
    return type(distance).coordinates is not Distance.coordinates


class Filling(Reclusterer):
    """A reclusterer that works on coordinates, and fills those that are missing."""

    fill: Literal["mean", "minimum", "maximum", "constant"] = "mean"
    constant: float = Field(default=0.0, allow_inf_nan=False)

    def filled(self, region: View) -> Array | None:
        """The region's coordinates with no gaps, or None if its distance has none."""
        graph = region.graph
        x = graph.distance.coordinates(graph.points[graph.rows()])
        if x is None:
            return None
        x = np.asarray(x, np.result_type(x, np.float32))
        if not x.shape[1]:
            return np.zeros((len(x), 1))
        gaps = np.isnan(x)
        if not gaps.any():
            return x
        if self.fill == "constant":
            return np.where(gaps, self.constant, x)
        statistic = {"mean": np.nanmean, "minimum": np.nanmin, "maximum": np.nanmax}[self.fill]
        known = np.where(gaps.all(axis=0), 0, x)  # a column with no value tells no items apart
        return np.where(gaps, statistic(known, axis=0), x)  # type: ignore[operator]
