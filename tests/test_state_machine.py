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


class Machine(RuleBasedStateMachine):
    def __init__(self, kind, membership):
        super().__init__()
        self.kind, self.exact = kind, membership == "single-linkage"
        self.folder = tempfile.TemporaryDirectory()
        self.path = Path(self.folder.name) / "model.db"
        threshold = THRESHOLDS[kind] if self.exact else None
        first = recocluster.open(self.path, membership=membership, threshold=threshold)
        self.handles = [first, recocluster.open(self.path)]
        self.items, self.meta, self.names, self.log, self.turn = {}, {}, {}, [], 0

    def teardown(self):
        for handle in self.handles:
            handle.close()
        self.folder.cleanup()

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

    @rule(handle=HANDLE)
    def reopen(self, handle):
        self.handles[handle].close()
        self.handles[handle] = recocluster.open(self.path)

    @invariant()
    def agrees_with_the_reference(self):
        self.turn += 1
        model, ids = self.handles[self.turn % 3 == 0], list(self.items)
        assert model.check() == []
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
    run_state_machine_as_test(
        lambda: Machine(kind, membership),
        settings=settings(
            max_examples=request.config.getoption("--examples"),
            stateful_step_count=25,
            deadline=None,
            derandomize=True,
            database=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
