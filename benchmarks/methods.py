"""The papers' reclusterers beside scikit-learn, and the cutting of a chain.

Usage: methods.py SHAPES [PART ...], from: natural-k wide modes chain
SHAPES holds sets of Gagolewski's clustering benchmark suite as NAME.npz, with X and y.
"""

import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from common import Verdict, ari, ids, scratch_model, synthetic_embeddings, timed
from sklearn.cluster import KMeans, MeanShift

SETS = ["sipu-a2", "sipu-d31", "sipu-r15", "sipu-s2", "sipu-unbalance"]
verdict = Verdict()


def load(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    with np.load(folder / f"{name}.npz") as data:
        return data["X"].astype(float), np.atleast_2d(data["y"])[0]


def fitted_once(peer: Any, x: np.ndarray) -> tuple[float, Any]:
    start = time.perf_counter()
    peer.fit(x)
    return time.perf_counter() - start, peer


def natural_k(folder: Path) -> None:
    for name in SETS:
        x, y = load(folder, name)
        with scratch_model() as model:
            model.add(ids(len(x)), x)
            report = model.recluster("hk-means").report
        peer = KMeans(y.max(), n_init=10, random_state=0).fit(x).inertia_ / len(x)
        verdict.at_most(f"{name} error in k = {report['k']}", abs(report["k"] - y.max()), 0)
        verdict.at_most(f"{name} MSE above KMeans, %", 100 * (report["mse"] / peer - 1), 0.1)


def wide(_: Path) -> None:
    x, y = synthetic_embeddings(100_000, 64, 0)
    k = int(y.max())
    with scratch_model() as model:
        model.add(ids(len(x)), x)
        own, given = timed(model.recluster, "hk-means", count=k, dry_run=True)
        found = model.recluster("hk-means", dry_run=True).clusters
    seconds, peer = fitted_once(KMeans(k, n_init=10, random_state=0), x)
    print(f"hk-means {own:.2f} s, KMeans {seconds:.2f} s; found {found} of {k} clusters")
    verdict.at_least("100,000 x 64 speed-up", seconds / own, 10)
    excess = given.report["mse"] * len(x) / peer.inertia_ - 1
    verdict.at_most("100,000 x 64 MSE above KMeans, %", 100 * excess, 2)
    verdict.at_most("100,000 x 64 k, off by a factor", max(found / k, k / found), 2)


def modes(folder: Path) -> None:
    for name in [*SETS, "fcps-tetra"]:
        x, _ = load(folder, name)
        labels = {}
        with scratch_model() as model:
            model.add(ids(len(x)), x)
            for kernel in ("gaussian", "quadratic", "cubic"):
                model.recluster({"name": "density-modes", "kernel": kernel})
                labels[kernel] = model.labels(ids(len(x)))
        least = min(ari(labels["gaussian"] + 1, labels[k]) for k in ("quadratic", "cubic"))
        verdict.at_least(f"{name} B-splines against the Gaussian, ARI", least, 0.95)

    rng = np.random.default_rng(0)
    centres = 8 * np.indices((5, 4)).reshape(2, -1).T + rng.uniform(-1, 1, (20, 2))
    x = centres[rng.integers(20, size=10_000)] + rng.normal(size=(10_000, 2))
    method = {"name": "density-modes", "sigma": 1.0}
    with scratch_model() as model:
        model.add(ids(len(x)), x)
        own = timed(model.recluster, method, dry_run=True)[0]
        model.recluster(method)
        found = model.labels(ids(len(x)))
    # MeanShift weighs a disc evenly. One of radius 2 has the variance 1 along each axis.
    for seeding, target in ((True, 5), (False, 100)):
        seconds, peer = fitted_once(MeanShift(bandwidth=2, bin_seeding=seeding), x)
        print(f"density-modes {own:.3f} s, MeanShift(bin_seeding={seeding}) {seconds:.2f} s")
        verdict.at_least(f"bin_seeding={seeding} speed-up", seconds / own, target)
        verdict.at_least(f"bin_seeding={seeding} ARI", ari(peer.labels_ + 1, found), 0.95)


def chain(_: Path) -> None:
    y = np.repeat([1, 2, 0], [500, 500, 32])
    groups = np.random.default_rng(0).normal(size=(1000, 2)) + np.outer(y[:1000] - 1, [16, 0])
    x = np.vstack([groups, np.outer(np.linspace(1, 15, 32), [1, 0])])
    with scratch_model(membership="single-linkage", threshold=0.6) as model:
        model.add(ids(len(x)), x)
        verdict.at_most("chained groups, ARI", ari(y, model.labels(ids(len(x)))), 0.1)
        model.configure(outliers="few-neighbours")
        model.recluster("relink")
        verdict.at_least("after relink, ARI", ari(y, model.labels(ids(len(x)))), 0.9)


PARTS = {"natural-k": natural_k, "wide": wide, "modes": modes, "chain": chain}

if __name__ == "__main__":
    if len(sys.argv) < 2 or not PARTS.keys() >= set(sys.argv[2:]):
        sys.exit(__doc__)
    for part in sys.argv[2:] or PARTS:
        PARTS[part](Path(sys.argv[1]))
    verdict.finish()
