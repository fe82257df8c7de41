"""What the benchmarks share: scratch models, generated data, timing and the verdict."""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

import recocluster


@contextmanager
def scratch_model(**settings: Any) -> Iterator[recocluster.Model]:
    """A new model in a real file, with default durability."""
    with (
        tempfile.TemporaryDirectory() as folder,
        recocluster.open(Path(folder) / "model.db", **settings) as model,
    ):
        yield model


def ids(count: int) -> list[str]:
    return [str(number) for number in range(count)]


def stream(model: recocluster.Model, names: Sequence[str], items: Any, batch: int) -> None:
    for start in range(0, len(names), batch):
        model.add(names[start : start + batch], items[start : start + batch])


def timed(job: Callable[..., Any], *args: Any, **settings: Any) -> tuple[float, Any]:
    """The faster of two runs, so that compiling is left out, and the result."""
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        result = job(*args, **settings)
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def ari(truths: np.ndarray, labels: Any) -> float:
    """Best ARI over the reference labellings (0 = noise). An outlier counts as a singleton."""
    from sklearn.metrics import adjusted_rand_score

    labels = np.array(labels)
    outliers = labels < 0
    labels[outliers] = labels.max() + 1 + np.arange(outliers.sum())
    return max(adjusted_rand_score(y[y > 0], labels[y > 0]) for y in np.atleast_2d(truths))


def synthetic_embeddings(count: int, width: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Unit vectors in Zipf-sized groups (from 1), each spread along its own 12 directions."""
    rng = np.random.default_rng(seed)
    groups = max(8, int(count**0.5 / 2))
    share = np.arange(1, groups + 1) ** -0.7
    y = rng.choice(groups, count, p=share / share.sum())
    x = np.empty((count, width), "f4")
    for group in range(groups):
        rows = np.flatnonzero(y == group)
        spread = rng.normal(size=(len(rows), 12)) @ rng.normal(size=(12, width))
        x[rows] = rng.normal(size=width) + 0.25 * spread + 0.3 * rng.normal(size=spread.shape)
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    return x, y + 1


class Verdict:
    """Prints each figure beside its target; the last line lists the misses."""

    def __init__(self) -> None:
        self.checked = 0
        self.misses: list[str] = []

    def at_least(self, name: str, figure: float, target: float) -> None:
        self._record(figure >= target, f"{name} {figure:.4g} (>= {target:.4g})")

    def at_most(self, name: str, figure: float, target: float) -> None:
        self._record(figure <= target, f"{name} {figure:.4g} (<= {target:.4g})")

    def _record(self, holds: bool, line: str) -> None:
        self.checked += 1
        print("ok  " if holds else "MISS", line, flush=True)
        if not holds:
            self.misses.append(line)

    def finish(self) -> NoReturn:
        held = self.checked - len(self.misses)
        print("; ".join([f"{held} of {self.checked} hold", *self.misses]))
        sys.exit(0 if held == self.checked > 0 else 1)
