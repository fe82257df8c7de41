"""The library's calls, as a user meets them."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import pytest
from kinds import assignments, blobs, make
from scipy.spatial.distance import cdist

import recocluster
from recocluster import InputError, NotFoundError, SettingsError


def test_add_says_where_items_went(model):
    first = model.add(range(200), blobs(200))
    assert first.is_new.all() and len(set(first.clusters)) == 4
    x = model.items([0])
    later = model.add(["near", "far"], [x[0] + 0.01, [1e4, -1e4]])
    assert later.clusters[0] == first.clusters[0]
    assert later.is_new.tolist() == [False, True]
    assert later.distances[0] < 1 < later.distances[1]


def test_assign_writes_nothing(model):
    assert model.assign([[0.0, 0.0]]).clusters.tolist() == [-1]
    model.add(range(200), blobs(200))
    cursor = model.info()["cursor"]
    found = model.assign([model.items([5])[0], [1e4, -1e4]])
    assert found.clusters.tolist() == [model.labels([5])[0], -1]
    assert len(model) == 200 and model.changes(cursor) == []


def test_an_integer_id_is_its_decimal_spelling(model):
    model.add([7, "007", np.int64(8)], blobs(3))
    assert "7" in model and 8 in model and "007" in model
    assert "07" not in model and 7.0 not in model and None not in model


def test_an_upsert_keeps_metadata_and_an_unchanged_item_stays(model):
    x = blobs(300)
    model.add(range(300), x, meta=[{"n": n} for n in range(300)], at=datetime(2020, 1, 1))
    before, cursor = assignments(model), model.info()["cursor"]
    assert model.export()[0].at == datetime(2020, 1, 1, tzinfo=UTC).timestamp()
    model.add(range(300), x, at=range(300))
    assert assignments(model) == before
    assert {change.kind for change in model.changes(cursor)} == {"updated"}
    assert model.export()[9][2:] == (9.0, {"n": 9})


def test_float64_keeps_its_precision_after_float32(path):
    with recocluster.open(path) as model, recocluster.open(path) as other:
        model.add(range(50), blobs(50).astype("f4"))
        assert other.similar(0)
        model.add(["a", "b"], np.array([[1e8, 0], [1e8 + 0.001, 0]]))
        assert other.items(["b"])[0, 0] == 1e8 + 0.001
        assert other.similar("a", 1)[0].distance == pytest.approx(0.001, rel=1e-4)
        assert model.check() == other.check() == []


@pytest.mark.parametrize("k", [0, 3, 16, 40, 500])
def test_similar_equals_a_plain_sort(model, k):
    x = blobs(120)
    model.add(range(120), x, meta=[{"odd": n % 2 == 1, "tags": [n % 3, "x"]} for n in range(120)])
    order = np.argsort(cdist(x[:1], x)[0])[1:].tolist()
    assert [int(match.id) for match in model.similar(0, k)] == order[:k]
    found = model.similar(
        0, k, exclude=[*order[:4], "unknown"], where={"odd": True, "tags": [0, 1]}
    )
    assert [int(match.id) for match in found] == [n for n in order[4:] if n % 2 and n % 3 < 2][:k]
    assert [int(match.id) for match in model.search(x[0], k)] == [0, *order][:k]


def test_a_filter_key_is_only_text(model):
    key = "a'); DROP TABLE items; --$.\"x"
    model.add(range(3), blobs(3), meta=[{}, {key: 5}, {key: 50}])
    assert [match.id for match in model.similar(0, where={key: "5"})] == ["1"]
    assert [match.id for match in model.similar(0, where={key: lambda n: n > 9})] == ["2"]


@pytest.mark.parametrize(
    ("ids", "items", "extra", "message"),
    [
        (["a", "b"], [[0, 0], [np.nan, 0]], {}, "'b'.*NaN"),
        (["a", "b"], [[0, np.inf], [0, 0]], {}, "'a'.*infinity"),
        (["a", "b"], [[0, 0], [0, 0, 0]], {}, "'b'.*width 2.*3"),
        (["a"], np.zeros((1, 3)), {}, "'a'.*width 2.*3"),
        (["a"], ["words"], {}, "'a'.*vectors"),
        (["a"], [["1", "2"]], {}, "'a'.*vectors"),
        (["a", "a"], [[0, 0], [1, 1]], {}, "'a' is in the batch twice"),
        ([1, "1"], [[0, 0], [1, 1]], {}, "'1' is in the batch twice"),
        (["a", "b"], [[0, 0]], {}, "2 ids but 1 items"),
        ("ab", [[0, 0], [1, 1]], {}, "wrap it"),
        ([1.5], [[0, 0]], {}, "1.5 is neither"),
        ([""], [[0, 0]], {}, "empty"),
        (["\ud800"], [[0, 0]], {}, "surrogate"),
        (["a"], [[0, 0]], {"meta": [{"f": object()}]}, "'a'.*cannot be stored"),
        (["a"], [[0, 0]], {"meta": ["title"]}, "'a'.*dict"),
        (["a"], [[0, 0]], {"at": [float("nan")]}, "'a'.*time"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(model, ids, items, extra, message):
    model.add(range(20), blobs(20))
    before = model.export(), model.changes()
    with pytest.raises(InputError, match=message):
        model.add(ids, items, **extra)
    assert (model.export(), model.changes()) == before


def test_a_failed_first_batch_decides_nothing(path):
    with recocluster.open(path, distance="cosine") as model:
        with pytest.raises(InputError, match=r"'b'.*zero"):
            model.add(["a", "b"], [[1, 2], [0, 0]])
        model.add(["a"], [[1, 2, 3]])
        assert model.info()["width"] == 3


def test_limits_on_width_length_and_nesting(model):
    nested = {}
    for _ in range(100):
        nested = {"in": nested}
    for item, cause in (
        (np.zeros(70_000), "65,536"),
        ("a" * 10_000_001, "longer"),
        (nested, "deep"),
    ):
        with pytest.raises(InputError, match=cause):
            model.add(["a"], [item])


def test_unknown_ids_and_clusters_are_named(model):
    model.add(range(5), blobs(5))
    for call in (model.labels, model.remove, model.items, lambda ids: model.similar(ids[1])):
        with pytest.raises(NotFoundError, match="'nine'"):
            call([1, "nine"])
    with pytest.raises(NotFoundError, match="cluster 99"):
        model.members(99)
    assert len(model) == 5 and model.resolve(99) is None


@pytest.mark.parametrize(
    ("kind", "distance"),
    [("vectors", "euclidean"), ("records", "mixed"), ("sets", "jaccard"), ("text", "text")],
)
def test_the_first_items_choose_the_distance(model, kind, distance):
    model.add(range(30), make(kind, 30))
    assert model.info()["settings"]["distance"]["name"] == distance
    model.remove(range(30))
    assert model.clusters() == [] and model.check() == []
    model.add(range(2), make(kind, 2))
    assert len(model) == 2 and model.check() == []


def test_ids_follow_merges_and_splits(path):
    with recocluster.open(path, membership="single-linkage", threshold=1) as model:
        placed = model.add(list("abcdez"), [[0], [1], [2], [4], [5], [50]])
        large, small, far = placed.clusters[[0, 3, 5]].tolist()
        model.rename(large, "Left")
        assert model.add(["bridge"], [[3]]).clusters.tolist() == [large]
        assert model.resolve(small) == large
        with pytest.raises(NotFoundError, match=f"merged into {large}"):
            model.members(small)
        cursor = model.info()["cursor"]
        model.remove(["bridge"])
        assert model.labels(list("adz")).tolist() == [large, far + 1, far]
        assert model.changes(cursor)[0][1:5] == ("split", None, far + 1, large)
        assert model.clusters()[0].label == "Left"
        assert model.add(["z"], [[60]]).clusters.tolist() == [far]
        model.remove(["z"])
        assert model.resolve(far) is None


def test_a_transaction_is_all_or_nothing(model):
    with model.transaction():
        model.add(range(10), blobs(10))
        with pytest.raises(ZeroDivisionError), model.transaction():
            model.remove([0])
            _ = 1 / 0
        with pytest.raises(NotFoundError):
            model.remove(["unknown"])
        model.remove([1])
    assert len(model) == 9 and 0 in model and model.check() == []


def test_a_cursor_from_before_a_trim_is_an_error(model):
    model.add(range(30), blobs(30))
    log = model.changes()
    assert model.changes(4, limit=3) == log[4:7]
    model.trim_changes(20)
    assert model.changes(20) == log[20:]
    model.trim_changes()
    assert model.changes(len(log)) == []
    for cursor in (0, len(log) - 1, len(log) + 1):
        with pytest.raises(NotFoundError, match="cursor"):
            model.changes(cursor)


def test_reopening_with_other_settings_is_an_error(path):
    settings = {"distance": "manhattan", "membership": "single-linkage", "threshold": 2}
    recocluster.open(path, **settings).close()
    with recocluster.open(path, **settings) as model:
        recocluster.open(path, **model.info()["settings"]).close()
    for other in ({"distance": "cosine"}, {"threshold": 3}, {"auto_recluster": False}):
        with pytest.raises(SettingsError, match="configure"):
            recocluster.open(path, **other)


@pytest.mark.parametrize(
    ("settings", "hint"),
    [
        ({"distance": "euclidian"}, "did you mean 'euclidean'"),
        ({"treshold": 1}, "did you mean 'threshold'"),
        ({"threshold": {"name": "local", "facter": 2}}, "did you mean 'factor'"),
        ({"threshold": -1}, "greater than or equal"),
        ({"granularity": 3}, "less than or equal"),
    ],
)
def test_bad_settings_leave_no_file(path, settings, hint):
    with pytest.raises(recocluster.RecoclusterError, match=hint):
        recocluster.open(path, **settings)
    assert not path.exists()


def test_an_infinite_setting_survives_reopening(path):
    recocluster.open(path, membership="nearest", threshold=float("inf")).close()
    with recocluster.open(path) as model:
        assert len(set(model.add(range(20), blobs(20)).clusters)) == 1


def test_configure_rebuilds_and_keeps_ids(model):
    model.add(range(200), blobs(200))
    before = assignments(model)
    model.configure(distance="manhattan", membership="single-linkage", threshold=8)
    assert assignments(model) == before
    with pytest.raises(SettingsError, match="single-linkage"):
        model.recluster("k-means")
    with pytest.raises(InputError, match="latitude"):
        model.add(["far"], [[500, 500]])
        model.configure(distance="haversine")
    assert model.info()["settings"]["distance"] == {"name": "manhattan"} and model.check() == []


def test_configure_takes_effect_on_an_emptied_model(path):
    with recocluster.open(path, membership="nearest", threshold=1) as model:
        model.add(["a"], [[0]])
        model.remove(["a"])
        model.configure(membership="single-linkage")
        assert len(set(model.add(range(3), [[0], [2], [1]]).clusters)) == 1


def test_a_filter_follows_a_change_of_metadata_alone(model):
    x = blobs(5)
    model.add(range(5), x)
    assert model.similar(0, where={"new": True}) == []
    model.add([3], x[3:4], meta=[{"new": True}])
    assert [match.id for match in model.similar(0, where={"new": True})] == ["3"]


def test_a_wanted_count_lasts(model):
    x = blobs(400)
    model.add(range(200), x[:200])
    assert model.recluster(count=7).clusters == 7
    model.add(range(200, 400), x[200:])
    assert len(model.clusters()) == 7
    assert model.recluster().clusters < 7


def test_tune_previews_what_configure_does(model):
    model.add(range(300), blobs(300))
    before = assignments(model)
    (level,) = model.tune([0.75])
    assert assignments(model) == before
    model.configure(granularity=0.75)
    assert level.clusters == len(model.clusters()) > 4
    assert level.moved == len(assignments(model).items() - before.items())


def test_evaluate_and_explain(model):
    x = blobs(200)
    model.add(range(200), x, meta=[{"group": round(value / 20)} for value in x[:, 0]])
    assert model.evaluate("group")["ari"] == 1
    assert model.evaluate()["silhouette"] > 0.8
    with pytest.raises(InputError, match="did you mean 'group'"):
        model.evaluate("groups")
    why = model.explain(3)
    assert repr(why.neighbours[0].id) in why.reason and f"cluster {why.cluster}" in why.reason


def length_gap(a, b):
    return abs(len(a) - len(b))


def test_a_bare_function_is_known_by_name_and_probes(path):
    words = ["x" * n for n in range(1, 30)]
    with recocluster.open(path, distance=length_gap) as model:
        model.add(words, words)
        model.remove(words[:5])
    with recocluster.open(path, distance=length_gap) as model:
        assert model.similar(words[5], 1)[0].id == words[6]

    def impostor(a, b):
        return 2 * length_gap(a, b)

    with pytest.raises(SettingsError, match="impostor"):
        recocluster.open(path, distance=impostor)
    impostor.__name__ = "length_gap"
    with pytest.raises(SettingsError, match="other distances"):
        recocluster.open(path, distance=impostor)
    with recocluster.open(path) as model:
        assert len(model.export()) == sum(c.size for c in model.clusters()) == 24
        assert model.check() == []
        with pytest.raises(recocluster.PluginError, match="pass it to open"):
            model.add(["y"], ["y"])
        model.configure(distance=impostor)
        assert model.similar(words[5], 1)[0].distance == 2


def test_plain_sql_reads_the_views(model, path):
    model.add(range(700), blobs(700), meta=[{"title": f"t{n}"} for n in range(700)])
    with closing(sqlite3.connect(path)) as db:
        assert dict(db.execute("SELECT id, cluster FROM assignments")) == assignments(model)
        sizes = db.execute("SELECT id, size FROM live_clusters").fetchall()
        log = db.execute("SELECT cursor, kind, id, cluster, other FROM changes").fetchall()
    assert sorted(sizes) == sorted(cluster[:2] for cluster in model.clusters())
    assert log == [change[:5] for change in model.changes()]
    assert all(c.label == f"t{c.representative}" for c in model.clusters())


def test_small_adds_to_a_large_model_recluster_a_region(model, monkeypatch):
    monkeypatch.setattr("recocluster.engine.REGION", 400)
    monkeypatch.setattr("recocluster.engine.REGION_PER_ITEM", 1)
    x = blobs(3000, groups=30)
    model.add(range(2000), x[:2000])
    reclusterer, sizes = type(recocluster.component("reclusterer", "communities")), []
    propose = reclusterer.propose

    def counted(self, region, count):
        sizes.append(region.graph.size)
        return propose(self, region, count)

    monkeypatch.setattr(reclusterer, "propose", counted)
    for start in range(2000, 3000, 10):
        model.add(range(start, start + 10), x[start : start + 10])
    assert sizes and max(sizes) <= 600
    assert model.evaluate({n: round(x[n].mean() / 20) for n in range(3000)})["ari"] > 0.95
    assert model.check() == []
