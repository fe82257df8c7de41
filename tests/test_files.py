import datetime
import gzip
import io
import json
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recocluster.errors import InputError
from recocluster.files import Options, jsonrows, limits, open_table, read_events, source
from recocluster.files.items import ItemReader
from recocluster.files.layout import Layout
from recocluster.files.spellings import guarded, unguarded

SHOP = """\
id,name,price,released,in stock
007,Café Müller,1234.5,2024-03-14,true
NA,Tea,,2024-01-02,false
1e5,Größe €,-3.75,2023-12-25,true
"""
KEYS = ("name", "price", "released", "in stock")
RECORDS = [
    dict(zip(KEYS, row, strict=True))
    for row in [
        ("Café Müller", 1234.5, "2024-03-14", True),
        ("Tea", None, "2024-01-02", False),
        ("Größe €", -3.75, "2023-12-25", True),
    ]
]
SEMICOLONS = SHOP.replace(",", ";")


@pytest.fixture
def put(tmp_path):
    def put(content, name="f.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return put


def read(path, stored=None, options=None, **wish):
    """The ids, items and metadata of a whole file, and its layout."""
    with open_table(path, options) as table:
        reader = ItemReader(table, Layout(**wish), stored)
        batches = list(reader)
    ids = [id_ for batch in batches for id_ in batch.ids or ()]
    items = [i.tolist() if hasattr(i, "tolist") else i for b in batches for i in b.items]
    return ids, items, [meta for batch in batches for meta in batch.meta or ()], reader.layout


def dates(*spelled):
    text = SHOP
    for iso, other in zip(("2024-03-14", "2024-01-02", "2023-12-25"), spelled, strict=True):
        text = text.replace(iso, other)
    return text


VARIANTS = {
    "plain": SHOP,
    "gzip": gzip.compress(SHOP.encode()),
    "bom": SHOP.encode("utf-8-sig"),
    "utf-16": SHOP.replace(",", "\t").encode("utf-16"),
    "cp1252": SHOP.encode("cp1252"),
    "decomposed": SHOP.replace("é", "e\u0301"),
    "crlf": SHOP.replace("\n", "\r\n"),
    "cr": SHOP.replace("\n", "\r"),
    "decimal-comma": SEMICOLONS.replace(".", ","),
    "thousands-points": SEMICOLONS.replace(".", ",").replace("1234", "1.234"),
    "thousands-commas": SHOP.replace("1234.5", '"1,234.5"'),
    "accountant": SHOP.replace("-3.75", "(3.75)"),
    "minus-sign": SHOP.replace("-3.75", "\N{MINUS SIGN}3.75"),
    "not-available": SHOP.replace("Tea,", "Tea,n/a"),
    "sep-line": "sep=;\n" + SEMICOLONS,
    "title": "Our range\n\n" + SHOP,
    "padded-title": "Our range,,,,\nExported,today,,,\n,,,,\n" + SHOP,
    "empty-rows": SHOP.replace("\nNA", "\n\n  \n,,,,\nNA") + ",,,,\n",
    "totals": SHOP + "Total,,1230.75,,\n",
    "spaces": SHOP.replace(",", " , "),
    "trailing-separator": SHOP.replace("\n", ",\n"),
    "capitals": SHOP.replace("true", "TRUE"),
    "day-first": dates("14/03/2024", "02/01/2024", "25/12/2023"),
    "month-first": dates("3/14/2024", "1/2/2024", "12/25/2023"),
    "dots": dates("14.03.2024", "02.01.2024", "25.12.2023"),
    "month-names": dates("14 Mar 2024", "2-Jan-24", '"December 25, 2023"'),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_ways_to_save_a_table_give_the_same_records(put, name):
    assert read(put(VARIANTS[name]))[:2] == (["007", "NA", "1e5"], RECORDS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (SHOP.replace("Tea,", "Tea,2") + "4,x,soon,,\n", "line 5, column 'price': 'soon' is not a"),
        (SHOP.replace("1234.5", "inf") + "4,x,1,,\n", "line 2, column 'price'"),
        (SHOP.replace("1234.5", "$12").replace("-3.75", "$3"), "line 2, .* with a unit"),
        (dates("01/03/2024", "02/01/2024", "05/12/2023"), "line 2, .*ambiguous.*--day-first"),
        (SHOP.replace("2024-01-02", "2024-02-31"), "line 3, column 'released'.* not a date"),
        ("id;n\na;1,234\nb;2,345\n", "ambiguous.*--decimal"),
        (SHOP.replace("Tea", "Tea, green"), "line 3: 6 cells where the header has 5"),
        (SHOP.replace("Tea", '"Tea'), "quote"),
        ("id,text\na,one, two, three\nb,four\n", "line 2: 4 cells where the header has 2"),
        (SHOP.replace("NA,", "007,"), "line 3, column 'id': the id '007' is also at line 2"),
        (SHOP.replace("NA,", ","), "line 3, column 'id': the id is empty"),
        (SHOP.replace("name", "price"), "two columns are named 'price'"),
        (gzip.compress(SHOP.encode())[:-20], "cannot read"),
        (b"PK\x03\x04", "Excel"),
    ],
)
def test_a_refusal_names_the_place_and_the_cause(put, content, message):
    with pytest.raises(InputError, match=message):
        read(put(content))


def test_options_settle_what_is_ambiguous(put):
    path = put("id;n;day;size\na;1,234;01/02/2024;38\nb;2,345;-1;40\nc;1;;M\n")
    options = Options(decimal=",", day_first=True, types={"Size": "text"}, missing=("-1",))
    assert read(path, options=options)[1][:2] == [
        {"n": 1.234, "day": "2024-02-01", "size": "38"},
        {"n": 2.345, "day": None, "size": "40"},
    ]


def test_what_only_looks_special_is_kept(put):
    assert read(put("id,x\na,1\nb,2\nTotal,9\n"))[0] == ["a", "b", "Total"]
    assert read(put("id,x\na,0.5\nb,00\n"))[1] == [{"x": 0.5}, {"x": 0}]
    quoted = put('id\tt\na\t"Hi," she said\n')
    assert read(quoted, options=Options(quotes=False))[1] == [{"t": '"Hi," she said'}]


def test_other_numbers_in_the_file_settle_the_decimal_mark(put):
    assert read(put("id;a;b\nx;1.234;0,5\ny;2.345;1,5\n"), columns=["a"])[1] == [[1234], [2345]]
    assert read(put("id;a;b\nx;1.234;0.5\ny;2.345;1.5\n"), columns=["a"])[1] == [[1.234], [2.345]]


def test_columns_decide_the_kind_of_item(put):
    path = put('id,Lon,Lat,gap,zip,v,tags\na,2,1,,01,"[1,2]",x|y\nb,4,3,5,12,"[3,4]",y\n')
    _, items, meta, layout = read(path, columns=["lon,lat"])
    assert (items, layout.is_place) == ([[1, 2], [3, 4]], True)
    assert meta[0] == {"gap": None, "zip": "01", "v": [1, 2], "tags": "x|y"}
    assert read(path, columns=["lat,gap"])[1] == [{"Lat": 1, "gap": None}, {"Lat": 3, "gap": 5}]
    assert read(path, columns=["v"])[1] == [[1, 2], [3, 4]]
    assert read(path, columns=["L*"])[3].columns == ["Lat", "Lon"]
    assert read(path, columns=["tags"], kind="set")[1] == [{"x", "y"}, {"y"}]
    assert read(path, meta=["lon,lat,gap,v"])[1][0] == {"zip": "01", "tags": {"x", "y"}}
    with pytest.raises(InputError, match="no column 'tagz': did you mean 'tags'"):
        read(path, columns=["tagz"])


def test_a_stored_layout_is_followed(put):
    stored = read(put("sku,x,y\na,1,2\n"), columns=["y,x"])[3]
    later = put("X ,note,Y,SKU\n3,new,4,b\n")
    assert read(later, stored)[:3] == (["b"], [[4, 3]], [{"note": "new"}])
    assert read(later, stored, columns=["x,y"])[1] == [[4, 3]]
    with pytest.raises(InputError, match="made from the columns y, x"):
        read(later, stored, columns=["x,note"])
    stored = read(put("id,size\na,M\n"))[3]
    assert read(put("id,Size\nb,38\n"), stored)[1] == [{"size": "38"}]


def test_batches_keep_the_types_and_the_line_numbers(put, monkeypatch):
    monkeypatch.setattr(limits, "BATCH_CELLS", 6)
    rows = "".join(f"r{n},{n},1\n" for n in range(9))
    ids, items, *_ = read(put("id,x,y\n" + rows), columns=["x,y"])
    assert (ids, items) == ([f"r{n}" for n in range(9)], [[n, 1] for n in range(9)])
    with pytest.raises(InputError, match="line 12, column 'x': 'many'"):
        read(put("id,x,y\n" + rows + "\nz,many,1\n"))


def test_metadata_keeps_a_stray_word_and_a_rare_code(put):
    rows = [f"r{n},1,{n},{n}\n" for n in range(3000)]
    rows[1501] = "odd,1,unknown,007\n"
    told = []
    meta = read(
        put("id,x,n,zip\n" + "".join(rows)), None, Options(tell=told.append), columns=["x"]
    )[2]
    assert (meta[1501], meta[2]["n"]) == ({"n": "unknown", "zip": "007"}, 2)
    assert "line 1503, column 'n'" in told[0]


@pytest.mark.parametrize("name", ["f.json", "f.jsonl", "f.jsonl.gz", "f"])
@pytest.mark.parametrize("array", [True, False])
def test_json_is_read_across_its_buffers(put, monkeypatch, name, array):
    monkeypatch.setattr(jsonrows, "BLOCK", 16)
    monkeypatch.setattr(jsonrows, "MARGIN", 12)
    rows = [{"id": id_} | record for id_, record in zip((7, "007", "NA"), RECORDS, strict=True)]
    text = json.dumps(rows, indent=1) if array else "\n".join(map(json.dumps, rows))
    data = text.encode("utf-8-sig")
    path = put(gzip.compress(data) if name.endswith(".gz") else data, name)
    assert read(path)[:2] == (["7", "007", "NA"], RECORDS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"v": [1, 2]}\n\n{"v": [1]}', "line 3, column 'v': 1 numbers, where the first has 2"),
        ('{"v": [1, 2]}\n{"v": [1, "2"]}', "line 2, column 'v': a vector is an array of numbers"),
        ('{"v": 1}\n{"v": 2}\n{"v": "x"}', "line 3, column 'v': 'x' is not a number"),
        ('{"v": 1}\n{"v": }', "line 2: not JSON"),
        ('[{"v": 1},', "ends inside its array"),
        ('{"id": [1], "v": 1}', "an id is text or a whole number"),
    ],
)
def test_bad_json_is_refused(put, text, message):
    with pytest.raises(InputError, match=message):
        read(put(text, "f.jsonl"))


def test_standard_input(monkeypatch):
    stdin = io.TextIOWrapper(io.BytesIO(gzip.compress(b"[1, 2]\n[3, 4]\n")))
    monkeypatch.setattr(sys, "stdin", stdin)
    assert read("-")[1] == [[1, 2], [3, 4]]


def test_a_character_cut_by_the_sample_does_not_change_the_encoding(put, monkeypatch):
    for head in range(20, 30):
        monkeypatch.setattr(source, "HEAD", head)
        assert read(put("id,name\na,Zürich\nb,日本語の名前\n"))[1][1] == {"name": "日本語の名前"}


def test_another_encoding_late_in_a_file_is_reported(put, monkeypatch):
    monkeypatch.setattr(source, "HEAD", 12)
    path = put("id,name\na,Bern\nb,Zürich\n".encode("cp1252"))
    with pytest.raises(InputError, match="--encoding"):
        read(path)
    assert read(path, options=Options(encoding="cp1252"))[1][1] == {"name": "Zürich"}


def test_npy(tmp_path, put):
    vectors = np.asfortranarray(np.arange(6, dtype=np.float32).reshape(3, 2))
    np.save(path := tmp_path / "v.npy", vectors)
    assert read(path)[1] == read(put(gzip.compress(path.read_bytes())))[1] == vectors.tolist()
    with pytest.raises(InputError, match="not a whole"):
        read(put(path.read_bytes()[:-4]))
    np.save(path, np.array([{}], object))
    with pytest.raises(InputError, match="numbers"):
        read(path)


def test_parquet(tmp_path):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    columns = {key: [record[key] for record in RECORDS] for key in KEYS}
    columns["released"] = list(map(datetime.date.fromisoformat, columns["released"]))
    columns |= {"id": [1, 2, 3], "v": [[0.5, 1], [2, 3], [4, 5]]}
    pq.write_table(pa.table(columns), path := tmp_path / "f.parquet")
    assert read(path, meta=["v"])[:2] == (["1", "2", "3"], RECORDS)
    assert read(path, columns=["v"])[1:3] == (columns["v"], RECORDS)


def test_a_folder_of_texts(put):
    put("Grüße aus Köln".encode("cp1252"), "texts/b.TXT")
    put("hidden", "texts/.a.txt")
    folder = put("One.\r\nTwo.".encode("utf-16"), "texts/007.txt").parent
    assert read(folder)[:2] == (["007", "b"], ["One.\nTwo.", "Grüße aus Köln"])


@pytest.mark.parametrize(
    "text",
    [
        "userId,movieId,rating,timestamp\n1,007,4.5,86400\n",
        "1::007::4.5::86400\n",
        "1\t007\t4.5\t86400\n",
        "Date;Stars;Product ID;Customer\n02.01.1970 01:00+01:00;4,5;007;1\n",
    ],
)
def test_events_are_found_by_their_usual_names(put, text):
    with open_table(put(text, "ratings.dat")) as table:
        (events,) = read_events(table)
    assert (events.users, events.items, events.rated) == (["1"], ["007"], True)
    assert (events.weights.tolist(), events.at.tolist()) == ([4.5], [86400])


def test_events_by_option(put):
    with open_table(put("who,what,n\na,b,2\n")) as table:
        (events,) = read_events(table, "who", "what", "n")
        assert (events.weights.tolist(), events.at, events.rated) == ([2], None, False)
        with pytest.raises(InputError, match="--user"):
            list(read_events(table))


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("wide.csv", lambda: "a," * limits.WIDTH + "a\n"),
        ("wide.jsonl", lambda: json.dumps([0] * (limits.WIDTH + 1))),
        ("long.csv", lambda: "id,t\na," + "x" * (limits.TEXT + 1)),
        ("long.json", lambda: '{"t": "' + "x" * (limits.TEXT + 1) + '"}'),
        ("deep.json", lambda: '{"t":' + "[" * 70 + "]" * 70 + "}"),
        ("deeper.json", lambda: "[" * 100_000),
        ("deep.csv", lambda: "id,t\na," + "[" * 70 + "]" * 70),
        ("bomb.csv.gz", lambda: gzip.compress(b"\n" * 8_000_000)),
    ],
)
def test_limits(put, name, make):
    with pytest.raises(InputError, match="limit of"):
        read(put(make(), name))


@settings(derandomize=True, max_examples=300)
@given(st.text("'=+-@ \t\n1a.", min_size=1))
def test_guarding_is_undone_exactly(text):
    cell = guarded(text)
    assert unguarded(cell) == text
    assert cell[0] not in "=@ \t\n" and (cell[0] not in "+-" or float(cell) is not None)
