"""How good a clustering is: against known labels, or by its own distances."""

from typing import Any

import numpy as np

from recocluster.components import Distance
from recocluster.errors import InputError
from recocluster.kernels import spans
from recocluster.points import Array, Points

SAMPLE = 2000


def agreement(truth: Any, labels: Any) -> dict[str, float]:
    """ARI, NMI and B-cubed of `labels` against `truth`. An outlier counts as a singleton."""
    labels = np.asarray(labels, np.int64)
    if not len(labels) or len(truth) != len(labels):
        raise InputError(f"cannot compare {len(labels)} labels with {len(truth)} true ones")
    count = len(labels)
    labels = np.where(labels < 0, -1 - np.arange(count), labels)
    _, classes, class_sizes = np.unique(truth, return_inverse=True, return_counts=True)
    _, clusters, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    cells, shared = np.unique(classes * len(sizes) + clusters, return_counts=True)

    both, true, found = (float((n * (n - 1.0)).sum()) for n in (shared, class_sizes, sizes))
    chance = true * found / max(count * (count - 1), 1)
    same = len(shared) == len(sizes) == len(class_sizes)
    apart = _entropy(class_sizes) + _entropy(sizes)
    precision = float((shared**2 / sizes[cells % len(sizes)]).sum() / count)
    recall = float((shared**2 / class_sizes[cells // len(sizes)]).sum() / count)
    return {
        "ari": 1.0 if same else (both - chance) / ((true + found) / 2 - chance),
        "nmi": 1.0 if same else max(2 * (apart - _entropy(shared)) / apart, 0.0),
        "bcubed_precision": precision,
        "bcubed_recall": recall,
        "bcubed_f1": 2 * precision * recall / (precision + recall),
    }


def _entropy(sizes: Array) -> float:
    shares = sizes / sizes.sum()
    return float(-(shares * np.log(shares)).sum())


def cohesion(distance: Distance, points: Points, labels: Any) -> dict[str, float | None]:
    """Silhouette and mean squared error, with outliers left out. None where one is undefined."""
    rows = np.flatnonzero(np.asarray(labels) >= 0)
    if not len(rows):
        return {"silhouette": None, "mse": None}
    clusters, points = np.unique(np.asarray(labels)[rows], return_inverse=True)[1], points[rows]
    coordinates, sample = distance.coordinates(points), _sample(clusters)
    return {
        "silhouette": _silhouette(distance, points[sample], clusters[sample]),
        "mse": None if coordinates is None else _squared_error(coordinates, clusters),
    }


def _sample(clusters: Array) -> Array:
    """Seeded rows, ordered by cluster. They come in runs, so that small clusters keep company."""
    rng = np.random.default_rng(0)
    order = np.lexsort((rng.random(len(clusters)), clusters))
    rank = np.arange(len(order)) - np.searchsorted(clusters[order], clusters[order])
    runs = np.cumsum(
        (rank % 8 == 0) & (rank + 8 <= np.bincount(clusters)[clusters[order]]) | (rank == 0)
    )
    draws = rng.random(runs[-1] + 1)[runs]
    return order[draws <= np.sort(draws)[:SAMPLE][-1]]


def _silhouette(distance: Distance, points: Points, clusters: Array) -> float | None:
    _, starts, own, sizes = np.unique(
        clusters, return_index=True, return_inverse=True, return_counts=True
    )
    if len(sizes) < 2:
        return None
    total = 0.0
    for part in spans(len(own), 256):
        block, at = (
            np.array(distance.matrix(points[part], points), float),
            np.arange(len(own[part])),
        )
        block[at, at + part.start] = 0
        sums, others = np.add.reduceat(block, starts, axis=1), sizes[own[part]] - 1
        inside = sums[at, own[part]] / np.maximum(others, 1)
        sums[at, own[part]] = np.inf
        outside = (sums / sizes).min(axis=1)
        # As a ratio, this form has the right limit when one of the two is infinite.
        telling = (others > 0) & (inside != outside)
        inside, outside = inside[telling], outside[telling]
        ratio = np.minimum(inside, outside) / np.maximum(inside, outside)
        total += float((np.where(inside < outside, 1, -1) * (1 - ratio)).sum())
    return total / len(own)


def _squared_error(coordinates: Array, clusters: Array) -> float:
    """The mean squared distance to the cluster's mean, over the cells that are not missing."""
    total = 0.0
    for column in coordinates.T:
        known = ~np.isnan(column)
        values, owners = column[known].astype(np.float64), clusters[known]
        means = np.bincount(owners, values) / np.maximum(np.bincount(owners), 1)
        total += float(np.square(values - means[owners]).sum())
    return total / len(clusters)
