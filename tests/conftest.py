import pytest

import recocluster


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.db"


@pytest.fixture
def model(path):
    with recocluster.open(path) as opened:
        yield opened
