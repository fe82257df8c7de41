"""Times every public call and CLI verb, for each kind of item, at two sizes ten times apart.

Usage: width.py [--no-cli] [CASE ...], from the keys of CASES. Each case and size has its own
process and a fresh seed, after a small run that compiles. The slowest rows are listed last.
"""

import json
import multiprocessing
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from common import ids, stream, synthetic_embeddings
from tabulate import tabulate

import recocluster

Step = tuple[str, Callable[[], Any]]
SINGLES = 100


def vectors(count: int, rng: Any, width: int = 64) -> np.ndarray:
    return synthetic_embeddings(count, width, rng.integers(1 << 30))[0]


def in_order(count: int, rng: Any) -> np.ndarray:
    x, y = synthetic_embeddings(count, 64, rng.integers(1 << 30))
    return x[np.argsort(y)]


def keys(count: int, length: int, rng: Any) -> np.ndarray:
    """Zipf-like numbers, half of them shifted by the row's group."""
    shifts = 150 * rng.integers(0, int(count**0.5 / 2), (count, 1))
    return rng.zipf(1.3, (count, length)) % 20_000 + shifts * (rng.random((count, length)) < 0.5)


def records(count: int, rng: Any) -> list[dict[str, Any]]:
    groups = rng.integers(0, 30, count).tolist()
    return [
        {
            "price": rng.normal(10 * group, 3),
            "weight": None if rng.random() < 0.1 else rng.normal(group % 7),
            "brand": f"brand {group // 2}",
            "new": bool(rng.integers(2)),
            "tags": [f"tag{group + tag}" for tag in rng.integers(0, 6, 3)],
        }
        for group in groups
    ]


def texts(count: int, rng: Any) -> list[str]:
    spelling = str.maketrans("0123456789", "bacedifogu")
    sentences = keys(count, 80, rng).reshape(count, 8, 10).tolist()
    pages = (" ".join("The " + " of the k".join(map(str, s)) + "." for s in p) for p in sentences)
    return [page.translate(spelling) for page in pages]


GIANT = {"membership": "single-linkage", "threshold": 0.02}
CASES: dict[str, tuple[Any, int, dict[str, Any]]] = {  # items, the larger size, settings
    "vectors": (vectors, 100_000, {}),
    "records": (records, 50_000, {}),
    "sets": (lambda n, rng: [set(row) for row in keys(n, 20, rng).tolist()], 50_000, {}),
    "text": (texts, 10_000, {}),
    "events": (None, 500_000, {}),
    "giant-cluster": (lambda n, rng: rng.random((n, 2)), 100_000, GIANT),
    "duplicates": (lambda n, rng: vectors(50, rng)[rng.integers(0, 50, n)], 100_000, {}),
    "sorted": (in_order, 100_000, {}),
    "no-clusters": (lambda n, rng: rng.normal(size=(n, 64)).astype("f4"), 50_000, {}),
    "1536-wide": (lambda n, rng: vectors(n, rng, 1536), 20_000, {}),
}
WITH_VERBS = ("vectors", "records", "sets", "text", "events")


def singly(call: Callable[[int], Any]) -> Callable[[], Any]:
    return lambda: [call(row) for row in range(SINGLES)]


def item_calls(path: Path, items: Any, settings: dict[str, Any]) -> Iterator[Step]:
    names, end = ids(len(items)), len(items) - SINGLES
    meta = [{"odd": row % 2} for row in range(end)]
    with recocluster.open(path.with_name("streamed.db"), **settings) as model:
        yield "add, 1,000 at a time", lambda: stream(model, names, items, 1000)
    with recocluster.open(path, **settings) as model:
        yield "add", lambda: model.add(names[:end], items[:end], meta)
        yield "add x100", singly(lambda n: model.add([end + n], items[end + n : end + n + 1]))
        yield "update x100", singly(lambda n: model.add([n], items[end - n - 1 : end - n]))
        yield "assign x100", singly(lambda n: model.assign(items[n : n + 1]))
        yield "assign a tenth", lambda: model.assign(items[: end // 10])
        yield "search x100", singly(lambda n: model.search(items[n]))
        yield "similar, filtered x100", singly(lambda n: model.similar(n, where={"odd": 1}))
        yield "items, meta", lambda: (model.items(names), model.meta(names))


def event_calls(path: Path, users: list[int], items: list[int]) -> Iterator[Step]:
    with recocluster.open(path) as model:
        yield "observe", lambda: model.observe(users, items, at=range(len(users)))
        yield "observe x100", singly(lambda n: model.observe([n], [n], at=len(users)))
        yield "recommend x100", singly(lambda n: model.recommend(users[n]))
        yield "recommend_many 100", lambda: model.recommend_many(users[:SINGLES])
        yield "interests x100", singly(lambda n: model.interests(users[n]))
        yield "segment", model.segment
        yield "forget", lambda: model.forget([users[0]])
        yield "expire a tenth", lambda: model.expire(before=len(users) // 10)


def shared_calls(path: Path) -> Iterator[Step]:
    with recocluster.open(path) as model:
        names = [member.id for member in model.export()]
    with recocluster.open(path) as model:
        yield "reopen, similar", lambda: model.similar(names[0])
        yield "similar x100", singly(lambda n: model.similar(names[n]))
        yield "explain x100", singly(lambda n: model.explain(names[n]))
        yield "diversify x100", singly(lambda n: model.diversify(names[n : n + 100]))
        yield "labels", lambda: model.labels(names)
        first = int(model.labels(names[:1])[0])
        yield "members", lambda: model.members(first)
        yield "resolve, rename", lambda: model.rename(model.resolve(first), "name")
        for call in [
            "clusters",
            "export",
            "changes",
            "info",
            "check",
            "evaluate",
            "tune",
            "recluster",
            "rebuild",
        ]:
            yield call, getattr(model, call)
        yield "trim_changes", model.trim_changes
        yield "configure", lambda: model.configure(granularity=0.1)
        yield "backup", lambda: model.backup(path.with_name("copy.db"))
        yield "report", lambda: model.report(path.with_name("report.html"))
        yield "remove x100", singly(lambda n: model.remove([names[n]]))
        yield "remove a tenth", lambda: model.remove(names[-len(names) // 10 :])


def verbs(folder: Path, rows: Any, of_events: bool) -> Iterator[Step]:
    (folder / "in.jsonl").write_text("".join(json.dumps(row, default=list) + "\n" for row in rows))
    user, id_ = (rows[0]["user"], rows[0]["item"]) if of_events else (None, 0)
    options = "--text item" if isinstance(rows[0].get("item"), str) else ""
    if isinstance(rows[0].get("item"), list):
        options = "--columns item"
    lines = (
        ["observe in.jsonl", f"recommend --user {user}", f"interests --user {user}"]
        if of_events
        else [f"add in.jsonl --id id {options}", "assign in.jsonl"]
    )
    lines += [f"{verb} {id_}" for verb in ("labels", "similar", "explain", "diversify")]
    lines += ["info", "clusters", "members 1", "resolve 1", "rename 1 name", "changes", "export"]
    lines += ["check", "evaluate", "tune", "recluster", "configure --granularity 0.1", "rebuild"]
    lines += ["backup cli-copy.db", "report -o cli.html", f"remove {id_}", f"restore {id_}"]
    lines += [f"forget {user}", "expire --older-than 3650d"]
    program = Path(sys.executable).with_name("recocluster")
    for verb, *arguments in [*map(str.split, lines), ["plugins"], ["--help"]]:
        command = [
            program,
            verb,
            *(() if verb in ("plugins", "--help") else ["cli.db"]),
            *arguments,
        ]
        options = {"cwd": folder, "check": True, "stdout": subprocess.DEVNULL}
        yield f"cli {verb}", lambda c=command, o=options: subprocess.run(c, stderr=o["stdout"], **o)


def steps(case: str, count: int, folder: Path, cli: bool) -> Iterator[Step]:
    (make, _, settings), rng, path = CASES[case], np.random.default_rng(), folder / "model.db"
    if make is None:
        items = keys(count // 50, 50, rng).ravel().tolist()
        users = np.repeat(np.arange(count // 50), 50).tolist()
        yield from event_calls(path, users, items)
        rows = [{"user": user, "item": item} for user, item in zip(users, items, strict=True)]
    else:
        items = make(count, rng)
        yield from item_calls(path, items, settings)
        listed = (items.tolist() if isinstance(items, np.ndarray) else items) if cli else ()
        cells = (item if isinstance(item, dict) else {"item": item} for item in listed)
        rows = [{"id": row, **cell} for row, cell in enumerate(cells)]
        rows = (
            [r | {"item": [f"k{k}" for k in r["item"]]} for r in rows] if case == "sets" else rows
        )
    yield from shared_calls(path)
    if cli:
        yield from verbs(folder, rows, make is None)


def measure(case: str, count: int, cli: bool) -> dict[str, float]:
    for size, with_verbs in ((CASES[case][1] // 10, False), (count, cli)):
        seconds = {}
        with tempfile.TemporaryDirectory() as folder:
            for name, step in steps(case, size, Path(folder), with_verbs):
                start = time.perf_counter()
                step()
                seconds[name] = time.perf_counter() - start
    return seconds | {"peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024e-6}


if __name__ == "__main__":
    chosen, table = [name for name in sys.argv[1:] if name != "--no-cli"] or list(CASES), []
    for case in chosen:
        large, runs = CASES[case][1], []
        for count in (large // 10, large):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                cli = case in WITH_VERBS and "--no-cli" not in sys.argv
                runs.append(pool.submit(measure, case, count, cli).result())
        rows = [(name, runs[0][name], took, took / runs[0][name]) for name, took in runs[1].items()]
        headers = [case, f"{large // 10:,}", f"{large:,}", "growth"]
        print(tabulate(rows, headers, floatfmt=".3f"), end="\n\n", flush=True)
        table += [(case, *row) for row in rows[:-1]]
    slowest = sorted(table, key=lambda row: -row[3])[:15]
    print(tabulate(slowest, ["slowest", "", "small", "large", "growth"], floatfmt=".3f"))
