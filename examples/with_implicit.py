"""Diversify an `implicit` ALS model's lists, and give it items that it was not trained on.

python examples/with_implicit.py
"""

import tempfile
from pathlib import Path

import numpy as np
from implicit.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix

import recocluster

# A made-up shop: 8 genres of 40 products. Each customer buys from two, mostly from the first.
rng = np.random.default_rng(0)
genres = np.repeat(np.arange(8), 40)
centres = 10 * rng.normal(size=(8, 16))
content = centres[genres] + rng.normal(size=(len(genres), 16))
tastes = np.array([rng.choice(8, 2, replace=False) for _ in range(400)])
customers = np.repeat(np.arange(400), 20)
products = 40 * tastes[customers, (rng.random(8000) < 0.2).astype(int)] + rng.integers(
    40, size=8000
)
bought = csr_matrix((np.ones(8000, "f4"), (customers, products)))

als = AlternatingLeastSquares(factors=8, random_state=0)
als.fit(bought, show_progress=False)

with tempfile.TemporaryDirectory() as folder, recocluster.open(Path(folder) / "shop.db") as model:
    model.add(range(len(genres)), content)

    # Diversify: take more candidates than are needed, and cap each cluster.
    candidates, _ = als.recommend(0, bought[0], N=150)
    varied = model.diversify(candidates, per_cluster=3, k=9)
    print("genres from ALS:", *genres[candidates[:9]])
    print("genres with a cap:", *genres[list(map(int, varied))])

    # Cold start: a new product borrows the factors of the trained products nearest to it.
    model.add(["new"], [centres[tastes[0, 0]]])
    near = [int(match.id) for match in model.similar("new", k=10)]
    score = als.item_factors[near].mean(axis=0) @ als.user_factors[0]
    rank = 1 + np.count_nonzero(als.item_factors @ als.user_factors[0] > score)
    print(f"the new product's rank among {len(genres)}:", rank)
