"""Tells the story by running the real commands, and reports what they did."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from textwrap import indent

import click

from tapeline_store._errors import TapelineError
from tapeline_store._lmdb.store import prepare

from .. import doctor
from .provider import LOST, Provider

#: In the store, so that the commands that the demo prints can be run afterwards.
_PROGRAM = "demo/agents.py"
_RETRIES = 10
_REPLAYS = 4


def tell(store: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="tapeline-demo-") as folder:
        prepare(store)
        (store / "demo").mkdir(exist_ok=True)
        shutil.copyfile(Path(__file__).with_name("agents.py"), store / _PROGRAM)
        provider = Provider()
        stage = _Stage(Path(folder), store, provider.url)

        _heading("1. Four agents migrate a database. Today the schema agent's model is slow.")
        provider.slower = "column renamed"
        stage.once("record", "--name", "demo-bad")

        _heading(f"2. You retry it live, {_RETRIES} times. The bug does not show.")
        provider.slower = "backfill ready"
        stage.many(_RETRIES)
        stage.once("record", "--name", "demo-good")

        _heading(f"3. The provider is stopped. You replay the bad run, {_REPLAYS} times.")
        provider.stop()
        if not all(LOST in output for output in stage.many(_REPLAYS, "replay", "demo-bad")):
            raise TapelineError("the race did not come back on every replay")

        _heading("4. You ask what was different.")
        stage.ask("diff", "demo-good", "demo-bad")

        _heading("5. You change the prompt. Replay refuses, and nothing goes live.")
        stage.once(
            "replay", "demo-good", task="Rename users.mail to users.contact, and backfill it.", expect=65
        )

        _heading("6. You could have found it from the healthy run alone, offline.")
        stage.once("explore", "demo-good", *(() if doctor.seal().state == "ok" else ["--no-seal"]), expect=1)
    _heading(f"The runs are in {store}. See the race with: tapeline ui demo-bad")


class _Stage:
    """Runs the demo's commands in its folder, and prints them with their output."""

    def __init__(self, folder: Path, store: Path, provider: str) -> None:
        self._program = [sys.executable, str(store.absolute() / _PROGRAM), provider]
        variables = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        variables["TAPELINE_STORE"] = str(store)
        self._execute = partial(subprocess.run, cwd=folder, env=variables, stdout=subprocess.PIPE, text=True)

    def once(self, *wrapper: str, task: str = "", expect: int = 0) -> None:
        _prompt(wrapper, f' --task "{task}"' if task else "")
        click.echo(
            indent(self._run(wrapper, ["--task", task] if task else [], expect, subprocess.STDOUT), "   ")
        )

    def ask(self, *words: str) -> None:
        click.secho(f"   $ tapeline {' '.join(words)}", dim=True)
        done = self._execute([sys.executable, "-m", "tapeline", *words])
        click.echo(indent(done.stdout.rstrip(), "   "))

    def many(self, times: int, *wrapper: str) -> list[str]:
        _prompt(wrapper, "")
        with ThreadPoolExecutor(3) as pool:
            outputs = list(pool.map(lambda _: self._run(wrapper, [], 0, subprocess.PIPE), range(times)))
        for output, seen in Counter(outputs).most_common():
            click.echo(f"   {seen} of {times}: {output}")
        return outputs

    def _run(self, wrapper: tuple[str, ...], arguments: list[str], expect: int, errors: int) -> str:
        command = [*self._program, *arguments]
        if wrapper:
            command = [sys.executable, "-m", "tapeline", *wrapper, "--", *command]
        done = self._execute(command, stderr=errors)
        if done.returncode != expect:
            raise TapelineError(
                f"the demo stopped with exit code {done.returncode}:\n{done.stderr or done.stdout}"
            )
        return done.stdout.rstrip()


def _heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def _prompt(wrapper: tuple[str, ...], arguments: str) -> None:
    prefix = f"tapeline {' '.join(wrapper)} -- " if wrapper else ""
    click.secho(f"   $ {prefix}python agents.py{arguments}", dim=True)
