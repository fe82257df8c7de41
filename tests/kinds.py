"""Seeded items of every kind, in a few groups, and a replay of the change log."""

import numpy as np

TOPICS = [
    "football match goal league coach striker stadium referee",
    "market shares bank profit investor dividend merger currency",
    "engine car wheel brake driver motor garage diesel",
]


def vector(rng, group):
    return (rng.integers(0, 5, 2) + 12.0 * group).tolist()


def record(rng, group):
    size = None if rng.random() < 0.1 else float(rng.integers(0, 5) + 20 * group)
    return {"size": size, "colour": ["red", "green", "blue"][group], "new": bool(rng.integers(2))}


def key_set(rng, group):
    return frozenset(f"key{8 * group + key}" for key in rng.choice(10, 4, replace=False))


def text(rng, group):
    words = TOPICS[group].split()
    return " ".join("The {} and the {} of the {}.".format(*rng.choice(words, 3)) for _ in range(3))


KINDS = {"vectors": vector, "records": record, "sets": key_set, "text": text}


def make(kind, count, seed=0):
    rng = np.random.default_rng(seed)
    return [KINDS[kind](rng, int(rng.integers(3))) for _ in range(count)]


def blobs(count, seed=0, width=2, groups=4):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(count, width)) + 20.0 * rng.integers(0, groups, (count, 1))


def assignments(model, **where):
    return {member.id: member.cluster for member in model.export(**where)}


def replay(changes):
    """The assignments and live clusters that a change log gives, checking each step."""
    items, live, used = {}, set(), set()
    for cursor, change in enumerate(changes, 1):
        assert change.cursor == cursor
        if change.kind in ("founded", "split"):
            assert change.cluster not in used, "an id was reused"
            assert change.other in (live if change.kind == "split" else {None})
            live.add(change.cluster)
            used.add(change.cluster)
        elif change.kind in ("merged", "retired"):
            assert change.cluster not in items.values()
            live.remove(change.cluster)
            assert change.other in (live if change.kind == "merged" else {None})
        elif change.kind == "removed":
            assert items.pop(change.id) == change.cluster
        else:
            assert items.get(change.id) == change.other
            assert (change.kind == "added") == (change.id not in items)
            assert change.cluster in live | {-1}
            items[change.id] = change.cluster
    return items, live
