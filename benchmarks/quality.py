"""Cluster quality with no settings, streamed in batches of 100.

Usage: quality.py [SHAPES_FOLDER [EMBEDDINGS_FOLDER]]

A folder holds .npz files with vectors `X` and labellings `y`, a row each, in which 0 is noise.
The checks on generated data need no folder.
"""

import sys
from pathlib import Path

import numpy as np
from common import Verdict, ari, ids, scratch_model, stream, synthetic_embeddings

from recocluster.evaluation import agreement

TARGETS = {"shapes": 0.78, "embeddings": 0.66}
ORDERS = 5  # of arrival: a mean over sets moves by 0.01 from one to the next


def streamed(x: np.ndarray) -> tuple[np.ndarray, float]:
    """Final labels, and the share of the first 80% whose cluster id changed during the rest."""
    names, split = ids(len(x)), int(0.8 * len(x))
    with scratch_model() as model:
        stream(model, names[:split], x[:split], 100)
        before = model.labels(names[:split])
        stream(model, names[split:], x[split:], 100)
        after = model.labels(names)
    return after, float(np.mean(before != after[:split]))


def in_order(x: np.ndarray, y: np.ndarray, seed: int) -> tuple[float, float, float]:
    """The ARI when shuffled and when group by group, and the churn when shuffled."""
    order = np.random.default_rng(seed).permutation(len(x))
    x, y = x[order].astype("f4"), np.atleast_2d(y)[:, order]
    by_group = np.argsort(y[0], kind="stable")
    labels, churn = streamed(x)
    return ari(y, labels), ari(y[:, by_group], streamed(x[by_group])[0]), churn


def labelled(verdict: Verdict, kind: str, folder: Path) -> None:
    paths = sorted(folder.glob("*.npz"))
    if not paths:
        sys.exit(f"no .npz files in {folder}")
    print(f"{kind:28} shuffled  sorted   churn")
    table = []
    for path in paths:
        arrays = np.load(path)
        table.append([in_order(arrays["X"], arrays["y"], seed) for seed in range(ORDERS)])
        print(f"{path.stem:28}", *(f"{figure:7.2f}" for figure in np.mean(table[-1], axis=0)))
    for seed, figures in enumerate(np.mean(table, axis=0)):
        print(f"{f'mean in order {seed}':28}", *(f"{figure:7.3f}" for figure in figures))
    shuffled, in_groups, churn = np.mean(table, axis=(0, 1))
    verdict.at_least(f"{kind} ARI", shuffled, TARGETS[kind])
    verdict.at_least(f"{kind} ARI, group by group", in_groups, shuffled - 0.03)
    verdict.at_most(f"{kind} churn", churn, 0.05)


def generated(verdict: Verdict) -> None:
    rng = np.random.default_rng(0)
    story = np.repeat(np.arange(500), rng.integers(2, 31, 500))
    x = rng.normal(size=(500, 64))[story] + 0.25 * rng.normal(size=(len(story), 64))
    verdict.at_least("500 stories B-cubed F1", agreement(story, streamed(x)[0])["bcubed_f1"], 0.9)
    for width in (1, 2, 8, 64):
        whole = [len(set(streamed(rng.normal(size=(3000, width)))[0])) == 1 for _ in range(20)]
        verdict.at_least(f"blobs of width {width} that stay one cluster", np.mean(whole), 1)
    x, y = synthetic_embeddings(20_000, 64, 0)
    verdict.at_least("Zipf-sized groups ARI", ari(y, streamed(x)[0]), 0.99)


if __name__ == "__main__":
    verdict = Verdict()
    for kind, folder in zip(TARGETS, sys.argv[1:], strict=False):
        labelled(verdict, kind, Path(folder))
    generated(verdict)
    verdict.finish()
