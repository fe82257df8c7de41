"""Distances between vectors."""

import numpy as np

from recocluster.plugin import Array, ItemError, Items, spans
from recocluster.search import Minkowski, as_vectors

EARTH_RADIUS = 6371.0088  # the mean radius, in kilometres


class Euclidean(Minkowski):
    """The straight line between two vectors."""

    name = "euclidean"
    metric = True
    geometry = (Minkowski.SQUARES, Minkowski.ROOT, 1.0)


class Manhattan(Minkowski):
    """The sum of the differences between two vectors."""

    name = "manhattan"
    metric = True
    geometry = (Minkowski.SUM, Minkowski.LINE, 1.0)


class Chebyshev(Minkowski):
    """The largest difference between two vectors."""

    name = "chebyshev"
    metric = True
    geometry = (Minkowski.LARGEST, Minkowski.LINE, 1.0)


class Cosine(Minkowski):
    """One minus the cosine of the angle between two vectors, from 0 to 2."""

    name = "cosine"
    geometry = (Minkowski.SQUARES, Minkowski.LINE, 0.5)  # 1 - cos = |a - b|^2 / 2 on unit vectors

    def encode(self, items: Items) -> Array:
        rows = as_vectors(items)
        units = np.empty_like(rows)
        for part in spans(len(rows), 1024):
            peaks = np.abs(rows[part]).max(axis=1, keepdims=True).astype(np.float64)
            if not peaks.all():
                raise ItemError(part.start + int(peaks.argmin()), "a zero vector has no direction")
            scaled = rows[part] / peaks  # keeps tiny values from squaring to zero
            units[part] = scaled / np.sqrt(np.einsum("ij,ij->i", scaled, scaled))[:, None]
        return units


class Haversine(Minkowski):
    """Kilometres over the Earth between two places, each a latitude and longitude in degrees."""

    name = "haversine"
    metric = True
    geometry = (Minkowski.SQUARES, Minkowski.ARC, EARTH_RADIUS)

    def encode(self, items: Items) -> Array:
        places = as_vectors(items).astype(np.float64, copy=False)
        if not len(places):
            return np.empty((0, 3))
        if places.shape[1] != 2:
            raise ItemError(0, f"expected a latitude and a longitude, got {places.shape[1]} values")
        outside = np.abs(places) > (90, 180)
        if outside.any():
            position, column = np.argwhere(outside)[0]
            what, limit = (("latitude", 90), ("longitude", 180))[column]
            value = places[position, column]
            raise ItemError(position, f"{what} {value:.10g} is outside -{limit} to {limit}")
        # A pole, and a place on the date line, each have several spellings but one encoding.
        north = np.radians(places[:, 0])
        east = np.radians(np.where(places[:, 1] == -180, 180, places[:, 1]))
        ring = np.where(np.abs(places[:, 0]) == 90, 0, np.cos(north))
        return np.stack([ring * np.cos(east), ring * np.sin(east), np.sin(north)], axis=1)
