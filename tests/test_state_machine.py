"""Every writing call, on two handles with reopenings, against a plain dict."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from kinds import KINDS, assignments, make, replay
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

import recocluster

IDS = st.lists(st.integers(0, 60).map(str), min_size=1, max_size=25, unique=True)
HANDLE, SEED = st.integers(0, 1), st.integers(0, 10_000)
THRESHOLDS = {"vectors": 1.0, "records": 0.1, "sets": 0.5, "text": 0.3}


class TwoHandles(RuleBasedStateMachine):
    def __init__(self, **given):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name) / "model.db"
        self.handles = [recocluster.open(self.path, **given), recocluster.open(self.path)]
        self.turn = 0

    def teardown(self):
        for handle in self.handles:
            handle.close()
        self.folder.cleanup()

    @rule(handle=HANDLE)
    def reopen(self, handle):
        self.handles[handle].close()
        self.handles[handle] = recocluster.open(self.path)

    def checked(self):
        """Mostly the first handle, so that the second has several commits to catch up on."""
        self.turn += 1
        model = self.handles[self.turn % 3 == 0]
        assert model.check() == []
        return model


class ItemMachine(TwoHandles):
    def __init__(self, kind, membership):
        self.kind, self.exact = kind, membership == "single-linkage"
        super().__init__(membership=membership, threshold=THRESHOLDS[kind] if self.exact else None)
        self.items, self.meta, self.names, self.log = {}, {}, {}, []

    @rule(handle=HANDLE, ids=IDS, seed=SEED, tagged=st.booleans())
    def add(self, handle, ids, seed, tagged):
        items = make(self.kind, len(ids), seed)
        meta = [{"tag": seed % 2} for _ in ids] if tagged else None
        placed = self.handles[handle].add(ids, items, meta=meta)
        assert placed.clusters.tolist() == self.handles[1 - handle].labels(ids).tolist()
        self.items.update(zip(ids, items, strict=True))
        self.meta.update(zip(ids, meta or (), strict=False))

    @rule(handle=HANDLE, ids=IDS)
    def remove(self, handle, ids):
        known = [id_ for id_ in ids if id_ in self.items]
        if known != ids:
            with pytest.raises(recocluster.NotFoundError):
                self.handles[handle].remove(ids)
        self.handles[handle].remove(known)
        for id_ in known:
            del self.items[id_]
            self.meta.pop(id_, None)

    @rule(handle=HANDLE, ids=IDS, seed=SEED)
    def fail_in_a_transaction(self, handle, ids, seed):
        model = self.handles[handle]
        before = assignments(model)
        with pytest.raises(KeyboardInterrupt), model.transaction():
            model.add(ids, make(self.kind, len(ids), seed))
            model.remove(ids[:1])
            raise KeyboardInterrupt
        assert assignments(model) == before

    @rule(handle=HANDLE, method=st.sampled_from([None, "chinese-whispers", "communities"]))
    def recluster(self, handle, method):
        model, method = self.handles[handle], None if self.exact else method
        before = assignments(model)
        preview = model.recluster(method, dry_run=True)
        assert assignments(model) == before
        done = model.recluster(method)
        assert done.moved == len(assignments(model).items() - before.items())
        assert done.clusters == preview.clusters == len(model.clusters())

    @rule(handle=HANDLE, granularity=st.sampled_from([-0.5, 0, 0.5]), auto=st.booleans())
    def configure(self, handle, granularity, auto):
        self.handles[handle].configure(granularity=granularity, auto_recluster=auto)

    @rule(handle=HANDLE)
    def rebuild(self, handle):
        self.handles[handle].rebuild()

    @rule(handle=HANDLE)
    def rename(self, handle):
        for cluster in self.handles[handle].clusters()[:1]:
            self.names[cluster.id] = f"name {len(self.names)}"
            self.handles[handle].rename(cluster.id, self.names[cluster.id])

    @rule(handle=HANDLE, back=st.integers(0, 9))
    def trim(self, handle, back):
        self.handles[handle].trim_changes(max(len(self.log) - back, 0))

    @invariant()
    def agrees_with_the_reference(self):
        model, ids = self.checked(), list(self.items)
        assert {m.id: m.meta for m in model.export()} == {i: self.meta.get(i, {}) for i in ids}
        self.log += model.changes(since=len(self.log))
        clusters = model.clusters()
        assert replay(self.log) == (assignments(model), {cluster.id for cluster in clusters})
        assert all(c.label == self.names[c.id] for c in clusters if c.id in self.names)
        if not ids:
            return
        stored = model.items(ids)
        assert (stored.tolist() if self.kind == "vectors" else stored) == list(self.items.values())
        tagged = {id_ for id_ in ids[1:] if self.meta.get(id_) == {"tag": 1}}
        assert {match.id for match in model.similar(ids[0], 99, where={"tag": 1})} == tagged
        if self.kind == "vectors":
            apart = cdist(stored, stored)
            found = [match.distance for match in model.similar(ids[0], 5)]
            assert found == pytest.approx(np.sort(apart[0, 1:])[:5].tolist())
            if self.exact:
                truth, labels = connected_components(apart <= 1.0)[1], model.labels(ids)
                assert (
                    len(set(truth)) == len(set(labels)) == len({*zip(truth, labels, strict=True)})
                )


class EventMachine(TwoHandles):
    def __init__(self):
        super().__init__()
        self.events, self.removed, self.clock = [], set(), 0

    @rule(handle=HANDLE, items=IDS, seed=SEED)
    def observe(self, handle, items, seed):
        rng, at = np.random.default_rng(seed), range(self.clock, self.clock + len(items))
        users = [f"user{n}" for n in rng.integers(0, 6, len(items))]
        self.handles[handle].observe(users, items, at=at)
        self.events += zip(users, items, at, strict=True)
        self.clock = at.stop

    @rule(handle=HANDLE, ids=IDS)
    def remove(self, handle, ids):
        gone = sorted(self.live().intersection(ids))
        self.handles[handle].remove(gone)
        self.removed.update(gone)

    @rule(handle=HANDLE, ids=IDS)
    def restore(self, handle, ids):
        assert self.handles[handle].restore(ids) == len(self.removed.intersection(ids))
        self.removed.difference_update(ids)

    @rule(handle=HANDLE, back=st.integers(0, 80))
    def expire(self, handle, back):
        self.handles[handle].expire(before=self.clock - back)
        self.events = [event for event in self.events if event[2] >= self.clock - back]

    @rule(handle=HANDLE, user=st.integers(0, 5).map("user{}".format))
    def forget(self, handle, user):
        kept = [event for event in self.events if event[0] != user]
        assert self.handles[handle].forget([user]) == len(self.events) - len(kept)
        self.events = kept

    @rule(handle=HANDLE)
    def segment(self, handle):
        users = assignments(self.handles[handle], space="users")
        assert set(users) == {user for user, *_ in self.events}

    def live(self):
        return {item for _, item, _ in self.events} - self.removed

    @invariant()
    def agrees_with_the_reference(self):
        model = self.checked()
        assert model.info().get("events", 0) == len(self.events)
        clusters = assignments(model, space="behaviour")
        assert set(clusters) == self.live()
        assert replay(model.changes(space="behaviour"))[0] == clusters
        seen = {item for user, item, _ in self.events if user == "user0"}
        assert {found.id for found in model.recommend("user0", 99)} == self.live() - seen


def run(machine, request):
    run_state_machine_as_test(
        machine,
        settings=settings(
            max_examples=request.config.getoption("--examples"),
            stateful_step_count=25,
            deadline=None,
            derandomize=True,
            database=None,
            suppress_health_check=list(HealthCheck),
        ),
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "membership", ["neighbours", "single-linkage", "nearest", "centroid", "average"]
)
def test_the_model_follows_a_plain_reference(kind, membership, tmp_path, request):
    with recocluster.open(tmp_path / "trial.db", membership=membership) as trial:
        try:
            trial.add(range(9), make(kind, 9))
        except recocluster.SettingsError as refusal:
            assert membership == "centroid" and "average" in str(refusal)
            return
    run(lambda: ItemMachine(kind, membership), request)


def test_events_follow_a_plain_reference(request):
    run(EventMachine, request)
