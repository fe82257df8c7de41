"""Installed outside the checkout, from a wheel and from a git URL, it runs the main job."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--quiet"]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def wheel(source):
    run(*PIP, "wheel", "--no-deps", "--no-build-isolation", "-w", source / "dist", source)
    return next(source.glob("dist/*.whl"))


def git_url(source):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], [*identity, "commit", "-m", "Copy"]):
        run("git", *step, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_install_runs_the_main_job(package, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    litter = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist", "*.db")
    shutil.copytree(ROOT, source, ignore=litter)
    run(*PIP, "install", "--no-deps", "--no-build-isolation", "--target", site, package(source))
    installed = {path.name for path in site.iterdir() if path.suffix != ".dist-info"}
    assert installed == {"bin", "recocluster", "recocluster_standard", "recocluster_text"}
    for name in installed - {"bin"}:
        assert files(site / name) == files(
            ROOT / ("" if name == "recocluster" else "plugins") / name
        )

    # -S keeps the editable install out; its dependencies come in by path.
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(site), sysconfig.get_path("purelib")])}
    command = [sys.executable, "-S", site / "bin/recocluster"]
    options = ["--id", "geonameid", "--columns", "latitude,longitude"]
    run(*command, "add", "a.db", ROOT / "examples/places.csv", *options, cwd=tmp_path, env=env)
    assert len(run(*command, "clusters", "a.db", "--csv", cwd=tmp_path, env=env).splitlines()) > 5


def files(folder):
    return {p.relative_to(folder) for p in folder.rglob("*.*") if "__pycache__" not in p.parts}
