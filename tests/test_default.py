"""What a user of the default rule, threshold and reclusterer can count on."""

import numpy as np
import pytest
from sklearn.datasets import make_circles, make_moons

import recocluster
from recocluster.evaluation import agreement


def ids(count):
    return [str(number) for number in range(count)]


def streamed(model, x, batch=100):
    names = ids(len(x))
    for start in range(0, len(x), batch):
        model.add(names[start : start + batch], x[start : start + batch])
    return model.labels(names)


def groups(sizes, width, spread, seed=0):
    rng = np.random.default_rng(seed)
    y = np.repeat(np.arange(len(sizes)), sizes)
    return rng.normal(size=(len(sizes), width))[y] + spread * rng.normal(size=(len(y), width)), y


def shuffled(x, y):
    order = np.random.default_rng(0).permutation(len(y))
    return x[order], y[order]


@pytest.mark.parametrize(
    ("x", "y"),
    [
        make_moons(800, noise=0.06, random_state=0),
        make_circles(1000, noise=0.04, factor=0.5, random_state=0),
        groups([600, 200, 60, 25], 3, 0.08),
        groups([150] * 8, 64, 1.3),
    ],
    ids=["moons", "circles", "uneven", "wide"],
)
@pytest.mark.parametrize("arrival", ["shuffled", "group by group"])
def test_groups_are_found_with_no_settings(model, x, y, arrival):
    x, y = shuffled(x, y)
    order = np.argsort(y, kind="stable") if arrival == "group by group" else np.arange(len(y))
    assert agreement(y[order], streamed(model, x[order]))["ari"] > 0.95


@pytest.mark.parametrize(
    ("sizes", "width", "spread", "ari"),
    [([200] * 20, 64, 1.8, 0.6), ([100] * 200, 64, 1.4, 0.5), ([60] * 300, 32, 0.8, 0.55)],
)
def test_many_touching_groups_do_not_run_together(model, sizes, width, spread, ari):
    x, y = shuffled(*groups(sizes, width, spread))
    assert agreement(y, streamed(model, x, len(x)))["ari"] > ari


@pytest.mark.parametrize("width", [1, 2, 3, 8, 64])
@pytest.mark.parametrize("batch", [100, 1500])
def test_one_blob_stays_one_cluster(model, width, batch):
    x = np.random.default_rng(width).normal(size=(1500, width))
    assert len(set(streamed(model, x, batch))) == 1


def test_only_clusters_above_the_limit_are_divided(model):
    x, y = groups([3000, 150], 3, 0.05)
    model.configure(reclusterer={"name": "communities", "divide_above": 200})
    x[:300] = x[0]  # copies cannot be parted
    labels = streamed(model, x, len(x))
    assert len(set(labels[:300])) == len(set(labels[y == 1])) == 1
    assert 50 < np.unique(labels[labels != labels[0]], return_counts=True)[1].max() <= 200
    assert not set(labels[y == 0]) & set(labels[y == 1])


def test_stories_keep_apart_and_a_new_one_founds_a_cluster(model):
    x, y = groups(np.random.default_rng(0).integers(2, 31, 501), 32, 0.2)
    old = y < 500
    assert agreement(y[old], streamed(model, x[old]))["bcubed_f1"] > 0.97
    assert model.assign(x[-1:]).clusters[0] == -1
    first = model.add(["first"], x[-1:])
    second = model.add(["second"], x[-2:-1])
    assert first.is_new[0]
    assert second.clusters[0] == first.clusters[0]
    model.recluster()
    assert {member.id for member in model.members(first.clusters[0])} == {"first", "second"}


def test_a_far_item_fits_nowhere_and_stays_alone(model):
    x = np.random.default_rng(0).normal(size=(300, 2))
    labels = streamed(model, x)
    assert model.assign([[0, 0], [40, 0]]).clusters.tolist() == [labels[0], -1]
    model.add(["far"], [[40, 0]])
    model.recluster()
    assert sorted(cluster.size for cluster in model.clusters()) == [1, 300]


@pytest.mark.parametrize("granularity", [-1, 0, 1])
def test_identical_items_share_a_cluster(path, granularity):
    x, _ = groups([200, 200], 4, 0.1)
    x, y = shuffled(
        np.concatenate([x, np.repeat(x[[0, 1, -1]], [3000, 5, 40], axis=0)]),
        np.concatenate([np.arange(400), np.repeat([0, 1, 399], [3000, 5, 40])]),
    )
    with recocluster.open(path, granularity=granularity) as model:
        assert agreement(y, streamed(model, x, 500))["bcubed_recall"] == 1


@pytest.mark.parametrize("granularity", [-1, 0, 0.5])
def test_models_of_no_one_and_two_items(path, granularity):
    with recocluster.open(path, granularity=granularity) as model:
        assert model.assign([[0.0, 0.0]]).clusters.tolist() == [-1]
        for count, item in enumerate([[0.0, 0.0], [1.0, 1.0]], 1):
            model.add([count], [item])
            model.recluster()
            assert sum(cluster.size for cluster in model.clusters()) == count
            assert model.check() == []


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (3e7, 0), (1, 1000)])
def test_scale_and_shift_change_nothing(tmp_path, scale, shift):
    x, _ = shuffled(*groups([80] * 6, 2, 0.2))
    with recocluster.open(tmp_path / "a.db") as a, recocluster.open(tmp_path / "b.db") as b:
        assert streamed(a, x).tolist() == streamed(b, x * scale + shift).tolist()


def test_few_items_move_as_more_arrive(model):
    x, _ = shuffled(*groups([200] * 10, 16, 0.6))
    before = streamed(model, x[:1600])
    assert np.mean(streamed(model, x)[:1600] != before) < 0.03


def test_infinite_distances_are_never_crossed(path):
    def within_a_ten(a, b):
        return abs(a - b) if a // 10 == b // 10 else np.inf

    items = [1, 2, 3, 4, 21, 22, 23, 50]
    with recocluster.open(path, distance=within_a_ten) as model:
        assert agreement(np.array(items) // 10, streamed(model, items))["ari"] == 1
        assert model.assign([75]).clusters.tolist() == [-1]
        model.recluster(count=2)
        assert len(model.clusters()) == 2


def test_granularity_goes_from_topics_through_stories_to_near_duplicates(model):
    rng = np.random.default_rng(0)
    centres, topics = groups([12] * 5, 32, 0.3)
    story = np.repeat(np.arange(60), 20)
    x = centres[story] + 0.07 * rng.normal(size=(1200, 32))
    original = np.append(np.arange(1200), np.arange(0, 1200, 10))
    x, story = x[original] + 1e-4 * rng.normal(size=(1320, 32)), story[original]
    streamed(model, x, len(x))
    counts = [level.clusters for level in model.tune(np.linspace(-1, 1, 9))]
    assert counts == sorted(set(counts))
    for granularity, truth in ((-1, topics[story]), (1, original), (0, story)):
        model.configure(granularity=granularity)
        assert agreement(truth, model.labels(ids(len(x))))["bcubed_f1"] > 0.97


def test_a_wanted_count_is_met_with_the_nearest_merged_first(model):
    x, y = groups([60] * 4, 2, 0.1)
    x = x * 0.1 + np.array([[0, 0], [2, 0], [30, 0], [33, 0]])[y]
    streamed(model, x)
    for count in (1, 2, 3, 4, 9, 240):
        model.recluster(count=count)
        found = agreement(y, model.labels(ids(240)))
        assert len(model.clusters()) == count
        assert found["bcubed_recall" if count <= 4 else "bcubed_precision"] == 1
    model.recluster(count=2)
    assert agreement(y // 2, model.labels(ids(240)))["ari"] == 1


def test_tight_groups_keep_apart_beside_a_loose_one(model):
    x, y = groups([100] * 6, 64, 1.4)
    loose = 30 + 3 * np.random.default_rng(1).normal(size=(600, 64))
    assert (
        agreement(np.append(y, [6] * 600), streamed(model, np.vstack([x, loose]), 1200))["ari"]
        > 0.95
    )


def test_heaps_of_copies_keep_apart(model):
    x, y = groups([10, 10, 40], 4, 0)
    assert agreement(y, streamed(model, x))["ari"] == 1
