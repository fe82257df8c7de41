"""The timelines and the walk, against plain references."""

from collections import defaultdict

import numpy as np
import pytest

from recocluster.serving import timelines, walk
from recocluster.serving.timelines import Timelines


def random_events(seed, count, users=30, items=40):
    rng = np.random.default_rng(seed)
    return (
        rng.integers(users, size=count, dtype=np.int32),
        rng.integers(items, size=count, dtype=np.int32),
        rng.integers(200, size=count) * 20_000.0,
        rng.choice(np.array([-1, 0, 1, 1, 2], "f4"), count),
    )


def in_batches(columns, rows, size=37):
    lines = Timelines.empty().with_rows(rows)
    for start in range(0, len(columns[0]), size):
        lines = lines.extended(*(column[start : start + size].copy() for column in columns))
    return lines


def plain(columns):
    rows = defaultdict(list)
    for row, *event in sorted(zip(*(c.tolist() for c in columns), strict=True), key=lambda e: e[2]):
        rows[row].append(tuple(event))
    return rows


@pytest.mark.parametrize("seed", range(3))
def test_rows_are_in_time_order_however_events_arrive(seed):
    columns = random_events(seed, 2000)
    lines = in_batches(columns, 30)
    for row, expected in plain(columns).items():
        cells = lines.row(row)
        assert list(zip(*(pool[cells] for pool in lines[1:4]), strict=True)) == expected
    assert lines.used <= 5 * 2000


def test_a_description_holds_the_latest_weight_of_each_like():
    columns = random_events(0, 2000)
    rows, expected = np.array([5, 2, 5, 29]), plain(columns)
    points = in_batches(columns, 30).described(rows)
    for at, row in enumerate(rows):
        latest = {other: strength for other, _, strength in expected[row]}
        found = zip(*points[at : at + 1].csr()[1:], strict=True)
        assert list(found) == sorted(pair for pair in latest.items() if pair[1] > 0)


def test_long_rows_are_sampled_so_that_they_still_overlap():
    users = np.concatenate([np.arange(20_000), np.arange(10_000, 30_000)]).astype(np.int32)
    rows = np.repeat(np.array([0, 1], np.int32), 20_000)
    lines = in_batches((rows, users, np.arange(40_000.0), np.ones(40_000, "f4")), 2, 40_000)
    first, second = lines.described(np.arange(2)).keys.reshape(2, timelines.SKETCH)
    assert len(np.intersect1d(first, second)) / timelines.SKETCH == pytest.approx(0.5, abs=0.1)


def plain_walk(by_user, by_item, seeds, weights, now, asker):
    visits, agreement = [], defaultdict(float)
    for seed, weight in zip(seeds, weights, strict=True):
        likes, met = by_item[seed], {asker}
        first = sum(at < now for _, at, _ in likes) - walk.VISITS // 2
        first = max(0, min(first, len(likes) - walk.VISITS))
        for user, at, strength in likes[first : first + walk.VISITS][::-1]:
            if user not in met:
                met.add(user)
                agreement[user] += (damped := weight * len(likes) ** -0.25)
                pull = damped * strength * (1 + abs(at - now) / walk.DAY) ** -0.25
                visits.append((pull, user, seed, at, abs(weight) / 100))
    pulls = [
        pull * max(np.sign(pull) * agreement[user], least) * (len(by_user[user]) + 5) ** -0.25
        for pull, user, _, _, least in visits
    ]
    scores, top = defaultdict(float), max(map(abs, pulls))
    for visit in np.argsort(np.abs(pulls))[-walk.TRAILS :]:
        _, user, seed, at, _ = visits[visit]
        here = [event[:2] for event in by_user[user]].index((seed, at))
        for step, (item, _, strength) in enumerate(by_user[user], -here):
            if -walk.BEFORE <= step <= walk.AFTER:
                fading = (1 if step > 0 else walk.BACKWARDS) / (1 + abs(step) / 10)
                scores[item] += pulls[visit] / top * fading * max(strength, 0)
    return scores


@pytest.mark.parametrize(("seed", "count"), [(0, 300), (1, 9000), (2, 9000)])
def test_the_walk_equals_a_plain_one(seed, count):
    users, items, at, strengths = columns = random_events(seed, count, users=120)
    likes = tuple(column[strengths > 0] for column in (items, users, at, strengths))
    seeds, weights = np.arange(8), np.array([1, 0.9, -0.8, 0.7, 0.6, 0.5, -0.4, 0.3])
    asked = seeds, weights, 2_001_234.0, 3
    expected = plain_walk(plain(columns), plain(likes), *asked)
    lines, walker = (in_batches(columns, 120, 999), in_batches(likes, 40, 999)), walk.Walker()
    for _ in range(2):  # the tallies are left clean
        found = walker.walk(*lines, *asked, np.arange(40) != 9)
        assert sorted(found.items) == sorted(expected.keys() - {9})
        assert found.scores == pytest.approx([expected[item] for item in found.items], abs=1e-3)
        assert set(found.seeds) <= set(seeds)
