"""Threads, processes and forks on one file."""

import itertools
import multiprocessing
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from kinds import assignments, blobs, replay

import recocluster
from recocluster.plugin import Proposal, Reclusterer

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
WORKERS = 4


def contend(source, process, committed, seconds):
    """Each thread adds pairs, and must see every pair that any thread has acknowledged."""
    model = source if isinstance(source, recocluster.Model) else recocluster.open(source)

    def work(me):
        deadline = time.monotonic() + seconds
        for step in itertools.count():
            model.add([f"{me}-{step}-a", f"{me}-{step}-b"], blobs(2, [me, step]))
            committed[me] = step + 1
            for other, count in enumerate(committed[:]):
                assert not count or model.similar(f"{other}-{count - 1}-b", 3)
            assert len(model) % 2 == 0
            if time.monotonic() > deadline:
                return

    with ThreadPoolExecutor(WORKERS) as pool:
        list(pool.map(work, range(WORKERS * process, WORKERS * (process + 1))))
    model.close()


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_four_processes_of_four_threads(model, path, tmp_path, start, request, record_property):
    model.add(range(40), blobs(40))
    context, seconds = multiprocessing.get_context(start), request.config.getoption("--contend")
    committed = context.RawArray("q", WORKERS * WORKERS)
    source = model if start == "fork" else path
    processes = [
        context.Process(target=contend, args=(source, number, committed, seconds))
        for number in range(WORKERS)
    ]
    for process in processes:
        process.start()
    while not all(committed) and all(process.exitcode in (None, 0) for process in processes):
        time.sleep(0.01)
    at_least = 40 + 2 * sum(committed)
    model.backup(tmp_path / "copy.db")
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * WORKERS
    assert len(model) == 40 + 2 * sum(committed) and model.check() == []
    assert replay(model.changes())[0] == assignments(model)
    with recocluster.open(tmp_path / "copy.db") as copy:
        assert len(copy) >= at_least and len(copy) % 2 == 0 and copy.check() == []
    record_property("commits", sum(committed))


def test_simultaneous_starts_create_one_model(path):
    def start(number):
        with recocluster.open(path, distance="manhattan") as model:
            model.add([number], [[number]])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(start, range(8)))
    with recocluster.open(path) as model:
        assert len(model) == 8


def test_others_see_nothing_of_an_open_transaction(model, path):
    with recocluster.open(path) as other:
        with model.transaction():
            model.add(range(5), blobs(5))
            assert len(other) == 0
            with pytest.raises(recocluster.StoreError, match="turn"):
                other.add(["a"], blobs(1))  # it would wait for this very thread
        assert len(other) == 5


def test_a_child_forked_inside_a_transaction_leaves_it_alone(model):
    with model.transaction():
        model.add(range(5), blobs(5))
        if (child := os.fork()) == 0:
            try:
                model.remove([1])
            except recocluster.StoreError:
                os._exit(0)
            os._exit(1)
        assert os.waitpid(child, 0)[1] == 0
    assert len(model) == 5 and model.check() == []


def test_reclustering_blocks_no_one_and_respects_later_writes(model):
    started, release = threading.Event(), threading.Event()

    class Halves(Reclusterer):
        name = "halves"

        def propose(self, region, count=None):
            started.set()
            assert release.wait(60)
            return Proposal((region.graph.points[:, 0] > 30).astype(int))

    x = blobs(200)
    model.add(range(200), x)
    low, high = int(x[:, 0].argmin()), int(x[:, 0].argmax())
    gone, changed = np.setdiff1d(np.flatnonzero(x[:, 0] < 30), [low])[:2]
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(model.recluster, Halves())
        assert started.wait(60)
        assert model.similar(low)
        model.remove([gone])
        model.add(["late", changed], x[[high, high]])  # "late" takes the removed item's row
        release.set()
        assert running.result().clusters == 2
    assert len(set(model.labels(["late", changed, high]))) == 1
    assert model.labels([low]) != model.labels([high]) and model.check() == []
