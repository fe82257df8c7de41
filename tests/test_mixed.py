import itertools

import numpy as np
import pytest

from recocluster import PluginError, RecoclusterError
from recocluster.plugin import ItemError, SettingsError, component


def fitted(records, **settings):
    distance = component("distance", "mixed", **settings)
    return distance.with_state(distance.fit(records))


def between(distance, records):
    points = distance.encode(records)
    return distance.matrix(points, points)


def shown(distance):
    return distance.summary()["columns"]


def products(count=60, gaps=0.0):
    random = np.random.default_rng(0)
    records = [
        {
            "price": float(10 + 30 * (i % 2) + random.random()),
            "colour": ["red", "blue"][i % 2],
            "sale": bool(random.integers(2)),
            "tags": frozenset(random.choice(list("abcde"), 2).tolist()),
            "mood": {str(random.choice(list("xyz"))): 0.5, "calm": 0.25},
            "genres": "|".join(random.choice(["Crime", "Noir", "Drama"], 1 + i % 3)),
            "added": f"2024-03-{1 + i % 28:02}",
            "spectrum": random.random(4).tolist(),
            "sku": f"SKU-{i}",
            "shop_id": i,
        }
        for i in range(count)
    ]
    return [{k: None if random.random() < gaps else v for k, v in r.items()} for r in records]


def test_kinds_are_inferred_and_ids_weigh_nothing():
    columns = shown(fitted(products(gaps=0.1)))
    assert {name: column["kind"] for name, column in columns.items()} == {
        "price": "number",
        "colour": "category",
        "sale": "boolean",
        "tags": "set",
        "mood": "set",
        "genres": "set",
        "added": "date",
        "spectrum": "vector",
        "sku": "id",
        "shop_id": "id",
    }
    assert [name for name, column in columns.items() if not column["weight"]] == ["shop_id", "sku"]


def test_it_is_the_weighted_mean_of_scaled_differences():
    def jaccard(x, y):
        return 1 - len(x & y) / len(x | y)

    def fuzzy(x, y):
        grades = [(x.get(key, 0), y.get(key, 0)) for key in x | y]
        return 1 - sum(map(min, grades)) / sum(map(max, grades))

    differences = {
        "price": lambda x, y: abs(x - y),
        "colour": lambda x, y: x != y,
        "sale": lambda x, y: x != y,
        "tags": jaccard,
        "mood": fuzzy,
        "genres": lambda x, y: jaccard(set(x.split("|")), set(y.split("|"))),
        "added": lambda x, y: abs(int(x[-2:]) - int(y[-2:])),
        "spectrum": lambda x, y: np.abs(np.subtract(x, y)).sum(),
    }
    columns = {name: {"weight": at + 1, "scale": 9 - at} for at, name in enumerate(differences)}
    records = products(30, gaps=0.2)
    found = between(fitted(records, columns=columns), records)
    for (i, a), (j, b) in itertools.product(enumerate(records), repeat=2):
        terms = []
        for name, difference in differences.items():
            weight, scale = columns[name].values()
            if a[name] is not None and b[name] is not None:
                terms.append((difference(a[name], b[name]) / scale, weight))
            elif a[name] is not None or b[name] is not None:
                terms.append((1, weight / 4))
        values, weights = zip(*terms, strict=True)
        assert found[i, j] == pytest.approx(np.average(values, weights=weights))


def test_units_do_not_matter():
    records = products()
    cents = [record | {"price": 100 * record["price"] + 7} for record in records]
    np.testing.assert_allclose(between(fitted(cents), cents), between(fitted(records), records))


def test_one_wild_number_does_not_flatten_its_column():
    records = [{"x": float(i)} for i in range(100)]
    scales = [shown(fitted(rs))["x"]["scale"] for rs in (records, [*records, {"x": 1e12}])]
    assert scales[1] < 1.2 * scales[0]


def test_a_long_tail_is_compared_by_ratio():
    records = [{"views": 1.3**i} for i in range(60)]
    assert shown(fitted(records))["views"]["log"]
    assert "log" not in shown(fitted(records, columns={"views": {"log": False}}))["views"]


def test_a_column_that_follows_no_other_weighs_less():
    columns = shown(fitted(products(400)))
    assert columns["sale"]["weight"] < 0.5 < columns["colour"]["weight"]
    assert shown(fitted(products(), weights="equal"))["sale"]["weight"] == 1


def test_unseen_categories_differ_from_all_but_themselves():
    distance = fitted([{"c": "a"}, {"c": "b"}])
    found = between(distance, [{"c": "new"}, {"c": "new"}, {"c": "newer"}, {"c": "a"}])
    assert found[0].tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("stray", ["n/a", True, float("inf"), 10**400, [1]])
def test_a_stray_cell_among_numbers_is_named(stray):
    records = [{"price": 1.5 * i} for i in range(20)]
    spoiled = [*records[:7], {"price": stray}, *records[7:]]
    for attempt in (fitted, fitted(records).encode):
        with pytest.raises(ItemError, match="position 7: column 'price' holds") as caught:
            attempt(spoiled)
        assert repr(stray)[:20] in str(caught.value)


def test_a_column_of_numbers_and_words_can_be_declared_a_category():
    records = [{"rooms": rooms} for rooms in (1, "1", 2, "4+")]
    assert between(fitted(records, columns={"rooms": "category"}), records)[0].tolist() == [
        0,
        0,
        1,
        1,
    ]


@pytest.mark.parametrize(
    ("column", "cell"), [("added", "2024-02-31"), ("spectrum", [1.0]), ("tags", [["nested"]])]
)
def test_a_bad_cell_names_its_record_and_column(column, cell):
    records = products(gaps=0.2)
    records[41][column] = cell
    with pytest.raises(ItemError, match=f"position 41: column '{column}'"):
        fitted(records)


def test_a_new_column_calls_for_a_refit():
    distance = fitted([record | {"later": None} for record in products()])
    assert not distance.outgrown([{"price": 3, "later": None}], 60, 1)
    assert distance.outgrown([{"price": 3, "later": "now"}], 60, 1)


def test_a_column_may_use_any_distance():
    places = [{"at": [0.0, 179.0]}, {"at": [0.0, -179.0]}, {"at": None}, {"at": [0.0, 170.0]}]
    found = between(fitted(places, columns={"at": {"distance": "haversine"}}), places)
    assert found[0, 3] / found[0, 1] == pytest.approx(4.5)


def test_a_fitted_distance_in_a_column_keeps_its_state():
    inner = products(20)
    outer = [{"part": record} for record in inner]
    distance = fitted(outer, columns={"part": {"scale": 1}})
    assert shown(distance)["part"]["distance"] == "mixed"
    np.testing.assert_allclose(between(distance, outer), between(fitted(inner), inner))


def test_long_strings_are_compared_as_text():
    about = ["the striker scored a goal in the football match", "the bank raised its interest rate"]
    records = [{"note": f"{about[i % 2]} on day {i}"} for i in range(20)]
    distance = fitted(records)
    found = between(distance, records)
    assert shown(distance)["note"]["distance"] == "text"
    assert found[0, 2] < found[0, 1]


def test_bad_settings_are_explained():
    with pytest.raises(SettingsError, match="did you mean 'price'"):
        fitted(products(), columns={"Prices": {"weight": 2}})
    with pytest.raises(SettingsError, match="weight"):
        fitted(products(), columns={"price": {"weight": -1}})
    with pytest.raises(PluginError, match="did you mean 'haversine'"):
        fitted(products(), columns={"price": {"distance": "haversin"}})


def test_coordinates_keep_gaps_and_groups():
    records = products()
    records[3]["price"] = None
    distance = fitted(records)
    coordinates = distance.coordinates(distance.encode(records))
    assert np.isnan(coordinates).sum(axis=1).tolist() == [i == 3 for i in range(60)]
    apart = np.linalg.norm(coordinates[4:] - coordinates[0], axis=1)
    assert apart[::2].mean() < apart[1::2].mean()


def test_a_cluster_is_described_by_what_sets_it_apart():
    records = products()
    assert fitted(records).describe(records[1::2]) == "colour=blue, price high"
    assert fitted(records).describe(records) is None


@pytest.mark.parametrize("records", [[], [{}], [{"a": None}], [{"a": 1, "b": "x", "c": [1.5]}] * 3])
def test_next_to_nothing_can_be_fitted(records):
    assert between(fitted(records), records).tolist() == [[0] * len(records)] * len(records)


def test_vectors_with_gaps_are_records():
    table = np.array([[0, 1], [0, np.nan], [4, 9]])
    found = between(fitted(table), table)
    assert 0 < found[0, 1] < found[0, 2]


def test_a_model_takes_records_as_they_come(model):
    records = products(120, gaps=0.05)
    for start in range(0, 120, 30):
        model.add(range(start, start + 30), records[start : start + 30])
    with pytest.raises(RecoclusterError, match=r"'bad'.*column 'price' holds 'ask us'"):
        model.add(["good", "bad"], [records[0], records[1] | {"price": "ask us"}])
    model.add(["new"], [records[0] | {"colour": "green", "stock": 3}])
    assert model.info()["inferred"]["distance"]["columns"]["stock"]["kind"] == "number"
    assert model.similar("new", k=1)[0].id == "0"
    assert len(model) == 121
    assert model.check() == []


def test_a_large_table_is_fitted_on_a_sample_that_misses_no_column():
    records = [{"x": float(i), "c": "ab"[i % 2]} for i in range(20_000)]
    records[12_345]["rare"] = 2.5
    columns = shown(fitted(records))
    assert columns["rare"]["kind"] == "number"
    assert columns["x"]["scale"] == pytest.approx(20_000 / 3, rel=0.05)
