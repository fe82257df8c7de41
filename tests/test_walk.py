import numba
import numpy as np
import pytest
from test_search import check_exact, check_within, groups, grow, named, recall, reopened

from recocluster.callables import distance_from
from recocluster.errors import PluginError
from recocluster.plugin import Distance
from recocluster.search import NeighbourGraph, general_index, walk


class Opaque(Distance):
    """Euclidean, but infinite beyond `horizon`; the index knows nothing about its points."""

    name = "opaque"
    metric = True
    horizon: float = np.inf

    def encode(self, items):
        return items

    def pairs(self, a, rows_a, b, rows_b):
        self.state["calls"] = self.state.get("calls", 0) + len(rows_a)
        found = named("euclidean").pairs(a, rows_a, b, rows_b)
        return np.where(found > self.horizon, np.inf, found)

    def index(self, points):
        return general_index(self)


@numba.njit
def taxi(a, b):
    total = 0.0
    for i in range(len(a)):
        total += abs(a[i] - b[i])
    return total


def test_a_small_graph_is_exact():
    graph = grow(Opaque(), np.random.default_rng(0).normal(size=(600, 30)), 250)
    graph.remove(np.arange(0, 600, 3))
    check_exact(graph)


@pytest.mark.parametrize("data", ["groups", "sorted", "line", "islands", "copies"])
def test_a_walk_reaches_its_recall(data):
    rng = np.random.default_rng(1)
    x = {
        "line": np.arange(6000.0)[:, None],
        "islands": rng.normal(size=(200, 32))[rng.integers(0, 200, 6000)] * 30
        + rng.normal(size=(6000, 32)),
    }.get(data, groups(rng, 6000, 16))
    if data == "sorted":
        x = x[np.argsort(x[:, 0])]
    if data == "copies":
        x[::2] = x[rng.integers(0, 4, 3000)]
    graph = grow(Opaque(), x[:5900], 500)
    for row in range(5900, 6000):
        graph.insert(np.array([row]), x[row : row + 1])
    assert recall(graph, np.arange(1, 6000, 14)) >= 0.95
    assert recall(graph, np.arange(5900, 6000)) >= 0.93
    graph = reopened(graph)
    graph.remove(rng.permutation(6000)[:3500])
    assert recall(graph, graph.rows()[::8]) >= 0.95
    check_within(graph, x[:40] + 0.01, np.median(graph.distances[graph.rows(), -1]) + 1)
    for share in (0.01, 0.9):
        allowed = (rng.random(len(graph.alive)) < share) & graph.alive
        found = graph.nearest(x[:20], 8, allowed).rows
        assert (found >= 0).all() and allowed[found].all()


def test_within_is_exact_through_turnover_and_prunes(monkeypatch):
    monkeypatch.setattr(walk, "THOROUGH", walk.THOROUGH._replace(exact=50))
    rng, graph = np.random.default_rng(2), NeighbourGraph(Opaque())
    for step in range(30):
        rows = rng.permutation(np.setdiff1d(np.arange(2000), graph.rows()))[: rng.choice([1, 300])]
        graph.insert(rows, rng.integers(0, 40, (len(rows), 2)).astype(float))
        check_within(graph, rng.integers(0, 40, (20, 2)).astype(float), 2.0)
        graph.remove(rng.permutation(graph.rows())[: 2000 if step == 10 else graph.size // 9])
        graph = reopened(graph) if step % 4 == 0 else graph
    graph.distance.state["calls"] = 0
    list(graph.within(graph.points[graph.rows()], 1.0))
    assert graph.distance.state["calls"] < graph.size**2 / 3


def test_infinite_distances_stay_out_of_lists():
    graph = grow(Opaque(horizon=15), groups(np.random.default_rng(3), 4000, 16), 1000)
    assert np.array_equal(graph.neighbours < 0, np.isinf(graph.distances))
    assert recall(graph, np.arange(0, 4000, 10)) >= 0.95


def test_a_python_function_is_called_sparingly():
    rng, calls = np.random.default_rng(4), [0]

    def pair_overlap(a, b):
        calls[0] += 1
        left, right = ({word[i : i + 2] for i in range(len(word) - 1)} for word in (a, b))
        return 1 - len(left & right) / len(left | right)

    parts = ["".join(rng.choice(list("abcdefghijklmnopqrstuvwxyz"), 3)) for _ in range(150)]
    distance = distance_from(pair_overlap)()
    words = distance.encode(["".join(rng.choice(parts, 3)) for _ in range(2000)])
    graph = reopened(grow(distance, words, 1000))
    assert calls[0] < 150 * 2000
    graph.remove(np.arange(5))
    assert recall(graph, np.arange(5, 2000, 50)) >= 0.87
    assert not graph.nearest(words[5:25], 3).distances[:, 0].any()


def test_a_numba_kernel_reaches_its_recall_the_same_way_twice():
    x = groups(np.random.default_rng(5), 5000, 16)
    first, second = (grow(distance_from(taxi)(), x, 1000) for _ in range(2))
    assert recall(first, np.arange(0, 5000, 20)) >= 0.95
    assert np.array_equal(first.neighbours, second.neighbours)


@pytest.mark.parametrize("count", [10, 2500])
@pytest.mark.parametrize("spoil", [np.negative, lambda d: d * np.nan, lambda d: d[1:]])
def test_a_faulty_distance_is_named(spoil, count):
    class Faulty(Opaque):
        def pairs(self, *args):
            return spoil(super().pairs(*args))

    with pytest.raises(PluginError, match="distance 'opaque'"):
        NeighbourGraph.of(Faulty(), np.random.default_rng(7).normal(size=(count, 2)))


def test_a_subgraph_can_be_searched():
    x = groups(np.random.default_rng(6), 3000, 16)
    for distance in (Opaque(), named("euclidean")):
        part = NeighbourGraph.of(distance, x).subgraph(np.arange(500, 3000))
        assert np.array_equal(part.nearest(x[500:520], 1).rows[:, 0], np.arange(20))


def test_guesses_that_prove_right_replace_the_walk(monkeypatch):
    def noting(self, graph, rows):
        taken.append(len(rows))
        return take(self, graph, rows)

    taken, take = [], walk.WalkIndex._take_guesses
    monkeypatch.setattr(walk.WalkIndex, "_take_guesses", noting)
    straight = numba.njit(lambda a, b: np.sqrt(((a - b) ** 2).sum()))
    x = groups(np.random.default_rng(5), 12_000, 12)
    graph = NeighbourGraph.of(distance_from(straight)(), x)
    assert sum(taken) > 4000
    assert recall(graph, np.arange(0, 12_000, 60)) >= 0.95
    graph.remove(np.arange(0, 12_000, 3))
    assert recall(graph, np.arange(1, 12_000, 60)) >= 0.95
    assert np.array_equal(graph.nearest(x[1::600], 1).rows[:, 0], np.arange(1, 12_000, 600))


def test_guesses_that_miss_are_not_trusted():
    lopsided = numba.njit(lambda a, b: np.abs(a - b)[:3].sum())
    x = np.random.default_rng(0).normal(size=(8000, 12))
    assert recall(NeighbourGraph.of(distance_from(lopsided)(), x), np.arange(0, 8000, 40)) >= 0.95
