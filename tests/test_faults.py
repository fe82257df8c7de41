"""Kills, interrupts, a full disk and faulty plugins: nothing acknowledged is lost."""

import itertools
import os
import random
import resource
import signal
import sys
import time
import traceback

import numpy as np
import pytest
from kinds import assignments, blobs, make, replay

import recocluster
from recocluster.plugin import Distance, Proposal, Reclusterer
from recocluster.store import schema

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
BATCH = 20


def batch(step):
    return [f"{step}-{row}" for row in range(BATCH)]


class Adding:
    """A workload: `step` commits once, and `done` counts the steps that the file holds whole."""

    def prepare(self, model):
        pass

    def step(self, model, number):
        model.add(batch(number), blobs(BATCH, number))

    def done(self, model):
        steps = len(model) // BATCH
        assert set(assignments(model)) == {id_ for n in range(steps) for id_ in batch(n)}
        return steps


class Removing:
    def prepare(self, model):
        model.add([id_ for n in range(1000) for id_ in batch(n)], blobs(1000 * BATCH))

    def step(self, model, number):
        model.remove(batch(number))

    def done(self, model):
        steps = 1000 - len(model) // BATCH
        assert set(assignments(model)) == {id_ for n in range(steps, 1000) for id_ in batch(n)}
        return steps


class Observing(Adding):
    def step(self, model, number):
        model.observe(batch(number), [(number + row) % 50 for row in range(BATCH)])

    def done(self, model):
        with model._reading():
            ((events,),) = model._db.execute("SELECT count(*) FROM events")
        assert events % BATCH == 0
        return events // BATCH


class Reclustering:
    def prepare(self, model):
        model.add(range(1000), blobs(1000))
        model.recluster(count=2)

    def step(self, model, number):
        model.recluster(count=number + 3)

    def done(self, model):
        assert len(model.clusters()) == model.info()["settings"]["count"]
        return len(model.clusters()) - 2


class Refitting(Adding):
    def step(self, model, number):
        with model.transaction():
            model.add(batch(number), make("records", BATCH, number))
            model.rebuild()


class Migrating:
    def prepare(self, model):
        model.add(range(300), blobs(300))

    def step(self, model, number):
        schema.MIGRATIONS.append(self.migration(number))
        recocluster.open(model.path).close()

    def migration(self, number):
        def shift(db):
            for half in (0, 1):
                db.execute("UPDATE items SET at = ? WHERE slot % 2 = ?", [number, half])

        shift.__name__ = f"shift_{number}"
        return shift

    def done(self, model):
        steps = model.info()["format"] - RELEASED
        assert not steps or {member.at for member in model.export()} == {steps - 1}
        schema.MIGRATIONS[RELEASED:] = map(self.migration, range(steps))
        return steps


RELEASED = len(schema.MIGRATIONS)


def stop(child, sign):
    """Its exit code. Python drops a Ctrl-C that lands in a finaliser, so it is sent again."""
    for signalled in [sign] * 30 + [signal.SIGKILL]:
        os.kill(child, signalled)
        for _ in range(200):
            if (ended := os.waitpid(child, os.WNOHANG))[0]:
                return os.waitstatus_to_exitcode(ended[1])
            time.sleep(0.01)


def kill_during(workload, model, start, sign, delay):
    """Fork a writer with the model open, signal it, and return how many steps it acknowledged."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            for number in itertools.count(start):
                workload.step(model, number)
                os.write(writer, b".")
        except KeyboardInterrupt:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            os._exit(len(model.check()))  # the interrupted handle itself must be sound
        finally:
            traceback.print_exc()
            os._exit(99)
    os.close(writer)
    with os.fdopen(reader, "rb", buffering=0) as acknowledgements:
        assert acknowledgements.read(1)
        time.sleep(delay)
        assert stop(child, sign) == (-sign if sign == signal.SIGKILL else 0)
        return 1 + len(acknowledgements.read())


@pytest.mark.parametrize("sign", [signal.SIGKILL, signal.SIGINT], ids=["kill", "interrupt"])
@pytest.mark.parametrize(
    "workload", [Adding, Removing, Observing, Reclustering, Refitting, Migrating]
)
def test_a_stopped_writer_loses_nothing(model, path, workload, sign, request, monkeypatch):
    monkeypatch.setattr(schema, "MIGRATIONS", list(schema.MIGRATIONS))
    workload, rng = workload(), random.Random(0)
    workload.prepare(model)
    workload.step(model, 0)  # compiles before any fork
    done = 1
    for _ in range(request.config.getoption("--kills")):
        acknowledged = done + kill_during(workload, model, done, sign, rng.uniform(0, 0.03))
        done = workload.done(model)
        assert done in (acknowledged, acknowledged + 1)
        with recocluster.open(path) as fresh:
            assert fresh.check() == model.check() == []
            assert fresh.export() == model.export()
    assert replay(model.changes())[0] == assignments(model)


def test_ctrl_c_on_the_edge_of_a_transaction_leaves_none_open(model, path):
    def interrupt_the_exit(frame, event, argument):
        if frame.f_code.co_name == "__exit__" and frame.f_back.f_code.co_name == "remove":
            raise KeyboardInterrupt

    model.add(range(10), blobs(10))
    sys.settrace(interrupt_the_exit)  # raising switches it off
    with pytest.raises(KeyboardInterrupt) as kept:
        model.remove([1])
    model.remove([2])
    with recocluster.open(path) as other:
        assert kept.traceback and 1 in other and 1 in model and 2 not in other


def test_a_full_disk_loses_nothing(model, path):
    model.add(range(100), blobs(100, width=64))
    neighbours = model.similar(1)
    more = blobs(2000, width=64)
    model.add(range(100, 2100), more)  # compiles, which writes files too
    model.remove(range(100, 2100))
    before = model.export()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(
        resource.RLIMIT_FSIZE, (path.with_suffix(".db-wal").stat().st_size, limits[1])
    )
    try:
        with pytest.raises(recocluster.StoreError, match="disk"):
            model.add(range(100, 2100), more)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert model.export() == before and model.check() == []
    assert [match.id for match in model.similar(1)] == [match.id for match in neighbours]
    model.add(range(100, 2100), more)
    assert len(model) == 2100


def test_a_transaction_that_sqlite_gave_up_cannot_half_commit(model):
    model.add(range(10), blobs(10))
    with pytest.raises(recocluster.StoreError), model.transaction():
        model.remove([0])
        model._db.execute("PRAGMA max_page_count = 1")
        with pytest.raises(recocluster.StoreError, match="full"):
            model.add(range(10, 3000), blobs(2990))
        model.remove([1])
    assert len(model) == 10 and model.check() == []


def faulty_gap(fault):
    def gap(a, b):
        return fault() if 13 in (a[0], b[0]) else abs(a[0] - b[0])

    class Gap(Distance):
        name = "gap"

        def encode(self, items):
            return items

        def pairs(self, a, rows_a, b, rows_b):
            return np.array(list(map(gap, a[rows_a], b[rows_b])), float)

    return gap, Gap()


@pytest.mark.parametrize("form", [0, 1], ids=["function", "class"])
@pytest.mark.parametrize("fault", [lambda: 1 / 0, lambda: np.nan, lambda: -1.0])
def test_a_distance_that_fails_mid_batch_changes_nothing(path, fault, form):
    with recocluster.open(path, distance=faulty_gap(fault)[form]) as model:
        model.add(range(10), np.arange(10.0)[:, None] ** 2)
        before = model.export(), model.similar(4)
        with pytest.raises(recocluster.PluginError, match="'gap'"):
            model.add([4, "a", "b"], np.array([[17.0], [13.0], [15.0]]))
        assert (model.export(), model.similar(4)) == before and model.check() == []


@pytest.mark.parametrize("labels", [None, [0], np.full(40, -5), np.full(40, 0.5)])
def test_a_faulty_reclusterer_changes_nothing(model, labels):
    class Faulty(Reclusterer):
        name = "faulty"

        def propose(self, region, count=None):
            return Proposal(labels[:])

    model.add(range(40), blobs(40))
    before = model.export(), model.info()
    with pytest.raises(recocluster.PluginError, match="'faulty'"):
        model.recluster(Faulty())
    assert (model.export(), model.info()) == before
