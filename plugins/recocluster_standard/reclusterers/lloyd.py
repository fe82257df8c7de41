"""Lloyd's iteration, and the k-means++ start."""

from typing import NamedTuple

import numpy as np

from recocluster.plugin import Array, kernel, spans

SCORES = 1 << 19  # item-centroid products held at once


class Partition(NamedTuple):
    """Clusters numbered from 0, none empty."""

    labels: Array
    centroids: Array
    sizes: Array
    errors: Array  # each cluster's sum of squared distances to its centroid
    iterations: int


def standardised(x: Array) -> tuple[Array, float]:
    """`x` centred and divided by a unit, so that products neither cancel nor overflow."""
    x = x.astype(np.float64 if x.shape[1] <= 16 else x.dtype, order="C")
    x -= x.mean(axis=0, dtype=np.float64).astype(x.dtype)
    unit = float(2.0 ** (np.frexp(max(x.max(), -x.min()))[1] - 1))
    x /= unit
    return x, unit


def closest(x: Array, centroids: Array) -> Array:
    """The nearest centroid of each row."""
    centroids = centroids.astype(x.dtype)
    halves = np.einsum("ij,ij->i", centroids, centroids) / 2
    labels = np.empty(len(x), np.int64)
    for span in spans(len(x), SCORES // len(centroids)):
        scores = x[span] @ centroids.T
        scores -= halves
        labels[span] = scores.argmax(axis=1)
    return labels


def lloyd(x: Array, centroids: Array, iterations: int, tolerance: float) -> Partition:
    """Assign and average by turns, until the error falls by no more than its share `tolerance`."""
    error, done = np.inf, 0
    while done < iterations:
        done += 1
        labels = closest(x, centroids)
        centroids, sizes, squares = _average(x, labels, len(centroids))
        previous, error = error, squares.sum()
        # An empty cluster starts again at the item that fits worst.
        if len(empty := np.flatnonzero(sizes == 0)):
            worst = np.argsort(-squares, kind="stable")[: len(empty)]
            centroids[empty[: len(worst)]] = x[worst]
        if previous - error <= tolerance * error:
            break
    used = sizes > 0
    labels = (np.cumsum(used) - 1)[labels]
    return Partition(labels, centroids[used], sizes[used], np.bincount(labels, squares), done)


def spread_out(x: Array, k: int, seed: int) -> Array:
    """Greedy k-means++: each centroid is the best of a few draws weighted by squared distance."""
    rng = np.random.default_rng(seed)
    chosen = [int(rng.integers(len(x)))]
    squares = squared_distances(x[chosen], x)[0]
    norms = np.einsum("ij,ij->i", x, x)
    while len(chosen) < k:
        reach = np.cumsum(squares, dtype=np.float64)
        draws = np.searchsorted(reach, rng.random(2 + int(np.log(k))) * reach[-1])
        trials = np.minimum(squared_distances(x[draws], x, norms), squares)
        best = trials.sum(axis=1).argmin()
        chosen.append(draws[best])
        squares = trials[best]
    return x[chosen]


def squared_distances(a: Array, b: Array, norms_b: Array | None = None) -> Array:
    norms_b = np.einsum("ij,ij->i", b, b) if norms_b is None else norms_b
    return np.maximum(np.einsum("ij,ij->i", a, a)[:, None] - 2 * a @ b.T + norms_b, 0)


@kernel
def _average(x: Array, labels: Array, k: int) -> tuple[Array, Array, Array]:
    """Each cluster's mean and size, and each item's squared distance to its mean."""
    means, sizes, squares = np.zeros((k, x.shape[1])), np.zeros(k), np.zeros(len(x))
    for i in range(len(x)):
        mean = means[labels[i]]
        sizes[labels[i]] += 1
        for axis in range(x.shape[1]):
            mean[axis] += x[i, axis]
    for cluster in range(k):
        for axis in range(x.shape[1]):
            means[cluster, axis] /= max(sizes[cluster], 1)
    for i in range(len(x)):
        mean, total = means[labels[i]], 0.0
        for axis in range(x.shape[1]):
            total += (x[i, axis] - mean[axis]) ** 2
        squares[i] = total
    return means, sizes, squares
