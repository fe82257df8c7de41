import itertools
from math import comb, factorial

import numpy as np
import pytest
from papers import blobs, fill, grid, labels_of, same_partition
from scipy.cluster.hierarchy import cut_tree, ward
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

import recocluster
from recocluster.plugin import View, chinese_whispers
from recocluster.registry import registry
from recocluster.search import NeighbourGraph
from recocluster_standard.distances.vectors import Euclidean
from recocluster_standard.reclusterers import climb, density_modes, hierarchy, lloyd


class Gappy(Euclidean):
    """Reads 999 as a missing value."""

    def coordinates(self, points):
        return np.where(points == 999, np.nan, points)


class Opaque(Euclidean):
    def coordinates(self, points):
        return None


def propose(name, x, count=None, distance=None, **settings):
    graph = NeighbourGraph.of(distance or Euclidean(), np.asarray(x, float))
    threshold = recocluster.component("threshold", "local")
    region = View(graph, np.zeros(len(x), np.int64), threshold, len(x), 1)
    return recocluster.component("reclusterer", name, **settings).propose(region, count)


def plain_k_means(x, centroids, iterations=100):
    for _ in range(iterations):
        labels = cdist(x, centroids).argmin(axis=1)
        centroids = np.array([x[labels == c].mean(axis=0) for c in range(len(centroids))])
    return labels, ((x - centroids[labels]) ** 2).sum(axis=1).mean()


@pytest.mark.parametrize("iterations", [1, 4, 100])
def test_k_means_from_the_first_items(iterations):
    x = blobs(133, [[0, 0], [3, 0], [0, 3]])[0] + 1e6
    labels, mse = plain_k_means(x, x[:3], iterations)
    found = propose("k-means", x, k=3, start="first", iterations=iterations, tolerance=0)
    assert same_partition(found.labels, labels)
    assert found.report["mse"] == pytest.approx(mse)
    assert min(iterations, 4) <= found.report["iterations"] <= min(iterations, 30)


@pytest.mark.parametrize(
    ("how", "statistic"),
    [("mean", np.nanmean), ("minimum", np.nanmin), ("maximum", np.nanmax), ("constant", None)],
)
def test_missing_values_are_filled(how, statistic):
    x = blobs(90, [[0, 0, 0], [9, 9, 9]])[0]
    x[np.random.default_rng(0).random(x.shape) < 0.1] = np.nan
    whole = np.where(np.isnan(x), statistic(x, axis=0) if statistic else -4, x)
    labels, mse = plain_k_means(whole, whole[:2])
    gappy = np.column_stack([np.nan_to_num(x, nan=999), np.full(90, 999)])
    found = propose("k-means", gappy, 2, Gappy(), start="first", fill=how, constant=-4)
    assert same_partition(found.labels, labels)
    assert found.report["mse"] == pytest.approx(mse)


@pytest.mark.parametrize("name", ["k-means", "hk-means"])
@pytest.mark.parametrize("count", [None, 9])
def test_separated_groups_are_found_alike_each_time(name, count):
    x, truth = blobs(900, grid(3))
    first, second = (propose(name, x, count) for _ in range(2))
    assert same_partition(first.labels, truth)
    assert first.labels.tolist() == second.labels.tolist()
    means = [x[truth == group].mean(axis=0) for group in range(9)]
    assert first.report["mse"] == pytest.approx(plain_k_means(x, means)[1])


def test_hk_means_splits_at_the_mean_and_then_runs_k_means():
    x = blobs(300, [[0, 0], [4, 3]], spread=1.5)[0]
    x -= x.mean(axis=0)
    above = x @ np.linalg.svd(x)[2][0] > 0
    expected = plain_k_means(x, [x[above].mean(axis=0), x[~above].mean(axis=0)])[0]
    assert same_partition(hierarchy.cells(x, 2).labels, expected)


def test_hk_means_merges_back_by_least_error():
    x = blobs(60, [[0, 0, 0]])[0]
    tree = ward(x)
    for level in hierarchy.merging(lloyd.lloyd(x, x, 1, 0)):
        assert same_partition(level.owners, cut_tree(tree, level.k).ravel())
        assert level.error == pytest.approx((tree[: 60 - level.k, 2] ** 2).sum() / 2)


def test_hk_means_stops_near_k_in_many_dimensions():
    rng = np.random.default_rng(0)
    shares = 1 / np.arange(1, 31) ** 0.7
    groups = rng.choice(30, 3000, p=shares / shares.sum())
    x = rng.normal(size=(30, 64))[groups] + 0.9 * rng.normal(size=(3000, 64))
    assert 20 <= propose("hk-means", x).report["k"] <= 45


@pytest.mark.parametrize("name", ["k-means", "hk-means"])
def test_copies_are_never_split_to_reach_a_count(name):
    x, truth = blobs(60, [[0.1, 0], [0.7, 0], [0, 0.3]], spread=0)
    assert same_partition(propose(name, x, 5).labels, truth)
    assert same_partition(propose(name, x).labels, truth)


def b_spline(k, x):
    """Equation 2."""
    powers = [np.maximum(x + (k + 1) / 2 - i, 0) ** k for i in range(k + 2)]
    total = sum((-1) ** i * comb(k + 1, i) * power for i, power in enumerate(powers))
    return np.where(abs(x) < (k + 1) / 2, total / factorial(k), 0)


def plain_bell(degree, u):
    return b_spline(degree, u * ((degree + 1) / 12) ** 0.5) if degree else np.exp(-u * u / 2)


@pytest.mark.parametrize("degree", [0, 2, 3])
def test_bells_follow_the_equations_and_share_one_sigma(degree):
    u = np.linspace(-6, 6, 1201)
    weights = np.array([climb.bell(degree, value * value) for value in u])
    assert weights == pytest.approx(plain_bell(degree, u), abs=1e-12)
    assert np.average(u * u, weights=weights) == pytest.approx(1, abs=1e-4)
    assert climb.bell(degree, climb.REACH[degree] ** 2) < 1e-7


@pytest.mark.parametrize(("kernel", "degree"), density_modes.DEGREES.items())
def test_density_modes_follow_small_steps_along_equation_1(kernel, degree):
    x = blobs(150, [[0, 0], [4, 1], [1, 5]])[0]
    places = x.copy()
    for _ in range(600):
        weights = plain_bell(degree, cdist(places, x) / 0.8)
        gradient = weights @ x - weights.sum(axis=1, keepdims=True) * places
        places += 0.02 * gradient
    expected = connected_components(cdist(places, places) < 0.4)[1]
    for grain, least in ((0, 0.98), (0.5, 0.9)):
        found = propose("density-modes", x, kernel=kernel, sigma=0.8, grain=grain)
        assert adjusted_rand_score(expected, found.labels) >= least


@pytest.mark.parametrize("kernel", density_modes.DEGREES)
@pytest.mark.parametrize("distance", [Euclidean(), Opaque()])
def test_density_modes_find_sigma(kernel, distance):
    x, truth = blobs(800, grid(3, 15))
    found = propose("density-modes", 1e-3 * x, distance=distance, kernel=kernel, sample=300)
    assert same_partition(found.labels, truth)
    assert 0.5e-3 < found.report["sigma"] < 6e-3


def test_a_sample_climbs_where_all_would_cost_too_much(monkeypatch):
    monkeypatch.setattr(density_modes, "BUDGET", 1000)
    x, truth = blobs(600, 20 * np.eye(8)[:3])
    assert same_partition(propose("density-modes", x, sigma=3, sample=100).labels, truth)


def test_items_with_no_coordinates_climb_to_a_denser_neighbour():
    x = blobs(120, [[0, 0], [4, 0]])[0]
    distances = cdist(x, x)
    density = plain_bell(2, distances / 0.3).sum(axis=1).round(9) - 1e-12 * np.arange(120)
    uphill = np.where((density > density[:, None]) & (distances < 0.9), distances, np.inf)
    hops = np.isfinite(uphill) & (uphill == uphill.min(axis=1, keepdims=True))
    found = propose("density-modes", x, distance=Opaque(), sigma=0.3)
    assert same_partition(found.labels, connected_components(hops)[1])


@pytest.mark.parametrize("seed", range(3))
def test_chinese_whispers_follow_a_plain_reference(seed):
    rng = np.random.default_rng(seed)
    weights = np.triu(rng.integers(1, 4, (70, 70)) * (rng.random((70, 70)) < 0.04), 1)
    weights += weights.T
    labels, rng = np.arange(70), np.random.default_rng(seed)
    for _ in range(20):
        for node in rng.permutation(70):
            votes = np.bincount(labels, weights[node], 70)
            if votes[labels[node]] < votes.max():
                labels[node] = votes.argmax()
    graph = csr_array(weights)
    assert same_partition(
        chinese_whispers(graph.indptr, graph.indices, graph.data, seed, 20), labels
    )


@pytest.mark.parametrize("name", ["k-means", "hk-means", "density-modes", "chinese-whispers"])
def test_reclustering_keeps_cluster_ids(path, name):
    x, truth = blobs(100, grid(2, 20))
    with recocluster.open(path, membership="nearest", threshold=8) as model:
        before = fill(model, x)
        assert model.recluster(name).moved == 0
        assert labels_of(model).tolist() == before.tolist()
    assert same_partition(before, truth)


@pytest.mark.parametrize("name", ["relink", "density-modes", "chinese-whispers"])
def test_a_count_is_refused_by_those_that_find_their_own(name):
    with pytest.raises(recocluster.SettingsError, match="use 'hk-means'"):
        propose(name, np.eye(4), 2)


def test_means_need_coordinates(path):
    with pytest.raises(recocluster.SettingsError, match="gives none"):
        recocluster.open(path, distance="jaccard", reclusterer="hk-means")
    with pytest.raises(recocluster.SettingsError, match="gives none"):
        propose("k-means", np.eye(4), 2, Opaque())


def some_items(kind):
    x, groups = blobs(36, [[0, 0], [9, 0]])
    x[-4:] = x[-5]
    if kind == "vectors":
        return x.astype(np.float32)
    if kind == "sets":
        return [
            {f"g{g}", f"a{round(a)}", f"b{round(b)}"} for (a, b), g in zip(x, groups, strict=True)
        ]
    return [
        {"a": a, "b": b if b < 1 else None, "g": "uv"[g]}
        for (a, b), g in zip(x.tolist(), groups, strict=True)
    ]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("kind", ["vectors", "sets", "records"])
@pytest.mark.parametrize("membership", registry().entries["membership"])
def test_every_combination_works_or_says_why_not(tmp_path, kind, membership):
    items = some_items(kind)
    shipped = ["communities", "relink", "density-modes", "chinese-whispers", "k-means", "hk-means"]
    roles = itertools.product(
        ["local", "plateau", 0.6], [None, "few-neighbours", "low-density"], [None, *shipped]
    )
    for number, (threshold, outliers, reclusterer) in enumerate(roles):
        if kind != "vectors" and number % 8:
            continue
        settings = {"threshold": threshold, "outliers": outliers, "reclusterer": reclusterer}
        refused = (
            (membership == "centroid" and kind != "vectors")
            or (reclusterer in ("k-means", "hk-means") and kind == "sets")
            or (membership == "single-linkage" and reclusterer not in (None, "relink"))
            or (membership == "single-linkage" and reclusterer == "relink" and not outliers)
        )
        try:
            with recocluster.open(
                tmp_path / f"{number}.db", membership=membership, **settings
            ) as m:
                for part in (slice(0, 1), slice(1, 3), slice(3, 36)):
                    m.add(range(36)[part], items[part])
                m.remove(range(8))
                assert len(m.assign(items[:3]).clusters) == 3
                assert m.check() == [], settings
        except recocluster.SettingsError as error:
            assert refused and "refuses: " in str(error), settings
        else:
            assert not refused, settings
