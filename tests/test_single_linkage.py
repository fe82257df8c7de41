import tracemalloc

import numpy as np
import pytest
from papers import blobs, components, fill, same_partition

import recocluster
from recocluster.search import NeighbourGraph

LINKAGE = {"membership": "single-linkage"}


@pytest.mark.parametrize(
    "outliers", [None, {"name": "few-neighbours", "minimum": 2}, "low-density"]
)
@pytest.mark.parametrize(
    ("distance", "metric", "width", "side", "threshold"),
    [("manhattan", "cityblock", 2, 40, 3), ("euclidean", "euclidean", 24, 2, 6**0.5)],
)
def test_clusters_are_always_the_components(
    path, outliers, distance, metric, width, side, threshold
):
    rng, held = np.random.default_rng(width), {}
    settings = {"distance": distance, "threshold": threshold, "outliers": outliers, "neighbours": 3}
    for _ in range(4):
        with recocluster.open(path, **LINKAGE, **settings) as model:
            for _ in range(8):
                ids = rng.choice(250, rng.integers(1, 30), replace=False).tolist()
                batch = rng.integers(0, side, (len(ids), width)) + 1e6
                model.add(ids, batch)
                held.update(zip(ids, batch, strict=True))
                gone = rng.choice(list(held), len(held) // 15, replace=False).tolist()
                model.remove(gone)
                held = {id_: point for id_, point in held.items() if id_ not in gone}
                labels, x = model.labels(list(held)), np.array(list(held.values()))
                assert outliers or (labels >= 0).all()
                truth = components(x[labels >= 0], threshold, metric)
                assert same_partition(labels[labels >= 0], truth)
            assert model.check() == []


def test_a_bridge_merges_and_its_removal_splits(path):
    with recocluster.open(path, **LINKAGE, threshold=1) as model:
        left, _, right, far = fill(model, np.array([[-1.0], [0], [2], [9]]))
        assert model.assign([[1.0], [5.0]]).clusters[1] == -1
        model.add(["bridge"], [[1.0]])
        assert model.labels([0, 1, 2, 3]).tolist() == [left, left, left, far]
        assert model.resolve(right) == left
        model.remove(["bridge"])
        labels = model.labels([0, 1, 2, 3])
        assert (labels[0], labels[1], labels[3]) == (left, left, far)
        assert labels[2] not in (left, right, far)


def test_links_beyond_every_neighbour_list_hold(path):
    x = blobs(300, [[0, 0], [0.9, 0], [1.8, 0], [5, 0]], spread=0.005)[0]
    with recocluster.open(path, **LINKAGE, threshold=1) as model:
        fill(model, x, 100)
    with recocluster.open(path) as model:
        model.remove(range(50))
        assert same_partition(model.labels(range(50, 300)), x[50:, 0] > 4)


def test_removal_from_a_giant_cluster_searches_around_few_items(path, monkeypatch):
    x = np.random.default_rng(0).random((3000, 2))
    searched, within = [], NeighbourGraph.within
    with recocluster.open(path, **LINKAGE, threshold=0.05) as model:
        fill(model, x, 1000)
        monkeypatch.setattr(
            NeighbourGraph,
            "within",
            lambda graph, points, radius: (
                searched.append(len(points)) or within(graph, points, radius)
            ),
        )
        for id_ in range(10):
            model.remove([id_])
        assert len(model.clusters()) == 1
    assert sum(searched) < 30


def test_duplicates_never_become_a_list_of_all_pairs(path):
    with recocluster.open(path, **LINKAGE, threshold=1) as model:
        fill(model, np.zeros((40, 2)))
        tracemalloc.start()
        model.add(range(40, 5000), np.zeros((4960, 2)))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert len(model.clusters()) == 1
    assert peak < 8 * 5000**2


def test_an_infinite_distance_is_no_link(path):
    def apart(a, b):
        return 1.0 * (a != b) if a[0] == b[0] else np.inf

    with recocluster.open(path, **LINKAGE, distance=apart, threshold=np.inf) as model:
        assert same_partition(fill(model, ["a1", "b1", "a2", "b2"]), [0, 1, 0, 1])


def test_local_radii_keep_groups_apart(path):
    x, truth = blobs(200, [[0, 0], [30, 0]])
    with recocluster.open(path, **LINKAGE) as model:
        fill(model, x)
        model.remove(range(20))
        labels = model.labels(range(20, 200))
    assert not set(labels[truth[20:] == 0]) & set(labels[truth[20:] == 1])
    assert np.sort(np.bincount(labels))[-2:].sum() > 160


@pytest.mark.parametrize(
    ("method", "setting"), [("hk-means", "membership"), ("relink", "outliers")]
)
def test_a_reclusterer_that_would_break_the_promise_is_refused(path, method, setting):
    with recocluster.open(path, **LINKAGE, threshold=1) as model:
        fill(model, np.arange(5.0)[:, None])
        with pytest.raises(recocluster.SettingsError, match=setting):
            model.recluster(method)
