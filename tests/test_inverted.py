import numpy as np
import pytest

from recocluster.plugin import ItemError, Ragged, component
from recocluster.search import InvertedIndex, NeighbourGraph
from recocluster_standard.distances.sparse import SparseCosine

NAMES = ["jaccard", "sparse-cosine"]


def weighted(count, keys=60, signed=False, seed=0):
    """A dense table with a key that nearly every row has, and its rows as dicts."""
    random = np.random.default_rng(seed)
    table = random.integers(1, 9, (count, keys)) * (random.random((count, keys)) < 0.06)
    table[:, 0] = random.random(count) < 0.9
    table[~table.any(axis=1), 1] = 1
    if signed:
        table *= random.choice([-1, 1], table.shape)
    return table, [{key: int(row[key]) for key in np.flatnonzero(row)} for row in table]


def reference(name, a, b):
    if name == "jaccard":
        return 1 - np.minimum(a[:, None], b).sum(axis=2) / np.maximum(a[:, None], b).sum(axis=2)
    return 1 - a @ b.T / np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1))


@pytest.mark.parametrize("name", NAMES)
def test_pairs_and_matrix_follow_the_definition(name):
    table, items = weighted(80, signed=name != "jaccard")
    distance = component("distance", name)
    points = distance.encode(items)
    matrix = distance.matrix(points[:30], points)
    np.testing.assert_allclose(matrix, reference(name, table[:30], table), atol=1e-12)
    i, j = np.indices(matrix.shape).reshape(2, -1)
    np.testing.assert_array_equal(distance.pairs(points, i, points, j), matrix.ravel())


@pytest.mark.parametrize("name", NAMES)
def test_lists_stay_exact_as_rows_come_go_and_return(name):
    random = np.random.default_rng(1)
    table, items = weighted(900, keys=200, signed=name != "jaccard")
    distance = component("distance", name)
    points, graph, held = distance.encode(items), NeighbourGraph(distance, 6), np.full(200, -1)
    for _ in range(12):
        rows = random.permutation(np.flatnonzero(held < 0))[: random.choice([1, 70])]
        held[rows] = random.choice(len(items), len(rows))
        graph.insert(rows, points[held[rows]])
        gone = random.permutation(graph.rows())[: graph.size // 5]
        graph.remove(gone)
        held[gone] = -1
        rows = graph.rows()
        true = reference(name, table[held[rows]], table[held[rows]])
        true[(true >= 1) | np.eye(len(rows), dtype=bool)] = np.inf
        true = np.sort(np.pad(true, ((0, 0), (0, 6)), constant_values=np.inf))[:, :6]
        np.testing.assert_allclose(graph.distances[rows], true, atol=1e-12)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("radius", [0.0, 0.25, 0.5, 0.8, 1.0])
def test_within_is_exact(name, radius):
    distance = component("distance", name)
    points = distance.encode(weighted(700, signed=name != "jaccard")[1])
    graph = NeighbourGraph.of(distance, points)
    found = [pair for ls in graph.within(points[:300], radius) for pair in zip(*ls, strict=True)]
    matrix = distance.matrix(points[:300], points)
    assert sorted(found) == [(i, j, matrix[i, j]) for i, j in np.argwhere(matrix <= radius)]


@pytest.mark.parametrize("name", NAMES)
def test_nearest_is_exact_and_full_under_a_mask(name):
    table, items = weighted(300, signed=name != "jaccard")
    distance = component("distance", name)
    graph = NeighbourGraph.of(distance, distance.encode(items[:250]))
    allowed = np.arange(len(graph.alive)) % 5 == 0
    found = graph.nearest(distance.encode(items[250:]), 40, allowed)
    true = reference(name, table[250:], table[:250][allowed[:250]])
    np.testing.assert_allclose(found.distances, np.sort(true)[:, :40], atol=1e-12)
    assert allowed[found.rows].all()


def test_strangers_are_found_but_not_linked():
    distance = component("distance", "jaccard")
    graph = NeighbourGraph.of(distance, distance.encode([{"a", "b"}, {"b"}, {"c"}]))
    assert graph.neighbours[:3, :2].tolist() == [[1, -1], [0, -1], [-1, -1]]
    assert graph.nearest(distance.encode([{"z"}]), 4).distances.tolist() == [[1, 1, 1, np.inf]]


def test_a_tight_budget_still_finds_most_neighbours_at_their_true_distances():
    class Hurried(SparseCosine):
        def index(self, points):
            return InvertedIndex(self, budget=300)

    random = np.random.default_rng(2)
    items = [{0, *(30 * (i % 20) + random.integers(1, 50, 15)).tolist()} for i in range(2000)]
    distance = Hurried()
    points = distance.encode(items)
    graph = NeighbourGraph.of(distance, points)
    matrix = distance.matrix(points, points)
    np.fill_diagonal(matrix, np.inf)
    listed = np.take_along_axis(matrix, graph.neighbours[:2000], 1)
    np.testing.assert_array_equal(graph.distances[:2000], listed)
    assert (listed <= np.sort(matrix)[:, 15:16]).mean() > 0.95


def test_keys_are_stable_and_known_by_their_spelling():
    distance = component("distance", "jaccard")
    points = distance.encode([{1, "b"}, ["b", "1", "b"], {"1": 1, "b": 1.0, "c": 0}, [1.0, "b"]])
    assert not distance.matrix(points, points).any()
    assert distance.encode([{"a"}]).keys.tolist() == [3405396810240292928]


def test_empty_items_equal_only_each_other():
    distance = component("distance", "sparse-cosine")
    points = distance.encode([set(), {}, {"a": 2}])
    assert distance.matrix(points[:1], points).tolist() == [[0, 0, 1]]


@pytest.mark.parametrize("bad", ["text", 3, {"a": "x"}, {"a": np.nan}, {"a": -1}, [["a"]], [None]])
def test_a_bad_item_is_named(bad):
    with pytest.raises(ItemError, match="position 1"):
        component("distance", "jaccard").encode([{"a"}, bad])


def test_ready_rows_are_checked_and_kept():
    distance, offsets = component("distance", "sparse-cosine"), np.array([0, 2, 2, 4])
    points = distance.encode(Ragged.from_offsets(offsets, [3, 9, -5, 3], [3, 4, 4, 3]))
    np.testing.assert_allclose(distance.matrix(points[:1], points), [[0, 1, 1 - 9 / 25]])
    with pytest.raises(ItemError, match="position 2: its keys do not ascend"):
        distance.encode(Ragged.from_offsets(offsets, [3, 9, 3, 3], np.ones(4)))


def test_a_cluster_is_described_by_its_common_keys():
    members = [{"noir", "crime"}] * 5 + [{"crime", "musical"}]
    assert component("distance", "jaccard").describe(members) == "crime, noir"
