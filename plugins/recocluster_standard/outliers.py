"""The two ways of section 4 to mark outliers."""

import numpy as np
from pydantic import Field

from recocluster.plugin import Array, OutlierFilter, SettingsError, View
from recocluster_standard.membership.arrivals import radii_of

SAMPLE = 1000


class FewNeighbours(OutlierFilter):
    """An item with few others in its neighbourhood is an outlier."""

    name = "few-neighbours"

    minimum: int = Field(default=5, ge=1)
    radius: float | None = Field(default=None, ge=0, allow_inf_nan=False)

    def flag(self, view: View, rows: Array) -> Array:
        width = view.graph.distances.shape[1]
        if self.minimum > width:
            raise SettingsError(
                f"few-neighbours needs {self.minimum} neighbours of each item, and the model keeps "
                f"{width}; lower its minimum, or raise the neighbours setting"
            )
        if not len(rows):
            return np.zeros(0, bool)
        radius = self.radius
        if radius is None and view.threshold.uniform:
            radius = radii_of(view, rows[:1])[0]
        elif radius is None:
            # An item's own radius grows until it holds neighbours, so a typical one must judge.
            radius = _typical(radii_of(view, _sample(view)))
        return view.graph.distances[rows, self.minimum - 1] > radius


class LowDensity(OutlierFilter):
    """The members of a cluster that is much sparser than the rest are outliers."""

    name = "low-density"
    stage = "after"

    factor: float = Field(default=3.0, gt=0, allow_inf_nan=False)

    def flag(self, view: View, rows: Array) -> Array:
        labels = view.labels[rows]
        names = np.unique(labels[labels >= 0])
        members = np.flatnonzero(np.isin(view.labels, names))
        columns = np.searchsorted(names, view.labels[members])
        spacings = np.bincount(columns, _spacing(view, members)) / np.bincount(columns)
        limit = self.factor * (_typical(_spacing(view, _sample(view))) or np.inf)
        # An outlier is in no cluster, and is judged as a cluster of one.
        alone = _spacing(view, rows) > limit
        return np.where(labels >= 0, np.isin(labels, names[spacings > limit]), alone)


def _spacing(view: View, rows: Array) -> Array:
    """Each item's mean distance to its listed neighbours; inf if it has none."""
    distances = view.graph.distances[rows]
    listed = np.isfinite(distances)
    counts = listed.sum(axis=1)
    return np.where(counts > 0, distances.sum(axis=1, where=listed) / np.maximum(counts, 1), np.inf)


def _sample(view: View) -> Array:
    rows = view.graph.rows()
    return rows[:: max(1, len(rows) // SAMPLE)]


def _typical(lengths: Array) -> float:
    """The median, leaving out the zeros of duplicates and the infinities of lone items."""
    lengths = lengths[(lengths > 0) & (lengths < np.finfo(float).max)]
    return float(np.median(lengths)) if len(lengths) else 0.0
