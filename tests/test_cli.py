import csv
import io
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import recocluster
from recocluster.cli import cli
from recocluster.cli.base import write
from recocluster.cli.output import show
from recocluster.files import limits

PLACES = Path(__file__).parents[1] / "examples" / "places.csv"
POINTS = "id,x,y,side\n007,0,0,left\nNA,0,1,left\n1e5,9,0,right\nd,9,1,right\n"
EXACT = "--columns x,y --membership single-linkage --threshold 1.5"
COMMAND = [sys.executable, "-c", "from recocluster.cli import cli; cli()"]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line, input=None, status=0):
    result = CliRunner().invoke(cli, shlex.split(line), input=input, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def ask(line, input=None):
    return json.loads(run(f"{line} --json", input).stdout)


def fails(line, input=None):
    return run(line, input, status=1).stderr


def column(rows, name="id"):
    return [row[name] for row in rows]


@pytest.fixture
def points():
    run(f"add m.db - {EXACT}", POINTS)


def test_the_sample_of_places():
    said = run(f"add m.db {shlex.quote(str(PLACES))} --columns longitude,latitude").output
    assert "id: geonameid" in said and "haversine" in said and "Added 2,402 items" in said
    assert sum(column(ask("clusters m.db"), "size")) == 2402
    (szczecin,) = ask("similar m.db 2950159 -k 1")
    assert (szczecin["title"], round(szczecin["distance"])) == ("Szczecin", 126)
    assert column(ask("similar m.db --query=-22,17 --where country=NA"), "title") == ["Windhoek"]
    assert column(ask("tune m.db -g -1 -g 0"), "moved")[1] == 0
    assert ask("recluster m.db k-means -s seed=1 --count 5 --dry-run")["clusters"] == 5
    assert ask("info m.db")["clusters"] > 5
    assert ask("recluster m.db k-means -s seed=1 --count 5")["clusters"] == 5
    assert ask("info m.db")["settings"]["reclusterer"]["seed"] == 1
    assert run("check m.db").stdout == "ok\n"


def test_reading_verbs(points):
    left, right = column(ask("labels m.db 007 1e5"), "cluster")
    assert column(ask(f"members m.db {left}")) == ["007", "NA"]
    assert ask("members m.db --outliers") == []
    assert column(ask("similar m.db 007 --exclude NA")) == ["1e5", "d"]
    assert column(ask("similar m.db -q '[9, 2]' --where side=left")) == ["NA", "007"]
    assert column(ask("assign m.db -", "Y;X\n0,5;9\n50;50\n"), "cluster") == [right, -1]
    assert ask("explain m.db NA")["neighbours"][0]["id"] == "007"
    assert ask("evaluate m.db --label side")["ari"] == 1
    assert ask("evaluate m.db -", "id,label\n007,a\nNA,b\n1e5,a\nd,b\n")["ari"] < 0
    run(f"rename m.db {right} East")
    assert "East" in run("clusters m.db --table").stdout
    run("report m.db -o page.html")
    assert "East" in Path("page.html").read_text(encoding="utf-8")
    run("backup m.db copy.db")
    assert ask("export copy.db --meta") == ask("export m.db --meta")


def test_changes_merges_and_removals(points):
    before, cursor = column(ask("clusters m.db")), ask("info m.db")["cursor"]
    run("configure m.db -s threshold.value=20")
    (heir,) = column(ask("clusters m.db"))
    assert [run(f"resolve m.db {old}").stdout for old in before] == [f"{heir}\n"] * 2
    assert "merged" in column(ask(f"changes m.db --since {cursor}"), "kind")
    run("remove m.db d --from -", "007\nNA\n")
    run("rebuild m.db")
    assert column(ask("export m.db")) == ["1e5"]
    run(f"changes m.db --trim {cursor}")
    assert "trimmed" in fails("changes m.db")
    assert len(ask(f"changes m.db --since {cursor} -n 2")) == 2


def test_a_later_file_follows_the_model(points):
    assert "Added 1 item and updated 1" in run("add m.db -", "Y,ID,X\n2,e,0\n3,d,0\n").stdout
    with recocluster.open("m.db") as model:
        assert model.items(["e", "d"]).tolist() == [[0, 2], [0, 3]]
    assert "no column 'y'" in fails("add m.db -", "id,x,z\nf,1,1\n")
    assert "--id" in fails("add m.db -", "x,y\n1,1\n")
    assert "use configure" in fails("add m.db - --threshold 3", POINTS)


def test_a_model_made_from_a_frame_is_followed():
    pandas = pytest.importorskip("pandas")
    with recocluster.open("m.db") as model:
        model.add(["a"], pandas.DataFrame({"y": [1.0], "x": [2.0]}))
        run("add m.db -", POINTS)
        assert model.items(["d"]).tolist() == [[1, 9]]


def test_records_and_their_settings():
    shop = "sku,price,colour,code\na,1.5,red,1\nb,,red,2\nc,90,blue,3\n"
    said = run(
        "add m.db - --meta code --distance mixed -s distance.columns.price.weight=2", shop
    ).stderr
    assert "record of price (number), colour (text); metadata: code" in said
    assert ask("info m.db")["settings"]["distance"]["columns"]["price"]["weight"] == 2
    assert column(ask("""similar m.db -k 1 -q '{"price": 80, "colour": "blue"}'""")) == ["c"]
    assert "line 2, column 'price': 'cheap'" in fails("add m.db -", "sku,price,colour\nd,cheap,red")


def test_texts_in_a_folder():
    Path("notes").mkdir()
    Path("notes/cats.txt").write_text("The cat chased a mouse. The cat drank milk.")
    Path("notes/banks.txt").write_text("The bank raised the interest rate. A loan needs a bank.")
    run("add m.db notes")
    assert column(ask("similar m.db -k 1 -q 'bank loan'")) == ["banks"]


def test_rows_with_no_ids():
    np.save("v.npy", np.eye(2, dtype=np.float32))
    assert column(ask("add m.db v.npy")) == ["0", "1"]
    assert column(ask("add m.db v.npy")) == ["2", "3"]
    assert column(ask("add m.db v.npy --ids -", "a\n5\n")) == ["a", "5"]
    assert "ids already" in fails("add m.db v.npy")
    assert "3 ids for the 2 rows" in fails("add m.db v.npy --ids -", "x\ny\nz\n")
    assert ask("info m.db")["items"] == 6


def test_a_failed_add_changes_nothing(points, monkeypatch):
    monkeypatch.setattr(limits, "BATCH_ROWS", 2)
    bad, before = POINTS.replace("\nd,9", "\nd,5") + "e,1,1,\nf,1,1,\ng,1,word,\n", ask("info m.db")
    assert "line 8, column 'y'" in fails("add m.db -", bad)
    assert ask("info m.db") == before
    files = sorted(Path().iterdir())
    assert "line 8" in fails(f"add new.db - {EXACT}", bad)
    assert "has no rows" in fails("add new.db -", "id,x\n")
    assert "did you mean 'cosine'" in fails("configure new.db --distance cosin")
    assert sorted(Path().iterdir()) == files


def test_a_model_created_meanwhile_is_joined_not_replaced():
    def job(model):
        if not Path("m.db").exists():
            with recocluster.open("m.db") as rival:
                rival.add(["first"], [[0.0]])
        model.add(["second"], [[1.0]])

    write(Path("m.db"), job)
    assert column(ask("export m.db")) == ["first", "second"]


@pytest.mark.parametrize("line", ["clusters", "info", "remove x", "rebuild", "recluster", "check"])
def test_other_verbs_create_no_model(line):
    verb, _, rest = line.partition(" ")
    assert "typo.db" in fails(f"{verb} typo.db {rest}")
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("add m.db absent.csv", "cannot read absent.csv"),
        ("add no/such/m.db -", "cannot create"),
        ("add new.db - --columns x,sied", "did you mean 'side'"),
        ("add new.db - -s distance.p=1", "which distance"),
        ("configure m.db -s treshold.value=1", "did you mean 'threshold'"),
        ("similar m.db nobody", "'nobody'"),
        ("similar m.db -q 1,2,3", "the query: .*width 2"),
        ("export m.db -o m.db", "own file"),
        ("resolve m.db 99", "no live cluster"),
        ("plugins k-mean", "did you mean 'k-means'"),
    ],
)
def test_failures_are_one_line(points, line, message):
    assert re.fullmatch(f"Error: .*{message}.*\n", fails(line, POINTS))


def test_exported_ids_are_no_formulas_and_import_unchanged():
    ids = ["=1+1", "@x", "-5", "-x", "'=y", " padded ", 'a,"b"', "two\nlines", "007", "\tt", "c\rr"]
    with recocluster.open("m.db") as model:
        model.add(ids, np.arange(len(ids))[:, None], [{"=k": "+SUM(A1)"}] * len(ids))
    run("export m.db --meta -o out.csv")
    with Path("out.csv").open(newline="") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert [cell for cell in cells if cell[0] in "=+-@\t\r"] == ["-5"]
    run("add again.db out.csv --columns cluster")
    assert [(row["id"], row["meta"]["=k"]) for row in ask("export again.db --meta")] == [
        (id_, "+SUM(A1)") for id_ in ids
    ]


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("style", [None, "csv", "json", "nl"])
def test_a_terminal_gets_no_control_characters(style):
    show(
        [{"id\x07": "a\x1b[2J\x9b\u202e", "n": [float("inf"), "\x85"]}],
        style,
        out=(out := Terminal()),
    )
    assert out.getvalue().replace("\n", "").isprintable()
    assert "a\\u001b[2J\\u009b\\u202e" in out.getvalue()


def test_a_closed_pipe_is_quiet(points):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*COMMAND, "export", "m.db"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert done.stderr == b""


def test_quick_verbs_do_not_load_numba(points):
    run("add r.db -", POINTS)
    script = """
import sys
from recocluster.cli import cli
for line in sys.argv[1:]:
    cli.main(line.split(), standalone_mode=False)
    assert "numba" not in sys.modules, line
"""
    lines = ["--help", "plugins", "info m.db", "clusters m.db", "info r.db", "clusters r.db"]
    done = subprocess.run([sys.executable, "-c", script, *lines], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", cli.commands)
def test_each_verb_has_examples_that_parse_and_is_documented(name):
    command = cli.commands[name]
    examples = [shlex.split(line) for line in command.epilog.splitlines()[2:]]
    assert examples
    for _, verb, *arguments in examples:
        assert verb == name
        command.make_context(name, arguments)
    assert f"| `{name}" in (PLACES.parents[1] / "docs" / "cli.md").read_text(encoding="utf-8")
