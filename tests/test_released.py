"""What has been released keeps working: stored data, commands, flags, settings and public names.

golden/v1 holds one run of agents/golden.py as a store with its vault, a bucket and a tape. The vault's
key is beside it, and guards one made-up address. masked.tape is of agents/masked.py, and masked.txt
is what format 1 replayed of it. golden/v2 holds a workspace run in the same three forms, and
golden/v2/steps a service's run, one on a bus, and an imported one that lacks a body, with a history of trust.
These files are never made again: a new format gets a new folder.
In interface.txt, lines may be added and never removed.
"""

import inspect
import json
import re
import shutil
from importlib import import_module
from pathlib import Path

import click
import msgspec
import pytest

from support.command import agent
from support.matching import served
from tapeline import steps
from tapeline._cli import cli
from tapeline_addons._matching.matcher import Matcher
from tapeline_addons._protocols.call import Call
from tapeline_addons._settings import Settings
from tapeline_store._formats import load_tape

GOLDEN = Path(__file__).parent / "golden"
ADDRESS = "ada@example.org"


@pytest.fixture
def old(tapeline):
    shutil.copytree(GOLDEN / "v1", tapeline.folder, dirs_exist_ok=True)
    shutil.unpack_archive(tapeline.folder / "store.tar.gz", tapeline.folder, filter="data")
    (tapeline.folder / "store").rename(tapeline.store)
    return tapeline


def joined(output):
    """A masked value comes back whole in the delta where it begins."""
    lines = [json.loads(line) for line in output.splitlines()]
    return [("".join(re.findall(r'"content": "(.*?)"', "".join(one))), len(one)) for one in lines[:2]], lines[
        2:
    ]


def test_version_1_opens_whole_and_replays(old):
    old("verify")
    old("pull", "golden", "--remote", "bucket", "--store", "pulled")
    tape = (old.folder / "golden.tape").read_text()
    for place in (["golden"], ["golden", "--store", "pulled"], ["golden.tape"]):
        assert old("export", *place, "-o", "-").stdout == tape
    replayed = old.replay(agent("golden"), run="golden")
    assert joined(replayed.stdout) == joined((old.folder / "printed.txt").read_text())
    assert not replayed.report["unverified"]


def test_a_version_1_vault_gives_its_value_and_its_store_takes_more(old):
    token = re.search(r"masked-\w+@masked\.example\.com", (old.folder / "golden.tape").read_text())[0]
    old("import", "golden.tape", "--name", "again")
    old("gc", "--delete", "golden", "--compact")
    assert len(old.steps("again")) == 7
    revealed = old("vault", "reveal", token, "--reason", "a second look", "--private-key", "vault.key")
    assert revealed.stdout.strip() == ADDRESS
    assert re.findall(r"a \w+ look", old("vault", "audit").stdout) == ["a first look", "a second look"]


def commands(command, path):
    yield path
    for param in command.params:
        if isinstance(param, click.Argument):
            continue
        for flag in () if param.hidden else (*param.opts, *param.secondary_opts):
            yield f"{path} {flag}" + " VALUE" * (0 if param.is_flag else param.nargs)
            yield from (f"{path} {flag} {choice}" for choice in getattr(param.type, "choices", ()))
    context = click.Context(command)
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from commands(command.get_command(context, name), f"{path} {name}")


def settings(kind, path):
    for field in getattr(kind, "fields", ()):
        yield f"{path}{field.encode_name}"
        yield from settings(field.type, f"{path}{field.encode_name}.")
    for inner in filter(None, (getattr(kind, name, None) for name in ("item_type", "value_type"))):
        yield from settings(inner, path)


def python_names():
    for package in map(import_module, ("tapeline", "tapeline_addons", "tapeline_store")):
        files = Path(package.__file__).parent.iterdir()
        yield from (f"module {package.__name__}.{one.stem}" for one in files if one.name[0] != "_")
    for name in steps.__all__:
        value = getattr(steps, name)
        yield f"python tapeline.steps.{name}"
        for one in inspect.signature(value).parameters.values() if inspect.isfunction(value) else ():
            yield f"python tapeline.steps.{name}({one.name}: {one.kind.description})"


def test_commands_flags_settings_and_public_names_are_pinned():
    now = {
        *commands(cli, "tapeline"),
        *settings(msgspec.inspect.type_info(Settings), "setting "),
        *python_names(),
    }
    pinned = set((GOLDEN / "interface.txt").read_text().splitlines())
    assert not pinned - now, "these were released, and must keep working"
    assert not now - pinned, "these are new: add them to interface.txt, or make them private"


def test_a_tape_masked_by_format_1_rules_replays_as_it_did(old):
    old.settings('[[match.slots]]\npreset = "uuid"')
    replayed = old.replay(agent("masked", "PROJ-1234", "dummy"), run="masked.tape")
    assert replayed.stdout == (old.folder / "masked.txt").read_text()


def test_version_2_opens_whole_and_replays_in_its_workspace(tapeline, sealable):
    shutil.copytree(GOLDEN / "v2", tapeline.folder, dirs_exist_ok=True)
    shutil.unpack_archive(tapeline.folder / "store.tar.gz", tapeline.folder, filter="data")
    tapeline("pull", "golden", "--remote", "bucket", "--store", "pulled")
    tape = (tapeline.folder / "golden.tape").read_text()
    for place in (["golden", "--store", "store"], ["golden", "--store", "pulled"], ["golden.tape"]):
        assert tapeline("export", *place, "-o", "-").stdout == tape
    (tapeline.folder / "empty").mkdir()
    replayed = tapeline.replay(["sh", "agent.sh"], "--workspace", "empty", run="golden.tape")
    assert replayed.stdout == '/srv/golden/shop\n{"path": "/notes"}\n'


def test_version_2s_callers_statements_and_history_open_whole(tapeline):
    shutil.copytree(GOLDEN / "v2/steps", tapeline.folder, dirs_exist_ok=True)
    shutil.unpack_archive(tapeline.folder / "store.tar.gz", tapeline.folder, filter="data")
    for name in ("service", "bus", "lacking"):
        tapeline("pull", name, "--remote", "bucket", "--store", "pulled")
        for store in ("store", "pulled"):
            exported = tapeline("export", name, "--store", store, "-o", "-").stdout
            assert exported == (tapeline.folder / f"{name}.tape").read_text()
    shown = tapeline("show", "service.tape").stdout + tapeline("show", "bus.tape").stdout
    for words in ("inbound", "SELECT customer, item, euros", "RPUSH go:schema 'rename mail to email' -> 1"):
        assert words in shown
    trusted = json.loads(tapeline("trust", "--store", "store", "--json", code=1).stdout)
    assert [(one["agent"], one["streak"]) for one in trusted] == [("clerk-9f8e7d", 1)]


@pytest.mark.parametrize("name", ["service", "bus", "lacking"])
def test_version_2s_steps_answer_their_own_requests(name):
    run = load_tape(GOLDEN / f"v2/steps/{name}.tape")
    matcher = Matcher(run, Settings())
    assert matcher.steps
    for step in (one.step for one in matcher.steps.values()):
        answer = served(matcher, Call.recorded(run, step.request))
        assert "response body" in answer.message if name == "lacking" else answer == run.body(step.end.body)
