"""What recommend, interests and diversify answer."""

import numpy as np
import pytest
from shop import GENRES, ITEMS, describe, events, genres, ids, stock

import recocluster
from recocluster import InputError


@pytest.fixture(params=["events", "content", "both"])
def shop(model, request):
    if request.param != "content":
        stock(model)
    return model if request.param == "events" else describe(model)


def test_events_alone_cluster_items_and_users(model):
    stock(model)
    labels = model.labels(ITEMS).reshape(4, 12)
    assert (labels == labels[:, :1]).all()
    assert len(set(labels[:, 0])) == 4
    assert genres(model.similar("b3", k=11)) == "b" * 11
    for segment in model.clusters(space="users"):
        assert len({member.id[4] for member in model.members(segment.id, space="users")}) == 1
    model.observe(["late"] * 5, ITEMS[12:17])
    assert model.similar("late", 1, space="users")[0].id.startswith("fan-b")
    assert model.check() == []


def test_an_item_follows_its_new_audience(model):
    stock(model).observe([f"fan-a{n}" for n in range(3)], ["drifter"] * 3)
    assert genres(model.similar("drifter", 3)) == "aaa"
    for fan in range(20):
        model.observe([f"fan-c{fan}"], ["drifter"])
    assert genres(model.similar("drifter", 3)) == "ccc"
    assert len(set(model.labels(["drifter", "c0"]))) == 1


def test_a_user_gets_the_unseen_items_of_their_taste(model):
    users, items, _ = events()
    seen = {item for user, item in zip(users, items, strict=True) if user == "fan-c1"}
    found = stock(model).recommend("fan-c1", 5)
    assert set(ids(found)) == set(ITEMS[24:36]) - seen
    assert {row.because for row in found} <= seen
    assert [row.cluster for row in found] == model.labels(ids(found)).tolist()


def test_one_event_shapes_the_next_list(model):
    stock(model).observe(["new"], ["b1"], at=2000)
    assert genres(model.recommend("new", 3)) == "bbb"
    model.observe(["new"], ["d1"], at=2001)
    assert model.recommend("new", 1)[0].because == "d1"


def test_what_came_next_beats_what_came_before(model):
    for step, item in enumerate(["one", "two", "three"]):
        model.observe(range(5), [item] * 5, at=step)
    assert ids(model.recommend(history=["two"])) == ["three", "one"]


def test_a_history_leads_to_its_genre(shop):
    found = shop.recommend(history=["unknown", "b1", "b2"], k=8)
    assert genres(found) == "b" * 8
    assert {row.because for row in found} <= {"b1", "b2"}
    assert genres(shop.recommend(history={"b1": 5, "c1": 1}, k=3)) == "bbb"
    assert genres(shop.recommend(history={"b1": 1, "c1": 5}, k=3)) == "ccc"


def test_dislikes_come_last_and_every_item_comes_once(shop):
    found = shop.recommend(history={"b1": 1, "a1": -1}, k=10**9)
    assert sorted(ids(found)) == sorted(set(ITEMS) - {"a1", "b1"})
    assert "a" not in genres(found[:20])
    scores = [row.score for row in found]
    assert scores == sorted(scores, reverse=True)
    assert scores[0] == 1


def test_a_low_rating_is_not_a_like(model):
    stock(model).observe(["critic"] * 2, ["b1", "a1"], [4.5, 1], at=[2000, 2001], scale=5)
    assert genres(model.recommend("critic", 11)) == "b" * 11
    model.observe(["critic"], ["b1"], [0.5], at=2002, scale=5)
    assert set(genres(model.recommend("critic", 10))) == {"c", "d"}


def test_an_unknown_user_gets_every_cluster(shop):
    found = shop.recommend("nobody", 4)
    assert sorted(genres(found)) == list(GENRES)
    assert {row.because for row in found} == {None}


def test_popularity_counts_from_the_latest_event(model):
    model.observe(range(9), ["old"] * 9, at=0)
    model.observe(range(10, 12), ["new"] * 2, at=86_400)
    assert ids(model.recommend()) == ["old", "new"]
    model.observe(range(12, 14), ["new"] * 2, at=365 * 86_400)
    assert ids(model.recommend()) == ["new", "old"]


def test_an_item_with_content_alone_is_recommended_at_once(model):
    describe(stock(model)).recommend("fan-b1")
    model.add(["fresh"], model.items(["b3"]) + 0.01)
    found = {row.id: row for row in model.recommend(history=["b3"], k=5)}
    assert found["fresh"].because == "b3"
    assert genres(model.recommend(history=["fresh"], k=5)) == "bbbbb"
    model.observe(["buyer"], ["fresh"])
    assert ids(model.recommend("fan-b1", 99)).count("fresh") == 1


def test_filters_still_give_k(model):
    describe(stock(model))
    found = model.recommend(history=["a1"], k=5, where={"genre": "d", "odd": 1}, exclude=["d1"])
    assert sorted(ids(found)) == ["d11", "d3", "d5", "d7", "d9"]
    assert model.recommend("fan-a1", where={"genre": "z"}) == []
    assert genres(model.similar("a1", 3, where={"genre": "c"}, space="behaviour")) == "ccc"


def test_the_cap_holds(shop):
    assert sorted(genres(shop.recommend(history=["c1"], per_cluster=2))) == sorted(GENRES * 2)


def test_a_batch_equals_single_calls(shop):
    users, histories = ["fan-a1", None, "nobody"], [["d2"], {"b1": 2}, None]
    pairs = zip(users, histories, strict=True)
    singles = [shop.recommend(user, 5, history=history) for user, history in pairs]
    assert shop.recommend_many(users, 5, histories=histories) == singles


def test_a_small_interest_keeps_a_voice(shop):
    large, small = shop.interests(history=["d1", *ITEMS[:12]])
    assert (small.items, small.representative, large.representative) == (["d1"], "d1", "a11")
    assert small.cluster == shop.labels(["d1"])[0]
    assert small.weight > 0.2
    assert small.weight + large.weight == pytest.approx(1)
    assert shop.interests("nobody") == shop.interests(history={"a1": -1}) == []


def test_diversify(shop):
    ranked = ["a1", "a2", "other", "a1", "a3", "b1", "stranger", "b2"]
    assert shop.diversify(ranked) == ["a1", "other", "b1", "stranger"]
    assert shop.diversify(ranked, 2, k=4) == ["a1", "a2", "other", "b1"]
    assert shop.diversify(ranked, fill=True)[4:] == ["a2", "b2", "a3"]


def test_a_removed_item_stays_away_until_it_is_back(shop, path):
    with recocluster.open(path) as other:
        assert "b2" in ids(other.recommend(k=99))
        shop.remove(["b2"])
        shop.observe(["late", "late", "fan-b1"], ["b1", "b2", "b2"])
        for model in (shop, other):
            found = model.recommend(history=["b1"], k=99) + model.recommend("late", 99)
            assert "b2" not in ids(found) + [row.because for row in found]
            assert "b2" not in ids(model.similar("b1", 99, space="behaviour"))
            assert "b2" not in [id_ for row in model.interests("late") for id_ in row.items]
            assert model.diversify(["b2", "b1"]) == ["b1"]
        with pytest.raises(recocluster.NotFoundError, match="b2"):
            shop.remove(["b2"])
        shop.add(["b2"], np.ones((1, 4))) if shop.info()["kind"] else shop.restore(["b2"])
        assert "b2" in ids(other.recommend(k=99))
        assert "b2" in ids(other.similar("b1", 99, space="behaviour"))
        assert other.check() == []


def test_an_empty_model_answers(model):
    assert model.recommend("u") == model.interests("u") == model.clusters(space="users") == []
    assert model.observe([], []) == model.forget(["u"]) == 0
    assert model.expire(0) == (0, 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.observe(["u"], ["a", "b"]), "1 users but 2 items"),
        (lambda m: m.observe("u", "a"), "must be a sequence"),
        (lambda m: m.observe(["u"], ["a"], [float("nan")]), "user 'u', item 'a': the weight nan"),
        (lambda m: m.observe(["u"], ["a"], ["5"]), "not a finite number"),
        (lambda m: m.observe(["u"], ["a"], [7], scale=5), "not a rating from 0 to 5"),
        (lambda m: m.observe(["u"], ["a"], at=["soon"]), "user 'u', item 'a': the time"),
        (lambda m: m.recommend(history={"a": None}), "item 'a': the weight"),
        (lambda m: m.recommend(history="abc"), "must be a sequence"),
        (lambda m: m.recommend("u", -1), "k must be"),
        (lambda m: m.recommend("u", space="users"), "no clusters in the space"),
        (lambda m: m.recommend_many(["u"], histories=[]), "1 users but 0 histories"),
        (lambda m: m.diversify(["a"], 0), "per_cluster must be"),
        (lambda m: m.expire(), "either an age"),
        (lambda m: m.expire(-1), "the age must be"),
        (lambda m: m.forget("42"), "must be a sequence"),
    ],
)
def test_bad_input_is_named(model, call, message):
    with pytest.raises(InputError, match=message):
        call(model)
    assert "events" not in model.info()
