"""The web service under gunicorn on loopback, and the script for implicit."""

import json
import os
import runpy
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest
from shop import stock

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def ask(model, path):
    """Sends a request to two preloaded workers that serve the shop."""
    stock(model).recommend("fan-a1")  # compiles here what the workers would both compile
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port, fd = listener.getsockname()[1], listener.fileno()
        command = [sys.executable, "-m", "gunicorn", "--preload", "--workers=2", "--timeout=120"]
        command += [f"--bind=fd://{fd}", f"--pythonpath={EXAMPLES}", "--no-control-socket"]
        server = subprocess.Popen(
            [*command, f"service:create_app({path.name!r})"],
            cwd=path.parent,
            pass_fds=[fd],
            env={key: value for key, value in os.environ.items() if key != "NOTIFY_SOCKET"},
        )

    def request(url, body=None):
        with closing(HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
            method, text = ("GET", None) if body is None else ("POST", json.dumps(body))
            connection.request(method, url, text, {"Content-Type": "application/json"})
            response = connection.getresponse()
            return response.status, json.load(response)

    yield request
    server.terminate()
    server.wait(60)


def test_workers_serve_every_commit_while_another_process_writes(model, ask):
    workers = set()
    with ThreadPoolExecutor(4) as pool:
        for step in range(500):
            others = [pool.submit(ask, "/recommend?user=fan-a1") for _ in range(2)]
            user, liked = f"new{step}", f"{'bcd'[step % 3]}{step % 12}"
            if step % 2:
                assert ask("/events", {"user": user, "item": liked}) == (201, {"stored": 1})
                assert model.recommend(user, 1)[0].because == liked
            else:
                model.observe([user], [liked])
            for status, answer in pool.map(ask, [f"/recommend?user={user}&k=3"] * 4):
                assert status == 200
                assert [row["because"] for row in answer["items"]] == [liked] * 3
                workers.add(answer["worker"])
            assert [len(other.result()[1]["items"]) for other in others] == [10, 10]
            if step >= 11 and len(workers) == 2:
                break
    assert len(workers) == 2
    assert model.info()["events"] == 630 + step + 1
    assert ask("/similar?item=b1&k=1")[1]["items"][0]["id"][0] == "b"
    model.remove(["b1"])
    assert ask("/similar?item=b1")[0] == 404
    assert ask("/events", {"user": "u"})[0] == ask("/events", [1])[0] == 400
    assert model.check() == []


@pytest.mark.filterwarnings("ignore:OpenBLAS")
def test_the_implicit_script_diversifies_and_cold_starts(capsys):
    runpy.run_path(str(EXAMPLES / "with_implicit.py"))
    plain, varied, rank = (
        line.split(":")[1].split() for line in capsys.readouterr().out.splitlines()
    )
    assert len(set(plain)) < 3 <= len(set(varied))
    assert int(rank[0]) <= 40
