import pytest

import recocluster


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.db"


@pytest.fixture
def model(path):
    with recocluster.open(path) as opened:
        yield opened


def pytest_addoption(parser):
    parser.addoption("--examples", type=int, default=4, help="runs of each state machine")
    parser.addoption("--kills", type=int, default=2, help="kills during each kind of write")
    parser.addoption("--contend", type=float, default=2, help="seconds of concurrent use")
