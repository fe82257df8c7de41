"""The inverted index on 100,000 sets with 5 million entries, one key of which is in every set.

python benchmarks/sparse.py
"""

import numpy as np
import scipy.sparse
from common import Verdict, timed

from recocluster.plugin import Ragged, component
from recocluster.search import NeighbourGraph

COUNT, KEYS, TOPICS = 100_000, 50_000, 200


def baskets() -> Ragged:
    """Each has the common key, 34 draws from all keys and 23 from its topic's, both by Zipf."""
    rng = np.random.default_rng(0)

    def zipf(keys: int, draws: int, power: float) -> np.ndarray:
        share = np.arange(1, keys + 1) ** -power
        return rng.choice(keys, (COUNT, draws), p=share / share.sum())

    topics = rng.integers(0, KEYS, (TOPICS, 400))
    own = topics[rng.integers(0, TOPICS, (COUNT, 1)), zipf(400, 23, 0.8)]
    keys = np.hstack([np.zeros((COUNT, 1), int), zipf(KEYS, 34, 1.0), own])
    table = scipy.sparse.csr_array(
        (np.ones(keys.size), (np.indices(keys.shape)[0].ravel(), keys.ravel()))
    )
    return Ragged.from_offsets(table.indptr, table.indices, np.ones(table.nnz))


def main() -> None:
    verdict, points, sample = Verdict(), baskets(), np.arange(0, COUNT, 500)
    distance = component("distance", "jaccard")
    half, _ = timed(NeighbourGraph.of, distance, points[: COUNT // 2])
    whole, graph = timed(NeighbourGraph.of, distance, points)
    print(f"{len(points.keys):,} entries linked in {whole:.1f} s")
    verdict.at_most("time for twice the items, as a ratio", whole / half, 2.5)
    sixteenth = np.partition(distance.matrix(points[sample], points), 16)[:, 16:17]
    verdict.at_least("recall of 16", np.mean(graph.distances[sample] <= sixteenth), 0.9)
    verdict.finish()


if __name__ == "__main__":
    main()
