import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import recocluster

EXAMPLE = Path(__file__).parents[1] / "examples" / "recocluster-levenshtein"
USE = """
import sys, recocluster
settings = dict(distance="levenshtein", membership="single-linkage", threshold=2)
with recocluster.open(sys.argv[1], **settings) as model:
    model.add("a b c d".split(), ["Jon Smith", "john smith", "Maria Rossi", "Mario Rossi"])
    print(*model.search("Jon Smyth", k=1)[0][:2])
"""


def python(*arguments, site="", cwd=None):
    environment = os.environ | {"PYTHONPATH": str(site)}
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=environment, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder in which pip has installed the example."""
    folder = tmp_path_factory.mktemp("example")
    source = shutil.copytree(EXAMPLE, folder / "source")
    offline = ("--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check")
    python("-m", "pip", "install", *offline, "--target", folder / "site", source)
    return folder / "site"


def test_a_model_uses_it_and_outlives_it(site, path):
    assert python("-c", USE, path, site=site).split() == ["a", "1.0"]
    with recocluster.open(path) as model:  # this process has no such plugin
        clusters = {member.id: member.cluster for member in model.export()}
        assert clusters["a"] == clusters["b"] != clusters["c"] == clusters["d"]
        with pytest.raises(recocluster.PluginError, match=r"install.*recocluster-levenshtein"):
            model.add(["e"], ["Jon Smyth"])
        assert len(model) == 4


def test_its_own_tests_pass(site, tmp_path):
    shutil.copy(EXAMPLE / "test_levenshtein.py", tmp_path)
    assert "2 passed" in python("-m", "pytest", "-q", site=site, cwd=tmp_path)
