"""The default components on a bare graph, with their kernels against plain references."""

from dataclasses import replace

import numpy as np
import pytest

from recocluster.evaluation import agreement
from recocluster.plugin import UNPLACED, View, component
from recocluster.search import NeighbourGraph
from recocluster_standard.reclusterers.communities_levels import _agglomerate
from recocluster_standard.reclusterers.communities_pieces import Network, pieces

COMMUNITIES = component("reclusterer", "communities")


def view_of(x, threshold=None):
    distance = component("distance", "euclidean")
    graph = NeighbourGraph.of(distance, distance.encode(np.asarray(x, float)))
    threshold = threshold or component("threshold", "local")
    return View(graph, np.full(len(graph.alive), UNPLACED), threshold, len(x), 0)


def random_network(count, seed):
    rng = np.random.default_rng(seed)
    targets = (np.arange(count)[:, None] + rng.integers(1, count, (count, 3))) % count
    return Network.of_lists(targets.astype("i4"), rng.random((count, 3), "f4"))


def dense(network):
    matrix = np.zeros((len(network.starts) - 1,) * 2)
    np.add.at(matrix, (network.sources(), network.targets), network.weights)
    return matrix


@pytest.mark.parametrize("seed", range(3))
def test_network_operations_match_matrices(seed):
    network, other = random_network(40, seed), random_network(40, seed + 10)
    matrix, groups = dense(network), np.arange(40, dtype="i4") % 7
    members = np.eye(7)[groups]
    assert np.allclose(dense(network.both_ways()), matrix + matrix.T)
    assert np.allclose(dense(Network.sum([network, other])), matrix + dense(other))
    assert np.allclose(
        dense(network.contracted(groups)), members.T @ matrix @ members * (1 - np.eye(7))
    )


@pytest.mark.parametrize("seed", range(3))
def test_agglomeration_matches_the_greedy_reference(seed):
    network = random_network(30, seed).both_ways()
    matrix, volumes, expected = dense(network), np.linspace(1, 3, 30), []
    couplings = _agglomerate(*network, volumes.copy())[1]
    while matrix.any():
        coupling = matrix / np.outer(volumes, volumes)
        a, b = np.unravel_index(coupling.argmax(), coupling.shape)
        expected.append(coupling[a, b])
        matrix[a] += matrix[b]
        matrix[:, a] += matrix[:, b]
        volumes[a] += volumes[b]
        matrix[b] = matrix[:, b] = matrix[a, a] = 0
    assert np.sort(couplings)[::-1] == pytest.approx(expected, rel=1e-2)


def test_pieces_recover_a_planted_partition():
    rng = np.random.default_rng(0)
    planted = np.arange(600) // 100
    targets = np.hstack(
        [
            100 * planted[:, None] + rng.integers(100, size=(600, 13)),
            rng.integers(600, size=(600, 3)),
        ]
    )
    volumes = 16.0 + np.bincount(targets.ravel(), minlength=600)
    lists = Network.of_lists(targets.astype("i4"), np.ones(targets.shape, "f4"))
    assert agreement(planted, pieces(lists, volumes, 1 / volumes.sum()))["ari"] > 0.99


def test_a_region_agrees_with_the_whole():
    rng = np.random.default_rng(0)
    centres = 5.0 * np.indices((4, 4)).reshape(2, -1).T
    view = view_of(np.repeat(centres, 200, axis=0) + rng.normal(size=(3200, 2)))
    labels = COMMUNITIES.propose(view).labels.astype(np.int64)
    rows = np.flatnonzero(np.isin(labels, labels[[100, 300, 900, 1100]]))
    region = replace(view, graph=view.graph.subgraph(rows), labels=view.labels[rows])
    assert len(set(labels)) == 16
    assert agreement(labels[rows], COMMUNITIES.propose(region).labels)["ari"] > 0.97


def test_a_fixed_threshold_bounds_the_links():
    x = np.arange(40.0)[:, None] + np.arange(40)[:, None] // 20
    for value, count in ((0.5, 40), (1.5, 2)):
        view = view_of(x, component("threshold", "fixed", value=value))
        labels = COMMUNITIES.propose(view).labels
        assert len(set(labels)) >= count
        assert not set(labels[:20]) & set(labels[20:])


def test_reclustering_is_due_often_when_small_and_geometrically_when_large():
    runs, changed = [], 0
    for size in range(1, 200_001):
        changed += 1
        if COMMUNITIES.due(changed, size):
            runs, changed = [*runs, size], 0
    assert runs[:10] == list(range(1, 11))
    assert sum(runs) < 6 * runs[-1]


def test_local_is_a_factor_times_the_mean_neighbour_distance():
    view = view_of(np.random.default_rng(0).normal(size=(200, 12)))
    lists, rows = view.graph.distances[:200], np.arange(200)
    for deviations in (0, 4):
        local = component("threshold", "local", factor=2, deviations=deviations)
        expected = 2 * (lists.mean(1) + deviations * lists.std(1))
        assert np.isclose(local.radii(view, rows), expected).mean() > 0.98


def test_local_ignores_copies_and_neighbours_beyond_a_gap():
    x = np.vstack([np.eye(20), np.eye(20)[[0, 0]]])
    x[-1, 1] = 0.01
    local = component("threshold", "local", factor=2)
    assert local.radii(view_of(x), np.array([0])) == pytest.approx([0.02])


def test_local_shrinks_as_granularity_rises():
    view = view_of(np.random.default_rng(0).normal(size=(100, 2)))
    radii = [
        view.threshold.radii(replace(view, granularity=level), np.arange(100))
        for level in np.linspace(-1, 1, 9)
    ]
    assert (np.diff(radii, axis=0) <= 0).all()
    assert (radii[0] > radii[-1]).all()


def test_a_batch_is_placed_as_its_items_would_be_one_by_one():
    view = view_of(np.random.default_rng(0).normal(size=(150, 2)))
    placer = component("membership", "neighbours").start(view)
    together = placer.place(view, np.arange(150))
    assert (view.labels == UNPLACED).all()
    for row in range(150):
        view.labels[row] = placer.place(view, np.array([row])).clusters[0]
        view.next_cluster = int(view.labels.max()) + 1
    assert together.clusters.tolist() == view.labels[:150].tolist()
