"""The project as users get it: installed outside the checkout, with the agent in another environment."""

import importlib.util
import shutil
import site
import subprocess
import sys
import venv

import pytest

from support.command import ROOT
from support.providers import provider

PACKAGES = ("tapeline", "tapeline_addons", "tapeline_store")


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_tapeline_runs_the_demo_and_the_example(tapeline, mock, tmp_path, source):
    copy, home = tmp_path / "copy", tmp_path / "environment"
    for name in ("proxy", "addons", "store"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, copy)
    venv.create(home, with_pip=not importlib.util.find_spec("pip"))
    # Tests fetch nothing, so the dependencies are lent from this environment. Its own Tapeline is not.
    (next(home.glob("lib/*/site-packages")) / "lent.pth").write_text(site.getsitepackages()[0])
    if source == "wheel":
        run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", cwd=copy)
        (target,) = copy.glob("dist/*.whl")
    else:
        git = ("git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.test")
        for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "test"]):
            run(*git, *step)
        target = f"git+{copy.as_uri()}"
    offline = (
        "--no-index",
        "--no-deps",
        "--no-build-isolation",
        "--ignore-installed",
        "--disable-pip-version-check",
    )
    run(home / "bin/python", "-m", "pip", "install", *offline, target)
    shutil.rmtree(copy)
    here = {"cwd": tmp_path, "env": tapeline.env}
    for package in PACKAGES:
        found = run(home / "bin/python", "-c", f"import {package}; print({package}.__file__)", **here)
        assert found.startswith(str(home))

    command, example = home / "bin/tapeline", (sys.executable, ROOT / "examples/openai/agent.py")
    assert "rows LOST" in run(command, "demo", **here)
    assert "class Timeline" in run(command, "export", "demo-bad", "--format", "html", "-o", "-", **here)
    mock.handler = provider
    recorded = run(command, "record", "--name", "booking", "--", *example, **here)
    connections = mock.connections
    assert (len(mock.requests), "sunny" in recorded) == (2, True)
    assert run(command, "replay", "booking", "--", *example, **here) == recorded
    assert mock.connections == connections
