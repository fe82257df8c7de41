"""Arrays and frames going in, and results coming out as frames and notebook tables."""

import html
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import recocluster

VECTORS = np.random.default_rng(0).normal(size=(60, 3)) + 30 * np.eye(3).repeat(20, axis=0)
COLUMNS = dict(zip("abc", VECTORS.T, strict=True))
MARKUP = '<img src=x onerror="alert(1)"></table>'
libraries = pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])


def three_groups(labels):
    return len(set(labels)) == 3 and (labels.reshape(3, 20) == labels[::20, None]).all()


@pytest.mark.parametrize(
    "items",
    [
        VECTORS,
        VECTORS.astype(np.float32),
        np.asfortranarray(VECTORS),
        VECTORS.tolist(),
        list(VECTORS),
        pd.DataFrame(COLUMNS),
        pd.DataFrame(VECTORS),
        pd.DataFrame(COLUMNS, dtype="Float64"),
        pd.Series(list(VECTORS), index=range(100, 160)),
        pl.DataFrame(COLUMNS),
        pl.Series(VECTORS),
        pl.Series(VECTORS.tolist()),
    ],
    ids=lambda items: f"{type(items).__module__.split('.')[0]}.{type(items).__name__}",
)
def test_vectors_in_any_container(model, items):
    assert three_groups(model.add(range(60), items).clusters)
    assert model.info()["settings"]["distance"]["name"] == "euclidean"
    np.testing.assert_allclose(model.items(range(60)), VECTORS, rtol=1e-6)
    assert (model.assign(items).clusters == model.labels(range(60))).all()


@pytest.mark.parametrize("distance", [None, "euclidean", "cosine"])
@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_sparse_rows(path, kind, distance):
    with recocluster.open(path, distance=distance) as model:
        assert three_groups(model.add(range(60), kind(VECTORS)).clusters)
        assert model.info()["settings"]["distance"]["name"] == (distance or "sparse-cosine")
        assert (model.assign(kind(VECTORS)).clusters == model.labels(range(60))).all()
        assert model.search(kind(VECTORS[7:8]), 1)[0].id == "7"


@libraries
def test_columns_are_matched_by_name(model, library):
    model.add(range(60), library.DataFrame(COLUMNS))
    model.add(["again"], library.DataFrame({name: COLUMNS[name][:1] for name in "cab"}))
    assert (model.items(["again"]) == VECTORS[:1]).all()
    with pytest.raises(recocluster.InputError, match="columns"):
        model.add(["short"], library.DataFrame({"a": [1.0], "b": [2.0]}))


@libraries
def test_every_argument_may_come_from_a_frame(model, library):
    day = datetime(2024, 5, 1, tzinfo=UTC)
    frame = library.DataFrame(
        {
            "sku": [7, 8, 9],
            "colour": ["red", None, "blue"],
            "price": [1.5, 2.0, None],
            "title": ["Cup", "Mug", None],
            "seen": [day] * 3,
        }
    )
    model.add(frame["sku"], frame[["colour", "price"]], frame[["title"]], frame["seen"])
    assert model.items([8, 9]) == [{"colour": None, "price": 2}, {"colour": "blue", "price": None}]
    assert [(member.id, member.at, member.meta) for member in model.export()] == [
        (id_, day.timestamp(), {"title": title})
        for id_, title in zip("789", ["Cup", "Mug", None], strict=True)
    ]


@libraries
def test_a_column_of_texts(model, library):
    texts = ["the striker scored a goal", "the bank raised its interest rate"]
    model.add(["a", "b"], library.Series(texts))
    assert model.items(["a", "b"]) == texts


@libraries
def test_a_column_of_tag_lists(model, library):
    model.add(["a", "b"], library.Series([["red", "wool"], ["blue"]]))
    assert model.info()["settings"]["distance"]["name"] == "jaccard"


@pytest.mark.parametrize("convert", ["to_pandas", "to_polars"])
def test_results_become_frames(model, convert):
    meta = [{"title": "Cup"} if at % 2 else {"price": at, "title": 7} for at in range(59)]
    placed = model.add(range(60), VECTORS, [None, *meta])
    frame = getattr(placed, convert)()
    assert list(frame.columns) == ["id", "cluster", "is_new", "distance"]
    assert frame["cluster"].to_list() == placed.clusters.tolist()
    empty = model.members(-1)
    for results in model.clusters(), model.similar(0), model.changes(), model.export(), empty:
        frame = getattr(results, convert)()
        assert frame.shape == (len(results), len(results.kind._fields))
        assert frame["id"].to_list()[-2:] == [row.id for row in results][-2:]
    assert getattr(model.export(), convert)()["meta"].to_list()[1]["price"] == 0


def test_a_notebook_shows_a_short_table(model):
    shown = model.add([f"{at:03}" for at in range(60)], VECTORS)._repr_html_()
    assert shown.count("<tr>") == 31
    assert ">007" in shown
    assert "30 more" in shown
    assert "<table>" in model.members(-1)._repr_html_()


def test_a_notebook_shows_markup_as_text(model):
    ids = [f"{MARKUP}{at}" for at in range(60)]
    placed = model.add(ids, VECTORS, [{"title": MARKUP}] * 60)
    for results in placed, model.clusters(), model.export(), model.similar(ids[0]), model.changes():
        shown = results._repr_html_()
        assert "<img" not in shown
        assert MARKUP in html.unescape(shown)
