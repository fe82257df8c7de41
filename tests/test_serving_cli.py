"""The recommender's verbs."""

import json

import pytest
from click.testing import CliRunner
from shop import events

from recocluster.cli import cli

HEADER = "userId,movieId,rating,timestamp\n"


@pytest.fixture
def films(tmp_path, monkeypatch):
    """Runs a verb on a model of the shop's ratings."""
    monkeypatch.chdir(tmp_path)
    rows = [f"{user},{item},9,{at + 1e9:.0f}\n" for user, item, at in zip(*events(), strict=True)]
    (tmp_path / "ratings.csv").write_text(HEADER + "".join(rows))

    def call(line, input=None, status=0):
        verb, *rest = line.split()
        result = CliRunner().invoke(cli, [verb, "films.db", *rest], input, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in rest else result.output

    assert "Stored 630 events" in call("observe ratings.csv")
    return call


def initials(rows):
    return "".join(row["id"][0] for row in rows)


def test_a_later_file_keeps_the_scale(films):
    assert "skipped 630 repeats" in films("observe ratings.csv")
    assert "out of 10" in films("observe -", HEADER + "critic,a1,4,1000009000\n")
    assert "a" not in initials(films("recommend --user critic --json"))


def test_a_bad_rating_names_its_line_and_stores_nothing(films):
    rows = HEADER + "u,a1,4,1000009000\nu,a2,11,1000009000\n"
    assert "line 3: the rating 11" in films("observe - --scale 10", rows, status=1)
    assert films("info --json")["events"] == 630


def test_events_need_no_weight_or_time(films):
    films("observe -", "visitor,sku\n007,c1\n")
    assert initials(films("recommend -u 007 -k 2 --json")) == "cc"


def test_lists(films):
    assert initials(films("recommend --like b1 --dislike a1 -k 3 --json")) == "bbb"
    rows = films("recommend --users - -k 1 --json", "fan-c1\nfan-d1\n")
    assert ([row["user"] for row in rows], initials(rows)) == (["fan-c1", "fan-d1"], "cd")
    assert len(films("interests --user fan-a1 --like d1 --json")) == 2
    assert initials(films("diversify a1 a2 b1 --fill --json")) == "aba"


def test_upkeep(films):
    assert "with --id" in films("forget --from ratings.csv", status=2)
    assert "Erased 7 events" in films("forget fan-a1")
    films("remove a1")
    assert "Restored 1 item" in films("restore a1")
    assert "such as 90d" in films("expire --older-than 90", status=2)
    assert "0 items and 0 events" in films("expire --older-than 1h")
    assert "0 items and 623 events" in films("expire --before 2002-01-01")
