"""Matching working labels to lasting ids, against a plain reference."""

from collections import Counter

import numpy as np
import pytest

from recocluster.ledger import Draft


@pytest.mark.parametrize("seed", range(60))
def test_an_id_follows_the_largest_part_of_its_cluster(seed):
    rng = np.random.default_rng(seed)
    size = int(rng.choice([12, 400]))
    before = rng.integers(1, 6, size)
    draft = Draft(before.copy(), np.bincount(before), 6)
    for _ in range(rng.integers(1, 4)):
        chosen = (draft.labels == rng.integers(1, 8)) & (rng.random(size) < rng.uniform(0.3, 1.3))
        draft.relabel(np.flatnonzero(chosen), np.full(chosen.sum(), rng.choice([-1, 1, 2, 7, 9])))
    groups = draft.labels.copy()
    outcome = draft.settle(np.empty(0, int))
    after = draft.labels

    assert len(set(groups)) == len(set(after)) == len({*zip(groups, after, strict=True)})
    assert outcome.rows.tolist() == np.flatnonzero(before != after).tolist()
    sizes = Counter(before.tolist())
    sizes.update(dict(zip(outcome.clusters.tolist(), outcome.gains.tolist(), strict=True)))
    assert +sizes == Counter(after[after >= 0].tolist())
    assert (
        list(outcome.founded) == sorted(outcome.parents) == sorted(set(after) - set(before) - {-1})
    )
    assert sorted(outcome.heirs) == sorted(set(before) - set(after))
    for old in set(before.tolist()):
        parts = Counter(after[(before == old) & (after >= 0)].tolist())
        heir = outcome.heirs.get(old, old)
        assert parts[heir] == max(parts.values(), default=0)
        if heir not in (old, None):
            assert np.sum((before == heir) & (after == heir)) >= parts[heir]
