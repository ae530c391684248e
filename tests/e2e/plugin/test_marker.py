"""The pytest plugin."""

import subprocess
import sys

TESTS = """
import os, socket, subprocess, sys, pytest, wire

@pytest.mark.tapeline
@pytest.mark.parametrize('path', ['/a', '/b'])
def test_marked(path):
    assert path in wire.fetch(path + os.environ.get('MORE', ''))[1] or os.environ.get('MORE')
    assert not os.environ.get('FAIL')

@pytest.mark.tapeline('tapes/own.tape')
def test_direct():
    if os.environ.get('MORE'):
        socket.socket().connect(('a.example.invalid', 9))

@pytest.mark.tapeline
def test_stdio():
    shim = [sys.executable, '-m', 'tapeline', 'stdio', '--', '/usr/bin/env', 'tee', '-a', 'heard']
    assert subprocess.run(shim, env={}, input=b'hi\\n', capture_output=True).stdout == b'hi\\n'

def test_unmarked():
    assert 'TAPELINE_URL' not in os.environ
"""


def test_the_pytest_plugin(tapeline, mock):
    (tapeline.folder / "test_agent.py").write_text(TESTS)

    def run(*flags, **variables):
        command = [
            sys.executable,
            "-m",
            "pytest",
            "-q",
            "-p",
            "tapeline._pytest_plugin",
            "-p",
            "xdist.plugin",
            *flags,
        ]
        variables = {**tapeline.env, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **variables}
        return subprocess.run(
            command, cwd=tapeline.folder, env=variables, capture_output=True, text=True
        ).stdout

    assert "record it with `pytest --tapeline-record`" in run()
    assert "5 passed" in run("--tapeline-record", "-n2")
    tapes = {path: path.read_bytes() for path in tapeline.folder.glob("tapes/**/*.tape")}
    assert "1 failed" in run("--tapeline-record", "-k", "test_marked", "-x", FAIL="1")
    assert (len(tapes), {path: path.read_bytes() for path in tapes}) == (4, tapes)

    connections = mock.connections
    assert "5 passed" in run()
    changed = run(MORE="x")
    assert ("was never recorded" in changed, "around the proxy" in changed, "2 errors" in changed) == (
        True,
    ) * 3
    assert (mock.connections, (tapeline.folder / "heard").read_text()) == (connections, "hi\n")


def test_the_pytest_plugin_keeps_the_tape_of_a_test_that_passes_all_the_same(tapeline, mock):
    (tapeline.folder / "test_agent.py").write_text(
        "import pytest, wire\n@pytest.mark.tapeline('run.tape')\ndef test_it():\n    wire.fetch('/a')\n"
    )
    tape = tapeline.folder / "run.tape"

    def record():
        command = [sys.executable, "-m", "pytest", "-p", "tapeline._pytest_plugin", "--tapeline-record"]
        variables = {**tapeline.env, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        done = subprocess.run(command, cwd=tapeline.folder, env=variables, capture_output=True, text=True)
        return done.returncode, "tapeline export" in done.stdout, tape.read_bytes()

    *outcome, first = record()
    assert outcome == [0, False]
    good, mock.handler = mock.handler, lambda _, reply: reply.json({}, 401)
    assert record() == (1, True, first)
    mock.handler = good
    *outcome, second = record()
    assert (outcome, second != first) == ([0, False], True)
