"""A real cluster of two worker processes on loopback gives what one process gives."""

import gc
import json
import os
import socket
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from click.testing import CliRunner
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors

import recocluster
from recocluster.cli import cli
from recocluster.distributed import crew, jobs, shards
from recocluster.files import limits

distributed = pytest.importorskip("distributed")


def local_cluster(workers):
    return distributed.LocalCluster(
        host="127.0.0.1",
        dashboard_address=None,
        n_workers=workers,
        threads_per_worker=1,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )


@pytest.fixture(scope="module")
def client():
    with local_cluster(2) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


@contextmanager
def pair(folder, **settings):
    with (
        recocluster.open(folder / "here.db", **settings) as here,
        recocluster.open(folder / "there.db", **settings) as there,
    ):
        yield here, there


@pytest.fixture
def ran(monkeypatch):
    """The functions of all jobs that were sent."""
    functions, persist = [], crew.Crew._persist

    def noting(self, seat, job):
        functions.append(job.function)
        return persist(self, seat, job)

    monkeypatch.setattr(crew.Crew, "_persist", noting)
    return functions


def blobs(count, width, spread=1.0):
    return make_blobs(count, n_features=width, centers=9, cluster_std=spread, random_state=0)[0]


def records(count):
    places = blobs(count, 3).tolist()
    return [{"x": x, "y": y, "z": z, "side": "east" if x > 0 else "west"} for x, y, z in places]


def graph_of(model):
    with model._reading():
        return model._space("content").graph


def assert_same_lists(here, there, rows=True):
    a, b = graph_of(here), graph_of(there)
    np.testing.assert_allclose(b.distances[b.alive], a.distances[a.alive], rtol=1e-6, atol=1e-9)
    assert not rows or np.array_equal(b.neighbours[b.alive], a.neighbours[a.alive])
    assert not there.check()


def assert_same_places(a, b):
    assert np.array_equal(a.clusters, b.clusters)
    np.testing.assert_allclose(a.distances, b.distances, rtol=1e-6)


@pytest.mark.parametrize("distance", ["euclidean", "cosine"])
def test_narrow_vectors_give_the_local_result(client, tmp_path, monkeypatch, ran, distance):
    monkeypatch.setattr(shards, "LARGEST", 700)
    x = blobs(6200, 3, spread=2)
    with pair(tmp_path, distance=distance) as (here, there):
        # A build, a batch that also updates, and a small one for the index that is left.
        for ids, items in [(range(3500), x[:3500]), (range(3300, 4800), x[3500:5000])]:
            ran.clear()
            assert_same_places(here.add(ids, items), there.add(ids, items, client=client))
            assert jobs.own_lists in ran and jobs.nearest in ran
            assert_same_lists(here, there)
        ran.clear()
        assert_same_places(here.assign(x[5000:]), there.assign(x[5000:], client=client))
        assert jobs.nearest in ran
        ran.clear()
        ids = range(5000, 5050)
        assert_same_places(here.add(ids, x[-50:]), there.add(ids, x[-50:], client=client))
        assert not ran
        for model in (here, there):
            model.remove(range(100))
        assert_same_lists(here, there)


def test_single_linkage_gives_the_local_result(client, tmp_path, monkeypatch, ran):
    monkeypatch.setattr(shards, "PAIRS", 20_000)
    x = blobs(4000, 2)
    with pair(tmp_path, membership="single-linkage", threshold=0.7) as (here, there):
        ids, first, later = range(3000), x[:3000], x[3000:]
        assert_same_places(here.add(ids, first), there.add(ids, first, client=client))
        assert ran.count(jobs.within) > 2
        assert_same_places(here.assign(later), there.assign(later, client=client))


def test_wide_vectors_keep_their_recall_and_clusters(client, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "LARGEST", 1200)
    x, later = np.split(blobs(7000, 32, spread=2).astype("f4"), [6000])
    truth = NearestNeighbors(n_neighbors=10).fit(x).kneighbors()[1]
    with pair(tmp_path) as (here, there):
        labels = here.add(range(6000), x), there.add(range(6000), x, client=client)
        assert adjusted_rand_score(*(placed.clusters for placed in labels)) > 0.98
        found = graph_of(there).neighbours[:6000, :10]
        assert (found[:, :, None] == truth[:, None]).any(axis=2).mean() > 0.98
        same = there.assign(later).clusters == there.assign(later, client=client).clusters
        assert same.mean() > 0.99
    with recocluster.open(tmp_path / "there.db") as again:
        assert again.search(x[7], 1)[0].id == "7"
        assert not again.check()


def test_a_fitted_distance_reaches_the_workers(client, tmp_path, ran):
    items = records(2500)
    with pair(tmp_path) as (here, there):
        ids, first, later = range(1500), items[:1500], items[1500:]
        assert_same_places(here.add(ids, first), there.add(ids, first, client=client))
        assert jobs.encode in ran
        assert_same_lists(here, there)
        assert_same_places(here.assign(later), there.assign(later, client=client))


def test_sets_with_ties_and_duplicates_get_the_local_distances(client, tmp_path):
    rng = np.random.default_rng(0)
    items = [{f"t{tag}" for tag in rng.integers(0, 900, 3)} for _ in range(700)] + [{"same"}] * 800
    with pair(tmp_path) as (here, there):
        here.add(range(1500), items)
        there.add(range(1500), items, client=client)
        assert_same_lists(here, there, rows=False)


def test_a_function_reaches_the_workers_and_the_model_carries_on(client, tmp_path):
    def apart(a, b):
        return abs(a - b)

    values = np.random.default_rng(0).uniform(0, 100, 1200).tolist()
    with recocluster.open(tmp_path / "model.db", distance=apart) as model:
        model.add(range(1200), values, client=client)
        nearest = np.sort(abs(np.subtract.outer(values, values)))[:, 1]
        assert (graph_of(model).distances[:1200, 0] == nearest).mean() > 0.99
        model.add(["late"], [values[5] + 1e-9])
        assert model.similar("late", 1)[0].id == "5"


def test_each_worker_holds_only_its_share_and_nothing_afterwards(client, model, monkeypatch):
    def held(dask_worker):
        return sum(value.size for value in dask_worker.data.values() if hasattr(value, "alive"))

    def looking(self):
        shares.extend(client.run(held).values())
        close(self)

    shares, close = [], crew.Crew.close
    monkeypatch.setattr(crew.Crew, "close", looking)
    x = np.concatenate([blobs(1000, 3), np.ones((3000, 3))])  # one cell has most of them
    before = set(client.futures)
    gc.disable()  # a future caught in a cycle would stay
    try:
        model.add(range(4000), x, client=client)
        client.nthreads()  # queues behind the releases on the client's loop
        assert set(client.futures) <= before
    finally:
        gc.enable()
    assert shares == [2000, 2000]


def test_a_bad_item_is_named_and_nothing_is_written(client, model, ran):
    model.add(["first"], [{"a", "b"}])
    items = [{str(number), "b"} for number in range(1500)]
    items[1400] = {"a": -1.0}
    with pytest.raises(recocluster.InputError, match="item 'i1400'"):
        model.add([f"i{number}" for number in range(1500)], items, client=client)
    assert jobs.encode in ran
    assert len(model) == 1 and not model.check()


def test_a_function_that_fails_on_a_worker_writes_nothing(client, path):
    writer = os.getpid()

    def homesick(a, b):
        return abs(a - b) if os.getpid() == writer else 1 / 0

    with recocluster.open(path, distance=homesick) as model:
        with pytest.raises(recocluster.PluginError, match="'homesick' raised ZeroDivisionError"):
            model.add(range(1000), list(range(1000)), client=client)
        assert len(model) == 0


def test_the_command_line_sends_a_file_as_one_batch(client, tmp_path, monkeypatch, ran):
    def run(*words):
        result = CliRunner().invoke(cli, [*map(str, words), "--json"], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return [row["cluster"] for row in json.loads(result.stdout)]

    file, on_cluster = tmp_path / "items.jsonl", ("--scheduler", client.scheduler.address)
    file.write_text("\n".join(json.dumps({"id": i} | r) for i, r in enumerate(records(1200))))
    here, there = tmp_path / "here.db", tmp_path / "there.db"
    expected = run("add", here, file), run("assign", here, file)
    monkeypatch.setattr(limits, "BATCH_ROWS", 500)
    assert run("add", there, file, *on_cluster) == expected[0]
    assert ran.count(jobs.own_lists) == 2
    ran.clear()
    assert run("assign", there, file, *on_cluster) == expected[1]
    assert jobs.nearest in ran


def test_an_unreachable_scheduler_leaves_no_model(tmp_path, path, monkeypatch):
    monkeypatch.setattr("recocluster.distributed.TIMEOUT", 0.3)
    (tmp_path / "items.csv").write_text("id,x\na,1\n")
    with socket.socket() as ours:  # bound, so that it is nobody else's, and not listening
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        words = ["add", str(path), str(tmp_path / "items.csv"), "--scheduler", address]
        result = CliRunner().invoke(cli, words)
    assert result.exit_code == 1 and "cannot reach a Dask scheduler" in result.output
    assert not path.exists()


def test_an_unusable_client_says_what_to_do(model, monkeypatch):
    def refused(client, message):
        with pytest.raises(recocluster.RecoclusterError, match=message):
            model.add(["a"], [[1.0]], client=client)

    monkeypatch.setattr(crew, "PATIENCE", 0.1)
    refused("an address", "must be a blocking dask.distributed.Client")
    with local_cluster(0) as cluster, distributed.Client(cluster, set_as_default=False) as idle:
        refused(idle, "has no workers")
    refused(idle, "connect a new client")
    monkeypatch.setitem(sys.modules, "distributed", None)
    refused(idle, r"pip install 'dask\[distributed\]'")
    assert len(model) == 0


def test_a_cluster_that_stops_mid_run_writes_nothing(model, monkeypatch):
    def stopping(self):
        cluster.close()
        link(self)

    link = shards.Shards.link
    monkeypatch.setattr(shards.Shards, "link", stopping)
    with (
        local_cluster(1) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
        pytest.raises(recocluster.RecoclusterError, match="scheduler does not answer"),
    ):
        model.add(range(1000), blobs(1000, 3), client=client)
    assert len(model) == 0
    assert len(model.add(["a"], [[1.0]])) == 1


def test_a_worker_killed_mid_run_changes_nothing(client, tmp_path, monkeypatch):
    marker = tmp_path / "killed"

    def fatal(*arguments):
        """The first worker to get here, with its shard built, dies without a word."""
        try:
            marker.touch(exist_ok=False)
        except FileExistsError:
            from recocluster.distributed.jobs import nearest

            return nearest(*arguments)
        os._exit(9)

    before, x = set(client.run(os.getpid).values()), blobs(4000, 3, spread=2)
    with pair(tmp_path) as (here, there):
        monkeypatch.setattr(jobs, "nearest", fatal)
        placed = there.add(range(4000), x, client=client)
        assert_same_places(here.add(range(4000), x), placed)
        assert_same_lists(here, there)
    client.wait_for_workers(2)
    assert len(before - set(client.run(os.getpid).values())) == 1
