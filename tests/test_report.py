"""What a report holds, read from the file. test_report_page.py runs it in a browser."""

import base64
import gzip
import json
import re
import shlex
from collections import Counter

import numpy as np
import pytest
from click.testing import CliRunner
from sklearn.datasets import load_digits
from sklearn.manifold import trustworthiness
from sklearn.metrics import homogeneity_score

import recocluster
from recocluster.cli import cli
from recocluster.report import levels, sample


def contents(model, **options):
    page = model.path.with_suffix(".html")
    model.report(page, **options)
    packed = re.search(r'type="application/gzip">([^<]*)<', page.read_text("utf-8"))[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))


def current(data):
    return next(level for level in data["levels"] if level.get("now"))


def groups(count, width=2):
    """Four far-apart groups: item i is in group i % 4."""
    noise = np.random.default_rng(0).normal(size=(count, width))
    return noise + 40 * (np.arange(count) % 4)[:, None]


def test_places_are_drawn_east_and_north(path):
    with recocluster.open(path, distance="haversine") as model:
        model.add(["oslo", "lima"], [[59.9, 10.7], [-12.0, -77.0]])
        data = contents(model)
    drawn = set(zip(data["items"]["ids"], data["x"], data["y"], strict=True))
    assert drawn == {("oslo", 10.7, 59.9), ("lima", -77.0, -12.0)}


def test_the_layout_keeps_neighbours_together(model):
    digits = load_digits().data[:600]
    model.add(range(600), digits)
    data = contents(model)
    drawn = digits[list(map(int, data["items"]["ids"]))]
    assert trustworthiness(drawn, np.c_[data["x"], data["y"]]) > 0.97


def apart(a, b):
    return abs(a[1] - b[1]) if a[0] == b[0] else float("inf")


@pytest.mark.parametrize(
    ("item", "distance"),
    [
        (lambda group, i: f"{['goal match', 'bank rate', 'rain wind'][group]} w{i % 7}", None),
        (lambda group, i: {"kind": "abc"[group], "size": 100 * group + i % 9}, None),
        (lambda group, i: {f"{group}-{(i + step) % 7}" for step in range(4)}, None),
        (lambda group, i: [100.0 * group + i % 11], None),
        (lambda group, i: ["abc"[group], i], apart),
    ],
    ids=["texts", "records", "sets", "numbers", "infinite"],
)
def test_every_kind_of_item_is_mapped(path, item, distance):
    with recocluster.open(path, distance=distance) as model:
        model.add(range(90), [item(i % 3, i) for i in range(90)])
        data = contents(model)
    group, places = np.array(data["items"]["ids"], int) % 3, np.c_[data["x"], data["y"]]
    nearest = np.linalg.norm(places - places[:, None], axis=2).argsort(axis=1)[:, 1]
    assert (group[nearest] == group).all()
    assert all(data["items"]["texts"])


@pytest.mark.parametrize("items", [[], [[1, 2, 3]], [[1, 2, 3]] * 30, [[0, 0, 0], [1e150, 0, 0]]])
def test_degenerate_models(model, items):
    model.add(range(len(items)), items)
    data = contents(model)
    assert len(data["x"]) == data["total"] == len(items)


def test_each_stop_is_what_its_command_gives(tmp_path, monkeypatch):
    name = "-it's $HOME; a.db"
    with recocluster.open(tmp_path / name, granularity=0.1) as model:
        model.add(range(300), np.random.default_rng(0).normal(size=(300, 2)))
        model.remove(range(0, 300, 7))
        cursor, data = model.info()["cursor"], contents(model)
        assert model.info()["cursor"] == cursor
        assert str(tmp_path) not in json.dumps(data)
        assert [level["granularity"] for level in data["levels"]][4:7] == [0, 0.1, 0.25]
        assert data["levels"][0]["count"] < data["levels"][-1]["count"]
        for at, level in enumerate(data["levels"]):
            (folder := tmp_path / str(at)).mkdir()
            model.backup(folder / name)
            monkeypatch.chdir(folder)
            assert CliRunner().invoke(cli, shlex.split(level["command"])[1:]).exit_code == 0
            with recocluster.open(name) as applied:
                assert applied.labels(data["items"]["ids"]).tolist() == level["clusters"]
                assert dict(level["sizes"]) == {c.id: c.size for c in applied.clusters()}


def test_names_and_representatives_are_the_models(model):
    model.add(range(200), groups(200), [{"title": f"T{i}", "secret": "hush"} for i in range(200)])
    model.rename(model.clusters()[0].id, "Mine")
    data = contents(model)
    at, clusters = data["levels"].index(current(data)), model.clusters()
    assert data["names"][at] == {str(cluster.id): cluster.label for cluster in clusters}
    assert set(data["items"]["ids"][: len(clusters)]) == {c.representative for c in clusters}
    assert "Mine" in data["names"][at + 1].values()
    assert "hush" not in json.dumps(data)


@pytest.mark.parametrize("exact", [True, False])
def test_a_large_model_is_sampled(path, monkeypatch, exact):
    monkeypatch.setattr(sample, "SHOWN", 400)
    monkeypatch.setattr(levels, "EXACT", 5000 if exact else 400)
    with recocluster.open(path, outliers="low-density") as model:
        model.add(range(2001), np.vstack([groups(2000), [[-900, 900]]]))
        data, info = contents(model), model.info()
        ids, now = data["items"]["ids"], current(data)
        assert len(set(ids)) == 400
        assert now["clusters"] == model.labels(ids).tolist()
        assert dict(now["sizes"]) == {cluster.id: cluster.size for cluster in model.clusters()}
    assert (now["items"], now["outliers"]) == (2001, info["outliers"])
    assert -1 in now["clusters"]
    finer = data["levels"][5]
    assert (finer["estimate"], finer["items"]) == (not exact, 2001 if exact else 400)
    clusters = np.array(finer["clusters"])
    truth = np.array(ids, int)[clusters >= 0] % 4
    assert homogeneity_score(truth, clusters[clusters >= 0]) > 0.99


def test_a_sample_previews_nothing_under_a_fixed_threshold(path, monkeypatch):
    monkeypatch.setattr(sample, "SHOWN", 100)
    monkeypatch.setattr(levels, "EXACT", 100)
    with recocluster.open(path, membership="single-linkage", threshold=0.5) as model:
        model.add(range(600), groups(600))
        assert len(contents(model)["levels"]) == 1


def test_long_texts_are_cut_to_keep_the_page_small(model):
    letters = np.random.default_rng(0).integers(0x4E00, 0x9FFF, (3000, 2, 400), np.uint32)
    ids, titles = letters.view("U400")[..., 0].T.tolist()
    model.add(ids, groups(3000), [{"title": title} for title in titles])
    data = contents(model)
    assert model.path.with_suffix(".html").stat().st_size < 10_000_000
    assert 100 < data["width"] < 400
    assert titles[0][: data["width"]] + "…" in data["items"]["titles"]


def test_history_follows_the_change_log_even_when_trimmed(path):
    with recocluster.open(path, membership="single-linkage", threshold=1) as model:
        model.add(["a", "b", "c"], [[0], [2], [9]])
        cursor = model.info()["cursor"]
        model.add(["bridge"], [[1]])
        model.remove(["bridge"])
        model.remove(["c"])
        history = contents(model)["history"]
        changes = [[c.at, c.kind, c.cluster, c.other] for c in model.changes() if c.id is None]
        assert sorted(history["events"], key=str) == sorted(changes, key=str)
        totals = {kind: sum(column) for kind, column in history["counts"].items()}
        assert totals == Counter(founded=3, merged=1, split=1, retired=1)
        assert (history["live"], history["trimmed"]) == ([3, 2, 3, 2], False)
        model.trim_changes(cursor)
        history = contents(model)["history"]
        assert (history["live"], history["trimmed"]) == ([2, 3, 2], True)
        model.trim_changes()
        assert contents(model)["history"]["events"] == []


def test_behaviour_takes_titles_from_content_and_users_do_not(model):
    model.add(range(6), groups(6), [{"title": f"Film {i}"} for i in range(6)])
    pairs = [(user, item) for user in range(20) for item in range(8) if (user + item) % 2]
    model.observe(*zip(*pairs, strict=True))
    data = contents(model, space="behaviour")
    titles = dict(zip(data["items"]["ids"], data["items"]["titles"], strict=True))
    assert titles == {str(i): f"Film {i}" if i < 6 else "" for i in range(8)}
    assert current(data)["command"].endswith("--space behaviour")
    assert contents(model, space="users")["items"]["titles"] == [""] * 20


@pytest.mark.parametrize("target", ["model.db", "model.db-wal", "other.db", ".", "no/page.html"])
def test_a_bad_target_is_refused(model, path, target):
    model.add(["a"], [[1, 2]])
    model.backup(path.parent / "other.db")
    with pytest.raises(recocluster.RecoclusterError, match=r"own file|database|folder"):
        model.report(path.parent / target)
    assert model.check() == []
