"""A model stored in any released format opens whole."""

import gzip
import json
from pathlib import Path

import pytest
from formats.write import answers
from kinds import KINDS, make

import recocluster
from recocluster.store import schema

FORMATS = Path(__file__).parent / "formats"


@pytest.mark.parametrize("kind", [*KINDS, "events"])
@pytest.mark.parametrize("version", range(1, len(schema.MIGRATIONS) + 1))
def test_a_stored_model_opens_whole_and_carries_on(version, kind, path):
    stored = FORMATS / str(version) / kind
    path.write_bytes(gzip.decompress(stored.with_suffix(".db.gz").read_bytes()))
    with recocluster.open(path, create=False) as model:
        assert answers(model, kind) == json.loads(stored.with_suffix(".json").read_text())
        assert model.check() == []
        if kind == "events":
            model.observe(["new"], ["key1"])
            assert len(model.recommend("new", 5)) == 5
        else:
            model.add(["new"], make(kind, 1, seed=9))
            assert len(model.similar("new", 5)) == 5
        assert model.check() == []
