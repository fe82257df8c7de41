"""Points in the plane that keep a graph's neighbours together, from its distance alone.

The forces are UMAP's (McInnes, Healy and Melville, 2018) with a = b = 1.
"""

import numpy as np

from recocluster.kernels import kernel
from recocluster.points import Array
from recocluster.search import NeighbourGraph

LANDMARKS = 48
EPOCHS = 300
PUSHES = 5  # random items that an item is pushed from, for each pull of a neighbour
CORE = 0.02  # softens the push at close range
LONGEST_STEP = 4.0


def layout(graph: NeighbourGraph) -> Array:
    """An (x, y) for each row of a graph whose rows are all alive."""
    from scipy.sparse import csr_array

    size, random = graph.size, np.random.default_rng(0)
    heads, ranks = np.nonzero(graph.neighbours[:size] >= 0)
    # Ranks mean the same under every distance, where lengths do not.
    one_way = csr_array((2 / (ranks + 2), (heads, graph.neighbours[heads, ranks])), (size, size))
    links = one_way + one_way.T - one_way * one_way.T

    landmarks = random.choice(size, min(size, LANDMARKS), replace=False)
    profiles = np.array(graph.distance.matrix(graph.points[:size], graph.points[landmarks]), float)
    finite = np.isfinite(profiles)
    profiles = np.where(finite, profiles / (profiles[finite].max(initial=0) or 1), 1.5)
    for _ in range(8):  # averaging over neighbours brings out the graph's large-scale shape
        profiles = (profiles + links @ profiles) / (1 + links.sum(axis=1))[:, None]
    profiles -= profiles.mean(axis=0)
    profiles -= profiles.mean(axis=1, keepdims=True)
    axes = np.linalg.eigh(profiles.T @ profiles)[1][:, :-3:-1]
    places = np.zeros((size, 2))
    places[:, : axes.shape[1]] = profiles @ axes
    places = 5 * places / (places[:, 0].std() or 1) + random.normal(0, 0.05, places.shape)

    pairs = links.tocoo()
    heads, tails = pairs.row.astype(np.int64), pairs.col.astype(np.int64)
    draws = random.integers(size, size=1 << 20)
    for epoch in range(EPOCHS):
        start = int(random.integers(len(draws)))
        _settle(places, heads, tails, pairs.data, draws, start, epoch, 1 - epoch / EPOCHS)
    places -= places.mean(axis=0)
    return np.asarray(places @ np.linalg.eigh(places.T @ places)[1][:, ::-1])  # the long way across


@kernel
def _settle(
    places: Array,
    heads: Array,
    tails: Array,
    weights: Array,
    draws: Array,
    draw: int,
    epoch: int,
    rate: float,
) -> None:
    """One round, in which each link pulls if its weight has made it due."""
    for link in range(len(heads)):
        if int((epoch + 1) * weights[link]) == int(epoch * weights[link]):
            continue
        a, b = heads[link], tails[link]
        x, y = places[a, 0], places[a, 1]
        dx, dy = x - places[b, 0], y - places[b, 1]
        pull = rate * 2 / (1 + dx * dx + dy * dy)
        places[b, 0] += pull * dx
        places[b, 1] += pull * dy
        x, y = x - pull * dx, y - pull * dy
        for _ in range(PUSHES):
            draw = draw + 1 if draw + 1 < len(draws) else 0
            if draws[draw] != a:
                dx, dy = x - places[draws[draw], 0], y - places[draws[draw], 1]
                square = dx * dx + dy * dy
                push = 2 / ((CORE + square) * (1 + square))
                x += rate * min(max(push * dx, -LONGEST_STEP), LONGEST_STEP)
                y += rate * min(max(push * dy, -LONGEST_STEP), LONGEST_STEP)
        places[a, 0], places[a, 1] = x, y
