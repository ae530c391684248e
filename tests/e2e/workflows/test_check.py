"""The CI gate: `check` and `trust`."""

import json
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from support.command import ROOT
from support.providers import chat_completion

AGENT = """
    from pathlib import Path
    messages = [{'role': 'system', 'content': Path('prompt').read_text()}]
    headers = {'X-Tapeline-Agent': 'clerk', 'api-key': os.environ['A_API_KEY']}
    fetch('/chat/completions', {'model': 'm', 'messages': messages}, headers=headers)
"""


@pytest.fixture
def suite(tapeline, mock):
    """Two cases, recorded."""
    mock.handler = lambda request, reply: reply.json(
        chat_completion({"content": "NO" if b"strict" in request.body else "YES"})
    )
    (tapeline.folder / "prompt").write_text("Be kind.")
    case = f"command = {tapeline.script(AGENT)}\nenv.A_API_KEY = 'dummy'\n"
    cases = "".join(f"[[cases]]\ntape = 'tapes/{name}.tape'\n{case}" for name in ("one", "two"))
    tapeline.settings(f"[seal]\nrequired = false\n[trust]\nstreak = 2\n{cases}")
    assert "2 updated" in tapeline("check", "--update", env={"A_API_KEY": "real"}).stdout
    assert {request.headers["api-key"] for request in mock.requests} == {"real"}


@pytest.mark.usefixtures("sealable")
def test_a_changed_prompt_in_an_example_fails_the_gate_and_names_the_field(tapeline):
    shutil.copytree(
        ROOT / "examples", tapeline.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".tapeline")
    )
    agent = tapeline.folder / "anthropic_mcp/agent.py"
    agent.write_text(agent.read_text().replace("harbour master", "<b>pirate</b>"))
    env = {
        "PATH": f"{Path(sys.executable).parent}:{tapeline.env['PATH']}",
        "GITHUB_STEP_SUMMARY": "summary.md",
    }

    failed = tapeline("check", "anthropic-mcp", "--junit", "junit.xml", env=env, code=1)

    assert "at $.system" in failed.stdout
    assert "$.system" in ElementTree.parse(tapeline.folder / "junit.xml").find(".//failure").get("message")
    assert r"\<b\>pirate" in (tapeline.folder / "summary.md").read_text()
    assert tapeline.mock.connections == 0


def test_check_passes_fails_updates_and_moves_trust(tapeline, mock, suite):
    tapes, connections = tapeline.folder / "tapes", mock.connections
    shutil.copy(tapes / "one.tape", tapes / "spare.tape")
    passed = tapeline("check").stdout
    assert ("2 passed" in passed, "no case uses tapes/spare.tape" in passed) == (True, True)
    assert json.loads(tapeline("trust", "--json").stdout) == [
        {"agent": "clerk", "streak": 2, "needed": 2, "level": "write"}
    ]
    assert "its last replay was clean" in tapeline("doctor", "tapes/one.tape").stdout

    (tapeline.folder / "prompt").write_text("Be strict.")
    failed = tapeline("check", "--shard", "2/2", code=1).stdout
    assert ("failed  two" in failed, " one " in failed, mock.connections) == (True, False, connections)
    assert "read-only" in tapeline("trust", "clerk", code=1).stdout

    updated = tapeline("check", "one", "--update").stdout
    assert ("decision moved" in updated, "prompt changed" in updated) == (True, True)
    (tapes / "two.tape").unlink()
    assert "1 passed, 1 failed" in tapeline("check", code=1).stdout


def test_a_failed_recording_never_replaces_a_good_tape(tapeline, mock, suite):
    tape = (tapeline.folder / "tapes/one.tape").read_bytes()
    mock.handler = lambda _, reply: reply.json({}, 401)
    assert "answered 401" in tapeline("check", "one", "--update", code=1).stdout
    (tapeline.folder / "prompt").unlink()
    assert "the recording exited with 1" in tapeline("check", "one", "--update", code=1).stdout
    assert (tapeline.folder / "tapes/one.tape").read_bytes() == tape


def test_a_failed_recording_does_not_replace_a_tape_that_cannot_be_read(tapeline, mock, suite):
    tape = tapeline.folder / "tapes/one.tape"
    tape.write_bytes(damaged := b"<<<<<<< HEAD\n" + tape.read_bytes())
    mock.handler = lambda _, reply: reply.json({}, 401)
    assert "answered 401" in tapeline("check", "one", "--update", code=1).stdout
    assert tape.read_bytes() == damaged


def test_no_cases_a_flaky_case_a_slow_one_and_an_error(tapeline):
    assert "there are no cases" in tapeline("check", code=1).stderr
    tapeline.record("pass", "--tape", "empty.tape")
    commands = {"flaky": "mkdir once", "slow": "sleep 100", "broken": "no-such-program"}
    cases = (
        f"[[cases]]\nname = '{name}'\ntape = 'empty.tape'\ncommand = '{words}'\n"
        for name, words in commands.items()
    )
    tapeline.settings("".join(cases))

    assert "1 of 2 replays failed" in tapeline("check", "flaky", "--repeat", 2, "--no-seal", code=1).stdout
    assert "took more than 1 s" in tapeline("check", "slow", "--timeout", 1, "--no-seal", code=1).stdout
    assert "no such command" in tapeline("check", "broken", "--no-seal", code=2).stdout
    assert "no case 'other'" in tapeline("check", "other", code=2).stderr
