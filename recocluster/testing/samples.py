"""Seeded items of each kind: three clear groups, in turn, then one repeat and one stray."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from recocluster.components import Items

COUNT = 90
TOPICS = (
    "goal match striker league referee stadium coach football season trophy",
    "bank market profit investor shares dividend economy inflation budget currency",
    "planet telescope orbit galaxy comet astronaut rocket satellite gravity moon",
)


def samples() -> Iterator[Items]:
    """Vectors (which are also latitudes and longitudes), texts, sets and records."""
    random = np.random.default_rng(0)
    groups = np.arange(COUNT) % 3
    spots = np.array([[40.0, 5], [5, 40], [-30, -30]])[groups] + random.normal(size=(COUNT, 2))
    words = [random.choice(TOPICS[group].split(), 7, replace=False).tolist() for group in groups]
    words += [words[0], ["violin", "orchestra"]]
    vectors = np.vstack([spots, spots[0], [-80, 170]])
    yield vectors
    yield [" ".join(text) for text in words]
    yield [frozenset(keys) for keys in words]
    records: list[dict[str, Any]] = [
        {"x": x, "y": y if x % 1 > 0.1 else None, "tags": keys, "north": x > 0}
        for (x, y), keys in zip(vectors.tolist(), words, strict=True)
    ]
    yield records
