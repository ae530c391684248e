"""The plugin as users get it: by itself in an old project, or beside the main package."""

import shutil
import site
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from support.command import ROOT

OLD_PYTHON = Path(sys.prefix, "old-project/bin/python")


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build(source, kind, into):
    run(sys.executable, "-m", "hatchling", "build", "-t", kind, "-d", into, cwd=source)
    (built,) = into.iterdir()
    return built


def pip(python, *arguments):
    run(sys.executable, "-m", "pip", "--python", python, "--disable-pip-version-check", *arguments)


@pytest.fixture
def plugin_wheel(tmp_path):
    return build(ROOT / "plugins/pytest-tapeline", "wheel", tmp_path / ".plugin")


APP = """
    import fastapi, openai

    app, client = fastapi.FastAPI(), openai.OpenAI()

    def ask(city, **options):
        messages = [{'role': 'user', 'content': city}]
        return client.chat.completions.create(model='m', messages=messages, **options)

    @app.get('/weather/{city}')
    def weather(city: str):
        return ask(city).choices[0].message.content
"""
TESTS = """
    import asyncio, os, sys
    import cryptography, fastapi, httpx, openai, pytest
    from fastapi.testclient import TestClient
    import app

    pytestmark = pytest.mark.tapeline
    ASYNC_CLIENT, MORE = openai.AsyncOpenAI(), os.environ.get('MORE', '')

    def keep(name, answer):
        with open(f'{name}.answers', 'a') as file:
            print(answer, file=file)

    @pytest.fixture(scope='session')
    def greeting():
        return app.ask('Hello').choices[0].message.content

    @pytest.mark.parametrize('city', ['Oslo', 'Rome', 'Lima', 'Kyiv', 'Pune'])
    def test_service(city):
        keep(city, TestClient(app.app).get(f'/weather/{city}').json())

    @pytest.mark.parametrize('name', ['ann', 'bob'])
    def test_fixture(greeting, name):
        keep(name, app.ask(greeting + MORE).choices[0].message.content)

    @pytest.mark.parametrize('name', ['cy', 'di'])
    def test_async(name):
        call = ASYNC_CLIENT.chat.completions.create(model='m', messages=[{'role': 'user', 'content': name}])
        keep(name, asyncio.run(call).choices[0].message.content)

    def test_stream():
        versions = (sys.version, fastapi.__version__, httpx.__version__, cryptography.__version__)
        assert all(map(str.startswith, versions, ('3.10.', '0.115.', '0.27.', '44.')))
        keep('stream', [chunk.choices[0].delta.content for chunk in app.ask('Bonn', stream=True)])
"""


def test_a_python_3_10_project_with_old_pins_records_and_replays_ten_tests(project, plugin_wheel):
    if not OLD_PYTHON.exists():
        pytest.skip("Python 3.10 is missing: run scripts/tools")
    python, commands = project.folder / ".old/bin/python", project.folder / ".bin"
    run(OLD_PYTHON, "-m", "venv", "--without-pip", "--system-site-packages", python.parents[1])
    pip(python, "install", "--no-index", plugin_wheel)  # it can fetch nothing, so the pins must do
    commands.mkdir()
    project.command, project.env["PATH"] = [python, "-m", "pytest"], str(commands)
    del project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"]
    project.settings("required_plugins = tapeline\nfilterwarnings = ignore:The anyio.abc:DeprecationWarning")
    project.write(app=APP, test_agent=TESTS, test_plain="def test_unmarked(): pass")

    missing = project.replay("-k", "Oslo or unmarked")
    assert missing.counts == "1 failed, 1 passed, 9 deselected"
    assert "the `tapeline` command is not on PATH" in missing.stdout

    (commands / "tapeline").symlink_to(Path(sys.executable).with_name("tapeline"))
    recorded = project.record("-n2", "test_agent.py")
    assert (recorded.counts, len(recorded.calls), len(project.tapes())) == ("10 passed", 12, 10)
    assert project.replay("test_agent.py").counts == "10 passed"
    assert project.replay("-n2", "test_agent.py").counts == "10 passed"
    answers = [path.read_text().splitlines() for path in project.folder.glob("*.answers")]
    assert [(len(lines), len(set(lines))) for lines in answers] == [(3, 1)] * 10

    changed = project.replay("-k", "ann", MORE="!")
    assert (changed.counts, "at $.messages[0].content" in changed.stdout) == ("1 failed, 10 deselected", True)
    assert len(changed.stdout.splitlines()) < 25


def test_a_command_that_is_too_old_is_a_clear_error(project):
    (old := project.folder / "tapeline").write_text(
        "#!/bin/sh\necho \"Error: No such command '$1'.\" >&2\nexit 2\n"
    )
    old.chmod(0o755)
    project.env["PATH"] = str(project.folder)
    project.write(test_agent="import pytest, wire\n@pytest.mark.tapeline\ndef test_it(): wire.fetch('/a')")
    assert project.record().counts == "1 passed"  # by the Tapeline of this environment

    project.write(hide="import sys\nsys.modules['tapeline_store'] = None")
    done = project.replay("-p", "hide")
    assert (done.counts, f"{old} is too old for this pytest plugin" in done.stdout) == ("1 failed", True)


def test_both_distributions_may_be_installed_and_either_removed(project, plugin_wheel, tmp_path):
    source = tmp_path / ".source"
    for name in ("proxy", "addons", "store", "plugins"):
        shutil.copytree(
            ROOT / name, source / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    with tarfile.open(build(source, "sdist", tmp_path / ".sdist")) as sdist:
        sdist.extractall(tmp_path / ".unpacked", filter="data")
    main_wheel = build(next((tmp_path / ".unpacked").iterdir()), "wheel", tmp_path / ".main")
    python = tmp_path / ".both/bin/python"
    run(sys.executable, "-m", "venv", "--without-pip", python.parents[1])
    pip(python, "install", "--no-index", "--no-deps", "--no-compile", main_wheel, plugin_wheel)
    # Our libraries are lent, but not the records by which pytest would find plugins among them.
    packages = next(python.parents[1].glob("lib/*/site-packages"))
    for lent in Path(site.getsitepackages()[0]).iterdir():
        if lent.suffix not in (".dist-info", ".pth") and not (packages / lent.name).exists():
            (packages / lent.name).symlink_to(lent)
    project.command = [python, "-m", "pytest"]
    del project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"]
    project.write(test_agent="import pytest, wire\n@pytest.mark.tapeline\ndef test_it(): wire.fetch('/a')")
    required = ("-o", "required_plugins=tapeline pytest-tapeline")

    assert project.record(*required).calls == ["/a"]
    assert "unrecognized arguments: --tapeline-record" in project.record("-p", "no:tapeline").stdout

    pip(python, "uninstall", "--yes", "tapeline")
    assert project.replay(*required).counts == "1 passed"

    pip(python, "install", "--no-index", "--no-deps", "--no-compile", main_wheel)
    pip(python, "uninstall", "--yes", "pytest-tapeline")
    assert project.replay(*required, PATH="").counts == "1 passed"
