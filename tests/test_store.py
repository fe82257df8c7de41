"""The file: refusing what is not ours, migrations, saved graphs, backups and read-only use."""

import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from kinds import KINDS, assignments, blobs, make

import recocluster
from recocluster import StoreError
from recocluster.store import schema


def sql(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement).fetchall()


def filled(path, count=300):
    with recocluster.open(path) as model:
        model.add(range(count), blobs(count))
        return assignments(model)


def foreign_database(path):
    sql(path, "CREATE TABLE items (id)")


def text_file(path):
    path.write_text("id,x\n" * 500)


def cut_by(count):
    def cut(path):
        filled(path)
        os.truncate(path, path.stat().st_size - count)

    return cut


def newer(path):
    filled(path)
    sql(path, "PRAGMA user_version = 99")


@pytest.mark.parametrize(
    ("prepare", "cause"),
    [
        (foreign_database, "not a recocluster model"),
        (text_file, "not a database"),
        (cut_by(40_960), "malformed"),
        (cut_by(100), "truncated"),
        (newer, "version 99.*upgrade"),
    ],
)
def test_a_file_that_is_not_a_sound_model_is_refused_untouched(path, prepare, cause):
    prepare(path)
    before = path.read_bytes()
    with pytest.raises(StoreError, match=cause):
        recocluster.open(path)
    assert path.read_bytes() == before


def test_a_missing_file_or_folder_is_named(path):
    with pytest.raises(StoreError, match="no model"):
        recocluster.open(path, create=False)
    with pytest.raises(StoreError, match=r"model\.db"):
        recocluster.open(path / "below.db")
    assert not path.exists()


def test_a_closed_model_says_so(model):
    model.close()
    for call in (model.clusters, lambda: model.add([1], [[1]])):
        with pytest.raises(StoreError, match="closed"):
            call()


def test_migrations_apply_once_and_whole(path, monkeypatch):
    before, steps = filled(path), schema.MIGRATIONS

    def add_column(db):
        db["items"].add_column("extra", str)

    def fail(db):
        raise RuntimeError

    monkeypatch.setattr(schema, "MIGRATIONS", [*steps, add_column, fail])
    with pytest.raises(RuntimeError):
        recocluster.open(path)
    assert sql(path, "PRAGMA user_version") == [(len(steps),)]
    monkeypatch.setattr(schema, "MIGRATIONS", [*steps, add_column])
    for _ in range(2):
        with recocluster.open(path) as model:
            assert assignments(model) == before and model.info()["format"] == len(steps) + 1


@pytest.fixture
def eager_saving(monkeypatch):
    monkeypatch.setattr("recocluster.space.WORTH_SAVING", 0)
    monkeypatch.setattr("recocluster.space.SAVE_BYTES_PER_SECOND", 1e18)


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_graph_catches_up_with_later_writes(path, kind, eager_saving, monkeypatch):
    items = make(kind, 130)
    with recocluster.open(path) as writer, recocluster.open(path) as lagging:
        writer.add(range(90), items[:90])
        assert lagging.similar(0)
        for row in range(90, 100):  # each saves the graph, so the journal forgets the first
            writer.add([row], items[row : row + 1])
        assert sql(path, "SELECT count(*) FROM journal")[0][0] <= 2
        monkeypatch.setattr("recocluster.space.WORTH_SAVING", 1e9)
        writer.remove(range(10))
        writer.add([10, 11, 200, 201], items[100:104])
        with recocluster.open(path) as fresh:
            for id_ in (10, 50, 200):
                expected = pytest.approx([match.distance for match in writer.similar(id_, 5)])
                for model in (fresh, lagging):
                    assert [match.distance for match in model.similar(id_, 5)] == expected
            assert fresh.check() == lagging.check() == []


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE arrays SET data = randomblob(length(data)) WHERE name = 'neighbours'",
        "UPDATE arrays SET dtype = '|O' WHERE name = 'distances'",
        "DELETE FROM arrays WHERE name = 'alive'",
    ],
)
def test_a_damaged_graph_is_noticed_and_rebuilt(path, damage, eager_saving, caplog):
    filled(path)
    with recocluster.open(path) as model:
        expected = model.similar(3)
    sql(path, damage)
    for _ in range(2):
        with recocluster.open(path) as model:
            assert model.similar(3) == expected and model.check() == []
    assert caplog.text.count("rebuilt from the items") == 1


def test_a_graph_saved_by_another_index_is_rebuilt(path, eager_saving, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr("recocluster.search.kdtree.KdTreeIndex.state", lambda self: {})
        filled(path)
    with recocluster.open(path) as model:
        assert len(model.similar(3)) == 10 and model.check() == []
    assert "rebuilt from the items" in caplog.text


@pytest.mark.parametrize(
    ("damage", "finding"),
    [
        ("UPDATE items SET cluster = 77 WHERE id = '5'", "cluster 77"),
        ("UPDATE items SET id = '6' WHERE id = '5'", "'6' is stored twice"),
        ("UPDATE clusters SET size = size + 1", "members, not"),
        ("DELETE FROM item_vectors", "vectors is damaged"),
    ],
)
def test_check_finds_damage(path, damage, finding):
    filled(path)
    sql(path, damage)
    with recocluster.open(path) as model:
        assert finding in " ".join(model.check())


def test_check_finds_single_linkage_clusters_that_touch(path):
    with recocluster.open(path, membership="single-linkage", threshold=1) as model:
        model.add(["a", "b"], [[0], [3]])
    sql(path, "UPDATE spaces SET record = replace(record, '1.0', '5.0')")
    with recocluster.open(path) as model:
        assert "touch" in model.check()[0]


def test_opening_runs_no_code_that_the_file_names(path, tmp_path, monkeypatch):
    filled(path)
    (tmp_path / "trap.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    sql(path, "UPDATE spaces SET record = replace(record, 'euclidean', 'trap')")
    sql(path, """UPDATE spaces SET record = replace(record, '"recocluster"', '"trap"')""")
    with recocluster.open(path) as model:
        assert len(model.export()) == 300
        with pytest.raises(recocluster.PluginError, match="install the package 'trap'"):
            model.similar(1)
    assert "trap" not in sys.modules


def test_a_changed_revision_refuses_writes_until_a_rebuild(path, monkeypatch):
    before = filled(path)
    monkeypatch.setattr(type(recocluster.component("distance", "euclidean")), "revision", 2)
    with recocluster.open(path) as model:
        assert model.similar(1)
        for write in (
            lambda: model.add(["a"], [[0, 0]]),
            lambda: model.remove([1]),
            model.recluster,
        ):
            with pytest.raises(recocluster.PluginError, match="rebuild"):
                write()
        model.rebuild()
        assert assignments(model) == before
        model.add(["a"], [[0, 0]])


def test_backup_never_overwrites(model, tmp_path):
    model.add(range(50), blobs(50))
    model.backup(tmp_path / "copy.db")
    with pytest.raises(StoreError, match="exists"):
        model.backup(tmp_path / "copy.db")
    with recocluster.open(tmp_path / "copy.db") as copy:
        assert copy.export() == model.export() and copy.check() == []


READ_ONLY = """
import os, sys, recocluster
with recocluster.open(sys.argv[1]) as model:
    model.similar(1)  # loads all modules, which the other user may be unable to read
if os.geteuid() == 0:
    os.setuid(65534)
with recocluster.open(sys.argv[2]) as model:
    print(len(model), len(model.similar(1)))
    try:
        model.remove([1])
    except recocluster.StoreError as error:
        print(error)
"""


def test_a_read_only_file_and_install_serve_reads(path, world_readable):
    filled(path)
    frozen = world_readable / "frozen.db"
    frozen.write_bytes(path.read_bytes())
    frozen.chmod(0o444)
    world_readable.chmod(0o555)
    # With no locator, numba finds nowhere to cache, as in a read-only install.
    env = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator"}
    env.pop("NUMBA_CACHE_DIR", None)
    command = [sys.executable, "-c", READ_ONLY, path, frozen]
    run = subprocess.run(command, capture_output=True, text=True, env=env)
    assert run.stdout.startswith("300 10\n") and "read-only" in run.stdout, run.stderr
    assert [file.name for file in world_readable.iterdir()] == ["frozen.db"]


@pytest.fixture
def world_readable():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)
