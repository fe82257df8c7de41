"""Chinese Whispers (Biemann 2006): label propagation on a weighted graph."""

import numpy as np

from recocluster.kernels import kernel
from recocluster.points import Array


def chinese_whispers(
    offsets: Array, targets: Array, weights: Array, seed: int = 0, iterations: int = 20
) -> Array:
    """A label from 0 up for each node of a CSR graph that holds each link in both directions.

    In random order, each node takes the label with the most weight among its neighbours, until
    none changes. A tie goes to the node's own label, or else to the lowest.
    """
    graph = np.asarray(offsets, np.int64), np.asarray(targets, np.int64), np.asarray(weights, float)
    labels = np.arange(len(offsets) - 1)
    rng = np.random.default_rng(seed)
    for _ in range(iterations):
        if not _whisper(*graph, rng.permutation(len(labels)), labels):
            break
    return np.unique(labels, return_inverse=True)[1]


@kernel
def _whisper(offsets: Array, targets: Array, weights: Array, order: Array, labels: Array) -> int:
    votes = np.zeros(len(labels))
    changed = 0
    for node in order:
        for link in range(offsets[node], offsets[node + 1]):
            if targets[link] != node:
                votes[labels[targets[link]]] += weights[link]
        own = best = labels[node]
        most = votes[own]
        for link in range(offsets[node], offsets[node + 1]):
            label = labels[targets[link]]
            if votes[label] > most or (votes[label] == most and best != own and label < best):
                best, most = label, votes[label]
            votes[label] = 0.0
        labels[node] = best
        changed += best != own
    return changed
