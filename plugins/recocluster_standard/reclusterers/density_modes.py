"""Reclustering by the local maxima of the items' density (section 4)."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from pydantic import Field

from recocluster.plugin import Array, Proposal, View, kernel, roots
from recocluster_standard.membership.arrivals import nearest_among
from recocluster_standard.plateaus import least_size, widest_plateau
from recocluster_standard.reclusterers.climb import GAUSSIAN, REACH, bell, climb, pooled, work
from recocluster_standard.reclusterers.coordinates import Filling
from recocluster_standard.reclusterers.links import refuse_count
from recocluster_standard.reclusterers.lloyd import closest, squared_distances

DEGREES = {"gaussian": GAUSSIAN, "quadratic": 2, "cubic": 3}
STEP = 2**0.25  # between the sigmas of a sweep
BUDGET = 5e8  # coordinates read in one step, above which only a sample climbs
HOP = 3.0  # how many sigmas away a denser neighbour may be


class DensityModes(Filling):
    """Items that climb to the same maximum of the density form a cluster."""

    name = "density-modes"

    kernel: Literal["gaussian", "quadratic", "cubic"] = "quadratic"
    sigma: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    grain: float = Field(default=0.5, ge=0, le=2)
    sample: int = Field(default=1500, ge=10)
    iterations: int = Field(default=300, ge=1)

    def propose(self, region: View, count: int | None = None) -> Proposal:
        refuse_count(self, count)
        if region.graph.size < 2:
            return Proposal(np.zeros(region.graph.size, np.int64))
        shuffled = np.random.default_rng(0).permutation(region.graph.size)
        if (x := self.filled(region)) is None:
            sigma, labels = self._by_hops(region, shuffled[: self.sample])
        else:
            x = x - x.mean(axis=0, dtype=np.float64)
            widest = int(np.einsum("ij,ij->j", x, x).argmax())
            x[:, [0, widest]] = x[:, [widest, 0]]  # the climb prunes by the first coordinate
            sigma = self.sigma or self._sweep(x[shuffled[: self.sample]])
            labels = self._by_climbs(np.ascontiguousarray(x / sigma), shuffled)
        return Proposal(labels, {"sigma": sigma, "modes": int(labels.max()) + 1})

    def _by_climbs(self, x: Array, shuffled: Array) -> Array:
        degree = DEGREES[self.kernel]
        means, weights, cells = pooled(x, np.ones(len(x)), self.grain)
        if self.grain and (cost := work(means, degree)) > BUDGET:
            chosen = shuffled[: max(self.sample, int(len(means) * (BUDGET / cost) ** 0.5))]
            means, weights, _ = pooled(x[chosen], np.ones(len(chosen)), self.grain)
            cells = closest(x, means)
        return climb(means, means, weights, degree, self.grain, self.iterations)[1][cells]

    def _sweep(self, x: Array) -> float:
        """Each sigma starts from the modes of the one before, so clusters only ever merge."""
        modes, labels = x, np.arange(len(x))

        def cluster(sigma: float) -> Array:
            nonlocal modes, labels
            means, weights, _ = pooled(np.ascontiguousarray(x / sigma), np.ones(len(x)), self.grain)
            starts = np.ascontiguousarray(modes / sigma)
            found, reached = climb(
                starts, means, weights, DEGREES[self.kernel], self.grain, self.iterations
            )
            modes, labels = found * sigma, reached[labels]
            return labels

        distinct = np.unique(x, axis=0)
        distances = np.sqrt(squared_distances(distinct, distinct))
        np.fill_diagonal(distances, 0)
        return _natural_sigma(distances, cluster)

    def _by_hops(self, region: View, sample: Array) -> tuple[float, Array]:
        """With no coordinates to move through, a sample hops from item to denser item."""
        graph, degree = region.graph, DEGREES[self.kernel]
        points = graph.points[sample]
        distances = np.ascontiguousarray(graph.distance.matrix(points, points), float)

        def cluster(sigma: float) -> Array:
            parents = _denser(distances, sigma, degree, REACH[degree])
            return np.unique(roots(parents), return_inverse=True)[1]

        sigma = self.sigma or _natural_sigma(distances, cluster)
        labels = np.full(len(graph.alive), -1)
        labels[sample] = cluster(sigma)
        if len(rest := np.flatnonzero(graph.alive & (labels < 0))):
            nearest = nearest_among(region, graph.points[rest], labels >= 0)[0]
            own = labels.max() + np.cumsum(nearest < 0)
            labels[rest] = np.where(nearest >= 0, labels[nearest], own)
        return sigma, labels[: graph.size]


def _natural_sigma(distances: Array, cluster: Callable[[float], Array]) -> float:
    """The middle of the widest plateau, as sigma rises from the items' spacing to their extent."""
    usable = np.isfinite(distances) & (distances > 0)
    if not usable.any():
        return 1.0
    spacings = np.where(usable, distances, np.inf).min(axis=1)
    sigmas = [float(np.median(spacings[np.isfinite(spacings)])) / 4]
    counts, shares, extent = [], [], distances[usable].max()
    while sigmas[-1] < extent:
        sizes = np.bincount(cluster(sigmas[-1]))
        counted = sizes[sizes >= least_size(sizes.sum())]
        counts.append(len(counted))
        shares.append(counted.sum() / sizes.sum())
        sigmas.append(sigmas[-1] * STEP)
        if len(sizes) == 1:
            break
    plateau = widest_plateau(np.array(sigmas), np.array(counts), np.array(shares))
    # A plateau's upper end is the first sigma that broke it.
    return (plateau[0] / STEP) ** 0.5 * plateau[1] ** 0.5 if plateau else sigmas[-2]


@kernel
def _denser(distances: Array, sigma: float, degree: int, reach: float) -> Array:
    """Each item's nearest denser one in reach, or itself. Of equals, the earlier is denser."""
    count = len(distances)
    densities, parents = np.zeros(count), np.arange(count)
    for i in range(count):
        for j in range(count):
            if distances[i, j] < reach * sigma:
                densities[i] += bell(degree, (distances[i, j] / sigma) ** 2)
    for i in range(count):
        least = HOP * sigma
        for j in range(count):
            denser = densities[j] > densities[i] or (densities[j] == densities[i] and j < i)
            if denser and distances[i, j] < least:
                parents[i], least = j, distances[i, j]
    return parents
