from functools import partial

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from recocluster.plugin import component
from recocluster.search import NeighbourGraph, cells, kdtree

named = partial(component, "distance")


def groups(rng, count, width):
    """Far-apart groups, each spread along six directions of its own."""
    labels, shape = rng.integers(0, 20, count), np.random.default_rng(0)
    spread = np.einsum(
        "ij,ijk->ik", rng.normal(size=(count, 6)), shape.normal(size=(20, 6, width))[labels]
    )
    return (
        6 * shape.normal(size=(20, width))[labels] + spread + 0.1 * rng.normal(size=(count, width))
    )


DATA = {
    "normal": lambda rng, count, width: rng.normal(size=(count, width)).astype("f4"),
    "grid": lambda rng, count, width: rng.integers(0, 3, (count, width)) + 1e6,
    "tiny": lambda rng, count, width: (rng.normal(size=(count, width)) * 1e-20).astype("f4"),
    "scales": lambda rng, count, width: (
        rng.normal(size=(count, width)) * 10.0 ** rng.choice([-20, 0, 20], (count, 1))
    ),
}


def grow(distance, points, batch, width=16):
    graph = NeighbourGraph(distance, width)
    for start in range(0, len(points), batch):
        part = points[start : start + batch]
        graph.insert(np.arange(start, start + len(part)), part)
    return graph


def reopened(graph):
    state = {name: array.copy() for name, array in graph.state().items()}
    return NeighbourGraph.restore(graph.distance, graph.points[: len(state["alive"])].copy(), state)


def true_distances(graph, queries):
    block = np.full((len(queries), len(graph.alive)), np.inf)
    block[:, graph.rows()] = graph.distance.matrix(queries, graph.points[graph.rows()])
    return block


def recall(graph, rows, k=10):
    block = true_distances(graph, graph.points[rows])
    block[np.arange(len(rows)), rows] = np.inf
    kth = np.partition(block, k - 1, axis=1)[:, k - 1 : k]
    return np.mean(graph.distances[rows, :k] <= kth * (1 + 1e-12))


def check_within(graph, queries, radius):
    found = np.full((len(queries), len(graph.alive)), np.inf)
    for links in graph.within(queries, radius):
        assert np.isinf(found[links.queries, links.rows]).all()
        found[links.queries, links.rows] = links.distances
    block = true_distances(graph, queries)
    assert np.array_equal(found, np.where(block <= radius, block, np.inf))


def check_lists(block, rows, distances):
    expected = np.sort(np.pad(block, ((0, 0), (0, rows.shape[1])), constant_values=np.inf), axis=1)
    np.testing.assert_allclose(distances, expected[:, : rows.shape[1]], rtol=1e-12)
    i, j = np.nonzero(rows >= 0)
    np.testing.assert_allclose(block[i, rows[i, j]], distances[i, j], rtol=1e-12)
    assert len(set(zip(i, rows[i, j], strict=True))) == len(i) == np.isfinite(distances).sum()


def check_exact(graph):
    rows = graph.rows()
    block = true_distances(graph, graph.points[rows])
    block[np.arange(len(rows)), rows] = np.inf
    check_lists(block, graph.neighbours[rows], graph.distances[rows])
    assert (graph.neighbours[~graph.alive] == -1).all()


@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize("width", [2, 20])
@pytest.mark.parametrize("name", ["euclidean", "manhattan", "chebyshev", "cosine"])
def test_small_graphs_stay_exact_through_any_change(name, width, data):
    rng, distance = np.random.default_rng(width), named(name)
    graph = NeighbourGraph(distance, 6)
    for step in range(16):
        free = np.setdiff1d(np.arange(700), graph.rows())
        rows = rng.permutation(free)[: rng.choice([1, 2, 30, 150])]
        graph.insert(rows, distance.encode(DATA[data](rng, len(rows), width)))
        check_exact(graph)
        queries = distance.encode(DATA[data](rng, rng.choice([1, 9]), width))
        block, allowed = true_distances(graph, queries), rng.random(len(graph.alive)) < 0.2
        check_lists(block, *graph.nearest(queries, 20))
        check_lists(np.where(allowed, block, np.inf), *graph.nearest(queries, 3, allowed))
        check_within(graph, queries, np.sort(block[0])[graph.size // 5])
        graph.remove(rng.permutation(graph.rows())[: 700 if step == 9 else rng.choice([1, 20])])
        check_exact(graph)
        graph = reopened(graph) if step % 3 == 0 else graph


@pytest.mark.parametrize("batch", [1, 100])
def test_sorted_places_keep_the_tree_shallow(batch):
    distance = named("haversine")
    graph = grow(distance, distance.encode(np.linspace((-80, -170), (80, 170), 1500)), batch)
    check_exact(graph)
    nodes, depth = graph.index.tree.leaves[:1500], 0
    while len(nodes := nodes[nodes > 0]):
        nodes, depth = graph.index.tree.nodes[nodes, 1], depth + 1
    assert depth < 20


@pytest.mark.parametrize("width", [2, 20])
def test_identical_items_stay_connected(width):
    rng = np.random.default_rng(1)
    values = rng.normal(size=(5, width))
    kinds = rng.integers(0, 5, 6000)
    graph = grow(named("euclidean"), values[kinds], 500, width=4)
    for _ in range(5):
        rows = graph.rows()
        i, j = np.nonzero(graph.distances == 0)
        links = coo_array((np.ones(len(i)), (i, graph.neighbours[i, j])), (len(graph.alive),) * 2)
        assert len(set(connected_components(links)[1][rows])) == 5
        assert np.bincount(graph.neighbours[rows].ravel()).max() < 20
        graph = reopened(graph)
        graph.remove(rng.permutation(rows)[: len(rows) // 2])


@pytest.mark.parametrize(
    ("data", "batch"),
    [("groups", 9000), ("groups", 500), ("sorted", 500), ("noise", 500), ("copies", 500)],
)
def test_wide_vectors_reach_their_recall(data, batch):
    rng = np.random.default_rng(2)
    x = rng.normal(size=(9000, 24)) if data == "noise" else groups(rng, 9000, 24)
    if data == "sorted":
        x = x[np.argsort(x[:, 0])]
    if data == "copies":
        x[::2] = x[rng.integers(0, 4, 4500)]
    graph = grow(named("euclidean"), x[:8800], batch)
    for row in range(8800, 9000):
        graph.insert(np.array([row]), x[row : row + 1])
    assert len(graph.index.partition.cells.counts) > 10
    assert recall(graph, np.arange(1, 8800, 22)) >= 0.95
    assert recall(graph, np.arange(8800, 9000)) >= 0.95
    graph = reopened(graph)
    graph.remove(np.arange(0, 9000, 5))
    assert recall(graph, graph.rows()[::20]) >= 0.95
    check_within(graph, x[:40] + 0.01, np.median(graph.distances[graph.rows(), -1]) + 1)
    for share in (0.002, 0.9):
        allowed = (rng.random(len(graph.alive)) < share) & graph.alive
        found = graph.nearest(x[:20], 8, allowed).rows
        assert (found >= 0).all() and allowed[found].all()


@pytest.mark.parametrize("width", [2, 20])
def test_within_comes_in_bounded_blocks(width, monkeypatch):
    for module in (cells, kdtree):
        monkeypatch.setattr(module, "ENOUGH", 100)
    x = np.random.default_rng(3).normal(size=(5000, width))
    graph = NeighbourGraph.of(named("euclidean"), x)
    sizes = [len(links.rows) for links in graph.within(x[:20], np.inf)]
    assert sum(sizes) == 100_000 and max(sizes) < 11_000


def test_the_same_input_gives_the_same_graph():
    x = groups(np.random.default_rng(4), 7000, 24).round()
    first, second = (grow(named("euclidean"), x, 1000) for _ in range(2))
    assert np.array_equal(first.neighbours, second.neighbours)
