"""Distances between vectors."""

import numpy as np

from recocluster.plugin import Array, Distance, Items


class Euclidean(Distance):
    """The straight line between two vectors."""

    name = "euclidean"
    metric = True

    def encode(self, items: Items) -> Array:
        return np.asarray(items)

    def pairs(self, a: Array, rows_a: Array, b: Array, rows_b: Array) -> Array:
        return np.linalg.norm(a[rows_a].astype(float) - b[rows_b], axis=1)

    def matrix(self, a: Array, b: Array) -> Array:
        from scipy.spatial.distance import cdist

        return cdist(a, b)

    def coordinates(self, points: Array) -> Array:
        return points
