"""Growth to a million items, reopening, turnover, stalls and the first run's compile time.

Usage: scale.py [PART ...], from: million turnover stalls compile
"""

import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from common import Verdict, ari, ids, scratch_model, stream, synthetic_embeddings, timed

import recocluster

SEED = int(time.time())
verdict = Verdict()


def warm_up() -> None:
    with scratch_model() as model:
        stream(model, ids(30_000), synthetic_embeddings(30_000, 64, 0)[0], 15_000)


def build(count: int, path: Path) -> tuple[float, float, float]:
    """Seconds, peak MB and ARI. Run in a process of its own, for the peak."""
    warm_up()
    (x, y), names = synthetic_embeddings(count, 64, SEED), ids(count)
    start = time.perf_counter()
    with recocluster.open(path) as model:
        labels = model.add(names, x).clusters
    seconds = time.perf_counter() - start
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024e-6, ari(y, labels)


def reopen(path: Path) -> None:
    with recocluster.open(path) as model:
        model.similar("7")


def million() -> None:
    spawn, built = multiprocessing.get_context("spawn"), {}
    with tempfile.TemporaryDirectory() as folder:
        for count in (100_000, 1_000_000):
            path = Path(folder) / f"{count}.db"
            with ProcessPoolExecutor(1, spawn) as pool:
                built[count] = seconds, peak, quality = pool.submit(build, count, path).result()
            size = path.stat().st_size / 1e6
            print(
                f"{count:,}: {seconds:.2f} s, {peak:.0f} MB, file {size:.0f} MB, ARI {quality:.3f}"
            )
        reopening = timed(reopen, path)[0]
        with recocluster.open(path) as model:
            x, hits = model.items(ids(count)), 0
            for row in range(0, count, count // 200):
                nearest = np.argpartition(-(x @ x[row]), 11)[:11]
                hits += sum(int(match.id) in nearest for match in model.similar(row))
    verdict.at_most("a million / 100,000", seconds / built[100_000][0], 15)
    verdict.at_most("peak MB", peak, 4 * count * 64 * 4 / 1e6 + 500)
    verdict.at_most(f"reopening ({reopening:.2f} s) / building", reopening / seconds, 0.05)
    verdict.at_least("recall@10 at a million", hits / 2000, 0.95)


def turnover(count: int = 50_000, batch: int = 1000) -> None:
    warm_up()
    x, names = synthetic_embeddings(7 * count, 64, SEED)[0], ids(7 * count)

    def turn(model: recocluster.Model, start: int, stop: int) -> float:
        began = time.perf_counter()
        for at in range(start, stop, batch):
            model.remove(names[at - count : at - count + batch])
            model.add(names[at : at + batch], x[at : at + batch])
        return time.perf_counter() - began

    figures = []
    for first in (5 * count, 0):
        with scratch_model() as model:
            stream(model, names[first : first + count], x[first : first + count], batch)
            for at in range(first + count, 6 * count, count):
                turn(model, at, at + count)
                model.trim_changes()
            model.trim_changes()
            model.backup(copy := model.path.with_name("copy.db"))
            figures.append((copy.stat().st_size, turn(model, 6 * count, 7 * count)))
    (fresh_size, fresh_time), (size, seconds) = figures
    verdict.at_most("five turnovers, time / fresh", seconds / fresh_time, 1.5)
    verdict.at_most("five turnovers, file / fresh", size / fresh_size, 1.5)


def stalls() -> None:
    warm_up()
    x, names = synthetic_embeddings(130_000, 64, SEED)[0], ids(130_000)
    with scratch_model() as model:
        start = time.perf_counter()
        model.add(names[:100_000], x[:100_000])
        stamps = [time.perf_counter()]
        for row in range(100_000, 130_000):
            model.add(names[row : row + 1], x[row : row + 1])
            stamps.append(time.perf_counter())
    each, whole = np.diff(stamps), stamps[0] - start
    slowest = np.argsort(-each)[:5]
    print(f"build {whole:.2f} s; median add {1000 * np.median(each):.2f} ms; slowest, in ms:")
    print({int(at): round(1000 * float(each[at]), 1) for at in slowest})
    verdict.at_most("slowest single add / full build", each.max() / whole, 0.1)


def compile_time() -> None:
    places = Path(__file__).parents[1] / "examples/places.csv"
    options = ["--id", "geonameid", "--columns", "latitude,longitude"]
    with tempfile.TemporaryDirectory() as folder:
        for run in ("first", "second"):
            start = time.perf_counter()
            subprocess.run(
                [
                    Path(sys.executable).with_name("recocluster"),
                    "add",
                    f"{run}.db",
                    places,
                    *options,
                ],
                cwd=folder,
                env=os.environ | {"NUMBA_CACHE_DIR": folder},
                check=True,
                capture_output=True,
            )
            verdict.at_most(f"{run} run, seconds", time.perf_counter() - start, 20)


PARTS: dict[str, Callable[[], None]] = {
    "million": million,
    "turnover": turnover,
    "stalls": stalls,
    "compile": compile_time,
}

if __name__ == "__main__":
    print("seed", SEED)
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
    verdict.finish()
