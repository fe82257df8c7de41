"""A small shop for the serving tests: items a0..d11 in four genres, and users who keep to one."""

import numpy as np

GENRES = "abcd"
ITEMS = [f"{genre}{number}" for genre in GENRES for number in range(12)]


def events(seed=0):
    """Users, items and times. Genre a is the most popular."""
    rng = np.random.default_rng(seed)
    rows = [
        (f"fan-{genre}{user}", f"{genre}{item}")
        for genre, fans in zip(GENRES, (30, 20, 20, 20), strict=True)
        for user in range(fans)
        for item in rng.choice(12, 7, replace=False)
    ]
    users, items = zip(*(rows[at] for at in rng.permutation(len(rows))), strict=True)
    return list(users), list(items), 1000.0 + np.arange(len(rows))


def stock(model):
    users, items, at = events()
    model.observe(users, items, at=at)
    return model


def describe(model):
    """Give every item content, in which its genre shows, and metadata."""
    rng = np.random.default_rng(1)
    vectors = 30 * np.eye(4).repeat(12, axis=0) + rng.normal(size=(48, 4))
    meta = [{"genre": id_[0], "odd": int(id_[1:]) % 2} for id_ in ITEMS]
    model.add(ITEMS, vectors, meta, at=np.arange(48))
    return model


def ids(rows):
    return [row.id for row in rows]


def genres(rows):
    return "".join(getattr(row, "id", row)[0] for row in rows)
