"""Cluster tables as they are, with no settings.

    python benchmarks/records.py FOLDER

FOLDER holds penguins.csv, river-algae.csv and water-treatment.csv.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from common import Verdict, ari, ids, scratch_model, stream


def cluster(table: pd.DataFrame, batch: int, show: bool = False) -> np.ndarray:
    names = [str(name) for name in table.index]
    with scratch_model() as model:
        stream(model, names, table, batch)
        if problems := model.check():
            sys.exit(f"broken invariants: {problems}")
        for found in model.clusters()[:8] if show else ():
            print(f"{found.size:8}  {found.label}")
        return model.labels(ids(len(table)))


def main(folder: Path) -> None:
    verdict = Verdict()
    penguins = pd.read_csv(folder / "penguins.csv")
    species = pd.factorize(penguins.pop("species"))[0] + 1
    verdict.at_least("penguins, ARI", ari(species, cluster(penguins, len(penguins), True)), 0.4)
    for batch in (20, 1):
        orders = [penguins.sample(frac=1, random_state=seed) for seed in range(3)]
        mean = np.mean([ari(species, cluster(order, batch)) for order in orders])
        verdict.at_least(f"penguins shuffled, {batch} at a time, mean ARI", mean, 0.4)
    for name in ("river-algae", "water-treatment"):
        table = pd.read_csv(folder / f"{name}.csv")
        labels = cluster(table, len(table), True)
        sizes = np.bincount(labels[labels >= 0])
        verdict.at_least(f"{name}, clusters of 5 or more", np.sum(sizes >= 5), 2)
        verdict.at_least(f"{name}, share in them", sizes[sizes >= 5].sum() / len(table), 0.9)
    verdict.finish()


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
