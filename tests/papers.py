"""Data and comparisons for the tests of the papers' methods."""

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist


def blobs(count, centres, seed=0, spread=1.0):
    """Shuffled Gaussian groups, and the group of each point."""
    rng = np.random.default_rng(seed)
    centres = np.asarray(centres, float)
    truth = rng.permutation(count) % len(centres)
    return centres[truth] + spread * rng.normal(size=(count, centres.shape[1])), truth


def grid(side, step=12):
    return [(step * i, step * j) for i in range(side) for j in range(side)]


def fill(model, items, batch=None):
    """Add items under the ids 0, 1, ..., and return their final labels."""
    batch = batch or len(items)
    for start in range(0, len(items), batch):
        part = items[start : start + batch]
        model.add(range(start, start + len(part)), part)
    return model.labels(range(len(items)))


def labels_of(model):
    return model.labels(range(len(model)))


def same_partition(a, b):
    return len(set(a)) == len(set(b)) == len(set(zip(a, b, strict=True)))


def components(x, threshold, metric="euclidean"):
    return connected_components(cdist(x, x, metric) <= threshold)[1]
