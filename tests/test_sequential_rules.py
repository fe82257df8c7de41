import numpy as np
import pytest
from papers import blobs, components, fill, grid, same_partition
from scipy.spatial.distance import cdist

import recocluster

RULES = ["nearest", "centroid", "average"]


def to_cluster(rule, point, members, metric):
    if rule == "centroid":
        members = members.mean(axis=0, keepdims=True)
    distances = cdist([point], members, metric)[0]
    return distances.mean() if rule == "average" else distances.min()


def loop(rule, x, threshold, metric="euclidean", order=None, clusters=()):
    """Section 3, to the letter. Labels, and the distance at which each item joined."""
    clusters, joined = [list(cluster) for cluster in clusters], {}
    for item in range(len(x)) if order is None else order:
        distances = [to_cluster(rule, x[item], x[members], metric) for members in clusters]
        if distances and min(distances) <= threshold:
            clusters[np.argmin(distances)].append(item)
            joined[item] = min(distances)
        else:
            clusters.append([item])
    labels = np.full(len(x), -1)
    for number, members in enumerate(clusters):
        labels[members] = number
    return labels, joined


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    ("distance", "metric", "threshold", "batch"),
    [
        ("euclidean", "euclidean", 2.0, 1),
        ("euclidean", "euclidean", 2.0, 200),
        ("manhattan", "cityblock", 3.0, 70),
        ("cosine", "cosine", 0.05, 70),
    ],
)
def test_rule_follows_the_papers_loop(path, rule, distance, metric, threshold, batch):
    x = blobs(200, [[0, 0, 4], [4, 0, 0], [0, 9, 0]])[0]
    if distance == "cosine":
        x /= np.linalg.norm(x, axis=1, keepdims=True)
    expected, joined = loop(rule, x, threshold, metric)
    settings = {"distance": distance, "threshold": threshold, "neighbours": 4}
    with recocluster.open(path, membership=rule, **settings) as model:
        parts = [range(at, min(at + batch, 200)) for at in range(0, 200, batch)]
        distances = np.concatenate([model.add(part, x[part]).distances for part in parts])
        assert same_partition(model.labels(range(200)), expected)
    assert distances[list(joined)] == pytest.approx(list(joined.values()))


@pytest.mark.parametrize("rule", RULES)
def test_rule_follows_removals_and_assign_agrees_with_add(path, rule):
    x = blobs(160, [[0, 0], [5, 0]], seed=1)[0]
    with recocluster.open(path, membership=rule, threshold=1.2) as model:
        labels = fill(model, x[:100])
        model.remove(range(50))
        left = [50 + np.flatnonzero(labels[50:] == label) for label in set(labels[50:])]
        for item in range(100, 160):
            foreseen, placed = model.assign(x[[item]]), model.add([item], x[[item]])
            assert foreseen.clusters[0] == (-1 if placed.is_new[0] else placed.clusters[0])
        expected = loop(rule, x, 1.2, order=range(100, 160), clusters=left)[0]
        assert same_partition(model.labels(range(50, 160)), expected[50:])


def test_the_loop_is_not_the_connected_components(path):
    with recocluster.open(path, membership="nearest", threshold=1) as model:
        assert len(set(fill(model, np.array([[0.0], [2], [1]])))) == 2


def test_nearest_looks_back_across_a_large_batch(path):
    x = np.random.default_rng(0).random((2500, 2))
    earlier = np.where(np.tri(len(x), k=-1, dtype=bool), cdist(x, x), np.inf)
    with recocluster.open(path, membership="nearest", threshold=0.02, neighbours=2) as model:
        assert model.add(range(len(x)), x).distances == pytest.approx(earlier.min(axis=1))


@pytest.mark.parametrize("rule", RULES)
def test_antipodes_found_the_first_two_clusters(path, rule):
    x = blobs(80, [[0, 0]], seed=2)[0]
    ends = np.unravel_index(cdist(x, x).argmax(), (80, 80))
    rest = [item for item in range(80) if item not in ends]
    expected = loop(rule, x, 100, order=rest, clusters=[[end] for end in ends])[0]
    membership = {"name": rule, "initial": "antipodean"}
    with recocluster.open(path, membership=membership, threshold=100) as model:
        assert same_partition(fill(model, x), expected)
        assert len(model.clusters()) == 2


@pytest.mark.parametrize(
    ("items", "settings", "count"),
    [
        (["aaa", "a", "aaaaaaaaa", "aaaaaaa"], {"distance": lambda a, b: abs(len(a) - len(b))}, 2),
        (np.ones((5, 2)), {}, 1),
        (blobs(2100, [[0, 0], [50, 0]])[0], {}, 2),
    ],
)
def test_antipodes_of_words_of_copies_and_of_a_large_batch(path, items, settings, count):
    membership = {"name": "nearest", "initial": "antipodean"}
    with recocluster.open(path, membership=membership, threshold=1000, **settings) as model:
        sizes = np.unique(fill(model, items), return_counts=True)[1]
    assert sizes.tolist() == [len(items) // count] * count


def test_a_centroid_of_places_lies_across_the_date_line(path):
    with recocluster.open(
        path, distance="haversine", membership="centroid", threshold=300
    ) as model:
        fill(model, np.array([[0, 179.0], [0, -179.0]]))
        assert model.assign([[0, 180.0]]).distances[0] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("distance", ["jaccard", "mixed"])
def test_centroid_refuses_a_distance_with_no_means(path, distance):
    with pytest.raises(recocluster.SettingsError, match="use the membership 'average'"):
        recocluster.open(path, distance=distance, membership="centroid")


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_plateau_finds_separated_groups_at_any_scale(path, scale):
    x, truth = blobs(900, grid(3, 20))
    with recocluster.open(path, membership="single-linkage", threshold="plateau") as model:
        assert same_partition(fill(model, scale * x, 300), truth)


def test_plateau_is_the_widest_steady_range_of_a_plain_sweep():
    from recocluster.plugin import View
    from recocluster.search import NeighbourGraph

    x = blobs(120, [[0, 0], [20, 0], [0, 30], [300, 0]])[0]
    plateau = recocluster.component("threshold", "plateau")
    graph = NeighbourGraph.of(recocluster.component("distance", "euclidean"), x)
    found = plateau.with_state(plateau.fit(View(graph, np.zeros(120, int), plateau, 120, 1)))
    thresholds = np.geomspace(0.05, 400, 300)
    counts = np.array([(np.bincount(components(x, t)) >= 5).sum() for t in thresholds])
    steady = thresholds[(counts == 4) & (thresholds > found.summary()["low"] / 1.1)]
    assert found.summary()["low"] == pytest.approx(steady[0], rel=0.04)
    assert found.summary()["high"] == pytest.approx(steady[-1], rel=0.04)
    assert components(x, found.summary()["value"]).max() == 3


def test_plateau_keeps_groups_of_copies_apart(path):
    x, truth = blobs(120, [[0], [1], [2]], spread=0)
    with recocluster.open(path, membership="single-linkage", threshold="plateau") as model:
        assert same_partition(fill(model, x), truth)


def test_plateau_leaves_one_group_whole(path):
    with recocluster.open(path, membership="single-linkage", threshold="plateau") as model:
        assert len(set(fill(model, blobs(100, np.zeros((1, 40)))[0]))) == 1
