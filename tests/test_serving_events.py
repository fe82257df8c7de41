"""Storing, following, expiring and erasing events."""

import sqlite3
from contextlib import closing
from datetime import timedelta

import numpy as np
import pytest
from shop import describe, events, genres, ids, stock

import recocluster
from recocluster.store.events import DUE


def query(path, sql):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(sql).fetchall()


def test_items_that_shade_into_one_another_still_make_several_clusters(model):
    rng = np.random.default_rng(0)
    model.observe(rng.integers(300, size=20_000), rng.integers(1000, size=20_000), at=0)
    assert max(cluster.size for cluster in model.clusters()) <= 300


def test_an_event_given_twice_is_stored_once(model, path):
    users, items, at = events()
    assert model.observe(users * 2, items * 2, at=[*at, *at]) == len(users)
    assert model.observe(users, items, at=at) == 0
    assert model.observe(users[:2], items[:2], [1, -1], at=at[:2]) == 1
    assert query(path, "SELECT user, item FROM events WHERE weight < 0") == [(users[1], items[1])]


def test_a_failed_transaction_leaves_no_event_behind(model):
    before = stock(model).recommend("fan-a1")
    with pytest.raises(KeyError), model.transaction():
        model.observe(["fan-a1", "ghost"], ["d1", "phantom"])
        model.remove([before[0].id])
        assert model.recommend("fan-a1") != before
        raise KeyError
    assert model.recommend("fan-a1") == before
    model.observe(["other"], ["solid"])
    assert "phantom" not in ids(model.recommend(k=99))
    assert model.check() == []


@pytest.mark.parametrize("seed", range(4))
def test_two_handles_agree_with_a_fresh_one_and_a_plain_record(path, seed):
    rng = np.random.default_rng(seed)
    held, content, removed = [], set(), set()
    with recocluster.open(path) as first, recocluster.open(path) as second:
        for step in range(40):
            model, action = (first, second)[rng.integers(2)], rng.integers(10)
            user, item = (str(rng.integers(n)) for n in (8, 25))
            if action < 5:
                users, items = (rng.integers(n, size=6).astype(str).tolist() for n in (8, 25))
                model.observe(users, items, rng.choice([1, 1, 2, 0, -1], 6), at=step)
                held += [(step, *pair) for pair in zip(users, items, strict=True)]
            elif action == 5:
                model.add([item], rng.normal(size=(1, 3)))
                content, removed = content | {item}, removed - {item}
            elif action == 6 and item in (content | {e[2] for e in held}) - removed:
                model.remove([item])
                content, removed = content - {item}, removed | {item}
            elif action == 7:
                model.forget([user])
                held = [event for event in held if event[1] != user]
            elif action == 8:
                model.expire(before=step - 12, only="events")
                held = [event for event in held if event[0] >= step - 12]
            else:
                model.segment()
            seen = {item for _, who, item in held if who == user}
            expected = (content | {event[2] for event in held}) - removed - seen
            assert sorted(ids(first.recommend(user, 99))) == sorted(expected)
            assert sorted(ids(second.recommend(user, 99))) == sorted(expected)
        with recocluster.open(path) as fresh:
            assert ids(fresh.recommend(user, 5)) == ids(first.recommend(user, 5))
            assert fresh.check() == first.check() == second.check() == []


def test_age_counts_from_the_latest(model):
    _, _, at = events()
    describe(stock(model))
    assert model.expire(timedelta(seconds=99), only="events") == (0, len(at) - 100)
    assert model.expire(35) == (12, 64)
    assert "a" not in genres(model.recommend(k=99))
    assert model.expire(before=10**6) == (36, 36)
    assert model.recommend() == model.clusters(space="behaviour") == []
    assert model.check() == []


@pytest.mark.parametrize("expired_first", [False, True])
def test_a_forgotten_user_leaves_no_byte(model, path, expired_first):
    secret = "zoë-4711@example.org"
    stock(model).segment()
    for step, item in enumerate(["a1", "d1", "private-item", "a2", "d2"]):
        model.observe([secret, f"fan-c{step}"], [item, "c1"], at=[step, 5000])
    assert secret in ids(model.changes(space="users"))
    cursor = model.info(space="users")["cursor"]

    def traces():
        data = b"".join(file.read_bytes() for file in path.parent.iterdir())
        return data.count(b"4711@example")

    with recocluster.open(path) as other:
        assert other.recommend(history=["private-item"])[0].because == "private-item"
        if expired_first:
            model.expire(before=10)
        assert traces()
        assert model.forget([secret]) == (0 if expired_first else 5)
        assert not traces()
        assert other.recommend(secret) == other.recommend(history=["private-item"])
        assert "private-item" not in other
        assert all(m.distance == 1 for m in other.similar("a1", 99) if m.id[0] == "d")
        assert other.changes(cursor, space="users")
        other.observe(["fan-a1"], ["b1"])
        assert other.check() == []
    model.close()
    assert not traces()


def test_few_events_lead_to_few_descriptions(model):
    stock(model)
    cursor = model.info()["cursor"]
    for user in range(200):
        model.observe([user], ["a1"])
    assert 3 <= sum(change.kind == "updated" for change in model.changes(cursor)) <= 7


def test_due_rows_come_from_their_index(model, path):
    plan = query(path, f"EXPLAIN QUERY PLAN SELECT number FROM event_items WHERE {DUE}")
    assert "event_items_due" in plan[0][3]


def test_check_notices_a_lost_user(model, path):
    stock(model)
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("DELETE FROM event_users WHERE id = 'fan-a1'")
    assert model.check() == ["events: 7 name a user or an item that is not listed"]
