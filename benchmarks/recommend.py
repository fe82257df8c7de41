"""Recommendation quality, what a cap per cluster costs and gains, speed, and loading.

python benchmarks/recommend.py quality RATINGS.csv ...   # userId, movieId, timestamp
python benchmarks/recommend.py fresh RATINGS.csv         # from one event to an updated list
python benchmarks/recommend.py large                     # 100,000 items, five million events
"""

import argparse
import multiprocessing
import resource
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from common import Verdict, scratch_model, timed
from implicit.als import AlternatingLeastSquares
from implicit.nearest_neighbours import CosineRecommender

import recocluster

DISCOUNT = 1 / np.log2(np.arange(10) + 2)


def split(path: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each user's first 80% of events, and the rest."""
    events = pd.read_csv(path).sort_values(["timestamp", "userId", "movieId"])
    events["user"], events["item"] = (events[c].factorize()[0] for c in ("userId", "movieId"))
    history = events.groupby("user")
    held = history.cumcount() >= np.ceil(0.8 * history["item"].transform("size"))
    return events[~held], events[held]


def matrix(events: pd.DataFrame) -> sp.csr_matrix:
    return sp.csr_matrix((np.ones(len(events), "f4"), (events["user"], events["item"])))


def load(model: recocluster.Model, events: pd.DataFrame, batch: int) -> None:
    for start in range(0, len(events), batch):
        part = events.iloc[start : start + batch]
        model.observe(part["user"], part["item"], at=part["timestamp"])


def peer_lists(seen: sp.csr_matrix, users: np.ndarray) -> dict[str, list[list[int]]]:
    knn = CosineRecommender(K=20)
    knn.fit(seen.astype("f8"), show_progress=False)
    als = AlternatingLeastSquares(factors=32, regularization=10, random_state=0)
    als.fit(seen, show_progress=False)
    ease = np.linalg.inv((seen.T @ seen).toarray() + 300 * np.eye(seen.shape[1], dtype="f4"))
    ease /= -np.diag(ease)
    np.fill_diagonal(ease, 0)
    scored = {
        "popularity": np.tile(seen.sum(0).A1, (len(users), 1)),
        "item-kNN": (seen[users] @ knn.similarity).toarray(),
        "ALS": als.user_factors[users] @ als.item_factors.T,
        "EASE": seen[users] @ ease,
    }
    for scores in scored.values():
        scores[seen[users].nonzero()] = -np.inf
    return {name: np.argsort(-scores)[:, :10].tolist() for name, scores in scored.items()}


def judged(lists: list[list[int]], wanted: pd.Series, seen: sp.csr_matrix, label: Any) -> Any:
    """nDCG@10, distinct items, clusters in a list, and mean cosine distance within a list."""
    ndcg = [
        DISCOUNT[: len(ranked)] @ [item in truth for item in ranked] / DISCOUNT[: len(truth)].sum()
        for ranked, truth in zip(lists, wanted, strict=True)
    ]
    unit = sp.csr_matrix(seen.multiply(1 / np.sqrt(np.maximum(seen.sum(0), 1))).T)
    apart = [1 - ((unit[r] @ unit[r].T).sum() - len(r)) / (len(r) ** 2 - len(r)) for r in lists]
    return {
        "nDCG@10": np.mean(ndcg),
        "items shown": len(set().union(*lists)),
        "clusters in a list": np.mean([len({label.get(i) for i in ranked}) for ranked in lists]),
        "distance in a list": np.mean(apart),
    }


def quality(path: Path, verdict: Verdict, peers: bool) -> None:
    train, test = split(path)
    wanted, seen = test.groupby("user")["item"].agg(set), matrix(train)
    lists = peer_lists(seen, wanted.index.to_numpy()) if peers else {}
    rivals = list(lists)
    with scratch_model() as model:
        load(model, train, 5000)
        label = {int(member.id): member.cluster for member in model.export()}
        for cap in (None, 3, 2, 1):
            found = model.recommend_many(wanted.index, per_cluster=cap)
            lists[f"cap {cap}" if cap else "ours"] = [[int(r.id) for r in rows] for rows in found]
    table = pd.DataFrame({n: judged(rows, wanted, seen, label) for n, rows in lists.items()}).T
    print(path.name, table.round(4).to_string(), sep="\n")
    if rivals:
        ours, best = table.loc["ours"], table.loc[table["nDCG@10"][rivals].idxmax()]
        verdict.at_least(f"{path.name} nDCG@10", ours["nDCG@10"], 1.1 * best["nDCG@10"])
        verdict.at_least(f"{path.name} items shown", ours["items shown"], best["items shown"])


def median_ms(job: Callable[[Any], Any], cases: Iterable[Any]) -> float:
    moments = [time.perf_counter()]
    for case in cases:
        job(case)
        moments.append(time.perf_counter())
    return 1000 * float(np.median(np.diff(moments)))


def fresh(path: Path, verdict: Verdict) -> None:
    events = pd.concat(split(path))
    arriving = events.sample(1000, random_state=0)
    seen = matrix(events).astype("f8")
    refit = 1000 * timed(lambda: CosineRecommender(K=20).fit(seen, show_progress=False))[0]
    with scratch_model() as model:
        load(model, events.drop(arriving.index), 5000)

        def answer(event: Any) -> None:
            model.observe([event.user], [event.item], at=event.timestamp)
            model.recommend(event.user)

        ours = median_ms(answer, arriving.itertuples())
    print(f"one event to a list: {ours:.2f} ms; refitting CosineRecommender: {refit:.0f} ms")
    verdict.at_least("times faster than a refit", refit / ours, 100)


def synthetic_events(count: int, items: int, seed: int) -> pd.DataFrame:
    """A year of events, 50 to a user. Each user keeps mostly to two genres of 500 items."""
    rng = np.random.default_rng(seed)
    activity = rng.lognormal(0, 1, count // 50)
    user = rng.choice(len(activity), count, p=activity / activity.sum())
    genre = rng.integers(items // 500, size=(len(activity), 2))[user, rng.integers(2, size=count)]
    own = genre + items // 500 * (500 * rng.random(count) ** 2).astype(int)
    item = np.where(rng.random(count) < 0.8, own, (items ** rng.random(count)).astype(int))
    at = 1.7e9 + np.sort(rng.random(count)) * 365 * 86_400
    return pd.DataFrame({"user": user, "item": item, "timestamp": at})


def loading(count: int, items: int, batch: int) -> tuple[float, float, float, float]:
    """Seconds, peak GB, and our and ALS's milliseconds for a history of 50."""
    events = synthetic_events(count, items, 0)
    with scratch_model() as model:
        load(model, events[:20_000], 5000)  # compiles
    with scratch_model() as model:
        start = time.perf_counter()
        load(model, events, batch)
        seconds = time.perf_counter() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        seen = matrix(events)
        users = np.flatnonzero(seen.getnnz(axis=1) >= 50)[:500].tolist()
        histories = [list(map(str, np.random.permutation(seen[u].indices)[:50])) for u in users]
        ours = median_ms(lambda history: model.recommend(history=history), histories)
    als = AlternatingLeastSquares(factors=64, iterations=1, random_state=0)
    als.fit(seen, show_progress=False)
    theirs = median_ms(lambda case: als.recommend(*case), [(u, seen[u]) for u in users])
    return seconds, peak, ours, theirs


def large(verdict: Verdict, count: int, items: int, batch: int) -> None:
    runs = []
    for size in (count // 10, count):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh_process:
            runs.append(fresh_process.submit(loading, size, items, batch).result())
        print(
            f"{size:,} events:", "{:.1f} s, {:.2f} GB; {:.2f} ms, ALS {:.2f} ms".format(*runs[-1])
        )
    seconds, peak, ours, theirs = runs[1]
    verdict.at_most("peak GB", peak, 4)
    verdict.at_most("time, beside a tenth of the events", seconds / runs[0][0], 15)
    verdict.at_least("times faster than ALS for a history of 50", theirs / ours, 2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["quality", "fresh", "large"])
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--no-peers", action="store_true", help="quality: only the cap's table")
    parser.add_argument("--events", type=int, default=5_000_000)
    parser.add_argument("--items", type=int, default=100_000)
    parser.add_argument("--batch", type=int, default=50_000, help="large: events to a call")
    given, verdict = parser.parse_intermixed_args(), Verdict()
    if given.what == "large":
        large(verdict, given.events, given.items, given.batch)
    elif not given.files:
        parser.error("name a file of ratings")
    for file in given.files:
        if given.what == "quality":
            quality(file, verdict, not given.no_peers)
        elif given.what == "fresh":
            fresh(file, verdict)
    if not given.no_peers:
        verdict.finish()
