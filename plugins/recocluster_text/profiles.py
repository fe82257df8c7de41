"""Two short vectors for each term, whose weighted sums place a document among the topics."""

from typing import Any

import numpy as np

from recocluster.plugin import Array
from recocluster_text.graph import TermGraph

WIDTH = 32  # of each of the two
LANDMARKS = 128
SHARPNESS = 3
FADING = 12  # latent axes over which their weight falls to 1/e


def unit_rows(rows: Array) -> Array:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9)


def distance_profiles(graph: TermGraph) -> Array:
    """How near each term lies to each of the commonest terms: what a centroid term throws away."""
    main = np.flatnonzero(graph.parts == 0)
    profiles = np.zeros((len(graph), LANDMARKS), np.float32)
    if len(main) > 2:
        lengths = graph.distances(main[:LANDMARKS], np.float32).T[main]
        # Rare terms are far from everything and hubs near everything, which says nothing of topics.
        lengths /= lengths.mean(axis=1, keepdims=True)
        lengths /= lengths.mean(axis=0)
        nearness = unit_rows(np.exp(-SHARPNESS * lengths))
        profiles[main, : lengths.shape[1]] = unit_rows(nearness - nearness.mean(axis=0))
    return profiles


def condensed(profiles: Array, documents: Any) -> Array:
    """The terms' profiles along the axes on which these documents' profiles lie."""
    placed = unit_rows(documents @ profiles)
    return profiles @ np.linalg.eigh(placed.T @ placed)[1][:, -WIDTH:]


def latent_axes(documents: Any) -> Array:
    """Each term's loading on the leading singular vectors, by subspace iteration.

    The weights fade instead of stopping, since the number of topics is not known.
    """
    axes = np.zeros((documents.shape[1], WIDTH), np.float32)
    if not documents.nnz:
        return axes
    basis = np.random.default_rng(0).standard_normal((documents.shape[0], WIDTH + 16), np.float32)
    for _ in range(4):
        basis = np.linalg.qr(documents @ (documents.T @ basis))[0]
    loadings = (documents.T @ basis).astype(np.float64)
    squares, turn = (
        found[..., ::-1][..., :WIDTH] for found in np.linalg.eigh(loadings.T @ loadings)
    )
    rank = int((squares > 1e-6 * squares[0]).sum())
    weights = np.exp(-np.arange(rank) / FADING) / np.sqrt(squares[:rank])
    axes[:, :rank] = loadings @ (turn[:, :rank] * weights)
    return axes
