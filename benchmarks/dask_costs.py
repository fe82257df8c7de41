"""What one item costs at each stage of a build, alone and on Dask, and what 100 million need.

Usage: dask_costs.py [ITEMS [SHARDS]]. Prints the table of docs/scaling.md.
Costs are CPU time, summed over cores, so that they carry over to machines of other sizes.
"""

import resource
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np
import psutil
from common import Verdict, ari, ids, scratch_model, synthetic_embeddings
from distributed import Client, LocalCluster

from recocluster.clustering import Clustering
from recocluster.distributed import shards
from recocluster.space import Space

GOAL, WIDTH = 100_000_000, 64
STAGES = {
    "encode": [(Space, "encode")],
    "search": [(Space, "insert")],
    "cluster": [(Clustering, "place"), (Clustering, "recluster")],
}


@contextmanager
def clocked() -> Iterator[Counter]:
    """CPU seconds by stage. What is left over checks the input and commits."""
    spent: Counter = Counter()

    def charging(stage: str, method: Any) -> Any:
        def charged(*arguments: Any) -> Any:
            start = time.process_time()
            result = method(*arguments)
            spent[stage] += time.process_time() - start
            return result

        return charged

    with ExitStack() as patches:
        for stage, methods in STAGES.items():
            for owner, name in methods:
                patches.enter_context(
                    patch.object(owner, name, charging(stage, getattr(owner, name)))
                )
        start = time.process_time()
        yield spent
        spent["commit"] = time.process_time() - start - spent.total()


def usage() -> tuple[float, int, int]:
    """This process's CPU seconds, and its memory now and at its peak."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    return time.process_time(), psutil.Process().memory_info().rss, peak


def workers_usage(client: Client) -> np.ndarray:
    return np.sum(list(client.run(usage).values()), axis=0)


def recall(model: Any, x: np.ndarray) -> float:
    rows = range(0, len(x), len(x) // 200)
    nearest = (np.argpartition(-(x @ x[row]), 11)[:11] for row in rows)
    found = zip(rows, nearest, strict=True)
    return np.mean([int(match.id) in true for row, true in found for match in model.similar(row)])


def main(count: int = 500_000, pieces: int = 16) -> None:
    verdict, seed = Verdict(), int(time.time())
    cluster = LocalCluster(
        host="127.0.0.1", dashboard_address=None, n_workers=2, threads_per_worker=1
    )
    with cluster, Client(cluster) as client:
        for helper in (None, client):  # compiles, and loads every library
            with scratch_model() as model:
                model.add(ids(12_000), synthetic_embeddings(12_000, WIDTH, 0)[0], client=helper)
        shards.LARGEST = -(-count // pieces)
        idle, before = usage()[1], workers_usage(client)
        (x, y), names = synthetic_embeddings(count, WIDTH, seed), ids(count)
        counting = patch.object(
            shards.Shards, "_ask", autospec=True, side_effect=shards.Shards._ask
        )
        with scratch_model() as model, counting as asking:
            with clocked() as writer:
                labels = model.add(names, x, client=client).clusters
            peak, after, found = usage()[2], workers_usage(client), recall(model, x)
            abroad = sum(len(call.args[2]) for call in asking.call_args_list) / count
            model.close()
            disk = model.path.stat().st_size
    with scratch_model() as model, clocked() as alone:
        expected = model.add(names, x).clusters

    seconds = {
        "Encode, in one process": alone["encode"],
        "Search, in one process": alone["search"],
        "Search on Dask: all workers together": after[0] - before[0],
        "Search on Dask: writer and scheduler": writer["search"],
        "Cluster, on the writer": writer["cluster"],
        "Check, index and commit, on the writer": writer["commit"],
    }
    sizes = {
        "Peak memory of the writer, with the input": peak - idle,
        "Peak memory of all workers together": after[2] - before[1],
        "The file": disk,
    }
    print(f"| {count:,} x {WIDTH}, {pieces} shards | One item | {GOAL:,} items |\n|---|---|---|")
    for name, total in seconds.items():
        each = total / count
        print(f"| {name} | {each * 1e6:.1f} µs | {each * GOAL / 60:.1f} core-minutes |")
    for name, total in sizes.items():
        print(f"| {name} | {total / count:,.0f} bytes | {total / count * GOAL / 1e9:,.0f} GB |")
    print(f"\nAn item asks {abroad:.2f} shards besides its own.")
    verdict.at_least("recall@10 on Dask", found, 0.95)
    verdict.at_least("ARI with the local result", ari(expected + 1, labels), 0.95)
    verdict.at_least("ARI with the truth", ari(y, labels), ari(y, expected) - 0.02)
    verdict.finish()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
