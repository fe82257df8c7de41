"""Writes a small model of each kind in the current format, and what each must keep answering.

Run it once for each new format version: python tests/formats/write.py
"""

import gzip
import json
import sys
import tempfile
from pathlib import Path

import recocluster
from recocluster import space
from recocluster.store import schema

sys.path.insert(0, str(Path(__file__).parents[1]))
from kinds import KINDS, make


def fill(model, kind):
    if kind == "events":
        pairs = [
            (user, item) for user, keys in enumerate(make("sets", 40)) for item in sorted(keys)
        ]
        model.observe(*zip(*pairs, strict=True), at=range(len(pairs)))
        model.segment()
    else:
        items = make(kind, 60)
        model.add(range(50), items[:50], meta=[{"title": f"Item {n}"} for n in range(50)], at=1e9)
        model.add(range(45, 55), items[50:], at=2e9)
    model.remove([model.export()[3].id])
    model.rename(model.clusters()[0].id, "Named")


def answers(model, kind):
    """Everything that a model holds, as JSON values."""
    found = {}
    for name in ("behaviour", "users") if kind == "events" else ("content",):
        members = model.export(space=name)
        near = model.similar(members[0].id, 5, space=name)
        found[name] = {
            "members": members,
            "changes": model.changes(space=name),
            "clusters": [cluster[:3] for cluster in model.clusters(space=name)],
            "near": [round(match.distance, 4) for match in near],
        }
    found["names"] = [c.id for c in model.clusters() if c.label == "Named"]
    if kind == "events":
        found["events"] = model.info()["events"]
    else:
        found["items"] = list(model.items([member.id for member in model.export()]))
    plain = json.dumps(
        found, default=lambda v: sorted(v) if isinstance(v, frozenset) else v.tolist()
    )
    return json.loads(plain)


if __name__ == "__main__":
    space.WORTH_SAVING, space.SAVE_BYTES_PER_SECOND = 0, 1e18  # so that each holds a saved graph
    folder = Path(__file__).parent / str(len(schema.MIGRATIONS))
    folder.mkdir()
    for kind in (*KINDS, "events"):
        with tempfile.TemporaryDirectory() as scratch:
            with recocluster.open(path := Path(scratch) / "model.db") as model:
                fill(model, kind)
                (folder / f"{kind}.json").write_text(json.dumps(answers(model, kind)) + "\n")
            (folder / f"{kind}.db.gz").write_bytes(gzip.compress(path.read_bytes(), mtime=0))
