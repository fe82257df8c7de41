"""k-means and hk-means."""

from abc import abstractmethod
from typing import Literal

import numpy as np
from pydantic import Field

from recocluster.plugin import Array, Proposal, Roles, SettingsError, View
from recocluster_standard.reclusterers.coordinates import Filling, has_coordinates
from recocluster_standard.reclusterers.hierarchy import cells, centroids_at, natural
from recocluster_standard.reclusterers.lloyd import Partition, lloyd, spread_out, standardised


class _Means(Filling):
    k: int | None = Field(default=None, ge=1)
    max_k: int = Field(default=1000, ge=1)
    iterations: int = Field(default=300, ge=1)
    tolerance: float = Field(default=1e-5, ge=0)

    @abstractmethod
    def _partition(self, x: Array, k: int | None) -> Partition:
        """At most k clusters of standardised rows; with None, as many as they seem to hold."""

    def refuses(self, roles: Roles) -> str | None:
        return None if has_coordinates(roles.distance) else self._no_means(roles.distance.name)

    def propose(self, region: View, count: int | None = None) -> Proposal:
        size = region.graph.size
        if count is not None and not 1 <= count <= size:
            raise SettingsError(f"{self.name} cannot make {count} clusters of {size} items")
        if not size:
            return Proposal(np.zeros(0, np.int64))
        if (x := self.filled(region)) is None:
            raise SettingsError(self._no_means(region.graph.distance.name))
        x, unit = standardised(x)
        found = self._partition(x, count or (self.k and min(self.k, size)))
        mse = float(found.errors.sum()) / size * unit * unit
        report = {"k": len(found.sizes), "mse": mse, "iterations": found.iterations}
        return Proposal(found.labels, report)

    def _natural(self, x: Array) -> Partition:
        most = min(self.max_k, int(2 * len(x) ** 0.5), max(len(x) // 3, 2), len(x) - 1)
        return natural(x, most, self.iterations, self.tolerance)

    def _no_means(self, distance: str) -> str:
        return (
            f"{self.name} averages coordinates, and the distance {distance!r} gives none; "
            f"use 'density-modes' or 'chinese-whispers'"
        )


class KMeans(_Means):
    """Assign each item to the nearest of k centroids, and move those to their means, by turns."""

    name = "k-means"

    start: Literal["k-means++", "first"] = "k-means++"
    seed: int = Field(default=0, ge=0)

    def _partition(self, x: Array, k: int | None) -> Partition:
        k = k or len(self._natural(x).sizes)
        centroids = x[:k] if self.start == "first" else spread_out(x, k, self.seed)
        return lloyd(x, centroids, self.iterations, self.tolerance)


class HKMeans(_Means):
    """k-means that finds k and its initial centroids, by splitting at the mean and merging back."""

    name = "hk-means"

    def _partition(self, x: Array, k: int | None) -> Partition:
        if k is None:
            return self._natural(x)
        start = cells(x, min(len(x), 2 * k + 8))
        return lloyd(x, centroids_at(start, k), self.iterations, self.tolerance)
